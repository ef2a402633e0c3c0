"""Events, their names, their time axis and their split."""

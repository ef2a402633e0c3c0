"""The Numba index: what was known at a cut-off."""

"""The training loop, its processes and limits, and the search for settings."""

"""The training loop, its ranks and limits, and the search for settings."""

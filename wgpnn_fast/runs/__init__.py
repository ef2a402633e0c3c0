"""The run folder: its format, its lock, and the model that it opens into."""

"""From files, folders and frames to events."""

"""Each kind of file or frame, as one kind of table."""

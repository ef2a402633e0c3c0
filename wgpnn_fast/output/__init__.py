"""Text, tables and pages for people, and the one safe way to write a file."""

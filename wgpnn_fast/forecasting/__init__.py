"""Names and dates in, tables and plots out."""

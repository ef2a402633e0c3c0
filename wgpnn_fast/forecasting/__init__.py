"""Names and dates in, tables and plots out."""

from wgpnn_fast import compiling  # noqa: F401

"""Ranks, metrics, the recency baseline and the report."""

from wgpnn_fast import compiling  # noqa: F401

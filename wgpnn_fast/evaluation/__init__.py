"""Ranks, metrics, the recency baseline and the report."""

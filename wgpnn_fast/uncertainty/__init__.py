"""Calibrated probabilities, bands, answer sets and abstention, for any model."""

from wgpnn_fast import compiling  # noqa: F401

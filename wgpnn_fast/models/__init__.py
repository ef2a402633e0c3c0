"""The history encoder and the two generators of pseudo-points."""

from wgpnn_fast import compiling  # noqa: F401

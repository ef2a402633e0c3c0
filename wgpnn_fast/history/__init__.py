"""The Numba index: what was known at a cut-off."""

from wgpnn_fast import compiling  # noqa: F401

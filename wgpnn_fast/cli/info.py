"""`wgpnn info`."""

import platform
from argparse import ArgumentParser, Namespace
from importlib.metadata import version

from wgpnn_fast import __version__
from wgpnn_fast.cli.printing import labelled, show

SUMMARY = "show the versions, the instruction set in use and the threads"


def add_arguments(parser: ArgumentParser) -> None:
    """It has no flags of its own."""


def run(arguments: Namespace) -> None:
    from wgpnn_fast.machine import default_threads
    from wgpnn_fast.ops.native import extension, instruction_set

    result = {"version": __version__, "isa": instruction_set(), "threads": default_threads()}
    result["tuned_for"] = extension().tuned_only or "all"
    result |= {"python": platform.python_version()} | {
        name: version(name) for name in ("torch", "numba", "numpy")
    }
    show(arguments, result, labelled)

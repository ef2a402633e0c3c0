"""Loads the extension and chooses its instruction set."""


def instruction_set() -> str:
    raise ImportError("The native kernels are not built.")

"""`python -m wgpnn_fast`, the form of the command that torchrun starts."""

import sys

from wgpnn_fast.cli import main

if __name__ == "__main__":
    sys.exit(main())

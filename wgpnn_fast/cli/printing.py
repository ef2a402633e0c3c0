"""Results go to standard output, all else to standard error. Names cannot act on the terminal in either."""

import io
import json
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from wgpnn_fast.output.text import aligned, printable

if TYPE_CHECKING:
    import pandas as pd

MOST_NAMES_SHOWN = 5


def show(
    arguments: Namespace, result: dict[str, Any], describe: Callable[[dict[str, Any]], Iterable[str]]
) -> None:
    """Print a command's result as JSON, or as the lines that `describe` makes of it."""
    if arguments.json:
        print(json.dumps(result, indent=2, allow_nan=False))
    else:
        print("\n".join(map(printable, describe(result))))


def show_csv(table: "pd.DataFrame") -> None:
    from wgpnn_fast.output.tables import write_csv

    if sys.stdout.isatty():
        write_csv(table, text := io.StringIO())
        print("\n".join(map(printable, text.getvalue().rstrip("\n").split("\n"))))
    else:
        write_csv(table, sys.stdout)


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


def labelled(values: dict[str, Any]) -> list[str]:
    return aligned([(label, str(value)) for label, value in values.items()], "<<")


def some_names(names: Sequence[str]) -> str:
    return "; ".join(names[:MOST_NAMES_SHOWN]) + ("; ..." if len(names) > MOST_NAMES_SHOWN else "")

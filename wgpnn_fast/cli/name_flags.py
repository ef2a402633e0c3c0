"""Flags that name relations, for every command that asks a question."""

import re
from argparse import ArgumentTypeError
from typing import Any


def add_relations(group: Any) -> None:
    """`arguments.relation` becomes None, or a list of names and patterns: one cell of `relation_ids`."""
    text = "repeat it for several (default: any relation)"
    group.add_argument("--relation", metavar="NAME", action="append", help=text)
    text = "every relation that this regular expression is found in, in any case, such as 'fight|arrest'"
    group.add_argument(
        "--relation-pattern", dest="relation", metavar="REGEX", action="append", type=_pattern, help=text
    )


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.IGNORECASE)
    except re.error as error:
        raise ArgumentTypeError(
            f'"{text}" is not a regular expression ({error}). Write .* for any text, and \\( for a bracket'
        ) from None

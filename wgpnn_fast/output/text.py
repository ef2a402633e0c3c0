"""Users' names and counts, written out for people."""

import re
from collections.abc import Sequence
from typing import NamedTuple

# Control characters move a terminal's cursor and are illegal in SVG; the rest reorder or break a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """One line of text, with each character that would act on a terminal spelt as its escape."""
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], text)


def counted(count: int, noun: str, plural: str = "") -> str:
    """Such as "1 event" or "2,400 events"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def steps_text(count: int, unit: str) -> str:
    """Such as "30 days", or "30 steps of 6 hours"."""
    return counted(count, unit) if unit.isalpha() else f"{counted(count, 'step')} of {unit}"


def aligned(rows: Sequence[Sequence[str]], alignment: str = "<") -> list[str]:
    """Lines with the cells in columns. `alignment` has a "<" or ">" for each; further ones are ">"."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    sides = alignment.ljust(len(widths), ">")
    return [
        "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


class Table(NamedTuple):
    """Cells that are spelt out already, for the terminal or a page."""

    header: list[str]
    rows: list[list[str]]
    alignment: str = "<"  # as in `aligned`

    @property
    def sides(self) -> str:
        return self.alignment.ljust(len(self.header), ">")

    def lines(self) -> list[str]:
        return aligned([self.header, *self.rows], self.alignment)

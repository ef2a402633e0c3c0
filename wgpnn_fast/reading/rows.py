"""The accepted rows of one or more tables. Every other row is reported with its cause."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgpnn_fast.arrays import Floats, Ints
from wgpnn_fast.errors import InputError
from wgpnn_fast.events.events import SOLE_RELATION
from wgpnn_fast.events.provenance import LISTED_ROWS, LOG, ReadOptions, Report
from wgpnn_fast.events.splits import PARTS
from wgpnn_fast.reading.columns import PART_NAMES, column_flags, find_layout
from wgpnn_fast.reading.formats.sources import open_table
from wgpnn_fast.reading.formats.table import Column
from wgpnn_fast.reading.times import Times, is_open, parse_times

MOST_IN_A_ROW = 10**9
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Rows:
    ids: NDArray[np.int32]  # [n, 3]: subject, relation and object, in no useful numbering
    entities: NDArray[np.object_]
    relations: NDArray[np.object_]
    start: Floats  # a plain number, or seconds
    end: Floats | None  # the last moment of a lasting fact; infinite where it is open
    precision: float  # seconds that a typical date covers
    part: NDArray[np.int8] | None  # index into PARTS
    counts: Ints | None  # how many events each row stands for, if a column says so
    reading: ReadOptions  # as settled
    report: Report

    @property
    def dated(self) -> bool:
        return self.reading.date_format != "number"


class _Ledger:
    """Where each row came from, and whether it is still accepted."""

    def __init__(self, names: list[str], numbers: list[Ints], malformed: list[tuple[int, int, str]]) -> None:
        self._names, self._numbers = names, np.concatenate(numbers)
        self.counts = [len(rows) for rows in numbers]
        self._ends = np.cumsum(self.counts)
        self._listed = malformed  # file, row, cause
        self.total = len(self._numbers) + len(malformed)
        self.accepted = np.ones(len(self._numbers), bool)

    def _origin(self, row: int) -> tuple[int, int]:
        row %= len(self._numbers)  # the column of ends is parsed below that of starts
        return int(np.searchsorted(self._ends, row, "right")), int(self._numbers[row])

    def place(self, row: int) -> str:
        file, number = self._origin(row)
        return f"{self._names[file]}, row {number}"

    def reject(self, bad: Mask, cause: Callable[[int], str]) -> None:
        rows = np.flatnonzero(bad & self.accepted)
        self._listed += [(*self._origin(row), cause(row)) for row in rows[:LISTED_ROWS].tolist()]
        self.accepted[rows] = False

    def report(self, notes: list[str]) -> Report:
        """Refuses data that is mostly bad, and warns of the rows that are skipped in any other."""
        listed = [
            {"file": self._names[file], "row": number, "cause": cause}
            for file, number, cause in sorted(self._listed)[:LISTED_ROWS]
        ]
        rejected = self.total - int(self.accepted.sum())
        report = Report(rows=self.total, rejected=rejected, rejected_rows=listed, notes=notes)
        count, lines = f"{rejected:,} of {self.total:,} rows", "\n  ".join(report.rejections(5))
        if rejected == self.total > 0 or (2 * rejected > self.total and rejected > 20):
            advice = "Check the --...-column flags, --date-format and --delimiter."
            raise InputError(f"{count} cannot be read:\n  {lines}\n{advice}")
        if rejected:
            LOG.warning("Skipped %s:\n  %s", count, lines)
        return report


def read_rows(
    sources: Sequence[Any],
    options: ReadOptions,
    known: ReadOptions,
    *,
    dated: bool = False,
    parts: Sequence[str] = (),
) -> Rows:
    """`known` is how a run's earlier data was read, and `dated` whether that had dates.

    `parts` names each source's part of the split.
    """
    columns, ledger, names, notes = _load(sources, options, known)
    if "relation" not in columns:
        columns["relation"] = Column.of(np.zeros(len(ledger.accepted), np.int32), [SOLE_RELATION])
        names["relation"] = "none"
    for role in ("subject", "relation", "object"):
        ledger.reject(columns[role].empty(), lambda _, role=role: f"it has no {role}")  # type: ignore[misc]

    stacked = Column.join([columns[role] for role in ("time", "end") if role in columns])
    times = parse_times(stacked, options.date_format, known.date_format, ledger.place)
    if dated and not times.dated:
        times = replace(times, start=np.full_like(times.start, np.nan), date_format=None)
    start, end, precision = _periods(stacked, times, ledger, notes, lasting="end" in columns)
    part = _parts(columns["split"], ledger) if "split" in columns else None
    if len(parts) > 1:
        part = np.repeat([PARTS.index(name) for name in parts], ledger.counts).astype(np.int8)

    keep, counts = ledger.accepted, None
    if "count" in columns:
        if end is not None:
            raise InputError("A fact that lasts has no count. Pass --end-column none, or no --count-column.")
        counts = _counts(columns["count"], ledger)
        if zeros := np.count_nonzero(keep & (counts == 0)):
            notes.append(f"{zeros:,} rows have a count of 0, so they are no events.")
        keep = keep & (counts > 0)
    entities = Column.join([columns["subject"], columns["object"]])
    subjects, objects = entities.codes.reshape(2, -1)
    settled = {f"{role}_column": name for role, name in names.items()} | {"date_format": times.date_format}
    return Rows(
        np.stack([codes[keep] for codes in (subjects, columns["relation"].codes, objects)], axis=1),
        entities.values,
        columns["relation"].values,
        start[keep],
        None if end is None else end[keep],
        precision,
        None if part is None else part[keep],
        None if counts is None else counts[keep],
        replace(options, **settled),
        ledger.report(notes),
    )


def _load(
    sources: Sequence[Any], options: ReadOptions, known: ReadOptions
) -> tuple[dict[str, Column], _Ledger, dict[str, str], list[str]]:
    """Each role's column over all tables, and its name in the first."""
    tables = [
        open_table(source, options, f"frame {number}" if len(sources) > 1 else "the frame")
        for number, source in enumerate(sources, 1)
    ]
    layouts = [find_layout(table, column_flags(options), column_flags(known)) for table in tables]
    roles = list(layouts[0].positions)
    for table, layout in zip(tables, layouts, strict=True):
        for role in set(roles) ^ set(layout.positions):
            raise InputError(
                f"Only one of {tables[0].name} and {table.name} has a column for the {role}. "
                f"Add it to the other, or pass --{role}-column none."
            )
    loaded = [
        table.load([layout.positions[role] for role in roles], layout.first_row, layout.width)
        for table, layout in zip(tables, layouts, strict=True)
    ]
    columns = {role: Column.join([cells.columns[at] for cells in loaded]) for at, role in enumerate(roles)}
    malformed = [(file, *bad) for file, cells in enumerate(loaded) for bad in cells.malformed]
    ledger = _Ledger([table.name for table in tables], [cells.rows for cells in loaded], malformed)
    notes = list(dict.fromkeys(note for layout in layouts for note in layout.notes))
    return columns, ledger, layouts[0].names(), notes


def _periods(
    column: Column, times: Times, ledger: _Ledger, notes: list[str], *, lasting: bool
) -> tuple[Floats, Floats | None, float]:
    """Each row's start and end. `column` holds the starts, followed by the ends if facts are lasting."""
    codes = column.codes.reshape(1 + lasting, -1)
    value_is_open = np.zeros(len(column.values), bool)
    doubtful = np.flatnonzero(np.isnan(times.start) | (times.start > 2.5e11 if times.dated else False))
    value_is_open[doubtful] = [is_open(text) for text in column.values[doubtful]]
    opened = value_is_open[codes]
    ledger.reject(np.logical_and.reduce(opened), lambda _: "it has no time")
    kind = "a date" if times.dated else "a number"
    for side, role in zip(range(1 + lasting), ("time", "end"), strict=False):
        ledger.reject(
            np.isnan(times.start)[codes[side]] & ~opened[side],
            lambda row, side=side, role=role: (
                f"the {role} {column.values[codes[side, row]][:80]!r} is not {kind}"
            ),  # type: ignore[misc]
        )
    start, end = times.start[codes[0]], None
    if lasting:
        end = np.where(opened[1], np.inf, (times.start + np.maximum(times.length - 1, 0))[codes[1]])
        start = np.where(opened[0], times.start[codes[1]], start)
        ledger.reject(
            end < start,
            lambda row: f"it ends ({column.values[codes[1, row]]}) before it starts ({column[row]})",
        )
        if count := np.count_nonzero(opened[0] & ledger.accepted):
            notes.append(f"{count:,} facts have no start, so they count only at their end.")
    lengths = times.length[codes[~opened & ledger.accepted]]
    precision = float(np.median(lengths)) if len(lengths) else 0.0
    if not lasting and (count := np.count_nonzero(lengths > 2 * max(precision, 86_400))):
        notes.append(f"{count:,} rows have a partial date, and are placed on its first day.")
    return start, end, precision


def _counts(column: Column, ledger: _Ledger) -> Ints:
    wholes = (text.removesuffix(".0") for text in column.values)
    numbers = [int(text) if text.isdecimal() and len(text) < 19 else -1 for text in wholes]
    counts = np.array(numbers, np.int64)[column.codes]
    ledger.reject(
        (counts < 0) | (counts > MOST_IN_A_ROW),
        lambda row: f"the count {column[row][:80]!r} is not a whole number from 0 to {MOST_IN_A_ROW:,}",
    )
    return counts


def _parts(column: Column, ledger: _Ledger) -> NDArray[np.int8]:
    names = [PART_NAMES.get(text.lower()) for text in column.values]
    parts = np.array([PARTS.index(name) if name else -1 for name in names], np.int8)[column.codes]
    ledger.reject(parts < 0, lambda row: f"the split {column[row][:80]!r} is not train, valid or test")
    return parts

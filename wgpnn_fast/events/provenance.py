"""How events were read: the options that were settled, and what happened to the rows."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

from wgpnn_fast.errors import refuse_unknown

LOG = logging.getLogger("wgpnn_fast")
# Bad rows that are listed one by one. All are counted.
LISTED_ROWS = 1000


def _option(text: str) -> Any:
    return field(default=None, metadata={"help": text})


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Every option is text. One that is None is worked out from the data."""

    subject_column: str | None = _option("who acts: the column's name, or its position from 1")
    relation_column: str | None = _option("the column of what is done")
    object_column: str | None = _option("the column of to whom it is done")
    time_column: str | None = _option("the column of when it happens or starts")
    end_column: str | None = _option("the column of when a lasting fact ends; none ignores it")
    split_column: str | None = _option("the column that marks rows as train, valid or test; none ignores it")
    valid_from: str | None = _option("first time of the validation split")
    test_from: str | None = _option("first time of the test split")
    time_unit: str | None = _option("one step, such as hour, day, week, month, year, '6 hours' or a number")
    date_format: str | None = _option(
        "a strptime format, or day-first, month-first, year, unix, excel, number"
    )
    encoding: str | None = _option("of a text file that is not UTF-8, such as cp1252 or utf-16")
    delimiter: str | None = _option("between the fields of a text file: one character, or tab")
    sheet: str | None = _option("name of the workbook's sheet, if not the first")

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        """Options from keyword arguments, which may also be numbers or dates."""
        refuse_unknown(values, [option.name for option in fields(cls)], "reading option")
        return cls(**{name: str(value) for name, value in values.items() if value is not None})

    def given(self) -> dict[str, str]:
        """The options that are set."""
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass
class Report:
    """Rows are accepted or rejected; `duplicates` counts the events merged into an equal one."""

    rows: int = 0  # without titles, headers and blank rows
    duplicates: int = 0
    rejected: int = 0
    rejected_rows: list[dict[str, Any]] = field(default_factory=list)  # file, row, cause
    notes: list[str] = field(default_factory=list)
    # The first and last time as given, where steps are coarser.
    first: str | int | float | None = None
    last: str | int | float | None = None
    rounded: bool = False  # whether any time was moved back to the start of its step

    def warn(self, text: str) -> None:
        """A note that also goes to the log, and so to standard error."""
        self.notes.append(text)
        LOG.warning(text)

    def rejections(self, shown: int = 10) -> list[str]:
        """A line for each of the first bad rows, and one for the rest."""
        lines = [f"{bad['file']}, row {bad['row']}: {bad['cause']}" for bad in self.rejected_rows[:shown]]
        rest = self.rejected - len(lines)
        return [*lines, f"... and {rest:,} more"] if rest else lines

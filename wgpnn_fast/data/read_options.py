"""How a table is read. This one definition gives the flags, the keyword arguments and the stored form."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

from wgpnn_fast.errors import refuse_unknown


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

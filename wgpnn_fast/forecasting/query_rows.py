"""The rows of a batch of queries, from a file, a frame or a list."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from wgpnn_fast.errors import InputError

FIELDS = ("subject", "relation", "object", "at")
_FIELD_OF = {name: name for name in FIELDS} | dict.fromkeys(("time", "date", "timestamp"), "at")
# Ignoring one of these columns would answer another question than the user asked.
_OPTIONS = ("as_of", "cutoff", "until", "top", "candidates", "coverage", "min_probability")


def query_rows(rows: Any, encoding: str | None = None) -> Iterator[tuple[str, dict[str, Any]]]:
    """Where each row is, for messages, and those of its `FIELDS` that are filled."""
    if isinstance(rows, str | Path):
        from wgpnn_fast.reading.formats.sources import read_text_table

        for number, row in read_text_table(rows, encoding=encoding).to_dict("index").items():
            yield f"{rows}, row {number}", _fields(row)
        return
    if isinstance(rows, pd.DataFrame):
        rows = rows.to_dict("records")
    elif hasattr(rows, "to_dicts"):  # polars
        rows = rows.to_dicts()
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            if isinstance(row, str) or not hasattr(row, "__len__") or len(row) != 3:
                raise InputError(
                    f"Query {number} must be a mapping or (subject, relation, time), not {row!r}."
                )
            row = dict(zip(("subject", "relation", "at"), row, strict=True))
        yield f"Query {number}", _fields(row)


def _fields(row: Mapping[Any, Any]) -> dict[str, Any]:
    fields, others = {}, []
    for column, value in row.items():
        name = str(column).strip().lower().replace("-", "_").replace(" ", "_")
        if name in _OPTIONS:
            flag = "--" + name.replace("cutoff", "as_of").replace("_", "-")
            raise InputError(f'The queries cannot have a column "{column}". Pass {flag} for all of them.')
        if name not in _FIELD_OF:
            others.append(column)
        elif _FIELD_OF[name] in fields:
            raise InputError(f'The column "{column}" of the queries repeats another. Keep one of them.')
        else:
            fields[_FIELD_OF[name]] = value
    if others and not (fields.keys() >= {"relation", "at"} and fields.keys() & {"subject", "object"}):
        raise InputError(
            f'The queries have an unknown column "{others[0]}". '
            "Give them a header with subject or object, relation and time."
        )
    return {name: value for name, value in fields.items() if not pd.isna(value) and str(value).strip()}

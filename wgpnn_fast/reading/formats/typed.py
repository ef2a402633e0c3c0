"""Frames, Parquet files and workbooks. Their cells become the text that a CSV file would hold."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgpnn_fast.errors import InputError
from wgpnn_fast.events.events import check_limit
from wgpnn_fast.reading.formats.table import (
    PREVIEW_ROWS,
    Cells,
    Column,
    Row,
    database_for,
    fetch_column,
    literal_path,
)


class TypedTable:
    """Rows are counted from 1. A subclass gives `_columns`."""

    def __init__(self, name: str, form: str, header: list[str] | None, shape: tuple[int, int]) -> None:
        check_limit("events", shape[0], f"Leave out the oldest rows of {name}.")
        self.name, self.form, self.header = name, form, header
        self._height, self._width = shape
        shown = min(self._height, PREVIEW_ROWS)
        columns = self._columns(range(self._width), shown) if self._width else []
        rows = [(row + 1, [column[row] for column in columns]) for row in range(shown)]
        self.preview: list[Row] = [row for row in rows if any(row[1])]

    def _columns(self, positions: Sequence[int], height: int) -> list[Column]:
        raise NotImplementedError

    def load(self, positions: Sequence[int], first_row: int, width: int | None) -> Cells:
        columns = self._columns(positions, self._height)
        blank = np.logical_and.reduce([column.empty() for column in columns])
        blank[: first_row - 1] = False
        for position in set(range(self._width)) - set(positions):
            if blank.any():
                blank &= self._columns([position], self._height)[0].empty()
        blank[: first_row - 1] = True
        rows = np.flatnonzero(~blank)
        return Cells(rows + 1, [Column(column.codes[rows], column.values) for column in columns], [])


class FrameTable(TypedTable):
    """A pandas or polars frame."""

    def __init__(self, frame: Any, name: str) -> None:
        if isinstance(frame, pd.DataFrame):
            if any(level is not None and level not in frame.columns for level in frame.index.names):
                frame = frame.reset_index(allow_duplicates=True)
        elif hasattr(frame, "collect"):
            frame = frame.collect()
        self._frame = frame
        super().__init__(name, "frame", [str(column) for column in frame.columns], frame.shape)

    def _columns(self, positions: Sequence[int], height: int) -> list[Column]:
        return [_text_column(self._series(position, height)) for position in positions]

    def _series(self, position: int, height: int) -> pd.Series:
        if isinstance(self._frame, pd.DataFrame):
            return self._frame.iloc[:height, position]
        series = self._frame.to_series(position).head(height)
        if series.dtype.is_temporal() or series.dtype.is_float():
            values, zone = pd.Series(series.to_numpy()), getattr(series.dtype, "time_zone", None)
            return values.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else values
        # numpy would round a long integer in a column that has a null.
        return pd.Series(series.to_list(), dtype=object)


class ParquetTable(TypedTable):
    def __init__(self, path: Path) -> None:
        self._path = path
        with database_for(str(path)) as connection, literal_path(path) as link:
            relation = connection.read_parquet(link)
            self._types, header, shape = list(map(str, relation.types)), relation.columns, relation.shape
        super().__init__(str(path), "Parquet", header, shape)

    def _columns(self, positions: Sequence[int], height: int) -> list[Column]:
        texts = ", ".join(f"{self._text(position)} AS c{position}" for position in positions)
        with database_for(self.name) as connection, literal_path(self._path) as link:
            query = f"CREATE TABLE cells AS SELECT {texts} FROM read_parquet(?) LIMIT {height}"
            connection.execute(query, [link])
            return [fetch_column(connection, f"c{position}") for position in positions]

    def _text(self, position: int) -> str:
        column = f"#{position + 1}"
        if self._types[position] in ("FLOAT", "DOUBLE"):
            return rf"regexp_replace({column}::VARCHAR, '\.0$|^-?nan$', '')"
        return f"try(decode({column}))" if self._types[position] == "BLOB" else f"{column}::VARCHAR"


class SheetTable(TypedTable):
    """One sheet of a workbook."""

    def __init__(self, path: Path, sheet: str | None) -> None:
        import fastexcel

        try:
            workbook = fastexcel.read_excel(path)
            if sheet and sheet not in workbook.sheet_names:
                raise InputError(f"{path} has no sheet {sheet!r}, only {', '.join(workbook.sheet_names)}.")
            sheets = (
                workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
                for name in ([sheet] if sheet else workbook.sheet_names)
            )
            # A cover sheet or a chart has too few columns to hold a table.
            shown = (each for each in sheets if sheet or each.visible == "visible")
            self._sheet = next((each for each in shown if each.width >= 3), None)
        except fastexcel.FastExcelError as error:
            raise InputError(f"{path} cannot be read as a workbook: {str(error).splitlines()[0]}") from None
        if self._sheet is None:
            raise InputError(
                f"{path} has no visible sheet with three or more columns. "
                f"--sheet chooses one of {', '.join(workbook.sheet_names)}."
            )
        others = [name for name in workbook.sheet_names if name != self._sheet.name]
        form = f"sheet {self._sheet.name!r}" + (f" (--sheet chooses {', '.join(others)})" if others else "")
        super().__init__(str(path), form, None, (self._sheet.height, self._sheet.width))

    def _columns(self, positions: Sequence[int], height: int) -> list[Column]:
        texts = ", ".join(f"#{position + 1}::VARCHAR AS c{position}" for position in positions)
        with database_for(self.name) as connection:
            connection.from_arrow(self._sheet).limit(height).project(texts).create("cells")
            return [fetch_column(connection, f"c{position}") for position in positions]


def _text_column(series: pd.Series) -> Column:
    try:
        codes, values = pd.factorize(series)
    except TypeError:  # lists and the like, in a column that is only looked at
        codes, values = pd.factorize(series.map(str))
    if isinstance(values, pd.DatetimeIndex):
        clock = values.tz_localize(None)
        texts = np.datetime_as_string(
            clock.to_numpy(), "s" if values.tz or (clock != clock.normalize()).any() else "D"
        ).tolist()
        if values.tz:
            minutes = (clock - values.tz_convert(None)).total_seconds().astype(int) // 60
            zones = {m: f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in set(minutes)}
            texts = [text + zones[offset] for text, offset in zip(texts, minutes, strict=True)]
    else:
        texts = [_cell_text(value) for value in values.tolist()]
    return Column.of(codes, [*texts, ""])  # a null's code is -1


def _cell_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():  # one null turns a column of integers into floats
        return str(int(value))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)

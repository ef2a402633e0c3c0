"""What every format gives: its first rows, and then chosen columns as text, which DuckDB turns into codes."""

import tempfile
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wgpnn_fast.arrays import Ints
from wgpnn_fast.errors import InputError

PREVIEW_ROWS = 200
# No-break spaces, zero-width spaces, and the byte-order marks that joining files leaves behind.
_INVISIBLE = str.maketrans("\xa0\u202f", "  ", "\u200b\ufeff")

Row = tuple[int, list[str]]  # number from 1, and cells


def clean(text: str) -> str:
    """Without padding, and with spaces and accents in one spelling."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE).strip())


@dataclass(frozen=True)
class Column:
    """Row i holds `values[codes[i]]`, so work on text is done once for each distinct value."""

    codes: NDArray[np.int32]
    values: NDArray[np.object_]  # distinct, cleaned text; "" for an empty cell

    @classmethod
    def of(cls, codes: np.ndarray, texts: Iterable[str]) -> Self:
        """From texts that may be padded or repeated."""
        merged, values = pd.factorize(np.fromiter(map(clean, texts), object))
        return cls(merged.astype(np.int32)[codes], values)

    @classmethod
    def join(cls, columns: Sequence[Self]) -> Self:
        """One below the other."""
        if len(columns) == 1:
            return columns[0]
        starts = np.cumsum([0] + [len(column.values) for column in columns[:-1]])
        codes = np.concatenate([column.codes + start for column, start in zip(columns, starts, strict=True)])
        return cls.of(codes, np.concatenate([column.values for column in columns]))

    def __getitem__(self, row: int) -> str:
        return self.values[self.codes[row]]

    def empty(self) -> NDArray[np.bool_]:
        return (self.values == "")[self.codes]


@dataclass(frozen=True)
class Cells:
    """The rows that are not blank."""

    rows: Ints  # their numbers
    columns: list[Column]
    malformed: list[tuple[int, str]]  # rows that are not among them, each with the cause


class Table(Protocol):
    name: str  # for messages
    form: str  # such as "comma-separated"
    header: list[str] | None  # where the format keeps column names apart from the rows
    preview: list[Row]  # the first rows that are not blank

    def load(self, positions: Sequence[int], first_row: int, width: int) -> Cells:
        """These columns, counted from 0, of a table that is `width` columns wide."""


@contextmanager
def scratch_database(source: str) -> Iterator[tuple[duckdb.DuckDBPyConnection, Path]]:
    """A connection that downloads nothing, and a folder for what does not fit in its memory."""
    with tempfile.TemporaryDirectory(prefix="wgpnn-") as folder:
        settings = {"temp_directory": folder, "autoinstall_known_extensions": False, "memory_limit": "3GB"}
        with duckdb.connect(config=settings) as connection:  # type: ignore[arg-type]
            connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            try:
                yield connection, Path(folder)
            except duckdb.Error as error:
                raise InputError(f"{source} cannot be read: {str(error).splitlines()[0]}") from None


def fetch_column(connection: duckdb.DuckDBPyConnection, name: str) -> Column:
    """A text column of the table `cells`."""
    connection.execute(
        "CREATE OR REPLACE TABLE texts AS SELECT text, (row_number() OVER () - 1)::INTEGER AS code "
        f"FROM (SELECT DISTINCT coalesce({name}, '') AS text FROM cells)"
    )
    found = connection.execute(
        f"SELECT cells.rowid AS row, code FROM cells JOIN texts ON coalesce({name}, '') = text"
    ).fetchnumpy()
    codes = np.empty(len(found["code"]), np.int32)
    codes[np.asarray(found["row"])] = found["code"]  # a join does not keep the order
    return Column.of(codes, connection.execute("SELECT text FROM texts ORDER BY code").fetchnumpy()["text"])

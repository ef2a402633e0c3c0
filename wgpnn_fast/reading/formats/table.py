"""What every format gives: its first rows, and then chosen columns as text, which DuckDB turns into codes."""

import tempfile
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Protocol, Self

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wgpnn_fast.arrays import Ints
from wgpnn_fast.errors import InputError
from wgpnn_fast.events.events import check_limit
from wgpnn_fast.output.database import connect

PREVIEW_ROWS = 200
COMMENT_MARKS = ("#", "%")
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
        return cls._merging(codes, np.fromiter(map(clean, texts), object))

    @classmethod
    def _merging(cls, codes: np.ndarray, texts: NDArray[np.object_]) -> Self:
        merged, values = pd.factorize(texts)
        return cls(merged.astype(np.int32)[codes], values)

    @classmethod
    def join(cls, columns: Sequence[Self]) -> Self:
        """One below the other."""
        if len(columns) == 1:
            return columns[0]
        starts = np.cumsum([0] + [len(column.values) for column in columns[:-1]], dtype=np.int32)
        codes = np.concatenate([column.codes + start for column, start in zip(columns, starts, strict=True)])
        return cls._merging(codes, np.concatenate([column.values for column in columns]))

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

    def load(self, positions: Sequence[int], first_row: int, width: int | None) -> Cells:
        """These columns, counted from 0. A row with more fields than `width` is malformed."""


def gather(source: str, rows: Iterator[tuple[int, list[str] | str]], width: int) -> Cells:
    """From numbered rows, each with its `width` fields or with why it has none."""
    numbers, malformed = [np.zeros(0, np.int64)], []
    parts = [[Column.of(np.zeros(0, np.int32), [])] for _ in range(width)]
    while True:
        # Flat lists of text cost the garbage collector nothing, unlike a list for each row.
        batch: list[int] = []
        cells: list[str] = []
        before = len(malformed)
        for number, fields in islice(rows, 500_000):
            if isinstance(fields, str):
                malformed.append((number, fields))
            else:
                batch.append(number)
                cells += fields
        if not batch and len(malformed) == before:
            return Cells(np.concatenate(numbers), [Column.join(part) for part in parts], malformed)
        numbers.append(np.array(batch, np.int64))
        check_limit("events", sum(map(len, numbers)), f"Leave out the oldest rows of {source}.")
        for at, part in enumerate(parts):
            part.append(Column.of(*pd.factorize(np.array(cells[at::width], object))))


@contextmanager
def database_for(source: str) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection whose errors are those of the source."""
    try:
        with connect() as connection:
            yield connection
    except duckdb.Error as error:
        raise InputError(f"{source} cannot be read: {str(error).splitlines()[0]}") from None


@contextmanager
def literal_path(path: Path) -> Iterator[str]:
    """DuckDB would take events[1].csv for a pattern, and a folder c0=1 for a column."""
    with tempfile.TemporaryDirectory(prefix="wgpnn-") as folder:
        Path(folder, "table").symlink_to(path.resolve())
        yield str(Path(folder, "table"))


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
    texts = np.asarray(connection.execute("SELECT text FROM texts ORDER BY code").fetchnumpy()["text"])
    # Most columns are clean already, and distinct times can be millions.
    plain = "SELECT bool_and(regexp_full_match(text, '([!-~]([ -~]*[!-~])?)?')) FROM texts"
    return (
        Column(codes, texts) if connection.execute(plain).fetchall() == [(True,)] else Column.of(codes, texts)
    )

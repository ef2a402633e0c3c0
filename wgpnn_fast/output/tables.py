"""Writes result tables, so that a name stays text wherever the file is opened."""

import csv
import re
from pathlib import Path
from typing import TextIO

import pandas as pd
from pandas.api.types import infer_dtype

from wgpnn_fast.output.database import connect
from wgpnn_fast.output.files import TABLE_SUFFIXES, AnyPath, writing_output
from wgpnn_fast.output.ownership import MARK

# A spreadsheet runs a cell that starts so, quoted or not. After an apostrophe it shows the text.
_FORMULA_START = r"^(?=\s*[=+\-@]|[\t\r])"


def write_table(table: pd.DataFrame, path: AnyPath, overwrite: bool = False) -> None:
    """Write CSV, TSV or Parquet, as the suffix says. Parquet holds every name unchanged.

    A new kind of table needs a line in `ownership.RESULT_COLUMNS`, or it cannot replace an earlier one.
    """
    with writing_output(path, TABLE_SUFFIXES, overwrite) as draft:
        suffix = draft.suffix.lower()
        if suffix == ".parquet":
            _write_parquet(table, draft)
        else:
            # Without the byte-order mark, Excel garbles accents.
            with draft.open("w", encoding="utf-8-sig", newline="") as stream:
                write_csv(table, stream, "\t" if suffix == ".tsv" else ",")


def write_csv(table: pd.DataFrame, stream: TextIO, delimiter: str = ",") -> None:
    """Write delimited text in which no cell is a formula."""
    # The user's own columns may have any name and type.
    plain = table.astype(dict.fromkeys(table.select_dtypes("category"), object))
    defused = plain.replace(_FORMULA_START, "'", regex=True)
    defused = defused.rename(columns=lambda name: re.sub(_FORMULA_START, "'", str(name)))
    defused.to_csv(stream, sep=delimiter, index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")


def _write_parquet(table: pd.DataFrame, path: Path) -> None:
    import duckdb

    # A Parquet column has one type, so a column of the user's that mixes several becomes text.
    mixed = [
        name
        for name, column in table.items()
        if infer_dtype(column) in ("mixed", "mixed-integer") and column.dropna().map(type).nunique() > 1
    ]
    with connect() as connection:
        connection.register("result", table.astype(dict.fromkeys(mixed, "string")))
        target = str(path).replace("'", "''")
        try:
            connection.execute(f"COPY result TO '{target}' (FORMAT parquet, KV_METADATA {{'{MARK}': ''}})")
        except duckdb.IOException as error:
            raise OSError(str(error).rpartition(": ")[2]) from error

"""Writes result tables, so that a name stays text wherever the file is opened."""

import csv
from pathlib import Path
from typing import TextIO

import pandas as pd

from wgpnn_fast.output.files import TABLE_SUFFIXES, check_output, replacing

# A spreadsheet runs a cell that starts so, quoted or not. After an apostrophe it shows the text.
_FORMULA_START = r"^(?=\s*[=+\-@]|[\t\r])"


def write_table(table: pd.DataFrame, path: str | Path) -> None:
    """Write CSV, TSV or Parquet, as the suffix says. Parquet holds every name unchanged."""
    suffix = check_output(path, TABLE_SUFFIXES)
    with replacing(path) as draft:
        if suffix == ".parquet":
            import duckdb

            with duckdb.connect() as connection:
                connection.execute("SET enable_progress_bar = false")  # it would land in the JSON output
                connection.from_df(table).write_parquet(str(draft))
        else:
            # Without the byte-order mark, Excel garbles accents.
            with draft.open("w", encoding="utf-8-sig", newline="") as stream:
                write_csv(table, stream, "\t" if suffix == ".tsv" else ",")


def write_csv(table: pd.DataFrame, stream: TextIO, delimiter: str = ",") -> None:
    """Write delimited text in which no cell is a formula."""
    defused = table.replace(_FORMULA_START, "'", regex=True)
    defused.to_csv(stream, sep=delimiter, index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")

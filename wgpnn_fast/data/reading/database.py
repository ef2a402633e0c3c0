"""DuckDB, which turns long columns of text into codes and distinct values."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np

from wgpnn_fast.data.reading.table import Column
from wgpnn_fast.errors import InputError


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

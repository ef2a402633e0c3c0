"""Opens a file or frame as a table."""

import os
from pathlib import Path
from typing import Any

from wgpnn_fast.data.read_options import ReadOptions
from wgpnn_fast.data.reading.catalogue import BENCHMARKS
from wgpnn_fast.data.reading.delimited import DelimitedTable
from wgpnn_fast.data.reading.table import Table
from wgpnn_fast.data.reading.typed_tables import FrameTable, ParquetTable, SheetTable
from wgpnn_fast.errors import InputError


def open_table(source: Any, options: ReadOptions, frame_name: str = "the frame") -> Table:
    """A file's ending gives its format."""
    if not isinstance(source, str | os.PathLike):
        library, kind = type(source).__module__.split(".")[0], type(source).__name__
        if hasattr(source, "collect_schema") or (library != "builtins" and hasattr(source, "set_index")):
            return FrameTable(source, frame_name)
        raise InputError(f"Expected a path, a pandas or polars frame, or a list of them, not a {kind}.")
    path = Path(source).expanduser()
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a name that is too long)
        raise InputError(f"There is no file or folder {path}. The benchmarks are {', '.join(BENCHMARKS)}.")
    if not path.is_file():
        raise InputError(
            f"{path} is not a regular file. Name a benchmark folder alone; save a pipe to a file."
        )
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return ParquetTable(path)
    if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        return SheetTable(path, options.sheet)
    if suffix in (".zip", ".bz2", ".xz", ".zst", ".json", ".jsonl"):
        raise InputError(f"{path}: {suffix} files are not read. Use CSV, TSV, gzip, Parquet or xlsx.")
    return DelimitedTable(path, options)

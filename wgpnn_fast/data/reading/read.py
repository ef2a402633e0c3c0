"""The entry point of reading."""

import os
from pathlib import Path
from typing import Any

from wgpnn_fast.data.events import Events
from wgpnn_fast.data.read_options import ReadOptions
from wgpnn_fast.data.reading.catalogue import BENCHMARKS
from wgpnn_fast.data.reading.download import benchmark_folder
from wgpnn_fast.data.reading.folder import holds_ids, part_files, read_folder
from wgpnn_fast.errors import InputError


def read_events(source: Any, **options: Any) -> Events:
    """Events from a file, a pandas or polars frame, a list of those, or a benchmark's folder or name.

    The options are the fields of `ReadOptions`, such as `time_column="Day"` or `time_unit="week"`.
    Rows that cannot be read are skipped with a warning, and listed in the result's `report`.
    """
    settings = ReadOptions.from_mapping(options)
    sources = listed(source)
    folder = find_folder(sources)
    if folder and holds_ids(folder, settings):
        return read_folder(folder, settings)

    from wgpnn_fast.data.reading.tables import read_tables  # a benchmark needs neither DuckDB nor pandas

    files = part_files(folder) if folder else {}
    return read_tables(list(files.values()) or sources, settings, list(files))


def listed(source: Any) -> list[Any]:
    """One source or several."""
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if not sources:
        raise InputError("No data was given.")
    return sources


def find_folder(sources: list[Any]) -> Path | None:
    """The folder that a single source is, or names as a benchmark."""
    if len(sources) > 1 or not isinstance(sources[0], str | os.PathLike):
        return None
    path, name = Path(sources[0]).expanduser(), os.fspath(sources[0]).upper()
    if name in BENCHMARKS and not path.exists():
        return benchmark_folder(name)
    return path if os.path.isdir(path) else None  # noqa: PTH112 (Path.is_dir raises for too long a name)

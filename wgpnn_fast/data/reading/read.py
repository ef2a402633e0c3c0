"""The entry point of reading."""

from pathlib import Path
from typing import Any

from wgpnn_fast.data.events import Events
from wgpnn_fast.data.read_options import ReadOptions
from wgpnn_fast.data.reading.catalogue import BENCHMARKS
from wgpnn_fast.data.reading.download import benchmark_folder
from wgpnn_fast.data.reading.folder import read_folder


def read_events(source: Any, **options: Any) -> Events:
    """Events from a benchmark's folder or name."""
    if isinstance(source, list | tuple):
        (source,) = source
    folder = Path(source)
    if not folder.exists() and str(source) in BENCHMARKS:
        folder = benchmark_folder(str(source))
    return read_folder(folder, ReadOptions.from_mapping(options))

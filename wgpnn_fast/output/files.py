"""Files that the user asks for: checked before the work starts, and replaced whole when it ends."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from wgpnn_fast.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
PLOT_SUFFIXES = (".png", ".svg", ".pdf")
REPORT_SUFFIXES = (".html", ".htm")
DRAFT_PREFIX = ".wgpnn-"


def check_output(path: str | Path, suffixes: Sequence[str]) -> str:
    """The file's suffix, or an error if the file could not be written."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}: its name must end in {' or '.join(suffixes)}.")
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(f"Cannot write {path}: permission denied.")
    return path.suffix.lower()


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """A draft file that takes the place of `path` once it is whole and on the disk."""
    path = Path(path).expanduser().resolve()
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=path.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        sync(draft)
        draft.replace(path)
    sync(path.parent)


def sync(path: Path) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

"""Opens a text file, which may be compressed."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import IO, Any, TextIO

from wgpnn_fast.errors import InputError

ENCODING_ADVICE = "Pass its encoding, such as --encoding cp1252 or --encoding utf-16."
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def inner_suffix(path: Path) -> str:
    """The ending of what a compressed file holds, and else its own."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with open_bytes(path) as file:
            return PurePath(file.name).suffix.lower()
    return PurePath(path.stem).suffix.lower() if suffix in _OPENERS else suffix


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """A failure to read the file inside the block becomes an InputError."""
    suffix = path.suffix.lower()
    try:
        with ExitStack() as stack:
            if suffix == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(path))
                yield stack.enter_context(archive.open(_only_table(path, archive)))
            else:
                yield stack.enter_context(_OPENERS.get(suffix, open)(path, "rb"))
    except (OSError, EOFError, NotImplementedError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read: {error}") from None


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    codec = codec_of(encoding)
    try:
        with (
            open_bytes(path) as file,
            io.TextIOWrapper(file, "utf-8-sig" if codec == "utf-8" else codec) as text,
        ):
            yield text
    except UnicodeError:
        raise InputError(f"{path} is not {encoding or 'UTF-8'} text. {ENCODING_ADVICE}") from None


def codec_of(encoding: str | None) -> str:
    try:
        codec = codecs.lookup(encoding or "utf-8").name
        "".encode(codec)  # refuses codecs such as base64
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. {ENCODING_ADVICE}") from None
    return codec


def _only_table(path: Path, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    extras = (".", "readme", "license", "licence")  # macOS adds a file "._name" for each
    files = [
        file
        for file in archive.infolist()
        if not file.is_dir() and not PurePath(file.filename).name.lower().startswith(extras)
    ]
    if len(files) != 1:
        names = ", ".join(file.filename for file in files[:10]) or "no table"
        raise InputError(f"{path} must hold one table, and holds {names}. Unpack it, and name the files.")
    if files[0].flag_bits & 1:
        raise InputError(f"{path} has a password. Unpack it first.")
    return files[0]

"""Opens a text file."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from wgpnn_fast.errors import InputError

ENCODING_ADVICE = "Pass its encoding, such as --encoding cp1252 or --encoding utf-16."


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """A plain or gzipped file. A failure to read it inside the block becomes an InputError."""
    try:
        codec = codecs.lookup(encoding or "utf-8").name
        "".encode(codec)  # refuses codecs such as base64
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. {ENCODING_ADVICE}") from None
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig" if codec == "utf-8" else codec) as file:
            yield file
    except UnicodeError:
        raise InputError(f"{path} is not {encoding or 'UTF-8'} text. {ENCODING_ADVICE}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}") from None

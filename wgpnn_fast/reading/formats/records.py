"""Splits lines into fields. A quote counts only where it encloses a whole field, so "Ace" Doe is a name."""

import codecs
import gzip
import re
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

from wgpnn_fast.errors import InputError

# A quote that is still open after this many lines is taken as a stray one.
MOST_LINES_IN_A_FIELD = 200
_QUOTED_TEXT = r'[^"]*+(?:""[^"]*+)*+'
ENCODING_ADVICE = "Pass its encoding, such as --encoding cp1252 or --encoding utf-16."


class Splitter:
    """For one delimiter. A space stands for any run of spaces."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        mark = re.escape(delimiter)
        padding, gap = ("", " +") if delimiter == " " else (" *", mark)
        self._field = re.compile(rf'(?:{padding}"({_QUOTED_TEXT})"{padding}|([^{mark}]*))({gap}|\Z)')
        self._open_quote = re.compile(rf'(?:\A|{mark}) *"{_QUOTED_TEXT}\Z')
        self._still_open = re.compile(_QUOTED_TEXT)
        self._closing_quote = re.compile(rf'{_QUOTED_TEXT}" *(?:{mark}|\Z)')
        self._regular_field = rf'(?:"{_QUOTED_TEXT}"|[^"{mark}]*+)'

    def regular_line(self, width: int) -> re.Pattern[str]:
        """Matches a line of `width` fields on which every CSV reader agrees."""
        field, mark = self._regular_field, re.escape(self.delimiter)
        return re.compile(rf"(?:{field}{mark}){{{width - 1}}}{field}")

    def fields(self, record: str) -> list[str]:
        if '"' not in record:
            return record.split() if self.delimiter == " " else record.split(self.delimiter)
        fields = []
        for match in self._field.finditer(record.strip() if self.delimiter == " " else record):
            fields.append(match[2] if match[1] is None else match[1].replace('""', '"'))
            if not match[3]:
                break
        return fields

    def records(self, lines: Iterable[str], width: int | None = None) -> Iterator[tuple[int, str]]:
        """Each record, with the number of its first line. A quoted field may hold line breaks."""
        source = enumerate(lines, 1)
        ahead: deque[tuple[int, str]] = deque()
        for item in source:
            if '"' not in item[1]:
                yield item[0], item[1].rstrip("\n")
                continue
            ahead.append(item)
            while ahead:
                number, line = ahead.popleft()
                line = line.rstrip("\n")
                if self._is_open(line):
                    ahead.extend(islice(source, MOST_LINES_IN_A_FIELD - len(ahead)))
                    line = self._continued(line, ahead, width)
                yield number, line

    def _is_open(self, record: str) -> bool:
        return record.count('"') % 2 == 1 and bool(self._open_quote.search(record))

    def _continued(self, first: str, ahead: deque[tuple[int, str]], width: int | None) -> str:
        """Takes the lines that complete a record from `ahead`, or none if its quote is a stray one."""
        record = first
        for count, (_, line) in enumerate(ahead, 1):
            line = line.rstrip("\n")
            record += "\n" + line
            if self._still_open.fullmatch(line):
                continue
            if not self._closing_quote.match(line):
                break
            if self._is_open(record):
                continue
            # Two whole rows, one with a quote in front of a name and one with a quote behind, are no record.
            if len(self.fields(first)) == len(self.fields(line)) >= (width or 3):
                break
            for _ in range(count):
                ahead.popleft()
            return record
        return first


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

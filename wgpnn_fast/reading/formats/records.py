"""Splits lines into fields. A quote counts only where it encloses a whole field, so "Ace" Doe is a name."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

# A quote that is still open after this many lines is taken as a stray one.
MOST_LINES_IN_A_FIELD = 200
_QUOTED_TEXT = r'[^"]*+(?:""[^"]*+)*+'


class Splitter:
    """For one delimiter. A space stands for any run of spaces."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        mark = re.escape(delimiter)
        padding, gap = ("", " +") if delimiter == " " else (" *", mark)
        self._field = re.compile(rf'(?:{padding}"({_QUOTED_TEXT})"{padding}|(.*?))({gap}|\Z)', re.DOTALL)
        self._open_quote = re.compile(rf'(?:\A|{mark}) *"{_QUOTED_TEXT}\Z')
        self._still_open = re.compile(_QUOTED_TEXT)
        self._closing_quote = re.compile(rf'{_QUOTED_TEXT}" *(?:{mark}|\Z)')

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

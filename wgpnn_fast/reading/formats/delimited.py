"""CSV, TSV and the like.

DuckDB loses rows over stray quotes and cannot number them. So it gets a copy in which each row starts with
its number, and the few irregular rows are written anew or set aside.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from wgpnn_fast.errors import InputError
from wgpnn_fast.events.events import check_limit
from wgpnn_fast.events.provenance import ReadOptions
from wgpnn_fast.reading.formats.records import ENCODING_ADVICE, Splitter, open_text
from wgpnn_fast.reading.formats.table import PREVIEW_ROWS, Cells, Row, clean, fetch_column, scratch_database

DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
LONGEST_ROW = 1_000_000  # characters


class DelimitedTable:
    header: list[str] | None = None

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.name, self._path, self._encoding = str(path), path, options.encoding
        with open_text(path, self._encoding) as file:
            lines = list(islice(iter(lambda: file.readline(LONGEST_ROW), ""), 5 * PREVIEW_ROWS))
        if any("\0" in line for line in lines):
            raise InputError(f"{path} is not {self._encoding or 'UTF-8'} text. {ENCODING_ADVICE}")
        choices = [_given_delimiter(options.delimiter)] if options.delimiter else list(DELIMITERS.values())
        previews = {delimiter: _preview(lines, Splitter(delimiter)) for delimiter in choices}
        delimiter = max(choices, key=lambda choice: _fitness(choice, previews[choice]))
        self._splitter, self.preview = Splitter(delimiter), previews[delimiter]
        self.form = {mark: word for word, mark in DELIMITERS.items()}.get(delimiter, delimiter) + "-separated"

    def load(self, positions: Sequence[int], first_row: int, width: int) -> Cells:
        with scratch_database(self.name) as (connection, folder):
            copy = folder / "rows.csv"
            try:
                with copy.open("w", encoding="utf-8", newline="") as target:
                    count, malformed = self._copy(target, first_row, width)
            except OSError as error:
                raise InputError(f"No copy of {self.name} fits in {folder}: {error}. Set TMPDIR.") from None
            names = [f"c{position}" for position in positions]
            connection.execute(
                f"CREATE TABLE cells AS SELECT number, {', '.join(names)} "
                "FROM read_csv($path, delim = $mark, "
                "quote = '\"', escape = '\"', new_line = '\\n', header = false, auto_detect = false, "
                "columns = $columns, max_line_size = $longest)",
                {
                    "path": str(copy),
                    "mark": self._splitter.delimiter,
                    "columns": {"number": "BIGINT"}
                    | {f"c{position}": "VARCHAR" for position in range(width)},
                    "longest": 5 * LONGEST_ROW,
                },
            )
            rows = np.asarray(connection.execute("SELECT number FROM cells").fetchnumpy()["number"])
            if len(rows) != count:
                raise InputError(f"Only {len(rows):,} of the {count:,} rows of {self.name} could be read.")
            return Cells(rows, [fetch_column(connection, name) for name in names], malformed)

    def _copy(self, target: TextIO, first_row: int, width: int) -> tuple[int, list[tuple[int, str]]]:
        splitter, mark = self._splitter, self._splitter.delimiter
        is_regular = splitter.regular_line(width).fullmatch
        filler = f'{mark} \t"\xa0'
        count, malformed = 0, []
        with open_text(self._path, self._encoding) as file:
            records = splitter.records(file, width)
            while batch := list(islice(records, 100_000)):
                lines = []
                for number, record in batch:
                    if number < first_row or not record.lstrip(filler):
                        continue
                    if len(record) > LONGEST_ROW:
                        malformed.append((number, f"it has more than {LONGEST_ROW:,} characters"))
                        continue
                    regular = is_regular(record) if '"' in record else record.count(mark) == width - 1
                    if not regular or mark == " ":
                        fields = splitter.fields(record)
                        if any(field.strip() for field in fields[width:]):
                            cause = (
                                f"it has {len(fields)} fields, not {width}; quote a name that holds {mark!r}"
                            )
                            malformed.append((number, cause))
                            continue
                        fields = (fields + [""] * width)[:width]
                        record = mark.join('"' + field.replace('"', '""') + '"' for field in fields)
                    lines.append(f"{number}{mark}{record}\n")
                target.write("".join(lines))
                count += len(lines)
                check_limit("events", count, f"Leave out the oldest rows of {self.name}.")
        return count, malformed


def _given_delimiter(text: str) -> str:
    delimiter = "\t" if text == r"\t" else DELIMITERS.get(text.lower(), text)
    if len(delimiter) != 1 or delimiter.isalnum() or delimiter in '"\r\n':
        raise InputError(f"--delimiter must be a punctuation mark or {', '.join(DELIMITERS)}, not {text!r}.")
    return delimiter


def _preview(lines: list[str], splitter: Splitter) -> list[Row]:
    rows = ((number, list(map(clean, splitter.fields(record)))) for number, record in splitter.records(lines))
    return list(islice((row for row in rows if any(row[1])), PREVIEW_ROWS))


def _fitness(delimiter: str, preview: list[Row]) -> tuple[bool, int]:
    """How many rows have the same number of fields. Names hold spaces, so those are the last resort."""
    widths = Counter(len(cells) for _, cells in preview if len(cells) > 1)
    agreeing = max(widths.values(), default=0)
    return delimiter != " " and 4 * widths.total() >= len(preview), agreeing

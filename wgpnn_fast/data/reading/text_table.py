"""A table of text with a header, such as a file of queries."""

from typing import Any

import pandas as pd

from wgpnn_fast.data.read_options import ReadOptions
from wgpnn_fast.data.reading.sources import open_table
from wgpnn_fast.errors import InputError


def read_text_table(source: Any, **options: Any) -> pd.DataFrame:
    """Cells without padding, "" where empty. Columns are in lower case, and the index is the row's number."""
    table = open_table(source, ReadOptions.from_mapping(options))
    header_row, header = 0, table.header
    if header is None:
        if not table.preview:
            raise InputError(f"{table.name} is empty.")
        # A title fills fewer cells than a header does.
        needed = min(3, max(sum(map(bool, cells)) for _, cells in table.preview))
        header_row, header = next(row for row in table.preview if sum(map(bool, row[1])) >= needed)
    names = {at: name.strip().lower() for at, name in enumerate(header) if name.strip()}
    if len(set(names.values())) < len(names):
        raise InputError(f"{table.name}: the header {', '.join(names.values())} names a column twice.")
    cells = table.load(list(names), header_row + 1, len(header))
    for number, cause in cells.malformed:
        raise InputError(f"{table.name}, row {number}: {cause}.")
    texts = {
        name: column.values[column.codes] for name, column in zip(names.values(), cells.columns, strict=True)
    }
    return pd.DataFrame(texts, index=cells.rows, dtype=object)

"""Cuts a batch into tiles of rows, to bound the memory of an op."""

from itertools import pairwise


def row_tiles(rows: int, row_size: int, tile_size: int) -> list[slice]:
    """The fewest near-equal tiles that each hold at most `tile_size`, or one row. The last is the largest."""
    most_rows = max(1, tile_size // max(1, row_size))
    count = max(1, -(-rows // most_rows))
    return [slice(*bounds) for bounds in pairwise(rows * tile // count for tile in range(count + 1))]

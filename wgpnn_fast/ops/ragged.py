"""Products with a sparse matrix that is given as ragged rows."""

from torch import Tensor

from wgpnn_fast.ops import twins


def weighted_bag(table: Tensor, offsets: Tensor, indices: Tensor, weights: Tensor, backend: str) -> Tensor:
    return twins.weighted_bag(table, offsets, indices, weights)


def pair_dot(left: Tensor, right: Tensor, offsets: Tensor, columns: Tensor, backend: str) -> Tensor:
    return twins.pair_dot(left, right, offsets, columns)

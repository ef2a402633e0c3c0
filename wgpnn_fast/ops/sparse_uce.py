"""The UCE over a dense prior mean with sparse corrections."""

from torch import Tensor

from wgpnn_fast.ops import twins
from wgpnn_fast.ops.checks import is_lognormal


def sparse_uce_loss(
    state: Tensor,
    table: Tensor,
    base_variance: Tensor,
    candidate_offsets: Tensor,
    candidate_objects: Tensor,
    shift: Tensor,
    variance: Tensor,
    target_offsets: Tensor,
    target_objects: Tensor,
    *,
    approximation: str,
    backend: str,
) -> Tensor:
    candidates = candidate_offsets, candidate_objects, shift, variance
    targets = target_offsets, target_objects
    return twins.sparse_uce_loss(
        state, table, base_variance, *candidates, *targets, is_lognormal(approximation)
    )

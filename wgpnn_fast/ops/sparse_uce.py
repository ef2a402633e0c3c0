"""The UCE over a dense prior mean with sparse corrections, fused with the product that gives that mean."""

from torch import Tensor

from wgpnn_fast.ops import native, twins
from wgpnn_fast.ops.checks import Arguments, check_ragged, is_lognormal
from wgpnn_fast.ops.fused import Product, loss_op, loss_outputs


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
    """The sum over the targets of the UCE, for logits with mean `state @ table.T` and `base_variance` [B].

    Each of a row's candidates adds its `shift` to the mean and has its own `variance`. The candidates of a
    row must be distinct.
    """
    check = Arguments(backend)
    check.real("state", state, "B H")
    check.real("table", table, "E H")
    check.real("base_variance", base_variance, "B")
    check.offsets("candidate_offsets", candidate_offsets)
    check.index("candidate_objects", candidate_objects, "C")
    check.real("shift", shift, "C")
    check.real("variance", variance, "C")
    check.offsets("target_offsets", target_offsets)
    check.index("target_objects", target_objects, "facts")
    ragged = candidate_offsets, candidate_objects, target_offsets, target_objects
    if not check.fast:
        _check_objects(*ragged, len(table))
    loss = _loss if check.fast else twins.sparse_uce_loss
    return loss(state, table, base_variance, shift, variance, *ragged, is_lognormal(approximation))


def _check_objects(
    candidate_offsets: Tensor, candidates: Tensor, target_offsets: Tensor, targets: Tensor, count: int
) -> None:
    check_ragged("candidate_offsets", candidate_offsets, "candidate_objects", candidates, count)
    check_ragged("target_offsets", target_offsets, "target_objects", targets, count)


@loss_op("sparse_uce_loss", differentiable=5)
def _loss(
    state: Tensor,
    table: Tensor,
    base_variance: Tensor,
    shift: Tensor,
    variance: Tensor,
    candidate_offsets: Tensor,
    candidate_objects: Tensor,
    target_offsets: Tensor,
    target_objects: Tensor,
    lognormal: bool,
    wanted: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    _check_objects(candidate_offsets, candidate_objects, target_offsets, target_objects, len(table))
    d_base, d_shift, d_variance = (native.empty(x, len(x)) for x in (base_variance, shift, variance))
    product, loss = Product(state, table), 0.0
    for rows, scores in product:
        bounds = slice(rows.start, rows.stop + 1)
        candidates = candidate_offsets[bounds], candidate_objects, shift, variance
        inputs = scores, base_variance[rows], *candidates, target_offsets[bounds], target_objects
        arrays = native.arrays(*inputs, d_base[rows], d_shift, d_variance)
        loss += native.runtime().sparse_uce(lognormal, *arrays)
        if wanted:
            product.backward(rows, scores)
    gradients = product.d_state, product.d_table, d_base, d_shift, d_variance
    return loss_outputs(state.new_tensor(loss), gradients, wanted)

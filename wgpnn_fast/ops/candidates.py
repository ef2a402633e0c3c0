"""The evidence model's small network over every candidate, conditioned on the candidate's query."""

from typing import Any

import torch
from torch import Tensor

from wgpnn_fast.ops import native, twins
from wgpnn_fast.ops.checks import Arguments, check_offsets


def candidate_network(
    offsets: Tensor,
    features: Tensor,
    links: Tensor,
    prior: Tensor,
    conditions: Tensor,
    first: Tensor,
    second: Tensor,
    last: Tensor,
    *,
    backend: str,
) -> Tensor:
    """The outputs [O, C] of C candidates in B ragged rows. `features` get no gradient.

    A row of `conditions` is gate [D], scale [W], bias1 [W], bias2 [W], direct [F] and base [O]:

        mixed = [features, gate ⊙ links, prior]·first
        out = relu(relu(scale ⊙ mixed + bias1)·second + bias2)·lastᵀ + base,   out[0] += features·direct
    """
    check = Arguments(backend)
    check.real("features", features, "C F")
    check.real("links", links, "C D")
    check.real("prior", prior, "C")
    check.real("last", last, "O W")
    check.real("second", second, "W W")
    size = check.sizes
    size["F+D+1"] = size["F"] + size["D"] + 1
    size["D+3W+F+O"] = size["D"] + 3 * size["W"] + size["F"] + size["O"]
    check.real("first", first, "F+D+1 W")
    check.real("conditions", conditions, "B D+3W+F+O")
    check.offsets("offsets", offsets)
    if not check.fast:
        check_offsets("offsets", offsets, "prior", len(prior))
    network = _forward if check.fast else twins.candidate_network
    return network(offsets, features.detach(), links, prior, conditions, first, second, last)


@native.op("candidate_network", lambda _, x, *rest: x.new_empty(rest[-1].shape[0], x.shape[0]))
def _forward(
    offsets: Tensor,
    features: Tensor,
    links: Tensor,
    prior: Tensor,
    conditions: Tensor,
    first: Tensor,
    second: Tensor,
    last: Tensor,
) -> Tensor:
    check_offsets("offsets", offsets, "prior", len(prior))
    out = native.empty(features, len(last), len(features))
    inputs = offsets, features, links, prior, conditions, first, second, last
    native.runtime().candidates_forward(*native.arrays(*inputs, out))
    return out


@native.op("candidate_network_backward", lambda *arguments: native.fakes_like(arguments[2:8]))
def _backward(
    offsets: Tensor,
    features: Tensor,
    links: Tensor,
    prior: Tensor,
    conditions: Tensor,
    first: Tensor,
    second: Tensor,
    last: Tensor,
    d_out: Tensor,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    d_links, d_prior, d_conditions = (native.empty(x, *x.shape) for x in (links, prior, conditions))
    heights = [len(first), len(second), len(last)]
    d_weights = native.empty(first, sum(heights), len(second))
    inputs = offsets, features, links, prior, conditions, first, second, last
    gradients = d_links, d_prior, d_conditions, d_weights
    native.runtime().candidates_backward(*native.arrays(*inputs, d_out, *gradients))
    d_first, d_second, d_last = (part.clone() for part in d_weights.split(heights))  # outputs may not alias
    return d_links, d_prior, d_conditions, d_first, d_second, d_last


def _differentiate(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
    return None, None, *_backward(*ctx.saved_tensors, d_out)


torch.library.register_autograd(_forward, _differentiate, setup_context=native.save_inputs)
torch.library.register_autograd(_backward, native.no_second_derivative)

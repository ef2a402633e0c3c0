"""The uncertain cross-entropy (UCE): the expected cross-entropy of normally distributed logits."""

from torch import Tensor

from wgpnn_fast.ops import twins
from wgpnn_fast.ops.checks import Arguments, check_ids, is_lognormal


def uce_loss(
    mean: Tensor, variance: Tensor, target: Tensor, approximation: str = "taylor", backend: str = "fast"
) -> Tensor:
    check = Arguments(backend)
    check.real("mean", mean, "B E")
    check.real("variance", variance, "B E")
    check.index("target", target, "B")
    check_ids("target", target, mean.shape[1])
    return twins.uce_loss(mean, variance, target, is_lognormal(approximation))

"""Shampoo's update of a layer: W ← W − rate · L^(−1/2) · momentum · R^(−1/2), scaled as Adam's is.

L and R estimate how the gradient's rows and columns co-vary, each after the other side is whitened. Our
layers read strongly correlated counts, on which Adam needs three epochs for what this does in one.
No step depends on a choice of eigenvectors, so ranks and backends still agree up to rounding.
"""

import torch
from torch import Tensor

MOST_SIDE = 1024  # a larger matrix is left to AdamW, since the roots cost the cube of a side
_MOMENTUM, _MEMORY = 0.9, 0.98
_DAMPING = 1e-3  # of the mean eigenvalue
_ROOTS_EVERY = 16  # steps


def whitened_update(gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
    """The direction of a step, with a root mean square of at most 1. It advances `state`."""
    if not state:
        state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(gradient), power=gradient.new_zeros(()))
        for side, size in zip(("left", "right"), gradient.shape, strict=True):
            state[side] = gradient.new_zeros(size, size)
            state[f"{side}_root"] = torch.eye(size).to(gradient)
    step, left_root, right_root = int(state["step"].add_(1)), state["left_root"], state["right_root"]
    rows, columns = gradient @ right_root, left_root @ gradient
    state["power"].lerp_((left_root @ rows).square().mean(), 1 - _MEMORY)
    for side, half in (("left", rows), ("right", columns.T)):
        # Every step counts alike, however large its gradient.
        state[side].addmm_(half, half.T, beta=_MEMORY, alpha=1 / (float(half.norm()) ** 2 + 1e-30))
    update = left_root @ state["exp_avg"].lerp_(gradient, 1 - _MOMENTUM) @ right_root
    usual = (float(state["power"]) / (1 - _MEMORY**step)) ** 0.5 * (1 - _MOMENTUM**step)
    update /= max(usual, float(update.norm()) / update.numel() ** 0.5) + 1e-12
    if step in (2, 4, 8) or step % _ROOTS_EVERY == 0:
        for side in ("left", "right"):
            state[f"{side}_root"] = _inverse_root(state[side], _DAMPING + 1 / step**2)
    return update


def _inverse_root(matrix: Tensor, damping: float) -> Tensor:
    if not matrix.isfinite().all():  # the loop reports the divergence
        return matrix.clone()
    values, vectors = torch.linalg.eigh(matrix / (matrix.trace() / len(matrix) + 1e-30))
    return vectors * (values.clamp(min=0) + damping).rsqrt() @ vectors.T

"""Shampoo's update of a layer: W ← W − rate · L^(−1/2) · momentum · R^(−1/2), scaled as Adam's is.

L and R estimate how the gradient's rows and columns co-vary, each after the other side is whitened. Our
layers read strongly correlated counts, on which Adam needs three epochs for what this does in one.
No step depends on a choice of eigenvectors, so ranks and backends still agree up to rounding.
"""

import torch
from torch import Tensor
from torch.nn import functional

MOST_SIDE = 1024  # a larger matrix is left to AdamW, since the roots cost the cube of a side
_MOMENTUM, _MEMORY = 0.9, 0.98
_DAMPING = 1e-3  # of the mean eigenvalue
# Steps between updates of L and R, and of their roots. The first steps do both more often.
_LEARN_EVERY, _ROOTS_EVERY = 2, 24


def noise_floor(step: int) -> float:
    """A gradient below this is not scaled up to a whole step, since its rounding would set ranks apart.

    It starts high: with no history and zero weights, many of the first steps' gradients are only rounding.
    """
    return 1e-6 + 1e-2 / step**3


def whitened_update(gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
    """The direction of a step, with a root mean square of at most 1. It advances `state`."""
    if not state:
        state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(gradient), power=gradient.new_zeros(2))
        for side, size in zip(("left", "right"), gradient.shape, strict=True):
            state[side] = gradient.new_zeros(size, size)
            state[f"{side}_root"] = torch.eye(size).to(gradient)
    step, left_root, right_root = int(state["step"].add_(1)), state["left_root"], state["right_root"]
    if step % _LEARN_EVERY == 0 or step < _ROOTS_EVERY:
        memory, rows = _MEMORY if step < _ROOTS_EVERY else _MEMORY**_LEARN_EVERY, gradient @ right_root
        # The mean square of the whitened gradient, and the weight that its terms have in all.
        state["power"].lerp_(
            functional.pad((left_root @ rows).square().mean()[None], (0, 1), value=1), 1 - memory
        )
        for side, half in (("left", rows), ("right", gradient.T @ left_root)):
            half = half / (half.norm() + noise_floor(step))  # so that every step counts alike
            state[side].addmm_(half, half.T, beta=memory, alpha=1 - memory)

    update = left_root @ state["exp_avg"].lerp_(gradient, 1 - _MOMENTUM) @ right_root
    power, weight = state["power"].tolist()
    usual = (power / weight) ** 0.5 * (1 - _MOMENTUM**step)
    update /= max(usual, float(update.norm()) / update.numel() ** 0.5) + noise_floor(step)
    if step in (2, 4, 8, 16) or step % _ROOTS_EVERY == 0:
        for side in ("left", "right"):
            state[f"{side}_root"] = _inverse_root(state[side], _DAMPING + 1 / step**2)
    return update


def _inverse_root(matrix: Tensor, damping: float) -> Tensor:
    """In float32 and undamped, the many zero eigenvalues of dead units can keep `eigh` from converging."""
    if not matrix.isfinite().all():  # the loop reports the divergence
        return matrix.clone()
    damped = matrix.double() / (float(matrix.trace()) / len(matrix) + 1e-30)
    damped.diagonal().add_(damping)
    values, vectors = (part.to(matrix.dtype) for part in torch.linalg.eigh(damped))
    return vectors * values.clamp(min=damping).rsqrt() @ vectors.T

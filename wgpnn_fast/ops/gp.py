"""The weighted Gaussian process of every object."""

from torch import Tensor

from wgpnn_fast.ops import twins
from wgpnn_fast.ops.checks import Arguments


def weighted_gp(
    tau: Tensor,
    y: Tensor,
    w: Tensor,
    query: Tensor,
    gamma: float | Tensor,
    noise: float | Tensor = 0.1,
    backend: str = "fast",
) -> tuple[Tensor, Tensor]:
    """Posterior mean and variance, each [B, Q, E], of one GP per object at the times `query` [B, Q].

    `tau`, `y` and `w` [B, N, E] are the times, values and weights of the pseudo-points, after activation.

        K_ij = min(w_i, w_j)·exp(−γ²(τ_i − τ_j)²) + noise·[i = j],   k_i = w_i·exp(−γ²(τ_i − q)²)
        mean = kᵀK⁻¹y,   variance = 1 − kᵀK⁻¹k

    Every tensor argument gets a gradient. A K that is not positive definite gives NaN.
    """
    check = Arguments(backend)
    check.real("tau", tau, "B N E")
    check.real("y", y, "B N E")
    check.real("w", w, "B N E")
    check.real("query", query, "B Q")
    check.points("tau")
    return twins.weighted_gp(tau, y, w, query, check.scalar("gamma", gamma), check.scalar("noise", noise))

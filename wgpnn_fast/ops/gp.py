"""The weighted Gaussian process of every object."""

from typing import Any

import torch
from torch import Tensor

from wgpnn_fast.ops import native, twins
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
    scalars = check.scalar("gamma", gamma), check.scalar("noise", noise)
    return (_forward if check.fast else twins.weighted_gp)(tau, y, w, query, *scalars)


def _fake_forward(tau: Tensor, y: Tensor, w: Tensor, query: Tensor, *_: Tensor) -> tuple[Tensor, Tensor]:
    return tau.new_empty(*query.shape, tau.shape[2]), tau.new_empty(*query.shape, tau.shape[2])


@native.op("weighted_gp", _fake_forward)
def _forward(
    tau: Tensor, y: Tensor, w: Tensor, query: Tensor, gamma: Tensor, noise: Tensor
) -> tuple[Tensor, Tensor]:
    mean, variance = (native.empty(tau, *query.shape, tau.shape[2]) for _ in range(2))
    arrays = native.arrays(tau, y, w, query, mean, variance)
    native.runtime().gp_forward(gamma.item(), noise.item(), *arrays)
    return mean, variance


@native.op("weighted_gp_backward", lambda *arguments: native.fakes_like(arguments[:6]))
def _backward(
    tau: Tensor,
    y: Tensor,
    w: Tensor,
    query: Tensor,
    gamma: Tensor,
    noise: Tensor,
    d_mean: Tensor,
    d_variance: Tensor,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    d_tau, d_y, d_w, d_query = (native.empty(x, *x.shape) for x in (tau, y, w, query))
    arrays = native.arrays(tau, y, w, query, d_mean, d_variance, d_tau, d_y, d_w, d_query)
    d_gamma, d_noise = native.runtime().gp_backward(gamma.item(), noise.item(), *arrays)
    return d_tau, d_y, d_w, d_query, gamma.new_tensor(d_gamma), noise.new_tensor(d_noise)


def _differentiate(ctx: Any, d_mean: Tensor, d_variance: Tensor) -> tuple[Tensor, ...]:
    return _backward(*ctx.saved_tensors, d_mean, d_variance)


torch.library.register_autograd(_forward, _differentiate, setup_context=native.save_inputs)
torch.library.register_autograd(_backward, native.no_second_derivative)

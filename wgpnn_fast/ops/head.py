"""The paper's head: dense layers, activations, GP, UCE and regulariser as one op."""

import torch
from torch import Tensor

from wgpnn_fast.ops import twins
from wgpnn_fast.ops.checks import Arguments, is_lognormal
from wgpnn_fast.ops.sharding import Shard
from wgpnn_fast.ops.tiles import row_tiles


def head_loss(
    state: Tensor,
    weight: Tensor,
    bias: Tensor,
    query: Tensor,
    penalty_time: Tensor,
    gamma: float | Tensor,
    target_offsets: Tensor,
    target_objects: Tensor,
    *,
    noise: float | Tensor = 0.1,
    approximation: str,
    alpha: float = 1e-3,
    beta: float = 1e-3,
    nu: float = 1.0,
    shard: Shard | None = None,
    backend: str,
) -> Tensor:
    check = Arguments(backend)
    check.real("state", state, "B H")
    times = torch.stack((query, penalty_time), 1)
    scalars = check.scalar("gamma", gamma), check.scalar("noise", noise)
    shard = shard or Shard(0, 1, bias.shape[2])
    targets = target_offsets, target_objects
    lognormal = is_lognormal(approximation)
    return twins.head_loss(
        state, weight, bias, times, *scalars, *targets, lognormal, (alpha, beta, nu), shard
    )


@torch.no_grad()
def head_posterior(
    state: Tensor,
    weight: Tensor,
    bias: Tensor,
    query: Tensor,
    gamma: float | Tensor,
    *,
    noise: float | Tensor = 0.1,
    backend: str,
) -> tuple[Tensor, Tensor]:
    check = Arguments(backend)
    check.real("state", state, "B H")
    scalars = check.scalar("gamma", gamma), check.scalar("noise", noise)
    mean, variance = (state.new_empty(len(state), 1, bias.shape[2]) for _ in range(2))
    for rows in row_tiles(len(state), bias.numel(), twins.TILE_VALUES):
        mean[rows], variance[rows] = twins.head_posterior(
            state[rows], weight, bias, query[rows, None], *scalars
        )
    return mean.squeeze(1), variance.squeeze(1)

"""Every op in plain torch, on any device: the readable statement of what the kernels compute.

Arguments arrive checked, and are described at the op of the same name. Autograd supplies the gradients.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from wgpnn_fast.arrays import row_tiles
from wgpnn_fast.ops.sharding import Shard

# Values of [rows, N, E] in one tile. Autograd keeps a few dozen arrays of this size.
TILE_VALUES = 2**24


def weighted_gp(
    tau: Tensor, y: Tensor, w: Tensor, query: Tensor, gamma: Tensor, noise: Tensor
) -> tuple[Tensor, Tensor]:
    """Unrolled over the points, which is several times faster than torch.linalg on so small a matrix.

    With K = LLᵀ, z = L⁻¹y and v = L⁻¹k:  mean = v·z,  variance = 1 − v·v.
    """
    taus, ys, ws = (points.unsqueeze(2).unbind(1) for points in (tau, y, w))  # N of [B, 1, E]
    rate = -gamma.square()
    lower: list[list[Tensor]] = []
    z: list[Tensor] = []
    v: list[Tensor] = []
    for i, (tau_i, y_i, w_i) in enumerate(zip(taus, ys, ws, strict=True)):
        row: list[Tensor] = []
        for j in range(i):
            covariance = torch.minimum(w_i, ws[j]) * torch.exp(rate * (tau_i - taus[j]).square())
            row.append(_minus_dot(covariance, row, lower[j]) / lower[j][j])
        diagonal = _minus_dot(w_i + noise, row, row).sqrt()
        k_i = w_i * torch.exp(rate * (tau_i - query.unsqueeze(2)).square())
        z.append(_minus_dot(y_i, row, z) / diagonal)
        v.append(_minus_dot(k_i, row, v) / diagonal)
        lower.append([*row, diagonal])
    mean = v[0] * z[0]
    for v_i, z_i in zip(v[1:], z[1:], strict=True):
        mean = torch.addcmul(mean, v_i, z_i)
    return mean, _minus_dot(torch.ones_like(gamma), v, v)


def _minus_dot(value: Tensor, left: list[Tensor], right: list[Tensor]) -> Tensor:
    for a, b in zip(left, right, strict=False):
        value = torch.addcmul(value, a, b, value=-1)
    return value


def uce_loss(mean: Tensor, variance: Tensor, target: Tensor, lognormal: bool) -> Tensor:
    shift = (mean + variance / 2).detach().amax(1)
    normaliser = _normaliser(*_moments(mean, variance, shift), lognormal)
    return shift - mean.gather(1, target.unsqueeze(1)).squeeze(1) + normaliser


def _moments(mean: Tensor, variance: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:
    """Mean and variance of Σ exp(logit − shift) in each row."""
    term = torch.exp(mean - shift.unsqueeze(1) + variance / 2)
    return term.sum(1), (torch.expm1(variance) * term.square()).sum(1)


def _normaliser(total: Tensor, spread: Tensor, lognormal: bool) -> Tensor:
    """The expected logarithm of a sum with this mean and variance."""
    x = spread / total.square()
    return total.log() - (x.log1p() if lognormal else x) / 2


def head_posterior(
    state: Tensor, weight: Tensor, bias: Tensor, query: Tensor, gamma: Tensor, noise: Tensor
) -> tuple[Tensor, Tensor]:
    """Mean and variance [B, Q, E] at `query` [B, Q]."""
    raw = functional.linear(state, weight.flatten(0, 2), bias.flatten()).unflatten(1, bias.shape)
    tau, y, w = raw.unbind(1)
    return weighted_gp(functional.softplus(tau), y.relu(), w.sigmoid(), query, gamma, noise)


def head_loss(
    state: Tensor,
    weight: Tensor,
    bias: Tensor,
    gamma: Tensor,
    noise: Tensor,
    times: Tensor,
    target_offsets: Tensor,
    target_objects: Tensor,
    lognormal: bool,
    penalty: tuple[float, float, float],
    shard: Shard,
) -> Tensor:
    alpha, beta, nu = penalty
    state, gamma, noise = shard.replicated(state), shard.replicated(gamma), shard.replicated(noise)

    def tile_loss(rows: slice) -> Tensor:
        means, variances = head_posterior(state[rows], weight, bias, times[rows], gamma, noise)
        (mean, penalty_mean), (variance, penalty_variance) = means.unbind(1), variances.unbind(1)
        regulariser = (alpha * penalty_mean.square() + beta * (nu - penalty_variance).square()).sum(1)
        shift = shard.maximum((mean + variance / 2).detach().amax(1))
        counts, row, values = _tile_of(target_offsets, rows)
        column = target_objects[values] - shard.start
        own = (column >= 0) & (column < mean.shape[1])
        gaps = torch.zeros_like(shift).index_add(0, row[own], shift[row[own]] - mean[row[own], column[own]])
        parts = torch.stack((*_moments(mean, variance, shift), gaps + counts * regulariser / shard.total))
        total, spread, rest = shard.sum(parts)
        return (rest + counts * _normaliser(total, spread, lognormal)).sum()

    return _sum_over_tiles(tile_loss, state, bias.shape[1] * shard.total)


def sparse_uce_loss(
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
) -> Tensor:
    """Objects that are not candidates share a variance, so it leaves their sums as a factor."""

    def tile_loss(rows: slice) -> Tensor:
        _, row, values = _tile_of(candidate_offsets, rows)
        counts, target_row, targets = _tile_of(target_offsets, rows)
        column, own_variance, base = candidate_objects[values], variance[values], base_variance[rows]
        mean = (state[rows] @ table.T).index_put_((row, column), shift[values], accumulate=True)
        # One gather for both, because its backward fills an array as large as `mean`.
        picked = mean[torch.cat((row, target_row)), torch.cat((column, target_objects[targets]))]
        own, target_mean = picked[: len(row)] + own_variance / 2, picked[len(row) :]
        others = mean.index_put_((row, column), mean.new_tensor(-torch.inf))
        top = (others.detach().amax(1) + base.detach() / 2).scatter_reduce(0, row, own.detach(), "amax")
        term, own_term = torch.exp(others + (base / 2 - top).unsqueeze(1)), torch.exp(own - top[row])
        total = term.sum(1).index_add(0, row, own_term)
        spread = term.square().sum(1) * base.expm1()
        spread = spread.index_add(0, row, own_term.square() * own_variance.expm1())
        return (top[target_row] - target_mean).sum() + (counts * _normaliser(total, spread, lognormal)).sum()

    return _sum_over_tiles(tile_loss, state, len(table) // 4)


def _sum_over_tiles(tile_loss: Callable[[slice], Tensor], state: Tensor, row_values: int) -> Tensor:
    """A batch of several tiles recomputes each in the backward pass, so that only one is held."""
    tiles = row_tiles(len(state), row_values, TILE_VALUES)
    if len(tiles) == 1:
        return tile_loss(tiles[0])
    return torch.stack([checkpoint(tile_loss, rows, use_reentrant=False) for rows in tiles]).sum()


def _tile_of(offsets: Tensor, rows: slice) -> tuple[Tensor, Tensor, slice]:
    """For some ragged rows: their lengths, each value's row among them, and where the values lie."""
    counts = offsets[rows.start : rows.stop + 1].diff()
    return counts, torch.repeat_interleave(counts), slice(int(offsets[rows.start]), int(offsets[rows.stop]))


def weighted_bag(table: Tensor, offsets: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    return functional.embedding_bag(
        indices, table, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
    )


def pair_dot(left: Tensor, right: Tensor, offsets: Tensor, columns: Tensor) -> Tensor:
    rows = torch.repeat_interleave(offsets.diff(), output_size=len(columns))
    return torch.linalg.vecdot(left.index_select(0, rows), right.index_select(0, columns))


def candidate_network(
    offsets: Tensor,
    features: Tensor,
    links: Tensor,
    prior: Tensor,
    conditions: Tensor,
    first: Tensor,
    second: Tensor,
    last: Tensor,
) -> Tensor:
    rows = torch.repeat_interleave(offsets.diff(), output_size=len(prior))
    parts = conditions.split([links.shape[1], *[len(second)] * 3, features.shape[1], len(last)], dim=1)
    gate, scale, bias1, bias2, direct, base = (part.index_select(0, rows) for part in parts)
    mixed = torch.cat((features, gate * links, prior.unsqueeze(1)), dim=1) @ first
    hidden = torch.addmm(bias2, torch.addcmul(bias1, scale, mixed).relu_(), second).relu_()
    out = torch.addmm(base.T, last, hidden.T)
    return torch.cat((out[:1] + torch.linalg.vecdot(features, direct), out[1:]))

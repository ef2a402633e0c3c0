"""Whether the fitted variance explains a pair's next events better than any one variance for all."""

import numpy as np

from wgpnn_fast.data.arrays import Floats, Ints
from wgpnn_fast.evaluation.outcomes import Outcomes
from wgpnn_fast.uncertainty.logit_normal import VARIANCE_GRID, hits_log_loss, tabulate_log_loss
from wgpnn_fast.uncertainty.next_events import count_hits

# (query, object) pairs from which the best constant is chosen.
MOST_TABULATED = 40_000


def next_events_losses(outcomes: Outcomes, drawn: Ints) -> tuple[Floats, Floats, float]:
    """Each query's log-loss of its leaders' hits under the fitted variance and under the best constant.

    `outcomes` has one row for each query. The constant, returned last, is chosen on these very events.
    """
    probability = outcomes.leader_probability.ravel()
    hits, draws = count_hits(drawn, outcomes.leaders)
    constant = _best_constant(probability, hits, draws)
    fitted_loss, constant_loss = (
        hits_log_loss(probability, variance, hits, draws).reshape(outcomes.leaders.shape).mean(axis=1)
        for variance in (outcomes.leader_variance.ravel(), constant)
    )
    return fitted_loss, constant_loss, constant


def _best_constant(probability: Floats, hits: Ints, draws: Ints) -> float:
    """The lowest point of a parabola through the best variance of the grid and its neighbours."""
    sample = np.random.default_rng(0).permutation(np.flatnonzero(draws > 1))[:MOST_TABULATED]
    losses = tabulate_log_loss(probability[sample], hits[sample], draws[sample]).sum(axis=0)
    best = int(losses.argmin())
    if best in (0, len(losses) - 1):
        return float(VARIANCE_GRID[best])
    before, lowest, after = losses[best - 1 : best + 2]
    shift = (before - after) / (2 * (before - 2 * lowest + after))
    return float(VARIANCE_GRID[best] * (VARIANCE_GRID[1] / VARIANCE_GRID[0]) ** shift)

"""Split-conformal answer sets: the top answer, and every object whose probability clears a threshold.

Of all sets with a given overall coverage, those cut at one probability are the smallest on average.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Self

import numpy as np

from wgpnn_fast.arrays import Floats
from wgpnn_fast.errors import InputError

SET_ASSUMPTION = (
    "A set's coverage is an average over many forecasts. It holds if coming events resemble those of "
    "the validation period, which drift can break."
)
STORED_QUANTILES = 400
# A probability below exp(−100) counts as zero.
LARGEST_SURPRISE = 100.0
# Added to a limit, so that rounding never shuts out the objects that tie with it.
SLACK = 0.002
# Horizons get thresholds of their own in ranges that grow fourfold, joined until they hold this many facts.
FEWEST_FACTS = 1000


def check_coverage(coverage: float) -> None:
    if not 0 < coverage < 1:
        raise InputError(f"The coverage must be a fraction between 0 and 1, such as 0.9, not {coverage}.")


@dataclass(frozen=True)
class Quantiles:
    """The surprises (−log p of the true answer) of validation facts from `first_horizon` on."""

    first_horizon: int
    facts: int
    surprises: list[float]  # ascending; the i-th of m has rank ⌈(i + 1) · facts / m⌉

    def limit(self, coverage: float) -> float:
        """The largest surprise in a set. With too few facts to vouch for the coverage, there is none."""
        rank = math.ceil((self.facts + 1) * coverage - 1e-9)
        if rank > self.facts:
            return math.inf
        surprise = self.surprises[max(rank - 1, 0) * len(self.surprises) // self.facts]
        return surprise + SLACK if surprise < LARGEST_SURPRISE else math.inf


def fit_quantiles(horizon: Floats, surprise: Floats) -> list[Quantiles]:
    """Quantiles by range of horizon. A fact that was the top answer is in every set: give it surprise 0."""
    starts = [0]
    edge = 1
    while edge <= horizon.max():
        before, after = ((horizon >= starts[-1]) & (horizon < edge)).sum(), (horizon >= edge).sum()
        if edge == 1 or min(before, after) >= FEWEST_FACTS:
            starts.append(edge)
        edge *= 4
    groups = np.searchsorted(starts, horizon, side="right") - 1
    return [_quantiles(start, np.sort(surprise[groups == group])) for group, start in enumerate(starts)]


def surprise_limits(quantiles: list[Quantiles], horizon: Floats, coverage: float) -> Floats:
    """For each horizon, the largest −log p that an object in the set may have."""
    check_coverage(coverage)
    if not quantiles:
        return np.full(len(horizon), np.inf)
    groups = np.searchsorted([group.first_horizon for group in quantiles[1:]], horizon, side="right")
    return np.array([group.limit(coverage) for group in quantiles])[groups]


def _quantiles(first_horizon: int, ordered: Floats) -> Quantiles:
    stored = min(STORED_QUANTILES, len(ordered))
    ranks = -(-np.arange(1, stored + 1) * len(ordered) // stored)
    return Quantiles(first_horizon, len(ordered), ordered[ranks - 1].round(4).tolist())


THRESHOLDS = np.arange(100) / 100
# An error rate over fewer facts is too noisy to show.
FEWEST_ANSWERED = 20


@dataclass(frozen=True)
class RiskCurve:
    """For each threshold on the top probability: the share of facts answered, and the error rate on them."""

    thresholds: list[float]
    answered: list[float]
    risk: list[float]

    @classmethod
    def measure(cls, confidence: Floats, correct: Floats) -> Self:
        """The curve of facts, given their top probability and whether they were the top answer."""
        order = np.argsort(-confidence, kind="stable")
        counts = np.searchsorted(-confidence[order], -THRESHOLDS, side="right")
        kept = counts >= FEWEST_ANSWERED
        counts = counts[kept]
        risk = 1 - np.cumsum(correct[order])[counts - 1] / counts
        return cls(THRESHOLDS[kept].tolist(), (counts / len(order)).tolist(), risk.tolist())

    def at(self, threshold: float) -> tuple[float, float] | None:
        """Share answered and error rate at the next measured threshold, or None if too few facts reach it."""
        index = bisect_left(self.thresholds, threshold)
        return (self.answered[index], self.risk[index]) if index < len(self.thresholds) else None

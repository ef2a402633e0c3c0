"""The risk–coverage curve: how often the top answer is wrong, if only the surest forecasts are given."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Self

import numpy as np

from wgpnn_fast.arrays import Floats

THRESHOLDS = np.arange(100) / 100
# An error rate over fewer facts is too noisy to show.
FEWEST_FACTS = 20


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
        kept = counts >= FEWEST_FACTS
        counts = counts[kept]
        risk = 1 - np.cumsum(correct[order])[counts - 1] / counts
        return cls(THRESHOLDS[kept].tolist(), (counts / len(order)).tolist(), risk.tolist())

    def at(self, threshold: float) -> tuple[float, float] | None:
        """Share answered and error rate at the next measured threshold, or None if too few facts reach it."""
        index = bisect_left(self.thresholds, threshold)
        return (self.answered[index], self.risk[index]) if index < len(self.thresholds) else None

"""The risk–coverage curve: how often the top answer is wrong, if only the surest forecasts are given."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Self

import numpy as np

from wgpnn_fast.data.arrays import Floats
from wgpnn_fast.errors import InputError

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

    def threshold_for(self, max_risk: float) -> float:
        """The lowest threshold whose error rate is at most `max_risk`."""
        if not self.thresholds:
            raise InputError("There were too few validation events to measure an error rate.")
        for threshold, risk in zip(self.thresholds, self.risk, strict=True):
            if risk <= max_risk:
                return threshold
        raise InputError(
            f"No threshold kept the error rate at or below {max_risk} on validation data. "
            f"The lowest rate was {min(self.risk):.3f}."
        )

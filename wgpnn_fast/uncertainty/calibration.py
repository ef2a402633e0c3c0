"""What turns a model's logits into probabilities, bands and sets, and its fit on validation data."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import torch

from wgpnn_fast.arrays import Floats
from wgpnn_fast.history.index import History
from wgpnn_fast.history.queries import Queries
from wgpnn_fast.models.base import Model
from wgpnn_fast.uncertainty.answer_sets import Quantiles, RiskCurve, fit_quantiles
from wgpnn_fast.uncertainty.bands import Amplitude, count_hits, fit_amplitude, gather_band_inputs
from wgpnn_fast.uncertainty.network import Network
from wgpnn_fast.uncertainty.observations import Observations, observe_validation
from wgpnn_fast.uncertainty.outlook import Outlook
from wgpnn_fast.uncertainty.scores import digest_scores
from wgpnn_fast.uncertainty.temperature import (
    fit_temperature,
    log_odds_against_best,
    query_features,
    sharpness,
)

# What the fits need of the validation split: answers for the temperature, and for the amplitude
# queries whose pair has a further event, from several pairs.
FEWEST_FACTS = 100
FEWEST_REPEATS = 200
FEWEST_REPEATING_PAIRS = 20
MOST_REPEATS = 10_000


@dataclass(frozen=True)
class Calibration:
    """A part is None or empty where there was too little validation data to fit it."""

    temperature: Network | None
    amplitude: Amplitude | None
    quantiles: list[Quantiles]
    risk_curve: RiskCurve  # a step ahead
    max_horizon: int  # the longest that the fit saw, in steps

    @classmethod
    def unfitted(cls) -> Self:
        return cls(None, None, [], RiskCurve([], [], []), 0)

    def predict(self, model: Model, history: History, queries: Queries) -> Iterator[tuple[slice, Outlook]]:
        """Rows of `queries` with their calibrated forecast, a tile at a time."""
        for rows, mean, variance in model.predict(history, queries):
            tile, logits = queries[rows], mean.numpy()
            digest = digest_scores(logits)
            if self.temperature:
                # Beyond the calibrated horizons the temperature stays as it is at the last of them.
                held = Queries(
                    tile.subject,
                    tile.relation,
                    np.minimum(tile.time, tile.cutoff + self.max_horizon),
                    tile.cutoff,
                )
                mean = mean * sharpness(self.temperature(query_features(history, held, digest)))[:, None]
            scores = logits, variance.numpy(), mean.log_softmax(dim=1).numpy()
            yield rows, Outlook(history, tile, *scores, digest.leaders, self.amplitude, self.quantiles)

    def followed(self, model: Model, history: History, since: int) -> Self:
        """The calibration for a history whose events changed from the step `since` on.

        Forecasts with a cut-off up to `since` stay as they were. Version 1 follows nothing.
        """
        return self

    def warnings(self, horizon: float) -> list[str]:
        """What a reader must know about a forecast this many steps after its cut-off."""
        warnings = []
        if not self.temperature:
            warnings.append(
                "There is too little validation data to calibrate this run: its probabilities are the "
                "model's own, and its bands and answer sets err on the wide side."
            )
        elif not self.amplitude:
            warnings.append(
                "There is too little validation data to fit the bands, so they err on the wide side."
            )
        if horizon > self.max_horizon:
            warnings.append(
                f"This forecast looks {horizon + 1:,.0f} steps ahead, beyond the calibrated horizon of "
                f"{self.max_horizon + 1:,}. Its probabilities, bands and sets are extrapolated."
            )
        return warnings

    def to_dict(self) -> dict[str, Any]:
        return {
            "temperature": self.temperature and self.temperature.to_dict(),
            "amplitude": self.amplitude and self.amplitude.to_dict(),
            "quantiles": [asdict(group) for group in self.quantiles],
            "risk_curve": asdict(self.risk_curve),
            "max_horizon": self.max_horizon,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(
            stored["temperature"] and Network.from_dict(stored["temperature"]),
            stored["amplitude"] and Amplitude.from_dict(stored["amplitude"]),
            [Quantiles(**group) for group in stored["quantiles"]],
            RiskCurve(**stored["risk_curve"]),
            stored["max_horizon"],
        )


def fit_calibration(model: Model, history: History) -> Calibration:
    """Fits on the validation split alone, with bounded work and no randomness. Call `model.eval()` first."""
    observed = observe_validation(model, history)
    return fit_observations(history, observed) if observed else Calibration.unfitted()


def fit_observations(history: History, observed: Observations) -> Calibration:
    digest, rows = observed.digest, observed.rows
    horizon = observed.queries.horizon[rows]
    temperature, scale = None, torch.ones(len(observed.queries))
    if (horizon == 0).sum() >= FEWEST_FACTS:
        features = query_features(history, observed.queries, digest)
        temperature = fit_temperature(features, digest, rows, observed.gaps, observed.correct)
        scale = sharpness(temperature(features))
    top_surprise = np.logaddexp(0, log_odds_against_best(digest, scale).numpy(), dtype=np.float64)
    leader_probability = np.exp(-top_surprise[:, None] - scale.numpy()[:, None] * digest.leader_gaps)
    surprise = (top_surprise[rows] + scale.numpy()[rows] * observed.gaps) * (1 - observed.correct)
    return Calibration(
        temperature,
        _fit_amplitude(history, observed, leader_probability) if temperature else None,
        fit_quantiles(horizon, surprise),
        RiskCurve.measure(leader_probability[rows[horizon == 0], 0], observed.correct[horizon == 0]),
        int(horizon.max()),
    )


def _fit_amplitude(history: History, observed: Observations, leader_probability: Floats) -> Amplitude | None:
    # The likelihood of a single draw does not depend on the variance.
    repeats = np.flatnonzero(observed.drawn[:, 1] >= 0)
    queries = observed.queries[repeats]
    pairs = np.unique(queries.subject * 2 * history.relation_count + queries.relation)
    if (queries.horizon == 0).sum() < FEWEST_REPEATS or len(pairs) < FEWEST_REPEATING_PAIRS:
        return None
    repeats = np.random.default_rng(0).permutation(repeats)[:MOST_REPEATS]
    leaders, probability = observed.digest.leaders[repeats], leader_probability[repeats].ravel()
    rows, gp_variance = np.repeat(repeats, leaders.shape[1]), observed.leader_variance[repeats].ravel()
    inputs = gather_band_inputs(history, observed.queries, rows, leaders.ravel(), probability, gp_variance)
    return fit_amplitude(inputs, probability, *count_hits(observed.drawn[repeats], leaders))

"""The full evaluation of a run on one split, and the quick check after each epoch."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from wgpnn_fast.arrays import Ints, rows_of
from wgpnn_fast.evaluation.baseline import baseline_ranks
from wgpnn_fast.evaluation.metrics import reliability
from wgpnn_fast.evaluation.outcomes import Outcomes, measure_outcomes, next_events_losses
from wgpnn_fast.evaluation.protocol import FILTERS, Protocol
from wgpnn_fast.evaluation.ranks import Ranks, rank_answers, rank_metrics
from wgpnn_fast.events.events import Events
from wgpnn_fast.history.index import History
from wgpnn_fast.history.queries import Queries, Targets, ask_both_ways
from wgpnn_fast.models.base import Model
from wgpnn_fast.uncertainty.answer_sets import SET_ASSUMPTION, RiskCurve, check_coverage
from wgpnn_fast.uncertainty.bands import draw_next_objects
from wgpnn_fast.uncertainty.calibration import Calibration
from wgpnn_fast.uncertainty.observations import sample_validation

if TYPE_CHECKING:
    import pandas as pd

# What a query asks for, by whether its relation is an inverse.
DIRECTIONS = ("object", "subject")
MOST_QUERIES = 8000
MOST_SCORES = 1.5e8


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, Any]  # ready for JSON: fractions, and None for a figure that is undefined
    risk_curve: RiskCurve
    events: Events
    queries: Queries
    targets: Targets
    outcomes: Outcomes

    def ranks(self) -> "pd.DataFrame":
        """A row for each fact and direction: the fact, what was asked, its rank and its probability."""
        import pandas as pd

        events, queries = self.events, self.queries[rows_of(self.targets.offsets)]
        inverse, relation = np.divmod(queries.relation, len(events.relations))
        entities = np.array(events.entities, dtype=object)
        given, answer = entities[queries.subject], entities[self.targets.objects]
        steps, step_of_fact = np.unique(queries.time.astype(np.int64), return_inverse=True)
        return pd.DataFrame(
            {
                "subject": np.where(inverse, answer, given),
                "relation": np.array(events.relations, dtype=object)[relation],
                "object": np.where(inverse, given, answer),
                "time": np.array([events.axis.label(int(step)) for step in steps])[step_of_fact],
                "direction": np.array(DIRECTIONS)[inverse],
                "steps_ahead": queries.horizon.astype(np.int64) + 1,
                "rank": self.outcomes.ranks(self.metrics["protocol"]["filter"]),
                "raw_rank": self.outcomes.raw_rank,
                "probability": np.exp(self.outcomes.log_probability),
            }
        )


def evaluate(
    model: Model,
    history: History,
    calibration: Calibration,
    *,
    split: str = "test",
    steps: str = "single",
    filter: str = "time",
    coverage: float = 0.9,
) -> Evaluation:
    """Scores every fact of a split in both directions. Call `model.eval()` first."""
    protocol = Protocol(split, steps, filter)
    check_coverage(coverage)
    events = history.events
    queries, targets = protocol.ask(history)
    rows = rows_of(targets.offsets)
    outcomes = measure_outcomes(model, history, calibration, queries, targets, coverage)
    baseline = getattr(baseline_ranks(history, queries, targets, protocol), filter)
    drawn = draw_next_objects(history, queries, stop=events.split.bounds(split)[1])
    fitted_loss, constant_loss, constant = next_events_losses(outcomes[targets.offsets[:-1]], drawn)

    def measure(facts: Ints) -> dict[str, Any]:
        asked = np.unique(rows[facts])
        return outcomes[facts].metrics(filter) | {
            "next_events_log_loss": float(fitted_loss[asked].mean()),
            "next_events_log_loss_constant": float(constant_loss[asked].mean()),
            "baseline": rank_metrics(baseline[facts]),
        }

    inverse, relation = np.divmod(queries.relation[rows], history.relation_count)
    ahead = queries.horizon[rows].astype(np.int64) + 1
    risk_curve = RiskCurve.measure(outcomes.confidence, outcomes.correct)
    warnings = calibration.warnings(float(queries.horizon.max()))
    if split == "valid":
        warnings.append("The calibration and the baseline were fitted on this split, which flatters them.")
    metrics = measure(np.arange(len(rows))) | {
        "model": model.settings.model,
        "protocol": asdict(protocol) | {"text": str(protocol)},
        "time_unit": events.axis.unit,
        "coverage": coverage,
        "set_assumption": SET_ASSUMPTION,
        "constant_variance": constant,
        "filters": {name: rank_metrics(outcomes.ranks(name)) for name in FILTERS},
        "by_direction": [{"direction": DIRECTIONS[key]} | measure(facts) for key, facts in _groups(inverse)],
        "by_relation": [
            {"relation": events.relations[key]} | measure(facts) for key, facts in _groups(relation)
        ],
        "by_horizon": [
            {"first": int(ahead[facts].min()), "last": int(ahead[facts].max())} | measure(facts)
            for _, facts in _groups(np.ceil(np.log2(ahead)).astype(np.int64))
        ],
        "reliability": reliability(outcomes.confidence, outcomes.correct),
        "abstention": [
            {"threshold": tenths / 10, "answered": point[0], "risk": point[1]}
            for tenths in range(10)
            if (point := risk_curve.at(tenths / 10))
        ],
        "warnings": warnings,
    }
    return Evaluation(metrics, risk_curve, events, queries, targets, outcomes)


def score_facts(model: Model, history: History, calibration: Calibration, facts: Ints) -> dict[str, Any]:
    """Single-step, time-aware metrics of any facts [n, 4], with 90% sets. No facts give only their count."""
    if not len(facts):
        return {"facts": 0}
    queries, targets = ask_both_ways(facts, history.relation_count)
    outcomes = measure_outcomes(model, history, calibration, queries, targets, 0.9)
    baseline = baseline_ranks(history, queries, targets, Protocol("test", "single", "time")).time
    inverse = queries.relation[rows_of(targets.offsets)] // history.relation_count

    def measure(rows: Ints) -> dict[str, Any]:
        return outcomes[rows].metrics("time") | {"baseline": rank_metrics(baseline[rows])}

    directions = [{"direction": DIRECTIONS[key]} | measure(rows) for key, rows in _groups(inverse)]
    return measure(np.arange(len(inverse))) | {"by_direction": directions}


def _groups(keys: Ints) -> Iterator[tuple[int, Ints]]:
    """Each distinct key, in order, with the positions that hold it."""
    order = np.argsort(keys, kind="stable")
    values, starts = np.unique(keys[order], return_index=True)
    return zip(values.tolist(), np.split(order, starts[1:]), strict=True)


def validate(model: Model, history: History) -> dict[str, float]:
    """Time-aware, single-step MRR and Hits@k on the validation split, or on a fixed sample of a large one.

    Call `model.eval()` first. Without validation facts the result is empty.
    """
    queries, targets = sample_validation(history, MOST_QUERIES, MOST_SCORES)
    if not len(queries):
        return {}
    tiles = [rank_answers(mean.numpy(), targets[rows]) for rows, mean, _ in model.predict(history, queries)]
    return rank_metrics(Ranks.join(tiles).time)

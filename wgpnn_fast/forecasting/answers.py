"""Answers questions: ranks the entities, and gives the best ones their bands."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgpnn_fast.arrays import Floats, Ints
from wgpnn_fast.errors import InputError
from wgpnn_fast.forecasting.context import activity, doubts, fact_names, support
from wgpnn_fast.forecasting.forecast import NUMBERS, Forecast
from wgpnn_fast.forecasting.questions import Question, queries_of
from wgpnn_fast.history.queries import Queries
from wgpnn_fast.runs.run import Run
from wgpnn_fast.uncertainty.answer_sets import SET_ASSUMPTION, check_coverage
from wgpnn_fast.uncertainty.outlook import Outlook
from wgpnn_fast.uncertainty.scores import check_scores

DEFAULT_TOP = 10
# A longer period is sampled at this many evenly spaced steps.
MOST_PERIOD_STEPS = 400


@dataclass(frozen=True)
class Selection:
    """Which answers a forecast shows."""

    top: int | None = None
    candidates: Ints | None = None
    coverage: float | None = None
    min_probability: float | None = None

    def __post_init__(self) -> None:
        if self.top is not None and not (isinstance(self.top, Integral) and self.top >= 1):
            raise InputError(f"--top must be a whole number of at least 1, not {self.top!r}.")
        if self.min_probability is not None and not 0 <= self.min_probability <= 1:
            raise InputError(f"--min-probability must be from 0 to 1, not {self.min_probability}.")
        if self.candidates is not None and not len(self.candidates):
            raise InputError("The list of candidates is empty.")
        if self.coverage is not None:
            check_coverage(self.coverage)
            if self.candidates is not None:
                raise InputError("An answer set is drawn from all entities: drop --candidates or --coverage.")

    def best(self, scores: Floats) -> Ints:
        """The entities to show, given all their scores [E]. Ties go to the lower id."""
        if self.candidates is not None:
            ids, top = self.candidates, self.top
        else:
            top = min(self.top or DEFAULT_TOP, len(scores))
            ids = np.flatnonzero(scores >= np.partition(scores, -top)[-top])
        return ids[np.argsort(-scores[ids], kind="stable")][:top]


def answer(run: Run, questions: Sequence[Question], selection: Selection) -> list[Forecast]:
    """A forecast for each question, in order. Those about a single step share the model's tiles."""
    forecasts = {
        number: _over_period(run, question, selection)
        for number, question in enumerate(questions)
        if question.last > question.first
    }
    numbers = np.array([number for number in range(len(questions)) if number not in forecasts], np.int64)
    for rows, outlook in _predict(run, queries_of([questions[number] for number in numbers])):
        for row, number in enumerate(numbers[rows]):
            forecasts[number] = _at_one_step(run, questions[number], selection, outlook, row)
    return [forecasts[number] for number in range(len(questions))]


def raw_scores(run: Run, queries: Queries, columns: Ints | None) -> NDArray[np.float32]:
    """The logits of all entities, or of `columns`: [C] for every query, or [B, C]."""
    if columns is not None:
        if columns.ndim == 0 or columns.shape[:-1] not in ((), (len(queries),)):
            raise InputError(
                f"Give one list of candidates, or one for each of the {len(queries)} queries, "
                f"not shape {columns.shape}."
            )
        columns = np.broadcast_to(columns, (len(queries), columns.shape[-1]))
    scores = np.empty(
        (len(queries), run.history.entity_count) if columns is None else columns.shape, np.float32
    )
    order = np.argsort(queries.cutoff, kind="stable")
    for tile, mean, _ in run.model.predict(run.history, queries[order]):
        rows, logits = order[tile], mean.numpy()
        check_scores(logits)
        scores[rows] = logits if columns is None else np.take_along_axis(logits, columns[rows], axis=1)
    return scores


def _predict(run: Run, queries: Queries) -> Iterator[tuple[Ints, Outlook]]:
    """Rows of `queries`, which may come in any order, with their calibrated forecast."""
    order = np.argsort(queries.cutoff, kind="stable")
    for rows, outlook in run.calibration.predict(run.model, run.history, queries[order]):
        yield order[rows], outlook


def _at_one_step(run: Run, question: Question, selection: Selection, outlook: Outlook, row: int) -> Forecast:
    extra = {}
    if selection.coverage is None:
        shown = selection.best(outlook.logits[row])
    else:
        members = outlook.answer_set(row, selection.coverage)
        shown = members[: selection.top]
        extra["answer_set"] = {
            "coverage": selection.coverage,
            "size": len(members),
            "assumption": SET_ASSUMPTION,
        }
    curves = _curves(outlook, np.array([row]), shown)
    return _forecast(run, question, selection, shown, np.array([question.first]), curves, extra)


def _over_period(run: Run, question: Question, selection: Selection) -> Forecast:
    if selection.coverage is not None or selection.min_probability is not None:
        raise InputError("--coverage and --min-probability are calibrated for a single time: drop --until.")
    count = min(question.last - question.first + 1, MOST_PERIOD_STEPS)
    steps = np.linspace(question.first, question.last, count).round().astype(np.int64)
    entity, relation, cutoff = (
        np.full(count, value) for value in (question.entity, question.relation, question.cutoff)
    )
    queries = Queries(entity, relation, steps.astype(np.float64), cutoff)
    # Two passes, since keeping the tiles would make a table of time × entities.
    total = np.zeros(run.history.entity_count)
    for _, outlook in _predict(run, queries):
        total += outlook.probability.sum(axis=0)
    shown = selection.best(total)
    tiles = [_curves(outlook, np.arange(len(rows)), shown) for rows, outlook in _predict(run, queries)]
    curves = {name: np.concatenate([tile[name] for tile in tiles]) for name in NUMBERS}
    return _forecast(run, question, selection, shown, steps, curves, {})


def _curves(outlook: Outlook, rows: Ints, shown: Ints) -> dict[str, Floats]:
    """Each of `NUMBERS` as [rows, shown]."""
    bands = outlook.bands(np.repeat(rows, len(shown)), np.tile(shown, len(rows)))
    return {name: getattr(bands, name).reshape(len(rows), len(shown)) for name in NUMBERS}


def _forecast(
    run: Run,
    question: Question,
    selection: Selection,
    shown: Ints,
    steps: Ints,
    curves: dict[str, Floats],
    extra: dict[str, Any],
) -> Forecast:
    history, axis = run.history, run.events.axis
    means = {name: curves[name].mean(axis=0).tolist() for name in NUMBERS}
    best = means["probability"][0]
    abstained = selection.min_probability is not None and best < selection.min_probability
    warnings = doubts(run, question)
    if abstained:
        warnings.append(
            f"Too unsure to answer: the best answer's probability is below {selection.min_probability:g}."
        )
        shown, extra = shown[:0], {}
    candidates = [
        {"entity": run.events.entities[entity]}
        | {name: means[name][place] for name in NUMBERS}
        | support(history, question, entity)
        for place, entity in enumerate(shown.tolist())
    ]
    context = fact_names(history, question.entity, question.relation, None) | {
        "at": axis.label(question.first),
        "until": axis.label(question.last) if question.last > question.first else None,
        "cutoff": axis.label(question.cutoff),
        "time_unit": axis.unit,
        "pair_activity": activity(history, question),
        "top_probability": best,
        "abstained": abstained,
        **extra,
        "warnings": warnings,
    }
    return Forecast(context, candidates, axis, steps, curves)

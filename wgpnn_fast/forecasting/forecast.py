"""A finished forecast, and its forms as JSON and as tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from wgpnn_fast.arrays import Floats, Ints
from wgpnn_fast.events.time_axis import TimeAxis

NUMBERS = ("probability", "low", "high", "variance")
ANSWER_COLUMNS = ("entity", *NUMBERS, "past_events", "support")
_QUESTION_COLUMNS = ("subject", "relation", "object", "at", "until", "cutoff")
_BATCH_COLUMNS = (
    *("query", *_QUESTION_COLUMNS, "rank", *ANSWER_COLUMNS),
    *("pair_events", "pair_active_share", "set_size", "abstained", "warnings"),
)


@dataclass(frozen=True)
class Forecast:
    context: dict[str, Any]  # the question, the cut-off, the pair's activity and the warnings
    candidates: list[dict[str, Any]]  # `ANSWER_COLUMNS`, best first; over a period, the numbers are means
    axis: TimeAxis
    steps: Ints  # [T]
    curves: dict[str, Floats]  # each of `NUMBERS` as [T, candidates]

    def details(self) -> dict[str, Any]:
        """All but the candidates. A period's curves have a list of values for each candidate."""
        if len(self.steps) == 1:
            return self.context
        times = [self.axis.label(step) for step in self.steps.tolist()]
        return self.context | {
            "curves": {"time": times} | {name: self.curves[name].T.tolist() for name in NUMBERS}
        }

    def to_json(self) -> dict[str, Any]:
        return self.details() | {"candidates": self.candidates}

    def to_frame(self) -> pd.DataFrame:
        frame = pd.DataFrame(self.candidates, columns=list(ANSWER_COLUMNS))
        frame.attrs.update(self.details().items())
        return frame


def headline(context: dict[str, Any]) -> str:
    """Such as "(France, Consult, ?) at 2019-01-15"."""
    subject, relation, object, at, until, _ = (context[name] for name in _QUESTION_COLUMNS)
    when = f"at {at}" if until is None else f"from {at} to {until}"
    return f"({subject or '?'}, {relation}, {object or '?'}) {when}"


def event_text(event: dict[str, Any]) -> str:
    return "{time} ({subject}, {relation}, {object})".format_map(event)


def batch_table(forecasts: Sequence[Forecast]) -> pd.DataFrame:
    """A row for each answer of each query, with plain cells. A query that abstains keeps one empty row."""
    rows: list[dict[str, Any]] = []
    for number, forecast in enumerate(forecasts, 1):
        context, pair = forecast.context, forecast.context["pair_activity"]
        shared = {name: context[name] for name in (*_QUESTION_COLUMNS, "abstained")} | {
            "query": number,
            "pair_events": pair["events"],
            "pair_active_share": pair["active_steps"] / max(pair["steps"], 1),
            "set_size": context.get("answer_set", {}).get("size"),
            "warnings": " ".join(context["warnings"]),
        }
        rows += [
            shared | answer | {"rank": rank, "support": "; ".join(map(event_text, answer["support"]))}
            for rank, answer in enumerate(forecast.candidates, 1)
        ] or [shared]
    # A column that is empty throughout still needs its type in Parquet.
    kinds = dict.fromkeys(("subject", "relation", "object", "entity", "support", "warnings"), "string")
    kinds |= dict.fromkeys(("rank", "past_events", "set_size"), "Int64") | dict.fromkeys(NUMBERS, "float64")
    table = pd.DataFrame(rows, columns=list(_BATCH_COLUMNS)).astype(kinds)
    return table.assign(until=table["until"].where(table["until"].notna(), table["at"]).infer_objects())


def distinct_warnings(forecasts: Sequence[Forecast]) -> list[str]:
    """The warnings of a batch, in one sentence when there are several queries."""
    warned = [forecast.context["warnings"] for forecast in forecasts if forecast.context["warnings"]]
    if len(forecasts) == 1 or not warned:
        return warned[0] if warned else []
    return [f"{len(warned):,} of {len(forecasts):,} forecasts carry warnings, such as: {warned[0][0]}"]

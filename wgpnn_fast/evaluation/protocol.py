"""Which queries are asked, what they may see, and how that is stated."""

from dataclasses import dataclass, replace

import numpy as np

from wgpnn_fast.errors import InputError
from wgpnn_fast.history.index import History
from wgpnn_fast.history.queries import Queries, Targets, ask_both_ways

SPLITS = {"valid": "validation", "test": "test"}
STEPS = {
    "single": "single-step (the history is every fact before the query's time)",
    "multi": "multi-step (the history stops where the split starts)",
}
FILTERS = {
    "time": "time-aware filter (other true answers at the same time are removed)",
    "raw": "raw (no answers are removed)",
}


@dataclass(frozen=True)
class Protocol:
    split: str
    steps: str
    filter: str

    def __post_init__(self) -> None:
        for name, choices in (("split", SPLITS), ("steps", STEPS), ("filter", FILTERS)):
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be {' or '.join(choices)}, not {getattr(self, name)!r}.")

    def __str__(self) -> str:
        return (
            f"The {SPLITS[self.split]} split, {STEPS[self.steps]}, {FILTERS[self.filter]}. "
            "Every fact is asked in both directions and ranked against all entities; "
            "ties take the mean rank. Probabilities and sets are scored for each fact, unfiltered."
        )

    def ask(self, history: History) -> tuple[Queries, Targets]:
        """The split's distinct queries, in order of time."""
        facts = history.events.part(self.split)
        if not len(facts):
            other = "valid" if self.split == "test" else "test"
            raise InputError(
                f"The {SPLITS[self.split]} split has no events, so there is nothing to evaluate. "
                f"Pass --split {other}, or train with a split that leaves some."
            )
        queries, targets = ask_both_ways(facts, history.relation_count)
        return self.limit_history(history, queries), targets

    def limit_history(self, history: History, queries: Queries) -> Queries:
        """Single-step queries of the split, with the cut-offs of this protocol."""
        if self.steps == "single":
            return queries
        return replace(queries, cutoff=np.full(len(queries), history.events.split.bounds(self.split)[0]))

"""From names and dates to the queries that a model answers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wgpnn_fast.arrays import Ints
from wgpnn_fast.errors import InputError
from wgpnn_fast.events.events import Events
from wgpnn_fast.events.names import Names
from wgpnn_fast.forecasting.id_rows import IdRows, id_rows
from wgpnn_fast.forecasting.query_rows import FIELDS, query_rows
from wgpnn_fast.history.queries import Queries
from wgpnn_fast.output.text import counted

# The history index counts steps in 32 bits.
FARTHEST_STEP = 2**30
MOST_FAULTS_SHOWN = 5


@dataclass(frozen=True)
class Question:
    """One query over the steps `first` to `last`. A relation p + R asks for the subjects of p."""

    entity: int
    relation: int
    first: int
    last: int
    cutoff: int


def queries_of(questions: Sequence[Question]) -> Queries:
    """Each question at its first step."""
    rows = [(question.entity, question.relation, question.first, question.cutoff) for question in questions]
    entity, relation, step, cutoff = np.array(rows, np.int64).reshape(-1, 4).T.copy()
    return Queries(entity, relation, step.astype(np.float64), cutoff)


class Interpreter:
    """Reads questions in the vocabulary and on the time axis of a run's events."""

    def __init__(self, events: Events) -> None:
        self.axis = events.axis
        self.entities = Names("entity", events.entities)
        self.sides = {
            side: self.entities if events.sides is None else events.entity_names(side)
            for side in ("subject", "object")
        }
        self.relations = Names("relation", events.relations)
        self.first_step = int(events.facts[0, 3])
        self.next_step = events.end

    def entity_ids(self, cells: Iterable[Any], side: str) -> IdRows:
        """A column of the `side` "subject" or "object". A cell is a name, a pattern, a list or null."""
        return id_rows(self.sides[side], cells)

    def relation_ids(self, cells: Iterable[Any]) -> IdRows:
        """A column of relations, with cells as in `entity_ids`."""
        return id_rows(self.relations, cells)

    def question(self, fields: Mapping[str, Any], until: Any = None, as_of: Any = None) -> Question:
        """The question that `FIELDS` ask. Without a time, it is about the step after the history."""
        subject, relation, object, at = (fields.get(name) for name in FIELDS)
        if (subject is None) == (object is None):
            raise InputError("Give either a subject, to ask for objects, or an object, to ask for subjects.")
        if relation is None:
            raise InputError("Give a relation.")
        entity = self.entities.id_of(object if subject is None else subject)
        directed = self.relations.id_of(relation) + (len(self.relations.names) if subject is None else 0)
        cutoff = self.latest_cutoff(as_of)
        first = cutoff if at is None else self.step_of(at)
        last = first if until is None else self.step_of(until)
        if last < first:
            start, end = self.axis.label(first), self.axis.label(last)
            raise InputError(f"The period ends ({end}) before it starts ({start}). Pass a later --until.")
        if as_of is not None and at is not None and self.step_of(as_of) > first:
            raise InputError(
                f"The cut-off ({as_of}) lies after the time asked about ({at}), so the forecast would see "
                "its own answer. Pass an earlier --as-of."
            )
        return Question(entity, directed, first, last, min(first, cutoff))

    def questions(
        self,
        rows: Any,
        defaults: Mapping[str, Any],
        until: Any = None,
        as_of: Any = None,
        encoding: str | None = None,
    ) -> list[Question]:
        """The questions of a file, a frame, or a list of mappings or of (subject, relation, time).

        `defaults` fill the fields that a row leaves empty.
        """
        for time in (until, as_of, defaults.get("at")):
            if time is not None:
                self.step_of(time)
        questions, faults = [], []
        for place, fields in query_rows(rows, encoding):
            try:
                questions.append(self.question({**defaults, **fields}, until, as_of))
            except InputError as error:
                faults.append(f"{place}: {error}")
                if len(faults) == MOST_FAULTS_SHOWN:
                    faults.append("Later queries were not checked.")
                    break
        if faults:
            raise InputError("\n".join(faults))
        return questions

    def queries(self, rows: Any, as_of: Any = None) -> Queries:
        """Queries by name, or by id. A query earlier than `as_of` keeps its own time as its cut-off."""
        if _is_id_array(rows):
            ids = np.asarray(rows).astype(np.int64)
            if ids.ndim != 2 or ids.shape[1] != 3:
                raise InputError(
                    f"Queries by id are rows of (entity, relation, step), not shape {ids.shape}."
                )
            entity, relation, step = ids.T.copy()
            _check_range("Entity ids", entity, 0, len(self.entities.names))
            _check_range("Relation ids", relation, 0, 2 * len(self.relations.names))
            _check_range("Steps", step, self.first_step, FARTHEST_STEP)
        else:
            named = queries_of(self.questions(rows, {}))
            entity, relation, step = named.subject, named.relation, named.time.astype(np.int64)
        return Queries(entity, relation, step.astype(np.float64), np.minimum(step, self.latest_cutoff(as_of)))

    def candidates(self, given: Any) -> Ints:
        """Ids of one name, of a list of names [C], or of a list for each query [B, C]. Ids pass through."""
        if _is_id_array(given):
            ids = np.asarray(given).astype(np.int64)
            _check_range("Candidate ids", ids, 0, len(self.entities.names))
            return ids
        names = np.array([given] if isinstance(given, str) else list(given), dtype=object)
        if any(isinstance(name, list | tuple | np.ndarray) for name in names.flat):
            raise InputError("Give every query the same number of candidates.")
        return np.array([self.entities.id_of(name) for name in names.flat], np.int64).reshape(names.shape)

    def shortlist(self, given: Any) -> Ints | None:
        """The distinct ids of a forecast's candidates, which are names. One text may list several."""
        if given is None:
            return None
        texts = [given] if isinstance(given, str) else given
        return np.unique(
            np.array([number for text in texts for number in self.entities.ids_in(text)], np.int64)
        )

    def latest_cutoff(self, as_of: Any) -> int:
        return self.next_step if as_of is None else min(self.step_of(as_of), self.next_step)

    def step_of(self, time: Any) -> int:
        step = self.axis.step_of(time)
        if step < self.first_step:
            raise InputError(
                f"{time} lies before the run's first event, at {self.axis.label(self.first_step)}."
            )
        if step >= FARTHEST_STEP:
            end = self.axis.label(self.next_step - 1)
            raise InputError(f"{time} lies too far after the run's last event, at {end}.")
        return step


def _is_id_array(values: Any) -> bool:
    """Whether this is a NumPy array or a torch tensor of integers. Lists and frames hold names."""
    is_array = isinstance(values, np.ndarray) or type(values).__module__ == "torch"
    return is_array and np.asarray(values).dtype.kind in "iu"


def _check_range(what: str, values: Ints, start: int, stop: int) -> None:
    outside = values[(values < start) | (values >= stop)]
    if outside.size:
        raise InputError(
            f"{what} must be from {start} to {stop - 1}, unlike {counted(outside.size, 'value')} "
            f"such as {outside[0]}."
        )

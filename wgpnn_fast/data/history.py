"""The index over all events, in both directions, that answers questions as of any cut-off."""

from functools import cached_property

import numpy as np

from wgpnn_fast.data.arrays import Floats, Ints
from wgpnn_fast.data.events import Events
from wgpnn_fast.data.queries import Queries
from wgpnn_fast.data.timeline import HALF_LIVES, SmallInts, Timeline, build_timeline, count_all, find_all
from wgpnn_fast.data.windows import Windows, extract_windows

__all__ = ["HALF_LIVES", "History"]


class History:
    """Every fact and its inverse (o, p + R, s), in timelines that are built when first used.

    Counts come as [n, K + 1]: the events before the cut-off decayed by each of the K `HALF_LIVES`,
    then the age of the last one (infinite if there is none).
    """

    def __init__(self, events: Events) -> None:
        self.events = events
        self.entity_count = len(events.entities)
        self.relation_count = len(events.relations)

    def directed(self) -> tuple[SmallInts, SmallInts, SmallInts, SmallInts]:
        """Subjects, relations, objects and steps, each fact followed by its inverse."""
        facts = self.events.facts
        columns = np.empty((4, len(facts), 2), np.int32)
        for column, inverse_column in enumerate((2, 1, 0, 3)):
            columns[column, :, 0], columns[column, :, 1] = facts[:, column], facts[:, inverse_column]
        columns[1, :, 1] += self.relation_count
        subjects, relations, objects, steps = columns.reshape(4, -1)
        return subjects, relations, objects, steps

    @cached_property
    def pairs(self) -> Timeline:
        """(subject, relation) → objects."""
        subjects, relations, objects, steps = self.directed()
        return build_timeline(subjects, relations, steps, objects, self.entity_count)[0]

    @cached_property
    def subjects(self) -> Timeline:
        """(subject, 0) → objects."""
        subjects, _, objects, steps = self.directed()
        return build_timeline(subjects, np.zeros_like(subjects), steps, objects, self.entity_count)[0]

    @cached_property
    def relations(self) -> Timeline:
        """(relation, 0) → objects, without counts."""
        _, relations, objects, steps = self.directed()
        keys = np.zeros_like(relations)
        return build_timeline(relations, keys, steps, objects, 2 * self.relation_count, counted=False)[0]

    @property
    def links(self) -> Timeline:
        """(subject, object) → relations."""
        return self._links_and_triples[0]

    @property
    def triples(self) -> Timeline:
        """(series in `links`, relation) → objects."""
        return self._links_and_triples[1]

    @cached_property
    def _links_and_triples(self) -> tuple[Timeline, Timeline]:
        subjects, relations, objects, steps = self.directed()
        links, series = build_timeline(subjects, objects, steps, relations, self.entity_count)
        return links, build_timeline(series, relations, steps, objects, len(links.keys))[0]

    def windows(self, queries: Queries, length: int, most_objects: int = 2**31) -> Windows:
        """Each query's last `length` slices."""
        self.check(queries)
        keys = queries.subject, queries.relation, queries.cutoff
        return Windows(*extract_windows(self.pairs, *keys, length, most_objects))

    def pair_events(self, subject: int, relation: int, cutoff: int) -> tuple[SmallInts, SmallInts]:
        """Steps and objects of (subject, relation, ·) before the cut-off, oldest first."""
        return self._events(self.pairs, subject, relation, cutoff)

    def link_events(self, subject: int, object: int, cutoff: int) -> tuple[SmallInts, SmallInts]:
        """Steps and relations of (subject, ·, object) before the cut-off, oldest first."""
        return self._events(self.links, subject, object, cutoff)

    def entity_counts(self, entities: Ints, cutoff: int) -> Floats:
        """Counts of the events that each entity takes part in."""
        _check_ids("entity", entities, self.entity_count)
        series = find_all(self.subjects, entities, np.zeros_like(entities))
        return count_all(self.subjects, series, np.full_like(entities, cutoff))

    def pair_counts(self, queries: Queries) -> Floats:
        """Counts of each query's (s, p, ·)."""
        self.check(queries)
        return count_all(self.pairs, find_all(self.pairs, queries.subject, queries.relation), queries.cutoff)

    def link_counts(self, queries: Queries, rows: Ints, objects: Ints) -> Floats:
        """Counts of (s, ·, o) for each query `rows[i]` and object `objects[i]`."""
        return count_all(self.links, self._link_series(queries, rows, objects), queries.cutoff[rows])

    def triple_counts(self, queries: Queries, rows: Ints, objects: Ints) -> Floats:
        """Counts of (s, p, o) for each query `rows[i]` and object `objects[i]`."""
        series = find_all(self.triples, self._link_series(queries, rows, objects), queries.relation[rows])
        return count_all(self.triples, series, queries.cutoff[rows])

    def check(self, queries: Queries) -> None:
        """Refuse ids that are out of range, since Numba does not check bounds."""
        _check_ids("subject", queries.subject, self.entity_count)
        _check_ids("relation", queries.relation, 2 * self.relation_count)

    def _link_series(self, queries: Queries, rows: Ints, objects: Ints) -> Ints:
        self.check(queries)
        return find_all(self.links, queries.subject[rows], objects)

    def _events(self, timeline: Timeline, subject: int, key: int, cutoff: int) -> tuple[SmallInts, SmallInts]:
        subjects = np.array([subject], np.int64)
        _check_ids("subject", subjects, self.entity_count)
        series = find_all(timeline, subjects, np.array([key], np.int64))[0]
        start, stop = timeline.starts[series : series + 2] if series >= 0 else (0, 0)
        stop = start + np.searchsorted(timeline.steps[start:stop], cutoff)
        return timeline.steps[start:stop], timeline.values[start:stop]


def _check_ids(name: str, ids: Ints, count: int) -> None:
    if len(ids) and not 0 <= ids.min() <= ids.max() < count:
        raise IndexError(f"{name} ids must be from 0 to {count - 1}, not {ids.min()} to {ids.max()}.")

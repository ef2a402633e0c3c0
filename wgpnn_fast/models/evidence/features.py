"""What the past says about a query and about each of its candidates, as numbers for a network.

To add an input, write the function that fills its columns, and list it in `INPUTS`. New runs then read it,
and stored runs keep the inputs that they name. Never change what a released input computes.

Every value is at least 0, and the network reads log(1 + value).
"""

import math
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from wgpnn_fast.arrays import Floats, Ints
from wgpnn_fast.history.timeline import (
    COUNTS,
    DECAYS,
    SmallInts,
    Timeline,
    events_before,
    find_series,
    njit_unowned,
    write_counts,
)
from wgpnn_fast.models.evidence.description import Scales
from wgpnn_fast.models.evidence.walks import WALK_NAMES
from wgpnn_fast.models.evidence.words import Words


class OfQuery(IntEnum):
    """The series of events of a query (s, p, ?)."""

    PAIR = 0  # (s, p, ·)
    SUBJECT = 1  # (s, ·, ·)
    INVERSE_PAIR = 2  # (s, p⁻¹, ·)


class OfCandidate(IntEnum):
    """The series of events of a candidate o."""

    TRIPLE = 0  # (s, p, o)
    LINK = 1  # (s, ·, o)
    INVERSE = 2  # (s, p⁻¹, o)
    POPULARITY = 3  # (·, p, o)
    ACTIVITY = 4  # (·, ·, o)


class Past(NamedTuple):
    """The timelines of `History` that features are counted from, and the words of the names."""

    subjects: Timeline
    pairs: Timeline
    links: Timeline
    triples: Timeline
    words: Words


class Asked(NamedTuple):
    """B queries with C candidates. A span is the start and stop of a series' events before the cut-off."""

    subjects: Ints  # [B]
    relations: Ints  # [B]
    inverses: Ints  # [B]
    cutoffs: Ints  # [B]
    offsets: Ints  # [B + 1]
    objects: Ints  # [C]
    walks: Floats  # [C, walks] the probability that each walk ends at the candidate
    query_spans: SmallInts  # [B, OfQuery, 2]
    spans: SmallInts  # [C, OfCandidate, 2]


class Input(NamedTuple):
    """`fill(past, asked, scales, query, out)` writes these columns of the queries and of the candidates."""

    fill: Callable[[Past, Asked, Scales, Floats, Floats], None]
    query_columns: Sequence[str]
    columns: Sequence[str]


def column_names(inputs: Sequence[str]) -> tuple[list[str], list[str]]:
    """The columns of the queries, and those of the candidates."""
    chosen = [INPUTS[name] for name in inputs]
    return [name for x in chosen for name in x.query_columns], [name for x in chosen for name in x.columns]


def fill_inputs(inputs: Sequence[str], past: Past, asked: Asked, scales: Scales) -> tuple[Floats, Floats]:
    """The features of the queries and of the candidates."""
    query_names, names = column_names(inputs)
    # With under two rows a slice of columns counts as contiguous, for which Numba would compile once more.
    query = np.zeros((len(asked.subjects) + 2, len(query_names)), np.float32)
    features = np.zeros((len(asked.objects) + 2, len(names)), np.float32)
    query_at = at = 0
    for fill, query_columns, columns in map(INPUTS.__getitem__, inputs):
        query_stop, stop = query_at + len(query_columns), at + len(columns)
        fill(past, asked, scales, query[:, query_at:query_stop], features[:, at:stop])
        query_at, at = query_stop, stop
    return np.log1p(query, out=query)[:-2], np.log1p(features, out=features)[:-2]


@njit_unowned
def find_spans(past: Past, asked: Asked) -> None:
    """Fills `asked.query_spans` and `asked.spans`."""
    subjects, pairs, links, triples, _ = past
    of_query, spans = asked.query_spans, asked.spans
    for row in range(len(asked.subjects)):
        subject, relation, inverse = asked.subjects[row], asked.relations[row], asked.inverses[row]
        cutoff = asked.cutoffs[row]
        _find(pairs, subject, relation, cutoff, of_query, row, OfQuery.PAIR.value)
        _find(subjects, subject, 0, cutoff, of_query, row, OfQuery.SUBJECT.value)
        _find(pairs, subject, inverse, cutoff, of_query, row, OfQuery.INVERSE_PAIR.value)
        for c in range(asked.offsets[row], asked.offsets[row + 1]):
            entity = asked.objects[c]
            link = _find(links, subject, entity, cutoff, spans, c, OfCandidate.LINK.value)
            _find(triples, link, relation, cutoff, spans, c, OfCandidate.TRIPLE.value)
            _find(triples, link, inverse, cutoff, spans, c, OfCandidate.INVERSE.value)
            _find(pairs, entity, inverse, cutoff, spans, c, OfCandidate.POPULARITY.value)
            _find(subjects, entity, 0, cutoff, spans, c, OfCandidate.ACTIVITY.value)


@njit_unowned
def _find(timeline: Timeline, head: int, key: int, cutoff: int, spans: SmallInts, row: int, at: int) -> int:
    series = find_series(timeline, head, key)
    spans[row, at, 0], spans[row, at, 1] = events_before(timeline, series, cutoff)
    return series


# A series is told by its counts, the recency of its last event, and the age of its first.
COUNT_NAMES = (*(f"decayed {k}" for k in range(DECAYS)), "total")
SERIES_NAMES = (*COUNT_NAMES, "recency", "duration")
_SERIES, _RECENCY, _DURATION = len(SERIES_NAMES), *map(SERIES_NAMES.index, ("recency", "duration"))
_TRIPLE_SHARE = len(OfCandidate) * _SERIES
_LINK_SHARE = _TRIPLE_SHARE + COUNTS


@njit_unowned
def _counts(past: Past, asked: Asked, scales: Scales, query: Floats, out: Floats) -> None:
    """Each series, then the triple's counts as shares of the pair's, and the link's of the subject's."""
    subjects, pairs, links, triples, _ = past
    for row in range(len(asked.subjects)):
        cutoff, spans = asked.cutoffs[row], asked.query_spans
        pair = _write_series(pairs, spans, row, OfQuery.PAIR.value, cutoff, scales, query)
        subject = _write_series(subjects, spans, row, OfQuery.SUBJECT.value, cutoff, scales, query)
        _write_series(pairs, spans, row, OfQuery.INVERSE_PAIR.value, cutoff, scales, query)
        for c in range(asked.offsets[row], asked.offsets[row + 1]):
            triple = _write_series(triples, asked.spans, c, OfCandidate.TRIPLE.value, cutoff, scales, out)
            link = _write_series(links, asked.spans, c, OfCandidate.LINK.value, cutoff, scales, out)
            _write_series(triples, asked.spans, c, OfCandidate.INVERSE.value, cutoff, scales, out)
            _write_series(pairs, asked.spans, c, OfCandidate.POPULARITY.value, cutoff, scales, out)
            _write_series(subjects, asked.spans, c, OfCandidate.ACTIVITY.value, cutoff, scales, out)
            for k in range(COUNTS):
                share, floor = scales.share, scales.share_floor
                out[c, _TRIPLE_SHARE + k] = share * out[c, triple + k] / (query[row, pair + k] + floor)
                out[c, _LINK_SHARE + k] = share * out[c, link + k] / (query[row, subject + k] + floor)


@njit_unowned
def _write_series(
    timeline: Timeline, spans: SmallInts, row: int, series: int, cutoff: int, scales: Scales, out: Floats
) -> int:
    """Fills a series' columns, and returns the first."""
    start, stop, at = spans[row, series, 0], spans[row, series, 1], series * _SERIES
    age = write_counts(timeline, start, stop, cutoff, out, row, at)
    if start < stop:
        out[row, at + _RECENCY] = scales.recency / math.sqrt(age)
        out[row, at + _DURATION] = (cutoff - timeline.steps[start]) / scales.duration
    return at


def _walks(past: Past, asked: Asked, scales: Scales, query: Floats, out: Floats) -> None:
    np.multiply(asked.walks, np.float32(scales.walk), out=out[: len(asked.walks)])


FLAG_NAMES = ("last of pair", "last of subject", "is subject", "shared words", "name inside")


@njit_unowned
def _flags(past: Past, asked: Asked, scales: Scales, query: Floats, out: Floats) -> None:
    words, spans = past.words, asked.spans
    for row in range(len(asked.subjects)):
        subject = asked.subjects[row]
        last_of_pair = _last_step(past.pairs, asked.query_spans, row, OfQuery.PAIR.value)
        last_of_subject = _last_step(past.subjects, asked.query_spans, row, OfQuery.SUBJECT.value)
        for c in range(asked.offsets[row], asked.offsets[row + 1]):
            entity, shared = asked.objects[c], 0
            for i in range(words.offsets[subject], words.offsets[subject + 1]):
                for j in range(words.offsets[entity], words.offsets[entity + 1]):
                    shared += words.ids[i] == words.ids[j]
            flags = (
                int(-math.inf < _last_step(past.triples, spans, c, OfCandidate.TRIPLE.value) == last_of_pair),
                int(-math.inf < _last_step(past.links, spans, c, OfCandidate.LINK.value) == last_of_subject),
                int(entity == subject),
                shared,
                int(0 < shared == words.offsets[entity + 1] - words.offsets[entity]),
            )
            for k in range(len(flags)):
                out[c, k] = scales.flag * flags[k]


@njit_unowned
def _last_step(timeline: Timeline, spans: SmallInts, row: int, series: int) -> float:
    start, stop = spans[row, series, 0], spans[row, series, 1]
    return timeline.steps[stop - 1] if start < stop else -math.inf


def _each(series: Sequence[str], names: Sequence[str]) -> list[str]:
    return [f"{one.lower().replace('_', ' ')} {name}" for one in series for name in names]


INPUTS = {
    "counts": Input(
        _counts,
        _each(list(OfQuery.__members__), SERIES_NAMES),
        _each(list(OfCandidate.__members__), SERIES_NAMES)
        + _each(("triple share", "link share"), COUNT_NAMES),
    ),
    "walks": Input(_walks, (), WALK_NAMES),
    "flags": Input(_flags, (), FLAG_NAMES),
}

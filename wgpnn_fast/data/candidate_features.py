"""What the past says about a query and about each of its candidates, as numbers for a network.

Every value is at least 0, and is scaled so that log(1 + value) is of order one.
"""

import math
from typing import NamedTuple

import numpy as np

from wgpnn_fast.data.arrays import Floats, Ints
from wgpnn_fast.data.timeline import COUNTS, Timeline, events_before, find_series, njit_unowned, write_counts
from wgpnn_fast.data.walks import WALKS
from wgpnn_fast.data.words import Words

# A series of events is told by its counts, the recency of its last event, and the age of its first.
SLOW, TOTAL, RECENCY, DURATION, SERIES = range(COUNTS - 2, COUNTS + 3)
# A query's columns: the series (s, p, ·), (s, ·, ·) and (s, p⁻¹, ·).
PAIR, SUBJECT, INVERSE_PAIR, QUERY_FEATURES = range(0, 4 * SERIES, SERIES)
# A candidate's columns: the series (s, p, o), (s, ·, o), (s, p⁻¹, o), (·, p, o) and (·, ·, o), the counts
# of the first two as shares of the query's, the walks, and five flags.
TRIPLE, LINK, INVERSE, POPULARITY, ACTIVITY, TRIPLE_SHARE = range(0, 6 * SERIES, SERIES)
LINK_SHARE = TRIPLE_SHARE + COUNTS
WALKED = LINK_SHARE + COUNTS
LAST_OF_PAIR, LAST_OF_SUBJECT, IS_SUBJECT, SHARED_WORDS, NAME_INSIDE, CANDIDATE_FEATURES = range(
    WALKED + WALKS, WALKED + WALKS + 6
)
SHARE_SCALE = 30
# The latest events between s and o are also listed, each as a kind: relation · AGE_BUCKETS + age bucket.
LINK_EVENTS, AGE_BUCKETS = 16, 6


class Counted(NamedTuple):
    """The timelines of `History` that features are counted from."""

    subjects: Timeline
    pairs: Timeline
    links: Timeline
    triples: Timeline


class Links(NamedTuple):
    """Ragged rows of link events, one row for each candidate."""

    offsets: Ints
    kinds: Ints
    weights: Floats


def describe_candidates(
    counted: Counted, words: Words, keys: tuple[Ints, ...], offsets: Ints, objects: Ints, walks: Floats
) -> tuple[Floats, Floats, Links]:
    """Features [B, QUERY_FEATURES] and [C, CANDIDATE_FEATURES], and the link events.

    `keys` are the queries' subjects, relations, inverse relations and cut-offs.
    """
    query = np.zeros((len(offsets) - 1, QUERY_FEATURES), np.float32)
    features = np.zeros((len(objects), CANDIDATE_FEATURES), np.float32)
    np.multiply(walks, 300, out=features[:, WALKED : WALKED + WALKS])
    room = len(objects) * LINK_EVENTS
    links = Links(np.zeros(len(objects) + 1, np.int64), np.empty(room, np.int64), np.empty(room, np.float32))
    _fill(counted, words, keys, offsets, objects, query, features, links)
    used = slice(links.offsets[-1])
    links = Links(links.offsets, links.kinds[used], links.weights[used])
    return np.log1p(query, out=query), np.log1p(features, out=features), links


@njit_unowned
def _fill(
    counted: Counted,
    words: Words,
    keys: tuple[Ints, ...],
    offsets: Ints,
    objects: Ints,
    query: Floats,
    out: Floats,
    listed: Links,
) -> None:
    subjects, pairs, links, triples = counted
    for row in range(len(query)):
        subject, relation, inverse, cutoff = keys[0][row], keys[1][row], keys[2][row], keys[3][row]
        _write_series(pairs, find_series(pairs, subject, relation), cutoff, query, row, PAIR)
        _write_series(subjects, find_series(subjects, subject, 0), cutoff, query, row, SUBJECT)
        _write_series(pairs, find_series(pairs, subject, inverse), cutoff, query, row, INVERSE_PAIR)
        for c in range(offsets[row], offsets[row + 1]):
            entity = objects[c]
            link = find_series(links, subject, entity)
            _write_series(triples, find_series(triples, link, relation), cutoff, out, c, TRIPLE)
            start, stop = _write_series(links, link, cutoff, out, c, LINK)
            _write_series(triples, find_series(triples, link, inverse), cutoff, out, c, INVERSE)
            _write_series(pairs, find_series(pairs, entity, inverse), cutoff, out, c, POPULARITY)
            _write_series(subjects, find_series(subjects, entity, 0), cutoff, out, c, ACTIVITY)
            for k in range(COUNTS):
                out[c, TRIPLE_SHARE + k] = SHARE_SCALE * out[c, TRIPLE + k] / (query[row, PAIR + k] + 0.01)
                out[c, LINK_SHARE + k] = SHARE_SCALE * out[c, LINK + k] / (query[row, SUBJECT + k] + 0.01)
            out[c, LAST_OF_PAIR] = 2 * (0 < out[c, TRIPLE + RECENCY] == query[row, PAIR + RECENCY])
            out[c, LAST_OF_SUBJECT] = 2 * (0 < out[c, LINK + RECENCY] == query[row, SUBJECT + RECENCY])
            out[c, IS_SUBJECT] = 2 * (entity == subject)
            shared = _count_shared(words, subject, entity)
            out[c, SHARED_WORDS] = 2 * shared
            out[c, NAME_INSIDE] = 2 * (0 < shared == words.offsets[entity + 1] - words.offsets[entity])
            _list_events(links, max(start, stop - LINK_EVENTS), stop, cutoff, listed, c)


@njit_unowned
def _write_series(
    timeline: Timeline, series: int, cutoff: int, out: Floats, row: int, at: int
) -> tuple[int, int]:
    """Fill out[row, at : at + SERIES]. Returns the start and stop of the series' events."""
    start, stop = events_before(timeline, series, cutoff)
    age = write_counts(timeline, start, stop, cutoff, out, row, at)
    if start < stop:
        out[row, at + RECENCY] = 8 / math.sqrt(age)
        out[row, at + DURATION] = (cutoff - timeline.steps[start]) / 8
    return start, stop


@njit_unowned
def _count_shared(words: Words, subject: int, entity: int) -> int:
    shared = 0
    for i in range(words.offsets[subject], words.offsets[subject + 1]):
        for j in range(words.offsets[entity], words.offsets[entity + 1]):
            shared += words.ids[i] == words.ids[j]
    return shared


@njit_unowned
def _list_events(links: Timeline, start: int, stop: int, cutoff: int, listed: Links, candidate: int) -> None:
    entry = listed.offsets[candidate]
    for event in range(start, stop):
        age = cutoff - links.steps[event]
        bucket = (age > 1) + (age > 3) + (age > 8) + (age > 24) + (age > 80)
        listed.kinds[entry] = links.values[event] * AGE_BUCKETS + bucket
        listed.weights[entry] = 1 / math.sqrt(stop - start)
        entry += 1
    listed.offsets[candidate + 1] = entry

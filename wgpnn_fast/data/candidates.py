"""Picks each query's candidates: the few objects that get evidence and pseudo-points of their own."""

import math

import numpy as np
from numba import njit

from wgpnn_fast.data.arrays import Floats, Ints
from wgpnn_fast.data.timeline import SmallInts, Timeline, events_before, find_series
from wgpnn_fast.data.walks import WALKS, Graph, largest, walk_from
from wgpnn_fast.data.words import Words

# The most candidates from the pair's own past, from the rest of the subject's, and from the walks.
FROM_PAIR, FROM_SUBJECT, FROM_WALKS = 256, 64, 32
MOST_CANDIDATES = FROM_PAIR + FROM_SUBJECT + FROM_WALKS
# Of a series, this many latest events are read, and an even sample of the older ones.
_LATEST, _OLDER = 512, 128


@njit(nogil=True, cache=True)
def choose_candidates(
    graph: Graph, words: Words, subjects: Ints, relations: Ints, inverses: Ints, cutoffs: Ints
) -> tuple[Ints, Ints, Floats]:
    """Offsets [B + 1] and distinct objects [C] of each query, and each walk's probability [C, WALKS]."""
    entity_count = len(words.offsets) - 1
    offsets = np.zeros(len(subjects) + 1, np.int64)
    objects = np.empty(len(subjects) * min(entity_count, MOST_CANDIDATES), np.int64)
    walks = np.zeros((len(objects), WALKS), np.float32)
    slots = np.full(entity_count, -1, np.int32)  # where each entity is in `objects`, for this query
    for row, subject in enumerate(subjects):
        relation, cutoff, count = relations[row], cutoffs[row], offsets[row]
        name = words.ids[words.offsets[subject] : words.offsets[subject + 1]]
        reached, probabilities = walk_from(graph, subject, name, relation, inverses[row], cutoff, slots)
        count = _add_latest(graph.pairs, subject, relation, cutoff, FROM_PAIR, slots, objects, count)
        count = _add_latest(graph.subjects, subject, 0, cutoff, FROM_SUBJECT, slots, objects, count)
        count = _add_walked(reached, probabilities, slots, objects, count)
        for i, entity in enumerate(reached):
            if slots[entity] >= 0:
                for walk in range(WALKS):
                    walks[slots[entity], walk] = probabilities[i, walk]
        for entity in objects[offsets[row] : count]:
            slots[entity] = -1
        offsets[row + 1] = count
    return offsets, objects[: offsets[-1]], walks[: offsets[-1]]


@njit(nogil=True, cache=True)
def _add_latest(
    timeline: Timeline,
    head: int,
    key: int,
    cutoff: int,
    most: int,
    slots: SmallInts,
    objects: Ints,
    count: int,
) -> int:
    """Append up to `most` new objects of a series, latest first. Returns the new count."""
    start, stop = events_before(timeline, find_series(timeline, head, key), cutoff)
    values, limit = timeline.values, count + most
    older = max(0, stop - start - _LATEST)
    sampled = min(older, _OLDER)
    for i in range(stop - start - older + sampled):
        entity = values[stop - 1 - (i if i < _LATEST else _LATEST + (i - _LATEST) * older // sampled)]
        if slots[entity] < 0:
            slots[entity], objects[count] = count, entity
            count += 1
            if count == limit:
                break
    return count


@njit(nogil=True, cache=True)
def _add_walked(reached: Ints, probabilities: Floats, slots: SmallInts, objects: Ints, count: int) -> int:
    """Append the new objects that the walks favour. Square roots reward agreement between walks."""
    promise = np.zeros(len(reached), np.float32)
    for i, entity in enumerate(reached):
        if slots[entity] < 0:
            for walk in range(WALKS):
                promise[i] += math.sqrt(probabilities[i, walk])
    for i in largest(promise, FROM_WALKS):
        if slots[reached[i]] < 0:
            slots[reached[i]], objects[count] = count, reached[i]
            count += 1
    return count

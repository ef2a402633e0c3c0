"""Picks each query's candidates: the few objects that get evidence and pseudo-points of their own."""

import math

import numpy as np
from numba import njit

from wgpnn_fast.arrays import Floats, Ints
from wgpnn_fast.history.timeline import (
    SmallInts,
    Timeline,
    events_before,
    find_series,
    njit_allocating,
    njit_helper,
)
from wgpnn_fast.models.evidence.description import Limits
from wgpnn_fast.models.evidence.walks import WALKS, Graph, largest, walk_from, walks_of_subject
from wgpnn_fast.models.evidence.words import Words


@njit(nogil=True, cache=True)
def choose_candidates(
    graph: Graph, words: Words, limits: Limits, subjects: Ints, relations: Ints, inverses: Ints, cutoffs: Ints
) -> tuple[Ints, Ints, Floats]:
    """Offsets [B + 1] and distinct objects [C] of each query, and each walk's probability [C, WALKS]."""
    entity_count = len(words.offsets) - 1
    offsets = np.zeros(len(subjects) + 1, np.int64)
    most = limits.from_pair + limits.from_subject + limits.from_walks
    objects = np.empty(len(subjects) * min(entity_count, most), np.int64)
    walks = np.zeros((len(objects), WALKS), np.float32)
    slots = np.full(entity_count, -1, np.int32)  # where each entity is in `objects`, for this query
    for row, subject in enumerate(subjects):
        relation, cutoff, count = relations[row], cutoffs[row], offsets[row]
        name = words.ids[words.offsets[subject] : words.offsets[subject + 1]]
        if row == 0 or subject != subjects[row - 1] or cutoff != cutoffs[row - 1]:
            of_subject = walks_of_subject(graph, subject, name, cutoff, limits.hop, slots)
        reached, probabilities = walk_from(
            graph, subject, name, of_subject, relation, inverses[row], cutoff, limits.hop, slots
        )
        count = _add_latest(
            graph.pairs, subject, relation, cutoff, limits.from_pair, limits, slots, objects, count
        )
        count = _add_latest(
            graph.subjects, subject, np.int64(0), cutoff, limits.from_subject, limits, slots, objects, count
        )
        count = _add_walked(reached, probabilities, limits.from_walks, slots, objects, count)
        for i, entity in enumerate(reached):
            if slots[entity] >= 0:
                for walk in range(WALKS):
                    walks[slots[entity], walk] = probabilities[i, walk]
        for entity in objects[offsets[row] : count]:
            slots[entity] = -1
        offsets[row + 1] = count
    return offsets, objects[: offsets[-1]], walks[: offsets[-1]]


@njit_helper
def _add_latest(
    timeline: Timeline,
    head: int,
    key: int,
    cutoff: int,
    most: int,
    limits: Limits,
    slots: SmallInts,
    objects: Ints,
    count: int,
) -> int:
    """Append up to `most` new objects of a series, latest first. Returns the new count."""
    start, stop = events_before(timeline, find_series(timeline, head, key), cutoff)
    values, limit, latest = timeline.values, count + most, limits.latest
    older = max(0, stop - start - latest)
    sampled = min(older, limits.older)
    for i in range(stop - start - older + sampled):
        entity = values[stop - 1 - (i if i < latest else latest + (i - latest) * older // sampled)]
        if slots[entity] < 0:
            slots[entity], objects[count] = count, entity
            count += 1
            if count == limit:
                break
    return count


@njit_allocating
def _add_walked(
    reached: Ints, probabilities: Floats, most: int, slots: SmallInts, objects: Ints, count: int
) -> int:
    """Append the new objects that the walks favour. Square roots reward agreement between walks."""
    promise = np.zeros(len(reached), np.float32)
    for i, entity in enumerate(reached):
        if slots[entity] < 0:
            for walk in range(WALKS):
                promise[i] += math.sqrt(probabilities[i, walk])
    for i in largest(promise, most):
        if slots[reached[i]] < 0:
            slots[reached[i]], objects[count] = count, reached[i]
            count += 1
    return count

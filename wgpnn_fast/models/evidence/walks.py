"""Short random walks from a query's subject. Each hop reads a bounded sample, however long a hub's past."""

from typing import NamedTuple

import numpy as np
from numba import njit

from wgpnn_fast.arrays import Floats, Ints
from wgpnn_fast.history.timeline import SmallInts, Timeline, events_before, find_series

WALK_NAMES = (
    "s – x – o",
    "s – x – o, over all time",
    "s – x –p→ o",
    "s –p→ x – o",
    "s –p→ x ←p– peer –p→ o",
    "anyone –p→ o",
    "a namesake – o",
    "a namesake –p→ o",
)
WALKS = len(WALK_NAMES)
# Where a walk may be, and with what probability.
Spread = tuple[Ints, Floats]


class Graph(NamedTuple):
    """The timelines that a walk follows. A word has the events of every subject whose name holds it."""

    subjects: Timeline
    pairs: Timeline
    relations: Timeline
    word_subjects: Timeline
    word_pairs: Timeline


@njit(nogil=True, cache=True)
def walk_from(
    graph: Graph,
    subject: int,
    words: Ints,
    relation: int,
    inverse: int,
    cutoff: int,
    hop: int,
    slots: SmallInts,
) -> tuple[Ints, Floats]:
    """The entities that any walk reaches [n], and each walk's probability of ending there [n, WALKS].

    `slots` [E] is scratch space, and holds −1 before and after.
    """
    subjects, pairs, relations, word_subjects, word_pairs = graph
    origin = (np.full(1, subject), np.ones(1, np.float32))
    kind = (np.full(1, relation), np.ones(1, np.float32))
    names = (words, np.full(len(words), 1 / max(len(words), 1), np.float32))
    lately = _likeliest(_hop(subjects, 0, origin, cutoff, 4 * hop, True, slots), hop)
    ever = _likeliest(_hop(subjects, 0, origin, cutoff, 8 * hop, False, slots), hop)
    partners = _likeliest(_hop(pairs, relation, origin, cutoff, 2 * hop, True, slots), hop // 2)
    peers = _likeliest(_hop(pairs, inverse, partners, cutoff, 2 * hop, True, slots), hop)
    ends = (  # in the order of `WALK_NAMES`
        _hop(subjects, 0, lately, cutoff, 4 * hop, True, slots),
        _hop(subjects, 0, ever, cutoff, 4 * hop, False, slots),
        _hop(pairs, relation, lately, cutoff, 2 * hop, True, slots),
        _hop(subjects, 0, partners, cutoff, 4 * hop, True, slots),
        _hop(pairs, relation, peers, cutoff, hop, True, slots),
        _hop(relations, 0, kind, cutoff, 8 * hop, True, slots),
        _hop(word_subjects, 0, names, cutoff, 8 * hop, True, slots),
        _hop(word_pairs, relation, names, cutoff, 4 * hop, True, slots),
    )
    most = 0
    for entities, _ in ends:
        most += len(entities)
    reached, probabilities = np.empty(most, np.int64), np.zeros((most, WALKS), np.float32)
    count = 0
    for walk, (entities, masses) in enumerate(ends):
        for i, entity in enumerate(entities):
            if slots[entity] < 0:
                slots[entity], reached[count] = count, entity
                count += 1
            probabilities[slots[entity], walk] = masses[i]
    for entity in reached[:count]:
        slots[entity] = -1
    return reached[:count], probabilities[:count]


@njit(nogil=True, cache=True)
def _hop(
    timeline: Timeline, key: int, spread: Spread, cutoff: int, sample: int, recent: bool, slots: SmallInts
) -> Spread:
    """Follow each source's latest events, weighted by 1/(1 + age), or else an even sample of all of them."""
    sources, source_masses = spread
    steps, values = timeline.steps, timeline.values
    reached, masses = np.empty(len(sources) * sample, np.int64), np.zeros(len(sources) * sample, np.float32)
    weights = np.ones(sample, np.float32)
    count = 0
    for source in range(len(sources)):
        start, stop = events_before(timeline, find_series(timeline, sources[source], key), cutoff)
        taken = min(sample, stop - start)
        if taken == 0:
            continue
        stride, total = (1.0, 0.0) if recent else ((stop - start) / taken, float(taken))
        if recent:
            for i in range(taken):
                weights[i] = np.float32(1) / np.float32(1 + cutoff - steps[stop - 1 - i])
                total += weights[i]
        scale = np.float32(source_masses[source] / total)
        for i in range(taken):
            entity = values[stop - 1 - int(i * stride)]
            if slots[entity] < 0:
                slots[entity], reached[count] = count, entity
                count += 1
            masses[slots[entity]] += scale * weights[i]
    for entity in reached[:count]:
        slots[entity] = -1
    return reached[:count], masses[:count]


@njit(nogil=True, cache=True)
def _likeliest(spread: Spread, count: int) -> Spread:
    entities, masses = spread
    best = largest(masses, count)
    return entities[best], masses[best]


@njit(nogil=True, cache=True)
def largest(values: Floats, count: int) -> Ints:
    """Indices of the `count` largest values, largest first; ties keep their order."""
    best = np.empty(count + 1, np.int64)
    kept = 0
    for index, value in enumerate(values):
        place = kept
        while place > 0 and values[best[place - 1]] < value:
            best[place] = best[place - 1]
            place -= 1
        best[place] = index
        kept = min(kept + 1, count)
    return best[:kept]

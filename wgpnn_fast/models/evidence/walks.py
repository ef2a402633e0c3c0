"""Short random walks from a query's subject. Each hop reads a bounded sample, however long a hub's past."""

from typing import NamedTuple

import numpy as np

from wgpnn_fast.arrays import Floats, Ints
from wgpnn_fast.history.timeline import SmallInts, Timeline, events_before, find_series, njit_allocating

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
# Numba would compile a function once more for each literal that it is called with.
_RECENT, _EVEN = np.True_, np.False_


class Graph(NamedTuple):
    """The timelines that a walk follows. A word has the events of every subject whose name holds it."""

    subjects: Timeline
    pairs: Timeline
    relations: Timeline
    word_subjects: Timeline
    word_pairs: Timeline


@njit_allocating
def walks_of_subject(
    graph: Graph, subject: int, words: Ints, cutoff: int, hop: int, slots: SmallInts
) -> tuple[Spread, Spread, Spread, Spread]:
    """What no relation changes: the latest partners, and the ends of three walks."""
    subjects, anything = graph.subjects, np.int64(0)
    lately = _likeliest(_hop(subjects, anything, _only(subject), cutoff, 4 * hop, _RECENT, slots), hop)
    ever = _likeliest(_hop(subjects, anything, _only(subject), cutoff, 8 * hop, _EVEN, slots), hop)
    return (
        lately,
        _hop(subjects, anything, lately, cutoff, 4 * hop, _RECENT, slots),
        _hop(subjects, anything, ever, cutoff, 4 * hop, _EVEN, slots),
        _hop(graph.word_subjects, anything, _evenly(words), cutoff, 8 * hop, _RECENT, slots),
    )


@njit_allocating
def walk_from(
    graph: Graph,
    subject: int,
    words: Ints,
    of_subject: tuple[Spread, Spread, Spread, Spread],
    relation: int,
    inverse: int,
    cutoff: int,
    hop: int,
    slots: SmallInts,
) -> tuple[Ints, Floats]:
    """The entities that any walk reaches [n], and each walk's probability of ending there [n, WALKS].

    `slots` [E] is scratch space, and holds −1 before and after.
    """
    subjects, pairs, relations, _, word_pairs = graph
    lately, two_hops, two_hops_ever, of_namesakes = of_subject
    anything = np.int64(0)
    partners = _likeliest(_hop(pairs, relation, _only(subject), cutoff, 2 * hop, _RECENT, slots), hop // 2)
    peers = _likeliest(_hop(pairs, inverse, partners, cutoff, 2 * hop, _RECENT, slots), hop)
    ends = (  # in the order of `WALK_NAMES`
        two_hops,
        two_hops_ever,
        _hop(pairs, relation, lately, cutoff, 2 * hop, _RECENT, slots),
        _hop(subjects, anything, partners, cutoff, 4 * hop, _RECENT, slots),
        _hop(pairs, relation, peers, cutoff, hop, _RECENT, slots),
        _hop(relations, anything, _only(relation), cutoff, 8 * hop, _RECENT, slots),
        of_namesakes,
        _hop(word_pairs, relation, _evenly(words), cutoff, 4 * hop, _RECENT, slots),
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


@njit_allocating
def _evenly(sources: Ints) -> Spread:
    masses = np.empty(len(sources), np.float32)
    for i in range(len(sources)):
        masses[i] = 1 / len(sources)
    return sources, masses


@njit_allocating
def _only(source: int) -> Spread:
    sources = np.empty(1, np.int64)
    sources[0] = source
    return _evenly(sources)


@njit_allocating
def _hop(
    timeline: Timeline, key: int, spread: Spread, cutoff: int, sample: int, recent: bool, slots: SmallInts
) -> Spread:
    """Follow each source's latest events, weighted by 1/(1 + age), or else an even sample of all of them."""
    sources, source_masses = spread
    steps, values = timeline.steps, timeline.values
    reached, masses = np.empty(len(sources) * sample, np.int64), np.empty(len(sources) * sample, np.float32)
    weights = np.empty(sample, np.float32)
    for i in range(sample):
        weights[i] = 1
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
                slots[entity], reached[count], masses[count] = count, entity, 0
                count += 1
            masses[slots[entity]] += scale * weights[i]
    for entity in reached[:count]:
        slots[entity] = -1
    return reached[:count], masses[:count]


@njit_allocating
def _likeliest(spread: Spread, count: int) -> Spread:
    entities, masses = spread
    best = largest(masses, count)
    kept = np.empty(len(best), np.float32)
    for i in range(len(best)):
        best[i], kept[i] = entities[best[i]], masses[best[i]]
    return best, kept


@njit_allocating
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

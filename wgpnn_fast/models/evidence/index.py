"""A batch's candidates and their evidence. A query's cost is bounded, however long a hub's past."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from wgpnn_fast.arrays import Floats, Ints
from wgpnn_fast.history.index import History
from wgpnn_fast.history.queries import Queries
from wgpnn_fast.history.timeline import Timeline, build_timeline
from wgpnn_fast.models.evidence.candidates import choose_candidates
from wgpnn_fast.models.evidence.description import EvidenceDescription
from wgpnn_fast.models.evidence.features import Asked, OfCandidate, OfQuery, Past, fill_inputs, find_spans
from wgpnn_fast.models.evidence.walks import Graph
from wgpnn_fast.models.evidence.words import Words, words_of


class Links(NamedTuple):
    """Each candidate's latest events with the subject, as ragged rows of kinds: relation · buckets + age."""

    offsets: Ints
    kinds: Ints
    weights: Floats


class Evidence(NamedTuple):
    """B queries with C candidates in all. `features.column_names` names the columns."""

    offsets: Ints  # [B + 1]
    objects: Ints  # [C]
    query_features: Floats  # [B, query columns]
    features: Floats  # [C, columns]
    links: Links


class EvidenceIndex:
    """A history, and its events once more under each word of their subject's name."""

    def __init__(self, history: History, description: EvidenceDescription) -> None:
        if history.half_lives != description.half_lives:
            raise ValueError("The history has other half-lives than the model. Get it from `history_of`.")
        self.history, self.description = history, description
        self.words = words_of(history.events.entities, description)
        by_word = _word_timelines(history, self.words)
        self.graph = Graph(history.subjects, history.pairs, history.relations, *by_word)
        self.past = Past(history.subjects, history.pairs, history.links, history.triples, self.words)

    def gather(self, queries: Queries) -> Evidence:
        self.history.check(queries)
        relation_count, description = self.history.relation_count, self.description
        inverse = (queries.relation + relation_count) % (2 * relation_count)
        subject, relation, cutoff = map(
            np.ascontiguousarray, (queries.subject, queries.relation, queries.cutoff)
        )
        keys = subject, relation, inverse, cutoff
        offsets, objects, walks = choose_candidates(self.graph, self.words, description.limits, *keys)
        query_spans = np.empty((len(queries), len(OfQuery), 2), np.int32)
        spans = np.empty((len(objects), len(OfCandidate), 2), np.int32)
        asked = Asked(*keys, offsets, objects, walks, query_spans, spans)
        find_spans(self.past, asked)
        features = fill_inputs(description.inputs, self.past, asked, description.scales)
        links = _list_links(
            self.past.links, asked, description.limits.link_events, np.array(description.age_edges)
        )
        return Evidence(offsets, objects, *features, Links(*links))


@njit(nogil=True, cache=True)
def _list_links(links: Timeline, asked: Asked, most: int, edges: Ints) -> tuple[Ints, Ints, Floats]:
    spans, steps, relations = asked.spans[:, OfCandidate.LINK.value], links.steps, links.values
    offsets = np.zeros(len(spans) + 1, np.int64)
    for c in range(len(spans)):
        offsets[c + 1] = offsets[c] + min(most, spans[c, 1] - spans[c, 0])
    kinds, weights = np.empty(offsets[-1], np.int64), np.empty(offsets[-1], np.float32)
    for row, cutoff in enumerate(asked.cutoffs):
        for c in range(asked.offsets[row], asked.offsets[row + 1]):
            for entry in range(offsets[c], offsets[c + 1]):
                event = spans[c, 1] - (offsets[c + 1] - entry)
                kinds[entry] = relations[event] * (len(edges) + 1)
                for i in range(len(edges)):
                    kinds[entry] += cutoff - steps[event] > edges[i]
                weights[entry] = 1 / math.sqrt(offsets[c + 1] - offsets[c])
    return offsets, kinds, weights


def _word_timelines(history: History, words: Words) -> tuple[Timeline, Timeline]:
    """(word, 0) → objects, and (word, relation) → objects."""
    subjects, *columns = history.directed()
    lengths = np.diff(words.offsets)
    padded = np.full((len(lengths), lengths.max()), -1, np.int32)
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = words.ids
    heads = padded[subjects]
    heads = heads[heads >= 0]
    relations, objects, steps = (np.repeat(column, lengths[subjects]) for column in columns)
    word_count = int(words.ids.max(initial=0)) + 1
    return (
        build_timeline(heads, np.zeros_like(heads), steps, objects, word_count, None)[0],
        build_timeline(heads, relations, steps, objects, word_count, None)[0],
    )

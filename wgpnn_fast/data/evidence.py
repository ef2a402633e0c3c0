"""A batch's candidates and their evidence. A query's cost is bounded, however long a hub's past."""

from typing import NamedTuple

import numpy as np

from wgpnn_fast.data.arrays import Floats, Ints
from wgpnn_fast.data.candidate_features import Counted, Links, describe_candidates
from wgpnn_fast.data.candidates import choose_candidates
from wgpnn_fast.data.history import History
from wgpnn_fast.data.queries import Queries
from wgpnn_fast.data.timeline import Timeline, build_timeline
from wgpnn_fast.data.walks import Graph
from wgpnn_fast.data.words import Words


class Evidence(NamedTuple):
    """B queries with C candidates in all."""

    offsets: Ints  # [B + 1]
    objects: Ints  # [C]
    query_features: Floats  # [B, QUERY_FEATURES]
    features: Floats  # [C, CANDIDATE_FEATURES]
    links: Links


class EvidenceIndex:
    """A history, and its events once more under each word of their subject's name."""

    def __init__(self, history: History, words: Words) -> None:
        self.history, self.words = history, words
        by_word = _word_timelines(history, words)
        self.graph = Graph(history.subjects, history.pairs, history.relations, *by_word)
        self.counted = Counted(history.subjects, history.pairs, history.links, history.triples)

    def gather(self, queries: Queries) -> Evidence:
        self.history.check(queries)
        relation_count = self.history.relation_count
        inverse = (queries.relation + relation_count) % (2 * relation_count)
        keys = tuple(map(np.ascontiguousarray, (queries.subject, queries.relation, inverse, queries.cutoff)))
        offsets, objects, walks = choose_candidates(self.graph, self.words, *keys)
        described = describe_candidates(self.counted, self.words, keys, offsets, objects, walks)
        return Evidence(offsets, objects, *described)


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
        build_timeline(heads, np.zeros_like(heads), steps, objects, word_count, counted=False)[0],
        build_timeline(heads, relations, steps, objects, word_count, counted=False)[0],
    )

"""Entity vectors that need no training of their own, so that a new entity can be forecast at once."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from wgpnn_fast.data.arrays import Floats, Ints, offsets_of, ranges, rows_of
from wgpnn_fast.data.history import History
from wgpnn_fast.data.timeline import COUNTS
from wgpnn_fast.data.words import Words
from wgpnn_fast.ops.ragged import weighted_bag

ACTIVITY_SIZE = 16
# An entity's own vector counts n / (n + this) after n events. In training it has also seen the later ones.
TRUST = 3


class EntityInputs(NamedTuple):
    """n entities as of one cut-off. Each is a ragged row of weighted vectors: its own, then its words'."""

    offsets: Ints
    vectors: Ints
    weights: Floats
    activity: Floats  # [n, COUNTS + 1]


class Embeddings(nn.Module):
    """e_o = n / (n + 3) · own vector + the vectors of the words in o's name; and an MLP of o's activity."""

    def __init__(self, entity_count: int, word_count: int, dim: int, backend: str) -> None:
        super().__init__()
        self.entity_count, self.backend = entity_count, backend
        self.vectors = nn.Parameter(torch.zeros(entity_count + word_count, dim))
        nn.init.normal_(self.vectors[entity_count:], std=0.1)
        self.activity = nn.Sequential(
            nn.Linear(COUNTS + 1, ACTIVITY_SIZE), nn.ReLU(), nn.Linear(ACTIVITY_SIZE, ACTIVITY_SIZE)
        )

    def gather(self, history: History, words: Words, entities: Ints, cutoff: int) -> EntityInputs:
        counts = history.entity_counts(entities, cutoff)
        lengths = words.offsets[entities + 1] - words.offsets[entities]
        offsets = offsets_of(lengths + 1)
        own, trained, events = offsets[:-1], entities < self.entity_count, counts[:, COUNTS - 1]
        vectors = np.empty(offsets[-1], np.int64)
        vectors[own] = entities * trained
        vectors[ranges(own + 1, lengths)] = (
            self.entity_count + words.ids[ranges(words.offsets[entities], lengths)]
        )
        weights = (np.maximum(lengths, 1).astype(np.float32) ** -0.5)[rows_of(offsets)]
        weights[own] = trained * events / (events + TRUST)
        counts[:, COUNTS] = 8 / np.sqrt(counts[:, COUNTS])
        return EntityInputs(offsets, vectors, weights, np.log1p(counts))

    def forward(self, offsets: Tensor, vectors: Tensor, weights: Tensor, activity: Tensor) -> Tensor:
        """[n, dim + ACTIVITY_SIZE] from the fields of `EntityInputs`."""
        named = weighted_bag(self.vectors, offsets, vectors, weights, self.backend)
        return torch.cat((named, self.activity(activity)), dim=1)

"""A model's scores as of each cut-off, so that a forecast does not change when later names are added."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wgpnn_fast.arrays import Ints
from wgpnn_fast.history.index import History
from wgpnn_fast.history.queries import Queries
from wgpnn_fast.models.base import Model

NEVER = np.iinfo(np.int32).max


def births(history: History) -> Ints:
    """[E] the step of each entity's first event, or `NEVER`. It exists at every later cut-off."""
    timeline = history.subjects
    steps = np.full(history.entity_count, NEVER, np.int64)
    steps[np.diff(timeline.first) > 0] = timeline.steps[timeline.starts[:-1]]
    return steps


def possible_answers(history: History, born: Ints, queries: Queries) -> NDArray[np.bool_]:
    """[B, E] the entities `born` before the cut-off and, in bipartite data, on the side asked for."""
    possible = born < queries.cutoff[:, None]
    if history.events.sides is not None:
        asks_object = queries.relation < history.relation_count
        possible &= history.events.on_side("object") == asks_object[:, None]
    return possible


@dataclass(frozen=True)
class AsOf:
    """Stands in for a model in `predict`, and gives −∞ to what cannot be an answer.

    A model of version 1 keeps the entities that it was trained with, so that stored runs stay the same.
    """

    model: Model

    def predict(self, history: History, queries: Queries) -> Iterator[tuple[slice, Tensor, Tensor]]:
        born, shape = births(history), self.model.shape
        if shape.description.version < 2:
            born[: len(shape.entities)] = -NEVER
        for rows, mean, variance in self.model.predict(history, queries):
            hidden = ~possible_answers(history, born, queries[rows])
            hidden[hidden.all(axis=1)] = False  # before the first event, a softmax still needs a term
            yield (
                rows,
                mean.masked_fill(torch.from_numpy(hidden), -torch.inf) if hidden.any() else mean,
                variance,
            )

"""Training against a sample of the objects, so that a step's cost does not grow with their number.

The sample depends on the whole step alone, so it is the same on any number of ranks. It holds the step's
answers and the entities of the latest facts, each for itself, and a uniform draw that stands for the rest.
A query's candidates always count for themselves. One that is not in the sample borrows a spare column.
"""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from wgpnn_fast.arrays import Floats, Ints, rows_of
from wgpnn_fast.history.index import History
from wgpnn_fast.history.queries import Batch
from wgpnn_fast.models.evidence.index import Evidence

# The logit of a spare column that no candidate uses.
ABSENT = -100.0


class Sample(NamedTuple):
    """The S columns of the sample, and then K spare ones."""

    objects: Ints  # [S] as rows of the embedding table
    log_weights: Floats  # [S + K] of how many objects a column stands for
    columns: Ints  # [C] of each candidate


def sample_objects(history: History, batch: Batch, size: int) -> tuple[Ints, Floats]:
    """The sample's entities, sorted, and the log of how many each stands for."""
    facts, count = history.events.facts, history.entity_count
    stop = bisect_left(facts[:, 3], batch.earliest_cutoff)
    certain = np.union1d(batch.all_answers, facts[max(0, stop - size) : stop, 0:3:2])
    objects = np.union1d(certain, np.random.default_rng([batch.seed, 1]).choice(count, size, replace=False))
    log_weights = np.full(len(objects), np.log(count / size), np.float32)
    log_weights[objects.searchsorted(certain)] = 0
    return objects, log_weights


def place_candidates(objects: Ints, log_weights: Floats, evidence: Evidence, table_rows: int) -> Sample:
    """`objects` and the candidates are both rows of the embedding table."""
    column_of = np.full(table_rows, -1)
    column_of[objects] = np.arange(len(objects))
    columns = column_of[evidence.objects]
    outside = np.flatnonzero(columns < 0)
    rows = rows_of(evidence.offsets)[outside]
    places = np.arange(len(outside)) - outside.searchsorted(evidence.offsets)[rows]
    columns[outside] = len(objects) + places
    spare = np.full(places.max(initial=-1) + 1, ABSENT, np.float32)
    return Sample(objects, np.concatenate((log_weights, spare)), columns)

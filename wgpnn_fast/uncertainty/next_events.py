"""A pair's next several events. One outcome cannot tell "surely 0.5" from "0.1 to 0.9"; several can."""

import numpy as np
from numba import njit

from wgpnn_fast.arrays import Floats, Ints
from wgpnn_fast.history.index import History
from wgpnn_fast.history.queries import Queries
from wgpnn_fast.history.timeline import Timeline, events_before, find_series, lower_bound

MOST_SLICES = 8


def draw_next_objects(history: History, queries: Queries, stop: int) -> Ints:
    """[B, MOST_SLICES]: one object from each of the pair's slices from the query's time to before `stop`.

    Rows are padded with −1. These are outcomes, for fitting and scoring only: never an input of a forecast.
    """
    history.check(queries)
    choices = np.random.default_rng(0).random((len(queries), MOST_SLICES))
    starts = np.ceil(queries.time).astype(np.int64)
    return _draw(history.pairs, queries.subject, queries.relation, starts, stop, choices)


def count_hits(drawn: Ints, objects: Ints) -> tuple[Ints, Ints]:
    """Hits and draws of each of the objects [B, K], both flattened."""
    hits = (objects[:, :, None] == drawn[:, None, :]).sum(axis=2)
    return hits.ravel(), np.repeat((drawn >= 0).sum(axis=1), objects.shape[1])


@njit(nogil=True, cache=True)
def _draw(pairs: Timeline, subjects: Ints, relations: Ints, starts: Ints, stop: int, choices: Floats) -> Ints:
    drawn = np.full(choices.shape, -1, np.int64)
    for row in range(len(subjects)):
        oldest, end = events_before(pairs, find_series(pairs, subjects[row], relations[row]), stop)
        first = lower_bound(pairs.steps, oldest, end, starts[row])
        for column in range(MOST_SLICES):
            if first == end:
                break
            following = lower_bound(pairs.steps, first, end, pairs.steps[first] + 1)
            drawn[row, column] = pairs.values[first + int(choices[row, column] * (following - first))]
            first = following
    return drawn

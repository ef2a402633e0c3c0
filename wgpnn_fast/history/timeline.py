"""Events grouped into series by a two-part key, each event with its series' decayed counts so far.

A series' counts as of any cut-off take two binary searches, however long its past. Memory is linear
in the events. Numba code here is serial: its thread pool would reset torch's.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from wgpnn_fast.arrays import Floats, Ints

# A series' counts: this many decayed ones, then the plain number of its events.
DECAYS = 4
COUNTS = DECAYS + 1
# Smaller decays become 0, which keeps denormals out of the model.
_NEGLIGIBLE = 1e-9

SmallInts = NDArray[np.int32]

# For loops that allocate nothing. Numba's reference counts on a timeline's arrays would outweigh their work.
njit_unowned = njit(nogil=True, cache=True, _nrt=False, error_model="numpy")  # type: ignore[call-overload]
# The same for a function that only Numba code calls, which then compiles faster.
njit_helper = njit(  # type: ignore[call-overload]
    _nrt=False, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True
)
# For a function that only Numba code calls, and that makes arrays.
njit_allocating = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)  # type: ignore[call-overload]


class HalfLives(NamedTuple):
    """In steps. Each is a whole multiple of the next faster, so one exponential gives every decay."""

    slowest: float = 64.0
    ratio: int = 4

    def each(self) -> list[float]:
        """Fastest first."""
        return [self.slowest / self.ratio**k for k in reversed(range(DECAYS))]


class Timeline(NamedTuple):
    """S series, sorted by (head, key), of n events, oldest first within a series."""

    first: SmallInts  # [heads + 1] the series of each head
    keys: SmallInts  # [S]
    starts: SmallInts  # [S + 1] the events of each series
    steps: SmallInts  # [n]
    values: SmallInts  # [n] what the key leaves open: an object or a relation
    counts: NDArray[np.float32]  # [n, DECAYS] decayed to the event's own step, itself included
    rate: float  # of the slowest decay: −ln 2 / half-life
    ratio: int


def build_timeline(
    heads: NDArray,
    keys: NDArray,
    steps: NDArray,
    values: NDArray,
    head_count: int,
    half_lives: HalfLives | None,
) -> tuple[Timeline, SmallInts]:
    """The timeline of events that come sorted by step, and each event's series.

    Without half-lives it has no counts.
    """
    order = _sorted_by(heads, _sorted_by(keys, np.arange(len(steps), dtype=np.int32)))
    first, series_keys, starts, series = _find_series(heads, keys, order, head_count)
    steps = steps[order].astype(np.int32, copy=False)
    rate, ratio = (-math.log(2) / half_lives.slowest, half_lives.ratio) if half_lives else (0.0, 1)
    counts = _running_counts(starts, steps, rate, ratio) if half_lives else np.empty((0, DECAYS), np.float32)
    return Timeline(
        first, series_keys, starts, steps, values[order].astype(np.int32), counts, rate, ratio
    ), series


@njit(nogil=True, cache=True)
def _sorted_by(labels: NDArray, order: SmallInts) -> SmallInts:
    """`order`, stably sorted by label with a counting sort."""
    if len(order) == 0:
        return order
    position = np.zeros(labels.max() + 2, np.int64)
    for label in labels:
        position[label + 1] += 1
    position = np.cumsum(position)
    result = np.empty_like(order)
    for event in order:
        result[position[labels[event]]] = event
        position[labels[event]] += 1
    return result


@njit(nogil=True, cache=True)
def _find_series(
    heads: NDArray, keys: NDArray, order: SmallInts, head_count: int
) -> tuple[SmallInts, SmallInts, SmallInts, SmallInts]:
    first = np.zeros(head_count + 1, np.int32)
    series_keys = np.empty(len(order), np.int32)
    starts = np.empty(len(order) + 1, np.int32)
    series = np.empty(len(order), np.int32)
    count, head, key = 0, -1, -1
    for position, event in enumerate(order):
        if heads[event] != head or keys[event] != key:
            head, key = heads[event], keys[event]
            first[head + 1] += 1
            series_keys[count], starts[count] = key, position
            count += 1
        series[event] = count - 1
    starts[count] = len(order)
    return np.cumsum(first).astype(np.int32), series_keys[:count].copy(), starts[: count + 1].copy(), series


@njit(nogil=True, cache=True)
def _running_counts(starts: SmallInts, steps: SmallInts, rate: float, ratio: int) -> NDArray[np.float32]:
    counts = np.empty((len(steps), DECAYS), np.float32)
    totals = np.empty(DECAYS)
    for series in range(len(starts) - 1):
        totals[:] = 0
        for event in range(starts[series], starts[series + 1]):
            factors = decays(steps[event] - steps[max(event - 1, starts[series])], rate, ratio)
            for k in range(DECAYS):
                totals[k] = totals[k] * factors[k] + 1
                counts[event, k] = totals[k]
    return counts


@njit(inline="always")
def decays(age: int, rate: float, ratio: int) -> tuple[float, float, float, float]:
    """2^(−age / half-life) for each half-life, fastest first."""
    slowest = _unless_negligible(math.exp(age * rate))
    slow = _unless_negligible(slowest**ratio)
    fast = _unless_negligible(slow**ratio)
    return _unless_negligible(fast**ratio), fast, slow, slowest


@njit(inline="always")
def _unless_negligible(decay: float) -> float:
    return decay if decay > _NEGLIGIBLE else 0.0


@njit(inline="always")
def lower_bound(values: NDArray[np.integer], low: int, high: int, value: int) -> int:
    """The first index in [low, high) whose value is not below `value`, or `high`."""
    while low < high:
        middle = (low + high) >> 1
        below = values[np.uint64(middle)] < value  # unsigned, to skip Numba's test for a negative index
        low = middle + 1 if below else low
        high = high if below else middle
    return low


@njit(inline="always")
def find_series(timeline: Timeline, head: int, key: int) -> int:
    """The series with this head and key, or −1. A head of −1 has none."""
    series = -1
    if head >= 0:
        high = timeline.first[head + 1]
        found = lower_bound(timeline.keys, timeline.first[head], high, key)
        if found < high and timeline.keys[found] == key:
            series = found
    return series


@njit(inline="always")
def events_before(timeline: Timeline, series: int, cutoff: int) -> tuple[int, int]:
    """Start and stop of a series' events before the cut-off; equal for series −1."""
    start = stop = 0
    if series >= 0:
        start = timeline.starts[series]
        stop = lower_bound(timeline.steps, start, timeline.starts[series + 1], cutoff)
    return start, stop


@njit(inline="always")
def write_counts(
    timeline: Timeline, start: int, stop: int, cutoff: int, out: Floats, row: int, at: int
) -> float:
    """Put the counts of events [start, stop) in out[row, at : at + COUNTS]; return the last one's age.

    An event of the step before the cut-off has age 1 and counts in full. With no event, the age is infinite.
    """
    age = math.inf
    if start < stop:
        age = cutoff - timeline.steps[stop - 1]
        factors = decays(cutoff - 1 - timeline.steps[stop - 1], timeline.rate, timeline.ratio)
        for k in range(DECAYS):
            out[row, at + k] = timeline.counts[stop - 1, k] * factors[k]
        out[row, at + DECAYS] = stop - start
    return age


@njit(nogil=True, cache=True)
def find_all(timeline: Timeline, heads: Ints, keys: Ints) -> Ints:
    """`find_series` for arrays."""
    series = np.empty(len(heads), np.int64)
    for i in range(len(heads)):
        series[i] = find_series(timeline, heads[i], keys[i])
    return series


@njit(nogil=True, cache=True)
def spans_of(timeline: Timeline, series: Ints, cutoffs: Ints) -> SmallInts:
    """[n, 2] `events_before` for arrays."""
    spans = np.empty((len(series), 2), np.int32)
    for i in range(len(series)):
        spans[i, 0], spans[i, 1] = events_before(timeline, series[i], cutoffs[i])
    return spans


@njit(nogil=True, cache=True)
def count_all(timeline: Timeline, series: Ints, cutoffs: Ints) -> tuple[Floats, Floats, Floats]:
    """The fields of `Counts`, for each series as of its cut-off."""
    counts, ages = np.zeros((len(series), COUNTS), np.float32), np.empty(len(series), np.float32)
    for i in range(len(series)):
        start, stop = events_before(timeline, series[i], cutoffs[i])
        ages[i] = write_counts(timeline, start, stop, cutoffs[i], counts, i, 0)
    return counts[:, :DECAYS], counts[:, DECAYS], ages

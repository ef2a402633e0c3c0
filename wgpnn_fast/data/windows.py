"""History windows: a pair's last M slices before a cut-off, a slice being its objects at one step."""

from typing import NamedTuple

import numpy as np
from numba import njit

from wgpnn_fast.data.arrays import Ints
from wgpnn_fast.data.timeline import Timeline, events_before, find_series, lower_bound


class Windows(NamedTuple):
    """B windows of M slots. The newest slice is in the last slot; a short history leaves the first empty."""

    steps: Ints  # [B, M]; 0 in an empty slot
    offsets: Ints  # [B·M + 1] ragged rows of `objects`, one for each slot
    objects: Ints


@njit(nogil=True, cache=True)
def extract_windows(
    pairs: Timeline, subjects: Ints, relations: Ints, cutoffs: Ints, length: int, most_objects: int
) -> tuple[Ints, Ints, Ints]:
    """The fields of `Windows`. A slice larger than `most_objects` gives an even sample of that size."""
    slots = len(subjects) * length
    steps, starts, sizes = np.zeros(slots, np.int64), np.zeros(slots, np.int64), np.zeros(slots, np.int64)
    for row in range(len(subjects)):
        start, stop = events_before(pairs, find_series(pairs, subjects[row], relations[row]), cutoffs[row])
        slot = (row + 1) * length - 1
        while start < stop and slot >= row * length:
            steps[slot] = pairs.steps[stop - 1]
            alone = stop - 1 == start or pairs.steps[stop - 2] < steps[slot]
            starts[slot] = stop - 1 if alone else lower_bound(pairs.steps, start, stop, steps[slot])
            sizes[slot] = stop - starts[slot]
            stop = starts[slot]
            slot -= 1

    offsets = np.zeros(slots + 1, np.int64)
    for slot in range(slots):
        offsets[slot + 1] = offsets[slot] + min(sizes[slot], most_objects)
    objects = np.empty(offsets[-1], np.int64)
    for slot in range(slots):
        kept = offsets[slot + 1] - offsets[slot]
        for i in range(kept):
            skip = i if kept == sizes[slot] else i * sizes[slot] // kept
            objects[offsets[slot] + i] = pairs.values[starts[slot] + skip]
    return steps.reshape(len(subjects), length), offsets, objects

"""Gives names their ids, so that neither the order of rows nor a file's format changes the result."""

from collections.abc import Sequence

import numpy as np

from wgpnn_fast.data.arrays import Ints
from wgpnn_fast.data.limits import check_limit
from wgpnn_fast.data.reading.table import clean

_NEVER = np.iinfo(np.int64).max


def renumber(
    facts: Ints, kind: str, names: Sequence[str] | np.ndarray, known: tuple[str, ...]
) -> tuple[str, ...]:
    """Rewrites the ids of "entities" or "relations" in place, and returns the names that follow `known`.

    New names are numbered by the step of their first event, and then alphabetically.
    """
    columns = (0, 2) if kind == "entities" else (1,)
    first_step = np.full(len(names), _NEVER)
    for column in columns:
        np.minimum.at(first_step, facts[:, column], facts[:, 3])
    known_ids = {clean(name): index for index, name in enumerate(known)}
    ids = np.array([known_ids.get(clean(name), -1) for name in names], np.int64)
    fresh = np.flatnonzero((ids < 0) & (first_step != _NEVER))
    check_limit(kind, len(known) + len(fresh), "Check that the right columns are read.")
    fresh = np.array(sorted(fresh.tolist(), key=names.__getitem__), np.int64)
    fresh = fresh[np.argsort(first_step[fresh], kind="stable")]
    ids[fresh] = len(known) + np.arange(len(fresh))
    for column in columns:
        facts[:, column] = ids[facts[:, column]]
    return tuple(names[index] for index in fresh.tolist())

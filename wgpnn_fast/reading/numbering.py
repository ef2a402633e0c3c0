"""Gives names their ids, so that neither the order of rows nor a file's format changes the result."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from wgpnn_fast.arrays import Ints
from wgpnn_fast.events.events import check_limit
from wgpnn_fast.events.provenance import Report
from wgpnn_fast.reading.formats.table import clean

_NEVER = np.iinfo(np.int64).max
_PLAIN_MARKS = str.maketrans("‘’“”–—_", "''\"\"-- ")


def renumber(
    facts: Ints, kind: str, names: Sequence[str] | np.ndarray, known: tuple[str, ...], report: Report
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
    added = tuple(names[index] for index in fresh.tolist())
    if added:
        _warn_of_lookalikes(kind, known, added, report)
    return added


def _outline(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).translate(_PLAIN_MARKS).casefold().split()).rstrip(
        "."
    )


def _warn_of_lookalikes(kind: str, known: tuple[str, ...], added: tuple[str, ...], report: Report) -> None:
    """US and us may be two things or one. Only the user knows, so they are kept apart."""
    seen = {_outline(name): name for name in known}
    pairs = [(other, name) for name in added if (other := seen.setdefault(_outline(name), name)) != name]
    if pairs:
        examples = "; ".join(f"{other!r} and {name!r}" for other, name in pairs[:3])
        rest = f"; {len(pairs) - 3:,} more" if len(pairs) > 3 else ""
        report.warn(
            f"These {kind} differ only in case, spacing or punctuation, and are kept apart: {examples}{rest}."
        )

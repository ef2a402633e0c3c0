"""Gives names their ids, so that neither the order of rows nor a file's format changes the result."""

import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wgpnn_fast.arrays import Ints
from wgpnn_fast.events.events import Events, check_limit
from wgpnn_fast.events.provenance import Report
from wgpnn_fast.reading.formats.table import clean

_NEVER = np.iinfo(np.int64).max
_PLAIN_MARKS = str.maketrans("‘’“”–—", "''\"\"--")


def number_entities(
    facts: Ints, names: Sequence[str] | np.ndarray, known: Events | None, report: Report, *, bipartite: bool
) -> tuple[tuple[str, ...], NDArray[np.int8] | None]:
    """Rewrites the ids in place. Returns the names that follow the known ones, and every entity's side."""
    entities = known.entities if known else ()
    if not bipartite:
        return _renumber(
            facts, (0, 2), "entities", names, dict(enumerate(entities)), len(entities), report
        ), None
    added: tuple[str, ...] = ()
    sides = known.sides.tolist() if known and known.sides is not None else []
    for side, column in enumerate((0, 2)):
        own = {index: name for index, name in enumerate(entities) if sides[index] == side}
        fresh = _renumber(facts, (column,), "entities", names, own, len(sides), report)
        added, sides = added + fresh, sides + [side] * len(fresh)
    return added, np.array(sides, np.int8)


def number_relations(
    facts: Ints, names: Sequence[str] | np.ndarray, known: tuple[str, ...], report: Report
) -> tuple[str, ...]:
    """Rewrites the ids in place, and returns the names that follow `known`."""
    return _renumber(facts, (1,), "relations", names, dict(enumerate(known)), len(known), report)


def _renumber(
    facts: Ints,
    columns: tuple[int, ...],
    kind: str,
    names: Sequence[str] | np.ndarray,
    known: dict[int, str],
    next_id: int,
    report: Report,
) -> tuple[str, ...]:
    """New names are numbered by the step of their first event, and then alphabetically."""
    first_step = np.full(len(names), _NEVER)
    for column in columns:
        np.minimum.at(first_step, facts[:, column], facts[:, 3])
    known_ids = {clean(name): index for index, name in known.items()}
    ids = np.full(len(names), -1)
    if known:
        ids[:] = [known_ids.get(clean(name), -1) for name in names]
    fresh = np.flatnonzero((ids < 0) & (first_step != _NEVER))
    check_limit(kind, next_id + len(fresh), "Check that the right columns are read.")
    names = list(names)
    fresh = np.array(sorted(fresh.tolist(), key=names.__getitem__), np.int64)
    fresh = fresh[np.argsort(first_step[fresh], kind="stable")]
    ids[fresh] = next_id + np.arange(len(fresh))
    for column in columns:
        facts[:, column] = ids[facts[:, column]]
    added = tuple(map(names.__getitem__, fresh.tolist()))
    if added:
        _warn_of_lookalikes(kind, tuple(known.values()), added, report)
    return added


def _outline(name: str) -> str:
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name).translate(_PLAIN_MARKS)
    return " ".join(name.replace("_", " ").casefold().split()).rstrip(".")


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

"""Adds newer events to a run's, on its time axis and with its ids."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wgpnn_fast.arrays import Floats, Ints
from wgpnn_fast.errors import InputError
from wgpnn_fast.events.events import Events, check_limit, counted_facts, distinct_facts, repeats_of
from wgpnn_fast.events.provenance import ReadOptions, Report
from wgpnn_fast.events.silence import observed_end, warn_of_silence
from wgpnn_fast.events.time_axis import TimeAxis
from wgpnn_fast.reading.folder import holds_ids, part_files
from wgpnn_fast.reading.numbering import number_entities, number_relations
from wgpnn_fast.reading.read import find_folder, listed, read_events
from wgpnn_fast.reading.rows import read_rows
from wgpnn_fast.reading.steps import place_rows

Names = Sequence[str] | np.ndarray


@dataclass(frozen=True)
class Change:
    """What an update does. Facts have the ids of the merged events."""

    events: Events  # merged: the same axis and split, and names only appended
    added: Ints
    removed: Ints
    new_entities: tuple[str, ...]
    new_relations: tuple[str, ...]
    report: Report  # of reading the additions
    reading: ReadOptions  # as settled for them
    changed: bool  # also if only counts or the end of observation did


@dataclass(frozen=True)
class _Incoming:
    """Facts in the run's steps, with ids that point into their own names."""

    facts: Ints
    counts: Ints
    entities: Names
    relations: Names
    report: Report
    reading: ReadOptions
    times: Floats | None = None  # of each fact as given, unless it lasts or was rounded


def read_additions(
    events: Events, source: Any, replace_from: Any = None, replace_until: Any = None, **overrides: Any
) -> Change:
    """Merges a source of `read_events`, or its result. Tables are read as the run's own data was.

    With `replace_from`, the run's events from that time on, or up to `replace_until`, are dropped unless
    the source has them too. A source of None has no events.
    """
    options = ReadOptions.from_mapping(overrides)
    _check_fixed(events, options)
    replaced = _replaced_rows(events, replace_from, replace_until)
    if source is None:
        new = _Incoming(events.facts[:0].copy(), events.counts[:0], (), (), Report(), options, np.empty(0))
    else:
        new = _read(events, listed(source), options)
    report = new.report
    new_entities, sides = number_entities(
        new.facts, new.entities, events, report, bipartite=events.sides is not None
    )
    new_relations = number_relations(new.facts, new.relations, events.relations, report)
    incoming = distinct_facts(new.facts)
    report.duplicates += len(new.facts) - len(incoming)

    added, removed = facts_without(incoming, events.facts), facts_without(events.facts[replaced], incoming)
    facts, counts = _merge(events, replaced, new)
    if not len(facts):
        raise InputError(f"Replacing from {replace_from} would leave the run without events.")
    merged = events
    if len(added) or len(removed) or not np.array_equal(counts, events.counts):
        check_limit("events", len(facts), "Train a new run without the oldest.")
        check_limit("time steps", facts[-1, 3] - facts[0, 3] + 1, "Check the times of the new events.")
        merged = replace(
            events,
            facts=facts,
            repeats=repeats_of(counts),
            entities=events.entities + new_entities,
            sides=sides,
            relations=events.relations + new_relations,
            report=replace(events.report, first=None, last=None, rounded=True),
            latest=_latest(events, facts, new),
        )
        if len(events.part("train")) and not len(merged.part("train")):
            raise InputError(
                f"Replacing from {replace_from} would remove the whole training split. "
                "Check that time, or train a new run."
            )
        _warn_of_far_events(events, added, report)
    if until := options.observed_until:
        # An earlier update that is sent again is no mistake.
        resent = len(incoming) and incoming[-1, 3] < events.axis.step_after(until) <= facts[-1, 3]
        if not resent and (end := observed_end(merged, until, report)) != merged.end:
            merged = replace(merged, observed_end=end)
    if len(added):
        warn_of_silence(merged, report, since=events.end + 1)
    return Change(
        merged, added, removed, new_entities, new_relations, report, new.reading, merged is not events
    )


def _merge(events: Events, replaced: slice, new: _Incoming) -> tuple[Ints, Ints]:
    """Facts and counts. Rows after the run's latest time add to a count; others may have been sent before."""
    unseen = np.zeros(len(new.facts), bool)
    if new.times is not None and events.latest is not None:
        unseen = new.times > events.latest
    kept, kept_counts = np.delete(events.facts, replaced, axis=0), np.delete(events.counts, replaced)
    start = int(np.searchsorted(kept[:, 3], new.facts[:, 3].min())) if len(new.facts) else len(kept)
    mixed = len(kept) - start
    weights = np.zeros((mixed + len(new.facts), 3), np.int64)  # stored, perhaps resent, unseen
    weights[:mixed, 0] = kept_counts[start:]
    weights[np.arange(mixed, len(weights)), 1 + unseen] = new.counts
    facts, sums = counted_facts(np.concatenate((kept[start:], new.facts)), weights)
    counts = np.maximum(sums[:, :2].max(axis=1) + sums[:, 2], 1)
    return np.concatenate((kept[:start], facts)), np.concatenate((kept_counts[:start], counts))


def _latest(events: Events, facts: Ints, new: _Incoming) -> float | None:
    """None where the last step holds events whose times are not known."""
    last = int(facts[-1, 3])
    if (events.latest is None and events.facts[-1, 3] >= last) or new.times is None:
        return None
    times = np.append(new.times, [] if events.latest is None else events.latest)
    times = times[events.axis.steps_of(times) == last]
    return float(times.max()) if len(times) else None


def _warn_of_far_events(events: Events, added: Ints, report: Report) -> None:
    """A mistyped year would become the present of every later forecast."""
    first, last = int(events.facts[0, 3]), int(events.facts[-1, 3])
    reach = last - first + 1
    if len(far := added[(added[:, 3] > last + reach) | (added[:, 3] < first - reach), 3]):
        report.warn(
            f"Check the times of {len(far):,} of the new events, such as {events.axis.label(int(far[-1]))}: "
            "they lie further from the run's events than its whole history is long. "
            "If they are mistyped, wgpnn update RUN --undo takes this update back."
        )


def _check_fixed(events: Events, options: ReadOptions) -> None:
    axis = events.axis
    if options.time_unit and TimeAxis.starting(0, options.time_unit, dated=axis.dated).unit != axis.unit:
        raise InputError(f"The run's step is fixed at {axis.unit}. Train a new run for another --time-unit.")
    if options.valid_from or options.test_from or options.split_column not in (None, "none"):
        raise InputError("An update keeps the run's split. Train a new run for another.")
    if options.time_zone and events.reading.time_zone not in (None, options.time_zone):
        raise InputError(
            f"The run's --time-zone is fixed at {events.reading.time_zone}. Train a new run for another."
        )
    if options.bipartite not in (None, events.sides is not None):
        raise InputError("An update cannot change --bipartite. Train a new run.")
    if options.date_format and (options.date_format != "number") != axis.dated:
        raise InputError(
            f"The run's times are {_kind(axis)}, so --date-format {options.date_format} cannot apply."
        )


def _kind(axis: TimeAxis) -> str:
    return "dates" if axis.dated else "plain numbers"


def _replaced_rows(events: Events, time: Any, until: Any) -> slice:
    """The facts from the start of a step to the end of the step that holds `until`."""
    axis, steps = events.axis, events.facts[:, 3]
    if time is None:
        if until is not None:
            raise InputError("--replace-until needs --replace-from.")
        return slice(0, 0)
    step = axis.step_of(time)
    if axis.steps_of(axis.value_of(time) - axis.tick) == step:
        raise InputError(
            f"--replace-from {time} lies inside a step ({axis.unit}), whose earlier events would be lost. "
            f"Replace from {axis.label(step)} or from {axis.label(step + 1)}."
        )
    if until is None:
        return slice(int(np.searchsorted(steps, step)), None)
    if (end := axis.step_after(until)) <= step:
        raise InputError(f"--replace-until {until} lies before --replace-from {time}.")
    return slice(*np.searchsorted(steps, [step, end]).tolist())


def _read(events: Events, sources: list[Any], options: ReadOptions) -> _Incoming:
    if len(sources) == 1 and isinstance(sources[0], Events):
        return _moved(sources[0], events.axis)
    folder = find_folder(sources)
    if folder and holds_ids(folder, options):
        return _moved(read_events(folder, encoding=options.encoding), events.axis)
    known = events.reading
    options = replace(
        options,
        encoding=options.encoding or known.encoding,
        delimiter=options.delimiter or known.delimiter,
        sheet=options.sheet or known.sheet,
        time_zone=options.time_zone or known.time_zone,
        split_column="none",
        bipartite=known.bipartite,
    )
    files = list(part_files(folder).values()) if folder else sources
    rows = read_rows(files, options, events)
    placed = place_rows(rows, events.axis) if len(rows.ids) else np.empty((0, 4), np.int64)
    # A lasting fact weighs nothing, so that it counts once however many rows cover a step.
    counts = np.full(len(placed), int(rows.end is None)) if rows.counts is None else rows.counts
    times = rows.start if rows.end is None else None
    return _Incoming(placed, counts, rows.entities, rows.relations, rows.report, rows.reading, times)


def _moved(other: Events, axis: TimeAxis) -> _Incoming:
    """Events that were read on their own, and so have their own axis."""
    if other.axis.dated != axis.dated:
        raise InputError(
            f"The run's times are {_kind(axis)}, and those of the new events {_kind(other.axis)}."
        )
    steps, where = np.unique(other.facts[:, 3], return_inverse=True)
    moved = axis.steps_of([other.axis.start_of(step) for step in steps.tolist()])
    last = axis.steps_of([other.axis.start_of(step + 1) - axis.tick for step in steps.tolist()])
    if other.report.rounded and (moved != last).any():
        raise InputError(
            f"The new events were rounded to steps ({other.axis.unit}) that do not fit the run's "
            f"({axis.unit}). Pass their file or frame itself."
        )
    facts = np.column_stack((other.facts[:, :3], moved[where]))
    names, entities = np.unique(np.array(other.entities, object), return_inverse=True)  # one for both sides
    facts[:, 0:3:2] = entities[facts[:, 0:3:2]]
    return _Incoming(facts, other.counts, names, other.relations, deepcopy(other.report), other.reading)


def facts_without(facts: Ints, others: Ints) -> Ints:
    """The facts that are not among the others. Both are distinct and sorted."""
    if not len(facts):
        return facts
    start, stop = np.searchsorted(others[:, 3], [facts[0, 3], facts[-1, 3] + 1])
    # As big-endian bytes, rows with steps from 0 on sort as the facts do.
    mine, theirs = (
        (rows[:, [3, 0, 1, 2]] - [facts[0, 3], 0, 0, 0]).astype(">i8", order="C").view("V32").ravel()
        for rows in (facts, others[start:stop])
    )
    if not len(theirs):
        return facts
    return facts[theirs[np.minimum(np.searchsorted(theirs, mine), len(theirs) - 1)] != mine]

"""Events from a user's tables."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wgpnn_fast.data.events import Events, distinct_facts
from wgpnn_fast.data.read_options import ReadOptions
from wgpnn_fast.data.reading.numbering import renumber
from wgpnn_fast.data.reading.rows import read_rows
from wgpnn_fast.data.reading.splitting import choose_split
from wgpnn_fast.data.reading.steps import choose_axis, place_rows
from wgpnn_fast.data.splits import PARTS
from wgpnn_fast.errors import InputError


def read_tables(sources: Sequence[Any], options: ReadOptions, parts: Sequence[str] = ()) -> Events:
    """`parts` names the part of the split that each source holds, if they are divided so."""
    rows = read_rows(sources, options, ReadOptions(), parts=parts)
    report = rows.report
    if not len(rows.ids):
        raise InputError(f"There are no events below the header. {report.notes[0]}")
    axis = choose_axis(rows, options.time_unit)
    placed = place_rows(rows, axis)
    entities = renumber(placed, "entities", rows.entities, (), report)
    relations = renumber(placed, "relations", rows.relations, (), report)
    facts = distinct_facts(placed)
    report.duplicates = len(placed) - len(facts)

    spans = {}
    if rows.part is not None:
        for index in np.unique(rows.part):
            starts = rows.start[rows.part == index]
            spans[PARTS[index]] = (int(axis.steps_of(starts.min())), int(axis.steps_of(starts.max())))
    split = choose_split(facts[:, 3], axis, options, spans, report)
    if not axis.dated and not options.date_format and 20_000 < rows.start.min() <= rows.start.max() < 60_000:
        report.warn("The times are read as plain numbers. If they are days, pass --date-format excel.")
    return Events(facts, entities, relations, axis, split, replace(rows.reading, time_unit=axis.unit), report)

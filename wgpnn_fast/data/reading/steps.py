"""Puts rows on a time axis. A lasting fact becomes one event in each step that it touches."""

import numpy as np

from wgpnn_fast.data.arrays import Floats, Ints, ranges
from wgpnn_fast.data.limits import check_limit
from wgpnn_fast.data.reading.rows import Rows
from wgpnn_fast.data.reading.time_units import DATED_UNITS, MOST_STEPS, default_unit
from wgpnn_fast.data.seconds import DAY
from wgpnn_fast.data.time_axis import TimeAxis

# The default unit grows until lasting facts make no more events than this, or than ten a row.
EVENT_BUDGET = 3_000_000


def choose_axis(rows: Rows, unit: str | None) -> TimeAxis:
    """Step 0 holds the first event."""
    first = float(rows.start.min())

    def axis(unit: str) -> TimeAxis:
        return TimeAxis.starting(first, unit, dated=rows.dated, date_format=rows.reading.date_format)

    if unit:
        return axis(unit)
    values = rows.start
    if rows.end is not None and not rows.dated:
        values = np.append(values, rows.end[np.isfinite(rows.end)])
    unit = default_unit(np.unique(values), dated=rows.dated)
    if rows.dated:
        # Steps are no finer than most dates are, and intervals between days are not counted in years.
        exact = "year" if rows.precision > 300 * DAY else "month" if rows.precision > 27 * DAY else None
        if rows.end is not None and rows.precision == DAY:
            unit = "day"
        units = list(DATED_UNITS[max(DATED_UNITS.index(unit), DATED_UNITS.index(exact or unit)) :])
    else:
        if rows.end is not None and float(unit) > 1:  # a fact from 0 to 10 also holds at 5
            unit = "1"
        units = [unit, *(str(float(unit) * 10**power) for power in range(1, 20))]
    if rows.end is None:
        return axis(units[0])
    ends = last_moments(rows)
    for unit in units:
        lengths = axis(unit).steps_of(ends) - axis(unit).steps_of(rows.start) + 1
        if np.median(lengths) <= MOST_STEPS / 10 and lengths.sum() <= max(EVENT_BUDGET, 10 * len(ends)):
            break
    return axis(unit)


def last_moments(rows: Rows) -> Floats:
    """Each row's end. An open one is the data's present."""
    if rows.end is None:
        return rows.start
    return np.where(np.isfinite(rows.end), rows.end, np.maximum(_present(rows.start, rows.end), rows.start))


def _present(start: Floats, end: Floats) -> float:
    """The latest time, but for a few far after the rest: a mistyped year must not stretch every fact."""
    times = np.append(start, end[np.isfinite(end)])
    middle, late = np.quantile(times, [0.5, 0.999], method="higher")
    return float(times[times <= late + 0.05 * (late - middle)].max())


def place_rows(rows: Rows, axis: TimeAxis) -> Ints:
    """Facts [n, 4], not yet distinct. Notes the first and last time in the rows' report."""
    report, ends = rows.report, last_moments(rows)
    steps = axis.steps_of(rows.start)
    last_steps = steps if rows.end is None else axis.steps_of(ends)
    report.first, report.last = axis.label_value(rows.start.min()), axis.label_value(ends.max())
    span = int(last_steps.max()) - int(steps.min()) + 1
    advice = (
        f"Its times run from {report.first} to {report.last}. Pass a --time-unit longer than {axis.unit}."
    )
    check_limit("time steps", span, advice)
    report.rounded = rows.end is not None or bool((axis.steps_of(rows.start - axis.tick) == steps).any())
    if rows.end is None:
        return np.column_stack((rows.ids, steps))

    lengths = last_steps - steps + 1
    check_limit("events", lengths.sum(), f"Each lasting fact counts once in every step. {advice}")
    report.notes.append(f"{len(steps):,} lasting facts count once in each step that they touch.")
    present = _present(rows.start, rows.end)
    if count := np.count_nonzero(np.isinf(rows.end)):
        report.notes.append(f"{count:,} facts have no end, so they last until {axis.label_value(present)}.")
    if count := np.count_nonzero(last_steps > axis.steps_of(present)):
        report.warn(f"{count:,} facts lie far after the rest, until {report.last}. Check them.")
    return np.column_stack((np.repeat(rows.ids, lengths, axis=0), ranges(steps, lengths)))

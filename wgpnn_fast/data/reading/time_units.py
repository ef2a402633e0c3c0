"""The default length of a step."""

import numpy as np

from wgpnn_fast.data.arrays import Floats
from wgpnn_fast.data.seconds import DAY, month_of
from wgpnn_fast.data.time_axis import SECONDS_IN, TimeAxis

FEWEST_STEPS = 30
MOST_STEPS = 5000  # that hold an event, so that one mistyped year does not change the unit
DATED_UNITS = ("second", "minute", "hour", "day", "week", "month", "quarter", "year", "decade")


def default_unit(values: Floats, *, dated: bool) -> str:
    """For sorted, distinct times."""
    return _dated_unit(values) if dated else _number_unit(values)


def _filled_steps(values: Floats, unit: str, *, dated: bool) -> int:
    steps = TimeAxis.starting(values[0], unit, dated=dated).steps_of(values)
    return int(np.count_nonzero(np.diff(steps))) + 1


def _dated_unit(values: Floats) -> str:
    """Days, unless they are too few for times of day, too many, or the data keeps a slower beat."""
    days = np.unique(values // DAY)
    span = values[-1] - values[0]
    if span < FEWEST_STEPS * DAY and len(days) < len(values):
        for unit in ("hour", "minute"):
            if span >= FEWEST_STEPS * SECONDS_IN[unit] or _filled_steps(values, unit, dated=True) == len(
                values
            ):
                return unit
        return "second"
    if len(days) >= 3:
        months = month_of(days * DAY)
        for edge in (-1, 1):  # all on the first day of a month, or all on the last
            if (month_of((days + edge) * DAY) != months).all() and np.diff(months).all():
                beat = np.gcd.reduce(np.diff(months))
                return "year" if beat % 12 == 0 else "quarter" if beat % 3 == 0 else "month"
        if np.gcd.reduce(np.diff(days).astype(np.int64)) == 7:
            return "week"
    units = DATED_UNITS[DATED_UNITS.index("day") :]
    return next(
        (unit for unit in units if _filled_steps(days * DAY, unit, dated=True) <= MOST_STEPS), "decade"
    )


def grid_spacing(values: Floats) -> float | None:
    """The widest step on which sorted, distinct numbers with up to three decimals all lie."""
    for scale in (1, 10, 100, 1000):
        ticks = (values - values[0]) * scale
        if ticks[-1] < 2**53 and np.abs(ticks - np.round(ticks)).max() < 1e-7:
            return max(1, int(np.gcd.reduce(np.round(ticks).astype(np.int64)))) / scale
    return None


def _number_unit(values: Floats) -> str:
    """The numbers' own spacing, or a power of ten where that makes too many steps, or mostly empty ones."""
    spacing = grid_spacing(values)
    typical_span = float(np.median(np.diff(values))) * len(values) if len(values) > 1 else 0
    if spacing and typical_span / spacing <= MOST_STEPS:
        return str(spacing)
    return str(10.0 ** np.ceil(np.log10(typical_span / MOST_STEPS)))

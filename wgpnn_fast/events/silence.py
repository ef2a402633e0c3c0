"""Until when events were observed, and what would read as silence: missing data and stray times."""

from typing import Any

import numpy as np

from wgpnn_fast.arrays import Floats
from wgpnn_fast.errors import InputError
from wgpnn_fast.events.dates import DAY
from wgpnn_fast.events.events import Events, check_limit
from wgpnn_fast.events.provenance import Report
from wgpnn_fast.output.text import counted

RECENT_STEPS = 28
# Fewer missing events than this can be chance.
NOTICEABLE = 10


def observed_end(events: Events, until: Any, report: Report) -> int:
    """The step after the one in which `until` ends."""
    axis, first, last = events.axis, int(events.facts[0, 3]), int(events.facts[-1, 3])
    end = axis.step_after(until)
    if end <= last:
        raise InputError(f"--observed-until {until} lies before the last event, at {events.last}.")
    check_limit("time steps", end - first, "Check --observed-until.")
    if end - last - 1 > last - first + 1:
        report.warn(f"Check --observed-until {until}: it adds more silence than the whole history is long.")
    return end


def usual_range(times: Floats, *, dated: bool) -> tuple[float, float]:
    """A time outside it is one of a few that lie further from the rest than the rest's whole span."""
    if len(times) < 10:
        return -np.inf, np.inf
    few = min(max(5, len(times) // 50), len(times) // 5)
    low, high = np.partition(times, (few, -few - 1))[[few, -few - 1]]
    reach = max(high - low, 300 * DAY if dated else 10)
    # A long thin tail, as in a history that grows, has no gap of that length.
    earlier, later = (
        np.append(low, -np.sort(-times[times < low])),
        np.append(high, np.sort(times[times > high])),
    )
    first, last = (
        side[np.argmax(np.append(np.abs(np.diff(side)) > reach, True))] for side in (earlier, later)
    )
    return float(first), float(last)


def warn_of_silence(events: Events, report: Report, since: int | None = None) -> None:
    """Of gaps that end at or after the step `since`, and of a last step that looks cut off."""
    every = events.facts[:, 3]
    if since is None and events.latest is not None:  # a table's stray times have their own warning
        first, last = usual_range(every.astype(np.float64), dated=False)
        every = every[np.searchsorted(every, first) : np.searchsorted(every, last, "right")]
    starts = np.flatnonzero(np.diff(every, prepend=every[0] - 1))
    steps, sizes, label = every[starts], np.diff(starts, append=len(every)), events.axis.label
    if len(steps) < 8:
        return
    gaps = np.diff(steps)
    # Nights, weekends and closed seasons come back, so the usual gap is among the longest.
    usual = np.sort(gaps)[-max(4, len(gaps) // 50)]
    missing = (gaps / np.median(gaps) - 1) * np.median(sizes)
    long = np.flatnonzero((gaps > 3 * usual) & (missing >= 2 * NOTICEABLE))
    if len(long := long if since is None else long[steps[long + 1] >= since]):
        at = long[gaps[long].argmax()]
        others = f", the longest of {len(long)} such gaps" if len(long) > 1 else ""
        report.warn(
            f"There are no events from {label(int(steps[at]) + 1)} to {label(int(steps[at + 1]) - 1)}"
            f"{others}. The model takes that as a time when nothing happened: add the data if it is missing."
        )
    recent = sizes[-RECENT_STEPS - 1 : -1]
    low = np.quantile(recent, 0.1, method="lower")
    if events.end == steps[-1] + 1 and sizes[-1] < 0.6 * low and low - sizes[-1] >= NOTICEABLE:
        report.warn(
            f"The last step, {label(int(steps[-1]))}, looks incomplete: it has "
            f"{counted(sizes[-1], 'event')}, where {np.median(recent):,.0f} are usual. The rest will count "
            "as not having happened: leave its rows out until it is whole."
        )

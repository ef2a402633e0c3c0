"""Dates as seconds since 1970 in UTC, on the Gregorian calendar. Unlike `datetime`, years may be negative."""

from datetime import UTC, datetime

import numpy as np
from numpy.typing import ArrayLike

from wgpnn_fast.data.arrays import Floats, Ints

DAY = 86_400
EPOCH = datetime(1970, 1, 1)
EXCEL_DAY_OF_1970 = 25_569
_UTC_EPOCH = EPOCH.replace(tzinfo=UTC)


def seconds_of(moment: datetime) -> float:
    """A time without a zone is taken as UTC."""
    return (moment - (_UTC_EPOCH if moment.tzinfo else EPOCH)).total_seconds()


def month_start(months: ArrayLike) -> Floats:
    """Seconds at which months start, counted from January 1970."""
    return np.asarray(months, np.int64).astype("M8[M]").astype("M8[s]").astype(np.float64)


def month_of(seconds: ArrayLike) -> Ints:
    """The inverse of `month_start`, rounded down."""
    return np.floor(seconds).astype(np.int64).astype("M8[s]").astype("M8[M]").astype(np.int64)


def iso_text(seconds: float, *, clock: bool) -> str:
    """The ISO date, with or without the time of day."""
    text = str(np.datetime_as_string(np.datetime64(int(seconds // 1), "s"), "s" if clock else "D"))
    if text.startswith("-"):  # ISO years have four digits after the sign
        year, rest = text[1:].split("-", 1)
        return f"-{year:0>4}-{rest}"
    return text

"""Dates as seconds since 1970 in UTC, and as people write them. Unlike `datetime`, years may be negative."""

import re
from datetime import UTC, date, datetime
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from wgpnn_fast.arrays import Floats, Ints
from wgpnn_fast.events.zones import split_zone

DAY = 86_400
EPOCH = datetime(1970, 1, 1)
EXCEL_DAY_OF_1970 = 25_569
_UTC_EPOCH = EPOCH.replace(tzinfo=UTC)
DAY_FIRST, MONTH_FIRST = "day-first", "month-first"
Period = tuple[float, float]  # start and length in seconds; an instant has no length

_MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, len(name))
}
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+")
_CLOCK = re.compile(r"(?:t|,?\s+(?:at\s+)?)(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\.?)?$")
_PARTIAL = re.compile(r"(-?\d[\d#]{0,3})(?:-(\d\d?|##)(?:-##)?)?")
_YEAR_FIRST = re.compile(r"(-?\d{3,4})([-/. ]) ?(\d\d?)\2 ?(\d\d?)\.?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d{4}|\d\d)\.?")
_MONTH_AND_YEAR = re.compile(r"(?P<month>\d\d?)[-/.](?P<year>\d{4})|(?P<first>\d{4})/(?P<second>\d\d?)")
_QUARTER = re.compile(r"(\d{4})[- ]?q([1-4])|q([1-4])[- /]?(\d{4})")
_WORDS = re.compile(r"(\d+)(?:st|nd|rd|th)?|([a-z]+)")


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


class OrderUnknown(ValueError):
    """A date such as 03/04/2021 was met before the order of day and month was settled."""


class ZoneUnknown(ValueError):
    """A time ends in an abbreviation such as IST, which several zones share. It is the message."""


def parse_time(text: str, date_format: str | None = None) -> Period:
    """Raises ValueError for text that is no time. A day-first or month-first format lets ISO dates pass."""
    if date_format and "%" in date_format:
        try:
            return _parse_by_format(text, date_format)
        except ValueError:
            if not _YEAR_FIRST.match(text) or date_format.startswith("%Y"):
                raise
    if len(text) > len("20000101") and text.isdecimal():  # fromisoformat would take a digit for the T
        raise ValueError(text)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return _parse_free_text(" ".join(text.lower().split()), date_format)
    return seconds_of(moment), DAY if len(text) <= len("2000-01-01") else 0


def time_or_none(text: str, date_format: str | None) -> Period | None:
    try:
        return parse_time(text, date_format)
    except ValueError:
        return None


def _parse_by_format(text: str, date_format: str) -> Period:
    moment = datetime.strptime(text, date_format)
    if text.isdecimal() and moment.strftime(date_format) != text:  # strptime reads 201811 as 2018-1-1
        raise ValueError(text)
    codes = set(re.findall("%(.)", date_format))
    if codes & set("HIXc"):
        return seconds_of(moment), 0
    if codes & set("djxwu"):
        return seconds_of(moment), DAY
    return _months(moment.year, moment.month, 1 if codes & set("mbB") else 12)


def _parse_free_text(text: str, order: str | None) -> Period:
    text, offset = split_zone(_WEEKDAY.sub("", text))
    if isinstance(offset, str):
        raise ZoneUnknown(offset)
    clock = _CLOCK.search(text)
    if not clock:
        return _parse_date(text, order)
    hour, minute, second, half = clock.groups()
    hours, seconds = int(hour), float((second or "0").replace(",", "."))
    if hours > (12 if half else 24) or int(minute) > 59 or seconds >= 61:
        raise ValueError(text)
    if half:
        hours = hours % 12 + 12 * (half == "p")
    seconds += (hours * 60 + int(minute)) * 60 - (offset or 0)
    return _parse_date(text[: clock.start()], order)[0] + seconds, 0


@lru_cache(maxsize=2**16)
def _parse_date(text: str, order: str | None) -> Period:
    if match := _PARTIAL.fullmatch(text):
        year, month = match[1], match[2]
        if "#" in year:
            first, last = sorted(int(year.replace("#", digit)) for digit in "09")
            return _months(first, 1, 12 * (last - first + 1))
        if month in (None, "##"):
            return _months(int(year), 1, 12)
        if len(year) >= 3:
            return _months(int(year), int(month), 1)
    if match := _YEAR_FIRST.fullmatch(text):
        return _day(int(match[1]), int(match[3]), int(match[4]))
    if match := _YEAR_LAST.fullmatch(text):
        if order not in (DAY_FIRST, MONTH_FIRST):
            raise OrderUnknown(text)
        day, month = (match[1], match[3]) if order == DAY_FIRST else (match[3], match[1])
        return _day(full_year(match[4]), int(month), int(day))
    if match := _MONTH_AND_YEAR.fullmatch(text):
        return _months(int(match["year"] or match["first"]), int(match["month"] or match["second"]), 1)
    if match := _QUARTER.fullmatch(text):
        return _months(int(match[1] or match[4]), 3 * int(match[2] or match[3]) - 2, 3)
    return _parse_named_month(text)


def _parse_named_month(text: str) -> Period:
    """5 Jan 2021, January 5th, 2021, 05-Jan-21, 2021-Jan-05 or January 2021."""
    tokens = _WORDS.findall(text)
    numbers = [number for number, _ in tokens if number]
    words = [word for _, word in tokens if word and word != "of"]
    if len(words) == 1 and (month := MONTH_NUMBERS.get(words[0])):
        match [len(number) for number in numbers]:
            case [4]:
                return _months(int(numbers[0]), month, 1)
            case [4, 1 | 2]:
                return _day(int(numbers[0]), month, int(numbers[1]))
            case [1 | 2, 2 | 4]:
                return _day(full_year(numbers[1]), month, int(numbers[0]))
    raise ValueError(text)


def full_year(digits: str) -> int:
    """Two digits mean 1969 to 2068, as in strptime."""
    year = int(digits)
    return year if len(digits) > 2 else year + (1900 if year >= 69 else 2000)


def _day(year: int, month: int, day: int) -> Period:
    date(2000 + year % 400, month, day)  # raises for a day that does not exist; leap years repeat
    return _months(year, month, 1)[0] + (day - 1) * DAY, DAY


def _months(year: int, month: int, count: int) -> Period:
    if not 1 <= month <= 12:
        raise ValueError(month)
    first = 12 * (year - 1970) + month - 1
    start, stop = month_start([first, first + count]).tolist()
    return start, stop - start


def unix_seconds_per_tick(size: float) -> float:
    """Unix times count seconds, or milli-, micro- or nanoseconds. Their size tells which, from 1973 on."""
    return next((tick for tick in (1, 1e-3, 1e-6) if abs(size) * tick < 1e11), 1e-9)

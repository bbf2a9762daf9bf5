"""Dates as tools write them and people type them. One without a zone is in UTC."""

import contextlib
import re
import warnings
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from benchsys.formats.source import FormatError

EARLIEST_EPOCH = 1e8  # 1973: a smaller number is no time of a benchmark
_SERIAL_START = datetime(1899, 12, 30, tzinfo=UTC)  # spreadsheets count days from here
_SERIAL_DAYS = range(36_526, 54_789)  # 2000 to 2049
_YEAR_FIRST = re.compile(r"(\d{4})[./-](\d\d?)[./-](\d\d?)(?!\d)[-,T ]*(.*)")
_YEAR_LAST = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)[-,T ]*(.*)")
_COMPACT = re.compile(r"(?:19|20)\d{6}(?:\d{6})?")


class AmbiguousDateError(FormatError):
    def __init__(self, text: str) -> None:
        self.problem = f"{text!r} may have the day or the month first"
        super().__init__(f"{self.problem}: give --day-first or --month-first")


def instant(text: str, day_first: bool | None = None) -> datetime:
    try:
        found = _parsed(text.strip(), day_first)
        return found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError, Warning):
        raise FormatError(
            f"{text[:60]!r} is not a date: write it like 2024-01-31 14:00:00 +0100"
        ) from None


def from_epoch(number: float) -> datetime:
    """In seconds, or milli-, micro- or nanoseconds: the size tells."""
    if not EARLIEST_EPOCH <= number < 1e20:
        raise FormatError(f"{number:g} is not a date, nor a time in seconds since 1970")
    while number >= 1e11:
        number /= 1000
    return datetime.fromtimestamp(number, UTC)


def day_comes_first(texts: Iterable[str]) -> bool | None:
    """One date such as 13/01/2024 settles a column."""
    for text in texts:
        if (found := _YEAR_LAST.fullmatch(text.strip())) and max(int(found[1]), int(found[3])) > 12:
            return int(found[1]) > 12
    return None


def _parsed(text: str, day_first: bool | None) -> datetime:
    if _COMPACT.fullmatch(text):
        return datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}")
    if re.fullmatch(r"\d+([.,]\d+)?", text):
        number = float(text.replace(",", "."))
        if int(number) in _SERIAL_DAYS:
            return _SERIAL_START + timedelta(seconds=round(number * 86_400))
        return from_epoch(number)
    if found := _YEAR_FIRST.fullmatch(text):
        text = _iso(*found.groups())
    elif found := _YEAR_LAST.fullmatch(text):
        first, mark, second, year, clock = found.groups()
        if day_first is None:
            day_first = True if mark == "." else day_comes_first([text])
        if day_first is None and int(first) != int(second):
            raise AmbiguousDateError(text)
        day, month = (first, second) if day_first else (second, first)
        text = _iso(year if len(year) == 4 else f"20{year}", month, day, clock)
    elif not re.search(r"\d{8}T|\d.*\b\d{4}\b|\b\d{4}\b.*\d|\d-[A-Za-z]{3}-\d\d", text) or (
        text[0].isdigit() and not re.search("[A-Za-z]", text)
    ):
        raise ValueError  # the parser below would fill in today's date
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(text)
    import pandas

    with warnings.catch_warnings(action="error"):  # it only warns of a zone that it drops
        return pandas.Timestamp(text).to_pydatetime(warn=False)


def _iso(year: str, month: str, day: str, clock: str) -> str:
    datetime(int(year), int(month), int(day), tzinfo=UTC)  # refuses a 13th month; pandas would swap
    hour = re.sub(r"^(\d:)", r"0\1", clock)
    return f"{year}-{int(month):02}-{int(day):02} {hour}".strip()

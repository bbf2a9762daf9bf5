"""The rows that open, on the pages of runs, comparisons and diffs."""

import re
from dataclasses import dataclass

from flask import request

from benchsys.kinds.registry import spec_of, stored_spec
from benchsys.report import numbers, verdicts
from benchsys.spec.comparison import Row
from benchsys.spec.metrics import COMPILATION, MetricSpec

from . import query

WORSE = "worse"
_WORSE = "broken", "slower", "accepted", "known"
_WIDEST_BAND = 0.5  # from here on, a band would hide most of a gauge's axis


def linked(kind: str) -> int | None:
    """The number of the first row of this kind that the address opens."""
    found = re.search(rf"\b{kind}-([0-9]{{1,15}})\b", request.args.get("open", ""))
    return int(found[1]) if found else None


@dataclass(frozen=True)
class Filter:
    """Which verdicts a page shows."""

    chosen: str

    @property
    def words(self) -> tuple[str, ...]:
        return self.words_of(self.chosen)

    @staticmethod
    def words_of(name: str) -> tuple[str, ...]:
        if name == WORSE:
            return _WORSE
        return (name,) if name else verdicts.WORDS

    def tabs(self, counts: dict[str, int]) -> dict[str, int]:
        """The choices that have rows, with their counts."""
        names = "", WORSE, *verdicts.WORDS
        totals = {name: sum(counts.get(word, 0) for word in self.words_of(name)) for name in names}
        return {name: n for name, n in totals.items() if n or name in ("", self.chosen)}


def asked_filter() -> Filter:
    return Filter(query.choice("verdict", (WORSE, *verdicts.WORDS)))


@dataclass(frozen=True)
class Threshold:
    """The smallest change that counts in a row."""

    text: str = ""
    band: float | None = None
    """As a share of the base's value, if a gauge has room for it."""


def threshold(row: Row) -> Threshold:
    """Memory and compile times must also change by an amount, which may be the larger limit."""
    if not (row.threshold and row.metric and row.base):
        return Threshold()
    own = spec_of(row.result, row.metric) or MetricSpec()
    spec = stored_spec(row.result.case, row.metric, own.unit, own.direction)
    share, before = row.threshold, abs(row.base.metrics.get(row.metric, 0.0))
    if row.metric in COMPILATION and spec.unit == "count":  # each one counts
        return Threshold()
    if spec.compared or row.metric in COMPILATION:
        least = spec.least_change(before, share)
        share = least / before if before else _WIDEST_BAND
        if least <= spec.floor * (1 + 1e-9):
            return Threshold(numbers.with_unit(least, spec.unit), _band(share))
    return Threshold(numbers.share(share, 3), _band(share))


def _band(share: float) -> float | None:
    return share if share < _WIDEST_BAND else None

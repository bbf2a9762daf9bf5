"""Finding benchmarks by the words that name them.

Words are compared in Python: neither database folds Unicode, and both hold parameters as JSON.
"""

import functools
import json
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Text, bindparam, cast, func, or_, select

from benchsys.spec.case import ID_LENGTH, Case, describe
from benchsys.spec.metrics import metric_name
from benchsys.spec.selection import Matcher
from benchsys.store.database import Database
from benchsys.store.tables import Benchmark, Result

_CASE_ID = re.compile(rf"[0-9a-f]{{{ID_LENGTH}}}(-[0-9.]*)?")
_NAMES = (Benchmark.job, Benchmark.impl, Benchmark.dtype, Benchmark.device, Benchmark.hardware)


@dataclass(frozen=True)
class _Word:
    text: str
    pattern: re.Pattern[str]
    excluded: bool


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def _pattern(word: str) -> re.Pattern[str]:
    """Any part of a name matches, but only the whole of a parameter, a number or a dtype."""
    name, equals, value = word.partition("=")
    start = end = ""
    if equals:
        start, end = r"(?<!\w)" * bool(name), r"(?!\w|\.\d)" * bool(value)
    elif word[0].isdecimal():
        start, end = r"(?<!\d)", r"(?!\d)" * word[-1].isdecimal()
    elif re.fullmatch(r"(float|int)\d+", word):  # not bfloat16 or uint8
        start = "(?<![a-z])"
    return re.compile(start + re.escape(word) + end)


def _words(text: str) -> list[_Word]:
    signed = ((w[1:], True) if w[1:] and w[0] == "-" else (w, False) for w in _folded(text).split())
    return [_Word(word, _pattern(word), excluded) for word, excluded in signed]


def selects(text: str) -> Matcher:
    """The same search, for cases that are already in memory."""
    words = _words(text)

    def matches(case: Case) -> bool:
        label = _folded(f"{case.label} {case.device} threads={case.threads}")
        return all(w.excluded != bool(w.pattern.search(label) or w.text == case.id) for w in words)

    return matches


def _labels(database: Database, among: ColumnElement[bool]) -> dict[int, str]:
    described = functools.cache(lambda params: describe(json.loads(params)))
    query = select(Benchmark.id, cast(Benchmark.params, Text), Benchmark.threads, *_NAMES)
    with database.transaction() as connection:
        return {
            number: _folded(" ".join([*names, described(params), f"threads={threads}"]))
            for number, params, threads, *names in connection.execute(query.where(among))
        }


def _with_ids(ids: list[int]) -> ColumnElement[bool]:
    """Written into the statement, since there may be more than it can have parameters."""
    return Benchmark.id.in_(bindparam(None, ids, expanding=True, literal_execute=True))


def in_runs(runs: Collection[int | None]) -> ColumnElement[bool]:
    return Benchmark.id.in_(select(Result.benchmark_id).where(Result.run_id.in_(runs)))


def matching(
    database: Database,
    text: str,
    among: ColumnElement[bool],
    *,
    metric: Any = None,
    metrics: Collection[str] = (),
    state: Any = None,
) -> list[ColumnElement[bool]]:
    """Conditions on the benchmarks `among` these: that every word occurs, and no `-word`.

    A word may also be in the column `metric`, which holds `metrics`, or equal the column `state`.
    """
    words = _words(text)
    labels = _labels(database, among) if words else {}
    shown = {name: _folded(f"{name} {metric_name(name)}") for name in metrics}

    def holds(word: _Word) -> ColumnElement[bool]:
        occurs = word.pattern.search
        places = [_with_ids([n for n, label in labels.items() if occurs(label)])]
        if _CASE_ID.fullmatch(word.text):
            owners = select(Result.benchmark_id).filter_by(case_id=word.text)
            places.append(Benchmark.id.in_(owners.correlate(None)))
        if named := [name for name, label in shown.items() if occurs(label)]:
            places.append(func.coalesce(metric, "").in_(named))
        if state is not None:
            places.append(state == word.text)
        return or_(*places)

    return [~holds(word) if word.excluded else holds(word) for word in words]

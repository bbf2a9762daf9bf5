"""Finding benchmarks by the words that name them."""

import re
from typing import Any

from sqlalchemy import ColumnElement, Text, cast, func, or_, select

from benchsys.spec.case import ID_LENGTH
from benchsys.store.tables import Benchmark, Result

_CASE_ID = re.compile(f"[0-9a-f]{{{ID_LENGTH}}}")
_AS_LABELLED = (('": ', "="), (', "', " "), (", ", "x"), ('"', ""), ("[", ""), ("}", ""))
"""Turns `{"rows": 64, "kernel": [3, 3]}` into the words of a label: `rows=64 kernel=3x3`."""


def matching(text: str, *also: Any) -> list[ColumnElement[bool]]:
    """Every word must occur in the benchmark or in the columns `also`, and no `-word`."""
    params: Any = cast(Benchmark.params, Text)
    for old, new in _AS_LABELLED:
        params = func.replace(params, old, new, type_=Text)
    label: Any = "threads=" + cast(Benchmark.threads, Text)
    named = (Benchmark.job, Benchmark.impl, Benchmark.dtype, Benchmark.device, Benchmark.hardware)
    for column in (*named, params):
        label = label + " " + column

    def holds(word: str) -> ColumnElement[bool]:
        start = " " if word == "float16" else ""  # which must not select bfloat16
        # As a subquery, a label is built once and not for each of its benchmark's rows.
        owners = [select(Benchmark.id).where(label.icontains(start + word, autoescape=True))]
        if _CASE_ID.fullmatch(word):
            owners.append(select(Result.benchmark_id).filter_by(case_id=word))
        return or_(
            *(Benchmark.id.in_(query.correlate(None)) for query in owners),
            *(column.icontains(word, autoescape=True) for column in also),
        )

    return [~holds(w[1:]) if w[1:] and w[0] == "-" else holds(w) for w in text.split()]

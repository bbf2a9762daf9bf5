"""The table that `timeit` returns."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from benchsys.report.numbers import duration, with_unit
from benchsys.spec.metrics import END_TO_END, SECONDS, TIMES
from benchsys.stats.ratios import estimate
from benchsys.worker.schedules import Timed

SPECS = {
    SECONDS: TIMES[SECONDS],
    END_TO_END: replace(TIMES[SECONDS], speedup=""),
    f"backward_{SECONDS}": replace(TIMES[SECONDS], speedup="backward_speedup"),
    f"backward_{END_TO_END}": replace(TIMES[SECONDS], speedup=""),
}
_ENDS = ("", "_low", "_high")


class Timings(pd.DataFrame):
    """It only prints its times with units. pandas would show a microsecond as 0.000001."""

    def __repr__(self) -> str:
        width = shutil.get_terminal_size((120, 24)).columns
        return self.to_string(formatters=self._formatters(), line_width=width)

    def _repr_html_(self) -> str:
        return self.to_html(formatters=self._formatters())

    def _formatters(self) -> dict[Any, Callable[[Any], str]]:
        times = {f"{metric}{end}": duration for metric in SPECS for end in _ENDS}
        ratios = {f"{s.speedup}{end}": _speedup for s in SPECS.values() for end in _ENDS}
        return {**times, **ratios}


def _speedup(ratio: float) -> str:
    return with_unit(ratio, "x")


def timings_of(timed: Mapping[Any, Timed]) -> Timings:
    rows = [dict(_columns(own.samples)) for own in timed.values()]
    return Timings(rows, index=pd.Index([*timed], name="name", tupleize_cols=False))


def _columns(samples: Mapping[str, list[float]]) -> Iterator[tuple[str, float]]:
    for metric in filter(samples.__contains__, SPECS):
        for name in filter(None, (metric, SPECS[metric].speedup)):
            found = estimate(samples.get(name, [1.0, 1.0]))  # the baseline has no speed-ups
            assert found.interval
            yield from zip(
                (name + end for end in _ENDS), (found.value, *found.interval), strict=True
            )

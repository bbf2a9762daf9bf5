"""The log of a series of checkpoints: epoch, loss, error and time."""

import csv
import itertools
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from rich.text import Text

from benchsys.formats.cells import as_text
from benchsys.kinds.registry import KINDS
from benchsys.report import numbers
from benchsys.report.columns import own_scores, title
from benchsys.report.terminal import text
from benchsys.spec.case import describe
from benchsys.spec.result import Result

Row = dict[str, Any]
_METRICS = ("epoch", "loss", "error_percent", "elapsed_seconds", "samples")
_UNITS = ("count", "", "%", "s")


def epoch_rows(results: Iterable[Result]) -> list[Row]:
    rows = []
    for result in results:
        case = result.case
        if (kind := KINDS.get(case.kind)) and kind.is_checkpoint(case):
            threads = {"threads": case.threads} if case.threads > 1 else {}
            others = describe({k: v for k, v in case.params.items() if k != "checkpoint"} | threads)
            series = {
                "job": case.job,
                "impl": case.impl,
                "params": others,
                "hardware": result.hardware,
            }
            metrics = {name: result.metrics.get(name) for name in _METRICS}
            whole = {
                k: int(v)
                for k in ("epoch", "samples")
                if (v := metrics[k]) is not None and v == int(v)
            }
            rest = {"checkpoint": case.params["checkpoint"], "status": result.status.value}
            scores = {name: result.metrics[name] for name in own_scores([result])}
            rows.append(series | metrics | whole | rest | {"scores": scores})
    return sorted(rows, key=lambda row: (_series(row), row["epoch"] is None, row["epoch"] or 0))


def _series(row: Row) -> str:
    return f"{row['job']} {row['impl']} {row['params']} on {row['hardware']}"


def _score_names(rows: Iterable[Row]) -> list[str]:
    return list({name: None for row in rows for name in row["scores"]})


def epoch_table(rows: list[Row]) -> Iterator[Text]:
    for series, group in itertools.groupby(rows, _series):
        names = _score_names(own := list(group))
        titles = ["epoch", "loss", "error", "time", *map(title, names)]
        widths = [max(10, len(name) + 2) for name in titles]
        yield text(series, "bold")
        yield text("".join(map(str.rjust, titles, widths)) + "  checkpoint", "dim")
        for row in own:
            figures = [(row[name], unit) for name, unit in zip(_METRICS, _UNITS, strict=False)]
            figures += [(row["scores"].get(name), "") for name in names]
            cells = ["" if n is None else numbers.with_unit(n, unit) for n, unit in figures]
            status = "" if row["status"] == "pass" else f" ({row['status']})"
            yield text("".join(map(str.rjust, cells, widths)) + f"  {row['checkpoint']}{status}")


def print_csv(rows: list[Row]) -> None:
    """The jobs' own scores are the last columns."""
    fields, names = [name for name in rows[0] if name != "scores"], _score_names(rows)
    lines: list[list[Any]] = [[*fields, *names]]
    lines += ([*map(row.get, fields), *map(row["scores"].get, names)] for row in rows)
    csv.writer(sys.stdout, lineterminator="\n").writerows(
        [as_text(cell) if isinstance(cell, str) else cell for cell in line] for line in lines
    )

"""The log of a series of checkpoints: epoch, loss, error and time."""

import csv
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from rich.text import Text

from benchsys.formats.cells import as_text
from benchsys.kinds.registry import KINDS
from benchsys.report import numbers
from benchsys.report.terminal import text
from benchsys.spec.case import describe
from benchsys.spec.result import Result

Row = dict[str, Any]
_METRICS = ("epoch", "loss", "error_percent", "elapsed_seconds", "samples")


def epoch_rows(results: Iterable[Result]) -> list[Row]:
    rows = []
    for result in results:
        case = result.case
        if (kind := KINDS.get(case.kind)) and kind.is_checkpoint(case):
            others = describe({k: v for k, v in case.params.items() if k != "checkpoint"})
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
            rows.append(series | metrics | whole | rest)
    return sorted(rows, key=lambda row: (_series(row), row["epoch"] is None, row["epoch"] or 0))


def _series(row: Row) -> str:
    return f"{row['job']} {row['impl']} {row['params']} on {row['hardware']}"


def epoch_table(rows: list[Row]) -> Iterator[Text]:
    shows = ("{:g}".format, "{:.4f}".format, "{:.2f}".format, numbers.duration)
    series = None
    for row in rows:
        if series != (series := _series(row)):
            yield text(series, "bold")
            yield Text(f"{'epoch':>10}{'loss':>10}{'error %':>10}{'time':>10}  checkpoint", "dim")
        cells = (
            "" if row[n] is None else show(row[n]) for n, show in zip(_METRICS, shows, strict=False)
        )
        status = "" if row["status"] == "pass" else f" ({row['status']})"
        yield text("".join(f"{cell:>10}" for cell in cells) + f"  {row['checkpoint']}{status}")


def print_csv(rows: list[Row]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(rows[0])
    writer.writerows(
        [as_text(cell) if isinstance(cell, str) else cell for cell in row.values()] for row in rows
    )

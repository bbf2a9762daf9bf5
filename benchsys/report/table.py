"""The table of results: a tree of jobs, points and implementations that fits 80 columns."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rich.text import Text

from benchsys.devices.cpu import CPU
from benchsys.kinds.kind import JobKind
from benchsys.kinds.registry import KINDS, unit_of
from benchsys.report import numbers, wording
from benchsys.spec.case import describe
from benchsys.spec.metrics import END_TO_END
from benchsys.spec.result import Result, Status

STYLES = {"pass": "green", "known": "yellow", "skipped": "dim", "imprecise": "bold yellow"}
_NAME_WIDTH, _WIDTH = 14, 80


def styled(word: str, width: int = 0) -> Text:
    return Text(word.ljust(width), STYLES.get(word, "bold red"))


@dataclass(frozen=True)
class Column:
    title: str
    width: int
    cell: Callable[[Result], str]
    left: bool = False

    def fit(self, text: str) -> str:
        return f"  {text}".ljust(self.width) if self.left else f" {text}".rjust(self.width)


def _metric(name: str, show: Callable[[float], str]) -> Callable[[Result], str]:
    return lambda result: show(result.metrics[name]) if name in result.metrics else ""


def _speedup(result: Result) -> str:
    if "speedup" not in result.metrics or result.case.impl == result.case.baseline:
        return "baseline" if "speedup" in result.metrics else ""
    text = f"{numbers.three_digits(result.metrics['speedup'])}x"
    if "speedup" in result.intervals:
        low, high = result.intervals["speedup"]
        margin = 100 * ((high / low) ** 0.5 - 1)
        text += f" ±{margin:.1f}%" if margin < 0.95 else f" ±{margin:.0f}%"
    return text


def _power(result: Result) -> str:
    return numbers.power(max(result.power.values())) if result.power else ""


def _rate(result: Result) -> str:
    for name, unit in (("gflops", "FLOP"), ("gbytes_per_second", "B")):
        if name in result.metrics:
            return numbers.rate(result.metrics[name], unit)
    return ""


def _ran(result: Result) -> str:
    forward = [name for name in result.ran if not name.startswith("backward:")]
    library = [name for name in forward if not name.startswith("aten::")]
    return ", ".join(name.removeprefix("aten::") for name in library or forward)


_COLUMNS = {
    "seconds": Column("forward", 8, _metric("seconds", numbers.duration)),
    "speedup": Column("speed-up", 13, _speedup),
    END_TO_END: Column("with host", 10, _metric(END_TO_END, numbers.duration)),
    "backward_seconds": Column("backward", 9, _metric("backward_seconds", numbers.duration)),
    "gflops": Column("rate", 13, _rate),
    "peak_memory_bytes": Column("memory", 9, _metric("peak_memory_bytes", numbers.size)),
    "error": Column("error", 8, _metric("error", lambda error: f"{error:.1e}" if error else "0")),
    "error_sigmas": Column("sigmas", 9, _metric("error_sigmas", "{:.2g}".format)),
    "power": Column("power", 8, _power),
    "ran": Column("ran", 0, _ran, left=True),
    "accuracy": Column("accuracy", 9, _metric("accuracy", "{:.2%}".format)),
    "loss": Column("loss", 8, _metric("loss", "{:.4g}".format)),
    "samples_per_second": Column(
        "samples/s", 12, _metric("samples_per_second", numbers.three_digits)
    ),
    "distance": Column("distance", 10, _metric("distance", "{:.2g}".format)),
    "flipped": Column("flipped", 9, _metric("flipped", "{:,.0f}".format)),
}


def _column(kind: JobKind[Any], name: str) -> Column:
    """A metric without a column of its own is shown in its unit."""

    def show(value: float) -> str:
        return numbers.with_unit(value, kind.metrics[name].unit)

    return _COLUMNS.get(name) or Column(name, max(len(name) + 2, 12), _metric(name, show))


def table(results: Sequence[Result], timed: bool) -> Iterator[Text]:
    """Skipped cases are left to the summary, and drawn ones take one line a job."""
    shown = [r for r in results if r.status is not Status.SKIPPED and not r.case.is_file]
    classes = list(dict.fromkeys(result.hardware for result in shown))
    for hardware, kind in itertools.product(classes, (*KINDS.all().values(), None)):
        part = [r for r in shown if r.hardware == hardware and KINDS.get(r.case.kind) is kind]
        if not part:
            continue
        if len(classes) > 1:
            yield Text(numbers.printable(hardware), "bold underline")
        if kind is None:
            yield from (*map(_imported_row, part), Text())
            continue
        on_card = any(END_TO_END in result.metrics for result in part)
        columns = [_column(kind, n) for n in kind.columns(timed) if on_card or n != END_TO_END]
        if any(result.case.choices is None for result in part):
            titles = "".join(column.fit(column.title) for column in columns)
            yield Text(f"{'':{_NAME_WIDTH + 5}}{'status':9}{titles}".rstrip(), "dim")
        for job, of_job in itertools.groupby(part, lambda result: result.case.job):
            yield Text(job, "bold")
            yield from _job(list(of_job), columns)
        yield Text()


def _imported_row(result: Result) -> Text:
    """Its time, or else its first few values: other tools' metrics have no fixed columns."""
    names = ["seconds"] if "seconds" in result.metrics else list(result.metrics)[:3]
    values = (
        (f"{name} " if name != "seconds" else "")
        + numbers.with_unit(result.metrics[name], unit_of(result, name))
        for name in names
    )
    rest = numbers.printable(f"{', '.join(values):>8}  {result.case.label}")
    return Text.assemble(styled(wording.status_word(result), 8), rest)


def _job(results: list[Result], columns: Sequence[Column]) -> Iterator[Text]:
    points: dict[str, list[Result]] = {}
    for result in results:
        if result.case.choices is None:
            points.setdefault(result.case.point, []).append(result)
    for point in points.values():
        yield Text(f"  {numbers.printable(_heading(point))}", "cyan")
        for result in point:
            yield from _row(result, columns)
    if drawn := [result for result in results if result.case.choices is not None]:
        yield Text(f"  random: {wording.results_text(drawn)}", "cyan")


def _heading(point: list[Result]) -> str:
    case = point[0].case
    words = ["" if KINDS[case.kind].scored else case.dtype, describe(case.params)]
    if case.threads > 1:
        words.append(f"threads={case.threads}")
    if case.device != CPU.name:
        words.append(f"on {case.device}")
    if samples := max(result.metrics.get("samples", 0) for result in point):
        words.append(f"({samples:,.0f} samples)")
    return " ".join(filter(None, words))


def _row(result: Result, columns: Sequence[Column]) -> Iterator[Text]:
    name = result.case.impl
    if len(name) > _NAME_WIDTH:  # on a line of its own, to keep the columns
        yield Text(f"    {name}")
        name = ""
    cells = "".join(column.fit(column.cell(result)) for column in columns)
    row = Text.assemble(f"    {name:{_NAME_WIDTH}} ", styled(wording.status_word(result), 9), cells)
    row.rstrip()
    if len(row) > _WIDTH and columns[-1].left:  # words may be cut, unlike figures
        row = row[: _WIDTH - 3].append("...")
    yield row
    if result.blind:
        yield Text("      blind: a large error would have passed too; see below", "yellow")
    if result.fallback:
        yield Text(f"      {numbers.printable(wording.fallback_text(result))}", "yellow")

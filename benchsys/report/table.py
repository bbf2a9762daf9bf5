"""The table of results: a tree of jobs, points and implementations that fits 80 columns."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.text import Text

from benchsys.devices.cpu import CPU
from benchsys.kinds.registry import KINDS, unit_of
from benchsys.report import numbers, roofline, wording
from benchsys.report.columns import Column, columns_for, fixed, of_job
from benchsys.report.terminal import text
from benchsys.spec.case import describe
from benchsys.spec.result import Result, Status

STYLES = {
    "pass": "green",
    "unchecked": "none",
    "known": "yellow",
    "skipped": "dim",
    "imprecise": "bold yellow",
}
_NAME_WIDTH, _WIDTH = 14, 80
_ROOM = _WIDTH - _NAME_WIDTH - 14  # for the figures, beside a name and a status


def styled(word: str, width: int = 0) -> Text:
    return Text(word.ljust(width), STYLES.get(word, "bold red"))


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
        columns = [] if kind.scored else fixed(kind, part, timed)
        if columns and any(result.case.choices is None for result in part):
            yield _titles(columns, first=True)
        for job, group in itertools.groupby(part, lambda result: result.case.job):
            yield text(job, "bold")
            own = list(group)
            yield from _scored_job(own, timed) if kind.scored else _job(own, columns)
        yield Text()


def _titles(columns: Sequence[Column], first: bool) -> Text:
    titles = "".join(column.fit(column.title) for column in columns)
    return Text(f"{'':{_NAME_WIDTH + 5}}{'status' * first:9}{titles}".rstrip(), "dim")


def _layouts(results: list[Result], timed: bool) -> Iterator[list[list[Column]]]:
    """Ways to break a job's columns into tables that fit, the most readable first."""
    for margins, narrower, apart in itertools.product((True, False), (0, 1), (True, False)):
        scores, costs = of_job(results, timed, margins)
        blocks: list[list[Column]] = [[]]
        for column in (*scores, *costs):
            full = sum(other.width for other in blocks[-1]) + column.width - narrower > _ROOM
            if blocks[-1] and (full or (apart and [column] == costs[:1])):
                blocks.append([])
            blocks[-1].append(replace(column, width=column.width - narrower))
        yield blocks


def _scored_job(results: list[Result], timed: bool) -> Iterator[Text]:
    blocks = min(_layouts(results, timed), key=len)
    for columns in blocks:
        first = columns is blocks[0]
        yield _titles(columns, first)
        filled = [r for r in results if first or any(column.cell(r) for column in columns)]
        yield from _job(filled, columns, first, last=columns is blocks[-1])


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


def _job(
    results: list[Result], columns: Sequence[Column], first: bool = True, last: bool = True
) -> Iterator[Text]:
    points: dict[str, list[Result]] = {}
    for result in results:
        if result.case.choices is None:
            points.setdefault(result.case.point, []).append(result)
    say_threads = len({result.case.threads for result in results}) > 1
    for point in points.values():
        if heading := _heading(point, say_threads):
            yield Text(f"  {numbers.printable(heading)}", "cyan")
        for result in point:
            yield from _row(result, columns, first)
            if last and (compiled := wording.compilation_text(result)):
                yield Text(f"      compiled: {compiled}", "dim")
        yield from roofline.of_point(point) if last else ()
    if drawn := [result for result in results if result.case.choices is not None]:
        yield Text(f"  random: {wording.results_text(drawn)}", "cyan")


def _heading(point: list[Result], say_threads: bool) -> str:
    case = point[0].case
    words = ["" if KINDS[case.kind].scored else case.dtype, describe(case.params)]
    if case.threads > 1 or say_threads:
        words.append(f"threads={case.threads}")
    if case.device != CPU.name:
        words.append(f"on {case.device}")
    if samples := max(result.metrics.get("samples", 0) for result in point):
        words.append(f"({numbers.with_unit(samples, 'count')} samples)")
    return " ".join(filter(None, words))


def _row(result: Result, columns: Sequence[Column], first: bool) -> Iterator[Text]:
    name = numbers.printable(result.case.impl)
    if len(name) > _NAME_WIDTH:  # on a line of its own, to keep the columns
        yield Text(f"    {name}")
        name = ""
    cells = "".join(column.fit(column.cell(result)) for column in columns)
    status = styled(wording.status_word(result) if first else "", 9)
    row = Text.assemble(f"    {name:{_NAME_WIDTH}} ", status, cells)
    row.rstrip()
    if len(row) > _WIDTH and columns and columns[-1].left:  # words may be cut, unlike figures
        row = row[: _WIDTH - 3].append("...")
    yield row
    if not KINDS[result.case.kind].scored:  # a scored job has columns for its own metrics
        for column in columns_for(dict(result.case.directions), [result], margins=True):
            yield Text(f"      {column.title}: {column.cell(result)}", "dim")
    if first and result.blind:
        yield Text("      blind: a large error would have passed too; see below", "yellow")
    if first and roofline.flagged(result):
        yield Text(f"      it {roofline.FLAG} of the hardware; see below", "yellow")
    if first and result.fallback:
        yield Text(f"      {numbers.printable(wording.fallback_text(result))}", "yellow")

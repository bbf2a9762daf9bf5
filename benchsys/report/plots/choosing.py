"""Which plots a run's results give."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from benchsys.errors import UsageError
from benchsys.report.plots import lines, metrics, roofline, speedups, variables
from benchsys.report.plots.axes import one_line
from benchsys.report.plots.description import Choice, Kind, Plot
from benchsys.spec.phrases import listed
from benchsys.spec.result import Result

T = TypeVar("T")
_MAKERS = {Kind.LINES: lines.plots, Kind.SPEEDUPS: speedups.plots}
_LISTED = 30


def _plotted(results: Iterable[Result]) -> Iterator[Result]:
    return (r for r in results if r.case.choices is None and not r.case.is_file)


def plots_of(batches: Iterable[Iterable[Result]], choice: Choice) -> Iterator[Plot]:
    """Job by job as they are asked for, and then the rooflines. A batch holds whole jobs."""
    kinds, every = _kinds(choice), []
    for batch in batches:
        for _, results in sorted(_grouped(_plotted(batch), lambda r: r.case.job).items()):
            timers = {(result.case.device, result.case.timer) for result in results}
            entries = [variables.entry(r, len(timers) > len(dict(timers))) for r in results]
            every += entries
            impls = sorted(
                entries, key=lambda e: (e.result.case.impl != e.result.case.baseline, e.impl)
            )
            colours = {impl: n for n, impl in enumerate(dict.fromkeys(e.impl for e in impls))}
            groups = _grouped(entries, lambda e: (*_setting(e), e.result.case.version))
            for kind in (kind for kind in kinds if kind in _MAKERS):
                for _, own in sorted(groups.items()):
                    if any(one.result.status.failed or one.result.metrics for one in own):
                        yield from _MAKERS[kind](own, colours, choice)
    if Kind.ROOFLINE in kinds:
        for _, own in sorted(
            _grouped(every, lambda e: (*_setting(e), e.result.case.threads)).items()
        ):
            yield from roofline.plots(own, choice)


def _kinds(choice: Choice) -> list[Kind]:
    if choice.y and choice.y == choice.x:
        raise UsageError(f"x and y are both {choice.x!r}: a grid needs two parameters")
    if choice.y and choice.kind not in ("", Kind.SPEEDUPS):
        raise UsageError("y names the rows of a grid of speed-ups; metric names what is plotted")
    if choice.x and choice.kind == Kind.ROOFLINE:
        raise UsageError("the roofline has axes of its own, so it takes no x")
    if choice.kind or choice.y:
        return [Kind(choice.kind or Kind.SPEEDUPS)]
    return [Kind.LINES] if choice.x or choice.metric else list(Kind)


def _setting(one: variables.Entry) -> tuple[str, str, str]:
    return one.result.hardware, one.result.case.device, one.result.case.dtype


def _grouped(items: Iterable[T], key: Callable[[T], Any]) -> dict[Any, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def offered(results: Sequence[Result]) -> tuple[list[str], list[str]]:
    """The variables and the metrics that may be asked for."""
    own = list(_plotted(results))
    names = variables.names_in(map(variables.entry, own))
    return names, list(dict.fromkeys([metrics.TIME, metrics.THROUGHPUT, *metrics.metrics_in(own)]))


def why_none(results: Sequence[Result], choice: Choice) -> str:
    """For a choice that gave no plot."""
    names, known = offered(results)
    for name in (choice.x, choice.y):
        if name and name not in names and not (name == variables.IMPL and choice.y):
            return _lacking("parameter", name, names)
    if choice.metric and metrics.chosen(_plotted(results), choice.metric) is None:
        return _lacking("metric", choice.metric, known[2:])
    if choice.kind == Kind.ROOFLINE:
        return "no case has a place on the roofline"
    if choice.kind == Kind.SPEEDUPS or choice.y:
        return "no job has speed-ups over its baseline at several points"
    return "no job has values at several sizes: give a job a grid with a numeric parameter"


def _lacking(what: str, name: str, names: Sequence[str]) -> str:
    others = listed((one_line(other, 40) for other in names), _LISTED) or "none"
    return f"no case has a {what} {name!r}; there are {others}"

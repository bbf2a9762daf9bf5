"""KernelBench's score, fast_p: the share of problems that are correct and over p times as fast."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from rich.text import Text

from benchsys.report import numbers, summary_lines
from benchsys.report.summaries import MISSING, figures, on_the_grid, ratio_of
from benchsys.report.terminal import text
from benchsys.spec.case import Case
from benchsys.spec.metrics import SPEEDUP
from benchsys.spec.result import Result, Status
from benchsys.spec.selection import Matcher
from benchsys.stats.means import geometric_mean

THRESHOLDS = (0.0, 0.5, 0.8, 1.0, 1.5, 2.0)


@dataclass(frozen=True)
class Share:
    p: float
    count: int
    share: float
    blind: int
    """How many of those that count are blind passes."""


@dataclass(frozen=True)
class Score:
    impl: str
    device: str
    hardware: str
    problems: int
    fast: list[Share]
    counts: dict[str, int]
    """The problems by status, with those that it has no case for under `missing`."""
    untimed: int
    """Passes without a speed-up, as when the baseline failed. They count only at p = 0."""
    speedup: float | None
    low: float | None
    high: float | None
    """The geometric mean of the other passes' speed-ups, with its 95 % interval."""


def scores(
    results: Iterable[Result], thresholds: Sequence[float], selected: Matcher
) -> list[Score]:
    """A problem is a point of the run. Random cases are not timed, and so are none."""
    points: dict[tuple[str, str], dict[str, Case]] = defaultdict(dict)
    entries: dict[tuple[str, str, str], list[Result]] = defaultdict(list)
    for result in results:
        case = result.case
        if on_the_grid(case):
            points[result.hardware, case.device][case.point] = case
            if case.impl != case.baseline and selected(case):
                entries[result.hardware, case.device, case.impl].append(result)
    found = []
    for (hardware, device, impl), own in sorted(entries.items()):
        # Selecting an implementation by name must not hide the problems that it has left out.
        cases = (replace(case, impl=impl) for case in points[hardware, device].values())
        found.append(_score(own, max(sum(map(selected, cases)), len(own)), sorted(set(thresholds))))
    return found


def _score(results: list[Result], problems: int, thresholds: Sequence[float]) -> Score:
    passes = [result for result in results if result.status is Status.PASS]

    def share(p: float) -> Share:
        fast = [result for result in passes if p == 0 or result.metrics.get(SPEEDUP, 0) > p]
        return Share(p, len(fast), len(fast) / problems, sum(bool(r.blind) for r in fast))

    counts = Counter(result.status.value for result in results)
    counts += Counter({MISSING: problems - len(results)})
    mean = geometric_mean([ratio] for result in passes if (ratio := ratio_of(result, SPEEDUP)))
    return Score(
        results[0].case.impl,
        results[0].case.device,
        results[0].hardware,
        problems,
        list(map(share, thresholds)),
        dict(counts.most_common()),
        sum(SPEEDUP not in result.metrics for result in passes),
        *figures(mean),
    )


def score_table(found: Sequence[Score]) -> Iterator[Text]:
    width, place = max(len(score.impl) for score in found), None
    for score in found:
        if place != (place := (score.device, score.hardware)):
            count = f"{score.problems} problem{'s' * (score.problems != 1)}"
            yield text(f"{count} on {score.device}, {score.hardware}", "bold")
            heads = "".join(f"{f'fast_{share.p:g}':>9}" for share in score.fast)
            yield text(" " * width + heads, "dim", "  ")
        cells = "".join(numbers.share(share.share, 3).rjust(9) for share in score.fast)
        yield text(f"{score.impl:<{width}}{cells}", indent="  ")
        remarks = [f"{count} {status}" for status, count in score.counts.items()]
        if blind := score.fast[0].blind:
            remarks.append(f"{blind} of those in fast_{score.fast[0].p:g} blind")
        if score.untimed:
            remarks.append(f"{score.untimed} of the passes without a speed-up")
        if score.speedup:
            ends = summary_lines.interval(score.low, score.high)
            mean = summary_lines.speedup(score.speedup) + (f" ({ends})" if ends else "")
            yield text(f"the passes' geometric mean is {mean}", "dim", "    ")
        yield text(", ".join(remarks), "dim", "    ")

"""A comparison in few figures: for each time, the geometric mean of the head's over the base's."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from benchsys.kinds.registry import unit_of
from benchsys.report import changes, summary_lines, verdicts
from benchsys.report.summaries import UNTIMED, on_the_grid
from benchsys.spec.comparison import Comparison, Row, Verdict
from benchsys.spec.metrics import COMPILATION, SECONDS, Direction
from benchsys.stats.means import Ratio, geometric_mean


@dataclass(frozen=True)
class MeanChange:
    hardware: str
    device: str
    metric: str
    ratio: float
    low: float | None
    high: float | None
    cases: int
    left_out: dict[str, int]
    """The cases that have no paired times, by verdict."""


def mean_changes(comparison: Comparison) -> list[MeanChange]:
    """Every timed case counts, whatever its verdict, unless the head broke it."""
    places: dict[tuple[str, str], dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in verdicts.by_importance(comparison):
        if on_the_grid(case := row.result.case):
            places[row.result.hardware, case.device][case.id].append(row)
    found = []
    for (hardware, device), cases in sorted(places.items()):
        ratios: dict[str, list[Ratio]] = defaultdict(list)
        left_out = Counter[str]()
        for rows in cases.values():
            if any(row.verdict is Verdict.BROKEN for row in rows):
                left_out["broken"] += 1
            elif not (own := {row.metric: r for row in rows if row.metric and (r := _ratio(row))}):
                whole = rows[0].metric is None and rows[0].word not in ("same", "inconclusive")
                left_out[rows[0].word if whole else UNTIMED] += 1
            else:
                for metric, ratio in own.items():
                    ratios[metric].append(ratio)
        for metric in sorted(ratios, key=lambda name: (name != SECONDS, name)):
            mean = geometric_mean([ratio] for ratio in ratios[metric])  # each had its own rounds
            assert mean is not None
            low, high = mean.interval or (None, None)
            counts = len(ratios[metric]), dict(left_out.most_common())
            found.append(MeanChange(hardware, device, metric, mean.value, low, high, *counts))
    return found


def _ratio(row: Row) -> Ratio | None:
    """Of a time from paired rounds. Others may have a row only if they changed."""
    timed = unit_of(row.result, row.metric or "") == "s" and row.metric not in COMPILATION
    if not (timed and row.low and row.high and row.ratio and row.ratio > 0):
        return None
    return Ratio(row.ratio, (row.low, row.high), row.samples)


def worth_showing(comparison: Comparison) -> list[tuple[str, str]]:
    """What was averaged, which may hold users' text, and the figures, which hold none."""
    found = mean_changes(comparison)
    several = len({(mean.hardware, mean.device) for mean in found}) > 1
    least = min((row.threshold for row in comparison.rows if row.threshold and row.low), default=0)
    shown = []
    for mean in (mean for mean in found if mean.cases > 1):
        where = f" on {mean.device}, {mean.hardware}" if several else ""
        large = abs(mean.ratio - 1) >= least
        way = changes.way_beyond(mean.low, mean.high, Direction.LOWER) if large else ""
        figures = changes.worded(way=way, ratio=mean.ratio, low=mean.low, high=mean.high)
        count = summary_lines.counted(mean.cases, mean.left_out)
        shown.append((verdicts.metric_name(mean.metric) + where, f"{figures}, over {count}"))
    return shown

"""The sentences about a run's summary, worded once; and it on a terminal and as JSON."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from rich.text import Text

from benchsys.report import numbers
from benchsys.report.summaries import Fastest, Mean, Summary
from benchsys.report.terminal import text
from benchsys.spec.case import Case
from benchsys.spec.metrics import SPEEDUP

_SHAPES_LISTED, _NAME_WIDTH = 4, 14


@dataclass
class Block:
    """What is shown of one job, or of all."""

    title: str
    whole: bool = False
    means: list[Mean] = field(default_factory=list)
    winners: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The shapes, by the words for who is fastest at them."""


def blocks(summary: Summary) -> list[Block]:
    """Without the means that would only repeat another: those of one job, or one implementation."""
    jobs: dict[str | None, Block] = {}
    for fastest in summary.fastest:
        block = jobs.setdefault(fastest.case.job, Block(fastest.case.job))
        block.winners[winner(fastest)].append(shape(fastest.case))
    for mean in summary.means:
        jobs.setdefault(mean.job, Block(mean.job or "all jobs", not mean.job)).means.append(mean)
    if len({mean.job for mean in summary.means}) <= 2:
        jobs.pop(None, None)
    for block in jobs.values():
        block.means = block.means[:1] if len(block.means) == 2 else block.means
    if (whole := jobs.get(None)) and len(whole.means) > 1:
        names = Counter(mean.impl for mean in summary.means if mean.job is not None)
        whole.means = [mean for mean in whole.means if names[mean.impl] > 1]
    return list(jobs.values())


def title(summary: Summary) -> str:
    return "Speed-ups" if summary.metric == SPEEDUP else "Backward speed-ups"


def shape(case: Case) -> str:
    return replace(case, job="", impl="").label or "its one case"


def winner(fastest: Fastest) -> str:
    *others, last = sorted(fastest.impls) or ["none has a time"]
    return f"a tie of {', '.join(others)} and {last}" if others else last


def at(block: Block, shapes: list[str], limit: int | None) -> str:
    if len(block.winners) == 1:
        return {1: "", 2: "at both shapes"}.get(len(shapes), f"at all {len(shapes):,} shapes")
    left = len(shapes) - len(shapes[:limit])
    return f"at {'; '.join(shapes[:limit])}" + (f"; and {left:,} more" if left else "")


def speedup(value: float | None, sign: str = "x") -> str:
    return "none" if value is None else numbers.with_unit(value, sign)


def interval(low: float | None, high: float | None) -> str:
    return " to ".join(speedup(end).removesuffix("x") for end in (low, high) if end is not None)


def counted(cases: int, left_out: dict[str, int], blind: int = 0) -> str:
    """It holds no text of the user's."""
    total = numbers.plural(cases + sum(left_out.values()), "case")
    words = f"{cases:,} of {total}" if left_out else total
    words += f" ({blind:,} blind)" if blind else ""
    others = ", ".join(f"{count:,} {word}" for word, count in left_out.items())
    return f"{words}; {others}" if others else words


def lines(found: Sequence[Summary], verbose: bool) -> Iterator[Text]:
    several = len({(summary.hardware, summary.device) for summary in found}) > 1
    for summary in found:
        where = f" on {summary.device}, {summary.hardware}" if several else ""
        yield text(f"{title(summary)}{where}: geometric means, with 95 % intervals", "bold")
        for block in blocks(summary):
            yield text(block.title, "cyan", "  ")
            yield from map(_mean, block.means)
            for who, shapes in block.winners.items():
                where = at(block, shapes, None if verbose else _SHAPES_LISTED)
                yield text(", ".join(filter(None, [f"fastest: {who}", where])), indent=" " * 4)
        yield Text()


def _mean(mean: Mean) -> Text:
    ends = interval(mean.low, mean.high)
    figures = f"{mean.impl or 'all':{_NAME_WIDTH}} {speedup(mean.speedup):>7}  {ends:15} "
    count = counted(mean.cases, mean.left_out, mean.blind)
    style = "yellow" if mean.left_out or mean.blind else "dim"
    return Text.assemble(text(figures, indent=" " * 4), Text(count, style))


def fields(found: Sequence[Summary]) -> dict[str, Any]:
    means, fastest = [], []
    for summary in found:
        place = {"hardware": summary.hardware, "device": summary.device, "metric": summary.metric}
        means += [place | asdict(mean) for mean in summary.means]
        for one in summary.fastest:
            point = {n: getattr(one.case, n) for n in ("job", "dtype", "params", "threads")}
            fastest.append(place | point | {"impls": one.impls, "tie": len(one.impls) > 1})
    return {"means": means, "fastest": fastest}

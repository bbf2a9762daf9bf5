"""A result's distance from the hardware's limit, and those limits, in words and as JSON."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from rich.text import Text

from benchsys.report import numbers
from benchsys.report.terminal import text
from benchsys.spec.metrics import SECONDS
from benchsys.spec.result import Result
from benchsys.spec.roofline import Bandwidth, Bound, Limits, LimitsKey, Place

FLAG = "beats the limit"
ADVICE = (
    "Either the time leaves work out, or the implementation needs less work than was counted. "
    "If it does, declare the job's flops= or bytes=."
)
_MOST_LISTED = 10


def pass_of(metric: str) -> str:
    return "forward" if metric == SECONDS else metric.removesuffix("_seconds")


def share(place: Place) -> str:
    return numbers.share(round(place.share, 2)) if place.share > 0.005 else "<1%"


def flagged(result: Result) -> bool:
    return any(place.flagged for place in result.roofline.values())


def work(place: Place) -> str:
    """What bounds the call, and what the hardware can do of that."""
    if place.bound is Bound.MEMORY:
        return f"{numbers.size(place.bytes)} at {numbers.with_unit(place.bandwidth, 'B/s')}"
    done = numbers.with_unit(place.flops, "FLOP")
    return f"{done} at {numbers.with_unit(place.peak, 'FLOP/s')} in {place.dtype}"


def account(place: Place) -> str:
    return (
        f"{work(place)} take {numbers.duration(place.limit_seconds)}, "
        f"and the call takes {numbers.duration(place.seconds)}"
    )


def details(result: Result) -> Iterator[Text]:
    for metric, place in result.roofline.items():
        line = f"{pass_of(metric)}: {share(place)} of the limit, {place.bound}-bound: "
        yield text(line + account(place))
    if flagged(result):
        yield text(f"it {FLAG}. {ADVICE}", "yellow")


def of_point(results: Sequence[Result]) -> Iterator[Text]:
    """Under a point's rows in the table: a line for each pass and bound."""
    groups: dict[tuple[str, Bound], list[str]] = {}
    for result in results:
        for metric, place in result.roofline.items():
            own = groups.setdefault((metric, place.bound), [])
            own.append(f"{result.case.impl} {share(place)}")
    for (metric, bound), shares in groups.items():
        start = "" if metric == SECONDS else f"{pass_of(metric)} "
        yield text(f"share of the {start}{bound} limit: {', '.join(shares)}", "dim", " " * 6)


def flags(results: Sequence[Result], verbose: bool) -> Iterator[Text]:
    found = [(r, m, place) for r in results for m, place in r.roofline.items() if place.flagged]
    if not found:
        return
    yield Text(f"Faster than the hardware's limit. {ADVICE}", "bold yellow")
    for result, metric, place in found[: None if verbose else _MOST_LISTED]:
        yield text(result.case.label, indent="  ")
        yield text(f"{pass_of(metric)}: {account(place)}", indent="    ")
    if not verbose and (left := found[_MOST_LISTED:]):
        yield Text(f"  and {len(left):,} more; -v lists them", "dim")
    yield Text()


def fields(result: Result) -> dict[str, dict[str, Any]]:
    return {
        pass_of(metric): asdict(place)
        | {"share": place.share, "bound": place.bound.value, "limit_seconds": place.limit_seconds}
        for metric, place in result.roofline.items()
    }


def limit_fields(limits: Mapping[LimitsKey, Limits]) -> list[dict[str, Any]]:
    return [
        key._asdict()
        | {"peaks": [{"dtype": dtype, "peak": peak} for dtype, peak in _peaks(own)]}
        | {"bandwidths": [{"bytes": n, **asdict(rates)} for n, rates in _bandwidths(own)]}
        for key, own in sorted(limits.items())
    ]


def limit_lines(limits: Mapping[LimitsKey, Limits]) -> Iterator[Text]:
    for key, own in sorted(limits.items()):
        threads = numbers.plural(key.threads, "thread")
        yield Text.assemble(
            text(f"Limits with {threads}", "bold"), text(f"  {key.hardware}", "dim")
        )
        for dtype, peak in _peaks(own):
            yield Text(f"  {dtype:>11}{numbers.with_unit(peak, 'FLOP/s'):>15}")
        yield Text("  working set" + "".join(f"{n:>12}" for n in Bandwidth.__annotations__), "dim")
        for size, rates in _bandwidths(own):
            cells = (f"{numbers.with_unit(rate, 'B/s'):>12}" for rate in vars(rates).values())
            yield Text(f"  {numbers.size(size):>11}{''.join(cells)}")


def _peaks(limits: Limits) -> list[tuple[str, float]]:
    return sorted((dtype, peak) for dtype, peak in limits.peaks.items() if peak)


def _bandwidths(limits: Limits) -> list[tuple[int, Bandwidth]]:
    return sorted(limits.bandwidths.items())

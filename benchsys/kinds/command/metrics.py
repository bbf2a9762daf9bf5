"""The metrics of a command: those that are measured, and those that it reports itself."""

import contextlib
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from benchsys.errors import UsageError
from benchsys.spec.metrics import SECONDS, TIMES, Aggregation, Direction, MetricSpec, plain_spec

CPU_SECONDS, PEAK = "cpu_seconds", "peak_memory_bytes"
METRICS = {
    **TIMES,
    CPU_SECONDS: MetricSpec("s", Direction.LOWER, Aggregation.ROUNDS),
    # Resident memory moves with the addresses drawn and with what the page cache holds.
    PEAK: MetricSpec("B", Direction.LOWER, Aggregation.ROUNDS, watched=True, noise=0.05, floor=1e6),
}
MOST_REPORTED = 100
_REPLACEABLE = SECONDS, CPU_SECONDS, PEAK
_NAME, _UNIT = re.compile(r"[A-Za-z_][\w./-]{0,99}", re.ASCII), re.compile(r"[A-Za-z0-9/%]{0,16}")


@dataclass(frozen=True)
class Reported:
    """A number that the command reports in every run. `better` is higher, lower or none.

    One named `seconds`, `cpu_seconds` or `peak_memory_bytes` replaces what is measured.
    """

    name: str
    unit: str = ""
    better: str = "none"

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and _NAME.fullmatch(self.name)):
            raise UsageError(f"{self.name!r} is no name for a metric: use letters, digits and _./-")
        if not (isinstance(self.unit, str) and _UNIT.fullmatch(self.unit)):
            raise UsageError(
                f"{self.name}: a unit has at most 16 letters, digits, / and %: got {self.unit!r}"
            )
        if self.better not in list(Direction):
            raise UsageError(f"{self.name}: better is higher, lower or none: got {self.better!r}")
        if (own := METRICS.get(self.name)) is None:
            return
        if self.name not in _REPLACEABLE:
            raise UsageError(f"benchsys has a metric {self.name} of its own: choose another name")
        if self.unit not in ("", own.unit) or self.better == Direction.HIGHER:
            raise UsageError(f"{self.name} is in {own.unit}, and lower is better")

    @property
    def spec(self) -> MetricSpec:
        return METRICS.get(self.name) or sampled(plain_spec(self.unit, Direction(self.better)))


def sampled(spec: MetricSpec) -> MetricSpec:
    """Like a time, it comes from the rounds and is held to the job's threshold."""
    return replace(spec, aggregation=Aggregation.ROUNDS, threshold=None)


def parsed(text: str) -> dict[str, Any]:
    """From one JSON object, or from lines that are JSON objects or `name=value`. The last wins."""
    if whole := _object(text):
        return whole
    found: dict[str, Any] = {}
    for line in text.splitlines():
        name, equals, value = line.partition("=")
        found |= _object(line) or ({name.strip(): value.strip()} if equals else {})
    return found


def _object(text: str) -> dict[str, Any]:
    if text.lstrip().startswith("{"):
        with contextlib.suppress(ValueError, RecursionError):
            return dict(json.loads(text))
    return {}


def numbers(found: Mapping[str, Any], declared: Sequence[Reported], where: str) -> dict[str, float]:
    """The declared metrics, of which each must be there and finite."""
    return {metric.name: _number(metric.name, found, where) for metric in declared}


def _number(name: str, found: Mapping[str, Any], where: str) -> float:
    if name not in found:
        others = ", ".join(str(other)[:40] for other in list(found)[:8]) or "no metric"
        raise UsageError(f"the metric {name} is missing from {where}, which has {others}")
    try:
        value = float(found[name])
    except (TypeError, ValueError, OverflowError):
        value = math.nan
    if not math.isfinite(value) or isinstance(found[name], bool):
        raise UsageError(f"the metric {name} in {where} is {found[name]!r:.60}, no finite number")
    if name in METRICS and value <= 0:
        raise UsageError(f"the metric {name} in {where} is {value:g}, and must be above 0")
    return value

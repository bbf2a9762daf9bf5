"""Other tools' units and metric names, in ours."""

import functools
import math
import re
import unicodedata
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from benchsys.spec.imported import Quantity, Reading, Subject
from benchsys.spec.metrics import Direction
from benchsys.spec.result import Status

SECONDS = Quantity("seconds", "s", Direction.LOWER)
PEAK_MEMORY = Quantity("peak_memory_bytes", "B", Direction.LOWER)


class Unit(NamedTuple):
    name: str
    times: float = 1.0
    over: float = 1.0
    """Dividing by 1e3 rounds once; multiplying by 1e-3 would round twice."""

    def convert(self, value: float) -> float:
        return value * self.times / self.over


_SPELLINGS = {
    Unit("s"): "s sec secs second seconds",
    Unit("s", over=1e3): "ms msec millis millisecond milliseconds",
    Unit("s", over=1e6): "us µs μs usec micros microsecond microseconds",
    Unit("s", over=1e9): "ns nsec nanos nanosecond nanoseconds",
    Unit("s", over=1e12): "ps picoseconds",
    Unit("s", 60): "min mins minute minutes",
    Unit("s", 3600): "h hour hours",
    Unit("B"): "b byte bytes",
    **{Unit("B", 1e3**n): f"{p}b {p}bytes" for n, p in enumerate("kmgt", 1)},
    **{Unit("B", 1024**n): f"{p}ib" for n, p in enumerate("kmgt", 1)},
    Unit("1/s"): "hz ops qps rps tps fps",
    Unit("%"): "% percent pct",
}
_UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
_ONE_CALL = {"op", "ops", "iter", "iteration", "it", "call", "loop", "1"}
_BY_ENDING = {
    "control_seconds": Direction.NONE,
    **dict.fromkeys("speedup gflops accuracy correct".split(), Direction.HIGHER),
    **dict.fromkeys(["gbytes_per_second", "samples_per_second"], Direction.HIGHER),
    **dict.fromkeys("seconds memory_bytes loss distance flipped".split(), Direction.LOWER),
    **dict.fromkeys("error error_percent error_sigmas".split(), Direction.LOWER),
}
_NO_ENDING = {"min", "h", "b", "s", "ps", "ops", "qps", "rps", "tps", "fps"}
"""`latency_min` is not in minutes, and `read_qps` needs its ending."""
_ENDINGS = {"s": "seconds", "B": "bytes"}
_PLAIN_TIMES = {"", "value", "result", "time", "duration", "elapsed", "runtime", "real_time"}
_PLAIN_TIMES |= {"wall_time", "elapsed_time", "median"}
COUNTS = frozenset({"iterations", "rounds", "repetitions", "loops", "samples", "runs"})
_SPREAD = COUNTS | {"stddev", "stdev", "std", "sd", "stderr", "variance", "cv", "mad", "iqr"}
_SPREAD |= {"min", "max", "q1", "q3", "ci"}
_HIGHER = {"throughput", "bandwidth", "speed", "speedup", "score", "accuracy", "precision"}
_HIGHER |= {"recall", "f1", "auc", "ops", "qps", "rps", "tps", "fps", "flops", "gflops", "tflops"}
_LOWER = {"time", "latency", "duration", "elapsed", "runtime", "memory", "rss", "size", "loss"}
_LOWER |= {"error", "errors", "cycles", "instructions", "allocations", "misses"}
_COUNTED = frozenset(
    "img imgs image images token tokens tok toks samples it its iter iters req reqs requests "
    "frames items rows ops queries examples steps kb mb gb tb kib mib gib".split()
)
_FLOPS = re.compile(r"[kmgtp]?flops|[gt]ops", re.I)
_KEPT = {"j", "mj", "kj", "w", "mw", "x", "×", "cycles", "count"}
"""Units that are stored as they are written."""


@functools.lru_cache(1024)
def unit(text: str) -> Unit:
    """A unit that is not known stays as it is."""
    text = text.strip().removesuffix(".")
    above, *below = re.split(r"\s*/\s*|\s+per\s+", text.lower(), maxsplit=1)
    if not below or (above in _UNITS and below[0] in _ONE_CALL):
        return _UNITS.get(above, Unit(text))
    period = _UNITS.get(below[0])
    if period is None or period.name != "s":
        return Unit(text)
    amount = _UNITS.get(above)
    if amount and amount.name == "B":
        return Unit("B/s", amount.times * period.over, period.times)
    counted = "1" if above in _ONE_CALL else re.split(r"\s*/|\s+per\s", text)[0]
    return Unit(f"{counted}/s", period.over, period.times)


def is_unit(text: str) -> bool:
    return text.lower() in _UNITS or unit(text).name.endswith("/s") or unit(text).name == "s"


def _is_cost_of_each(text: str) -> bool:
    """Like ms/token."""
    above, *below = re.split(r"\s*/\s*|\s+per\s+", text.lower(), maxsplit=1)
    return bool(below) and not text.endswith("/s") and unit(above).name in ("s", "B")


def split_unit(name: str) -> tuple[str, str]:
    """`latency (ms)`, `latency [p50, ms]` and `latency_ms` are in ms, and `img/s` is a rate."""
    text = unicodedata.normalize("NFKC", name).translate(str.maketrans("【】", "[]"))
    stem, written = split_trailing_unit(name)
    if written and not (written == "s" and re.split("[_ ]", stem.lower())[-1] in _COUNTED):
        return stem, written
    for inside in re.finditer(r"[(\[]([^()\[\]]+)[)\]]", text):
        *rest, last = (part.strip() for part in inside[1].split(","))
        last = last.removeprefix("in ")
        if (
            is_unit(last)
            or _is_cost_of_each(last)
            or _FLOPS.fullmatch(last)
            or last.lower() in _KEPT
        ):
            return " ".join([text[: inside.start()], *rest, text[inside.end() :]]).strip(), last
    if found := re.fullmatch(r"(.*?)([^\W_]+) ?/ ?(\w+)", text):
        ratio = f"{found[2]}/{found[3]}"
        if found[2].lower() in _PLAIN_TIMES | {"latency", "memory"} and is_unit(found[3]):
            return found[1] + found[2], found[3]  # as physicists write it
        if is_unit(ratio) or _is_cost_of_each(ratio):
            return text, ratio.lower() if ratio.isupper() and unit(ratio).name != "B/s" else ratio
    if written:
        return name, f"{re.split('[_ ]', stem)[-1]}/s"
    return name, ""


def split_trailing_unit(name: str) -> tuple[str, str]:
    """The only forms that earlier releases read, by which their series are named."""
    if (found := re.fullmatch(r"(.*?)\s*[(\[]\s*(.+?)\s*[)\]]", name)) and is_unit(found[2]):
        return found[1], found[2]
    if rate := re.search(r"(?:^|[_ ])([a-z]+)[_ ]per[_ ](s|sec|second)$", name.lower()):
        return name, f"{rate[1]}/s" if rate[1] == "bytes" else "1/s"
    stem, ending = re.fullmatch(r"(?s)(?:(.*)[_ ])?(.*)", name).groups("")  # type: ignore[union-attr]
    if ending.lower() in _UNITS.keys() - _NO_ENDING or (stem and ending == "s"):
        return stem, ending
    return name, ""


def metric_name(stem: str, found: Unit) -> str:
    """Times are `seconds` or end so, as those that benchsys measures do."""
    if found.name == "s" and stem in _PLAIN_TIMES:
        return "seconds"
    ending = _ENDINGS.get(found.name, "percent" if found.name == "%" and not stem else "")
    return stem if stem.endswith(ending) else f"{stem}_{ending}".lstrip("_")


def quantity(metric: str, found: Unit) -> Quantity:
    """The direction follows from the unit or the name. Failing both, it is taken for a cost."""
    words = set(re.split(r"[\W_]+", metric.lower()))
    endings = (way for ending, way in _BY_ENDING.items() if f"_{metric}".endswith(f"_{ending}"))
    direction = next(endings, Direction.NONE)
    if (words & _SPREAD and not found.name.endswith("/s")) or words & (_SPREAD - COUNTS):
        direction = Direction.NONE
    elif found.name.endswith("/s") and not words & {"errors", "misses"}:
        direction = Direction.HIGHER
    elif found.name in ("s", "B") or _is_cost_of_each(found.name):
        direction = Direction.LOWER
    elif _FLOPS.fullmatch(found.name):
        direction = Direction.HIGHER
    elif words & (_LOWER | _HIGHER) or direction is not Direction.NONE:
        direction = Direction.HIGHER if words & _HIGHER else direction
        direction = Direction.LOWER if words & _LOWER else direction
        return Quantity(metric, found.name, direction, by_name=True)
    else:
        return Quantity(metric, found.name, Direction.LOWER, assumed=True)
    return Quantity(metric, found.name, direction)


def secondary(metric: str, unit_name: str = "") -> Quantity:
    """Kept, but not watched: it moves with the main value, and would alert a second time."""
    return Quantity(metric, unit_name, Direction.NONE)


def reading(
    subject: Subject,
    what: Quantity,
    value: float,
    samples: Sequence[float] | None = None,
    low: float | None = None,
    high: float | None = None,
) -> Reading:
    """A value that is not finite is a status, never a number."""
    if not math.isfinite(value):
        status = Status.PASS if what.direction is Direction.NONE else Status.ERROR
        return Reading(subject, status=status, message=f"{what.metric} is {value}")
    if low is None or high is None or not math.isfinite(high - low):
        low = high = None
    if samples is not None and not (len(samples) > 1 and all(map(math.isfinite, samples))):
        samples = None
    return Reading(subject, what, value, samples, low, high)


def summary(subject: Subject, what: Quantity, samples: Sequence[float]) -> Reading:
    """The median, unless a sample is not finite."""
    if len(samples) == 1 and math.isfinite(samples[0]):  # by far the most usual
        return Reading(subject, what, samples[0])
    odd = next((sample for sample in samples if not math.isfinite(sample)), None)
    return reading(subject, what, median(samples) if odd is None else odd, samples)

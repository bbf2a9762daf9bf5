"""Other tools' metrics in our names, each with its direction, and their values as readings."""

import math
import re
from collections.abc import Sequence
from statistics import median

from benchsys.formats import units
from benchsys.formats.units import Unit
from benchsys.spec.imported import Quantity, Reading, Subject
from benchsys.spec.metrics import Direction
from benchsys.spec.result import Status

SECONDS = Quantity("seconds", "s", Direction.LOWER)
PEAK_MEMORY = Quantity("peak_memory_bytes", "B", Direction.LOWER)
_BY_ENDING = {
    "control_seconds": Direction.NONE,
    **dict.fromkeys("speedup gflops accuracy correct".split(), Direction.HIGHER),
    **dict.fromkeys(["gbytes_per_second", "samples_per_second"], Direction.HIGHER),
    **dict.fromkeys("seconds memory_bytes loss distance flipped".split(), Direction.LOWER),
    **dict.fromkeys("error error_percent error_sigmas".split(), Direction.LOWER),
}
_ENDINGS = {"s": "seconds", "B": "bytes"}
COUNTS = frozenset({"iterations", "rounds", "repetitions", "loops", "samples", "runs"})
_SPREAD = COUNTS | {"stddev", "stdev", "std", "sd", "stderr", "variance", "cv", "mad", "iqr"}
_SPREAD |= {"min", "max", "q1", "q3", "ci"}
_HIGHER = {"throughput", "bandwidth", "speed", "speedup", "score", "accuracy", "precision"}
_HIGHER |= {"recall", "f1", "auc", "ops", "qps", "rps", "tps", "fps", "flops", "gflops", "tflops"}
_HIGHER |= {"acc", "top1", "top5", "bleu", "rouge", "psnr", "ssim", "iou", "miou", "tops", "gbps"}
_HIGHER |= {
    "mfu",
    "hfu",
    "utilization",
    "utilisation",
    "efficiency",
    "occupancy",
    "goodput",
    "mbps",
}
_LOWER = {"time", "latency", "duration", "elapsed", "runtime", "memory", "rss", "size", "loss"}
_LOWER |= {"error", "errors", "cycles", "instructions", "allocations", "misses", "err"}
_LOWER |= {"ttft", "tpot", "perplexity", "ppl", "wer", "failures"}
_RATE_OF_EACH = re.compile(r"(/|(^|_)per_)(s|sec|second)(/|_per_)|/[jw]$", re.I)
"""Like tokens/s/GPU and tokens/J."""


def metric_name(stem: str, found: Unit) -> str:
    """Times are `seconds` or end so, as those that benchsys measures do."""
    if found.name == "s" and stem in units.PLAIN_TIMES:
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
    elif found.name in ("s", "B") or units.is_cost_of_each(found.name):
        direction = Direction.LOWER
    elif units.FLOPS.fullmatch(found.name) or _RATE_OF_EACH.search(found.name or metric):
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

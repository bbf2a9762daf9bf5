"""Measuring a hardware class's limits when a result first needs them, and placing it under them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from benchsys.cluster.nodes import HardwareClass
from benchsys.cluster.scheduler import Work
from benchsys.devices.registry import DEVICES
from benchsys.pipeline.runner import AbandonedError, Runner, Steps
from benchsys.spec.case import Case
from benchsys.spec.result import Result
from benchsys.spec.roofline import Bound, Limits, LimitsKey, Place, place, sizes_around
from benchsys.worker.limits import Wanted, measure_limits

_DOUBTED_ABOVE = 1.05  # a share at which the limit is measured again
_DOUBTS = 2  # of one figure in a run, besides one for each result that would be flagged


class Roofline:
    def __init__(self, runner: Runner, limits: dict[LimitsKey, Limits]) -> None:
        """What it measures is added to `limits`."""
        self._runner, self._doubts = runner, Counter[tuple[LimitsKey, str | int]]()
        self.limits = limits

    def placed(self, hardware: HardwareClass, results: Sequence[Result]) -> Steps[list[Result]]:
        """The results of one point, each with its place. They are kept if measuring fails."""
        bare = [replace(result, counts={}) for result in results]
        timed = [r for r in results if any(metric in r.metrics for metric in r.counts)]
        try:
            for result in timed:
                yield from self._prepare(hardware, result)
        except (AbandonedError, _NotMeasuredError) as error:
            note = f"the hardware's limits could not be measured: {error}"
            return [replace(result, notes=(*result.notes, note)) for result in bare]
        places = (self._places(result) for result in results)
        return [replace(r, roofline=own) for r, own in zip(bare, places, strict=True)]

    def _prepare(self, hardware: HardwareClass, result: Result) -> Steps[None]:
        """A limit that was measured on a busy machine is too low, so a beaten one is doubted."""
        key, (dtypes, sizes) = _key(result), _needed(result, list(result.counts))
        known = self.limits.get(key, Limits())
        wanted = Wanted(result.case, dtypes - {*known.peaks}, sizes - {*known.bandwidths})
        if wanted.dtypes or wanted.sizes:
            found = yield from self._measure(hardware, result, wanted)
            self.limits[key] = found | self.limits.get(key, Limits())  # another's may have come
        for metric, own in self._places(result).items():
            dtypes, sizes = _needed(result, [metric])
            figure = key, own.dtype if own.bound is Bound.ARITHMETIC else min(sizes)
            if own.flagged or (own.share > _DOUBTED_ABOVE and self._doubts[figure] < _DOUBTS):
                self._doubts[figure] += 1
                if own.flagged:  # more of it may have fitted in a cache that others share
                    sizes.add(max(min(sizes) // 2, _smallest(result.case)))
                wanted = Wanted(result.case, dtypes, sizes)
                found = yield from self._measure(hardware, result, wanted)
                self.limits[key] = self.limits[key].raised_to(found)

    def _measure(self, hardware: HardwareClass, result: Result, wanted: Wanted) -> Steps[Limits]:
        nodes = self._runner.active.classes.get(hardware, ())
        node = next((node.id for node in nodes if node.name == result.node), None)
        cores, family = result.case.threads, ("the hardware's limits",)
        (done,) = yield [Work(measure_limits, wanted, hardware, cores, family, node)]
        if not isinstance(done.value, Limits):
            raise _NotMeasuredError(done.value)
        return done.value

    def _places(self, result: Result) -> dict[str, Place]:
        return {
            metric: place(counts, seconds, self.limits[_key(result)], _smallest(result.case))
            for metric, counts in result.counts.items()
            if (seconds := result.metrics.get(metric))
        }


class _NotMeasuredError(Exception):
    pass


def _key(result: Result) -> LimitsKey:
    return LimitsKey(result.hardware, result.case.threads)


def _smallest(case: Case) -> int:
    return DEVICES[case.device].smallest_working_set(case.threads)


def _needed(result: Result, metrics: Sequence[str]) -> tuple[set[str], set[int]]:
    own, smallest = [result.counts[metric] for metric in metrics], _smallest(result.case)
    sizes = {size for counts in own for size in sizes_around(counts.working_set, smallest)}
    return {dtype for counts in own for dtype in counts.dtypes}, sizes

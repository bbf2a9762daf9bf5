"""The metrics of a kernel, and the children that check the implementations of one point."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from benchsys.kinds.kernel import call_order, refusals
from benchsys.kinds.kernel.shrink import Choices, shrink
from benchsys.kinds.kind import CheckOptions, JobKind
from benchsys.spec.case import Case
from benchsys.spec.metrics import (
    ALLOCATED,
    END_TO_END,
    ROUNDING_NOISE,
    SECONDS,
    SPEEDUP,
    TIMES,
    Aggregation,
    Direction,
    MetricSpec,
)
from benchsys.spec.result import Failure, Result, Shrunk, Status
from benchsys.worker import workspaces
from benchsys.worker.calls import InChild
from benchsys.worker.child import ChildError
from benchsys.worker.confirming import confirmed
from benchsys.worker.phases import Phase
from benchsys.worker.slot import Slot
from benchsys.worker.slot import services as common

_log = logging.getLogger(__name__)
_SERVICES = "benchsys.kinds.kernel.services"
if TYPE_CHECKING:
    from benchsys.kinds.kernel import services
else:
    services = InChild(_SERVICES)

_ERROR = MetricSpec("ratio", Direction.LOWER, Aggregation.WORST, watched=True, noise=ROUNDING_NOISE)
_METRICS = TIMES | {
    "backward_seconds": replace(TIMES[SECONDS], speedup="backward_speedup"),
    "backward_speedup": TIMES[SPEEDUP],
    END_TO_END: replace(TIMES[SECONDS], speedup=""),
    f"backward_{END_TO_END}": replace(TIMES[SECONDS], speedup="", main=False),
    "gflops": MetricSpec("GFLOP/s", Direction.HIGHER, Aggregation.RATE),
    "gbytes_per_second": MetricSpec("GB/s", Direction.HIGHER, Aggregation.RATE),
    "peak_memory_bytes": ALLOCATED,
    "backward_peak_memory_bytes": ALLOCATED,
    "error": _ERROR,
    "gradient_error": _ERROR,
    "error_sigmas": MetricSpec("sigma", Direction.LOWER, Aggregation.WORST),
}


class KernelKind(JobKind[Result]):
    name, metrics, preload, writes_scripts = "kernel", _METRICS, (_SERVICES,), True
    timing = staticmethod(services.KernelTiming)

    def check(
        self, slot: Slot, cases: Sequence[Case], folder: Path, options: CheckOptions
    ) -> dict[str, Result]:
        def worth_shrinking(result: Result) -> bool:
            drawn = options.shrink and result.finding and result.case.choices is not None
            new = (result.case.impl, result.status) not in options.shrunk_enough
            return drawn and new and result.status is not Status.TIMEOUT  # each try would be one

        return {
            r.case.impl: _with_smallest(slot, r, options.known) if worth_shrinking(r) else r
            for r in _check(slot, cases, folder, options.brief)
        }

    def shares_folder(self, slot: Slot, case: Case, folder: Path) -> bool:
        try:
            with slot.host_child(services.Oracle, case, folder) as child:
                if not child.service.on_card():
                    return child.service.suited()
            with slot.case_child(services.Oracle, case, folder) as child:
                return child.service.suited()
        except ChildError:  # its own check will report that
            return False

    def write_script(self, slot: Slot, failure: Result, target: Path) -> None:
        if call_order.AFTER_OTHERS in failure.step:
            reason = "a script calls one shape, and this failure needs calls on others first"
            raise ChildError(Failure(Status.ERROR, reason))
        with (
            slot.folder() as folder,
            slot.case_child(services.Check, failure.case, folder) as child,
        ):
            child.allow(slot.setup_seconds)
            child.service.write_script(failure, target)

    def columns(self, timed: bool) -> Sequence[str]:
        if timed:
            return SECONDS, SPEEDUP, END_TO_END, "backward_seconds", "gflops", "peak_memory_bytes"
        return "error", "error_sigmas", "power", "ran"


def _check(
    slot: Slot, cases: Sequence[Case], folder: Path, brief: bool = False, only: str = ""
) -> list[Result]:
    """`only` is the one kind of input to try, when looking for a failure that showed on it."""
    try:
        others = _prepare_references(slot, cases, folder, brief, only)
        for case in cases:
            if case.impl not in others:  # another file adds it to the job
                with slot.host_child(services.Oracle, case, folder) as child:
                    others |= child.service.other_shapes([case])
    except ChildError as error:
        return [refusals.of_oracle(error.failure, case) for case in cases]
    if only:  # the smallest failure that this leads to is confirmed
        return [refusals.of_implementation(_check_one(slot, c, folder, trace=False)) for c in cases]
    results = []
    for case in cases:
        check = partial(_check_and_confirm, slot, case, folder)
        results.append(call_order.checked(slot, case, others[case.impl], folder, check))
    return list(map(refusals.of_implementation, results))


def _prepare_references(
    slot: Slot, cases: Sequence[Case], folder: Path, brief: bool, only: str
) -> dict[str, list[Case]]:
    """Returns, by implementation, its cases at other shapes to call before this one."""
    case, others = cases[0], dict[str, list[Case]]()

    def on_cpu(reason: str) -> bool:
        """Without a reason to, it leaves an oracle that is meant for the card."""
        with slot.host_child(services.Oracle, case, folder) as child:
            child.allow(slot.setup_seconds)
            with slot.phases.during(Phase.CHECKING):
                child.service.require_memory(len(cases))
                here = bool(reason) or not (slot.card and child.service.on_card())
                cache = _cache(slot, case)
                if here and (outcome := child.service.prepare(brief, only, cache, reason)):
                    _log.info("the references of %s are %s", case.label, outcome)
                others.update(child.service.other_shapes(cases))
        return here

    if on_cpu(""):
        return others
    try:
        with slot.case_child(services.Oracle, case, folder) as child:
            child.allow(slot.setup_seconds)
            with slot.phases.during(Phase.CHECKING):
                reason = child.service.prepare_on_card(brief, only)
    except ChildError as error:
        reason = str(error).partition("\n")[0]
    if reason:
        _log.info("the oracle of %s runs on the CPU: %s", case.label, reason)
        on_cpu(reason)
    return others


def _check_and_confirm(slot: Slot, case: Case, folder: Path) -> tuple[Result, str]:
    return confirmed(
        slot,
        lambda: _check_one(slot, case, folder, trace=True),
        lambda result: result.message if result.finding else "",
    )


def _cache(slot: Slot, case: Case) -> tuple[Path, int] | None:
    """A drawn case seldom comes again."""
    if case.choices is not None or not slot.settings.reference_cache:
        return None
    return workspaces.cache().with_name("references"), slot.settings.reference_cache


def _check_one(slot: Slot, case: Case, folder: Path, trace: bool) -> Result:
    result = None
    try:
        with (
            slot.case_child(services.Check, case, folder) as child,
            slot.phases.during(Phase.CHECKING),
        ):
            result = replace(child.service.run(), log=child.log)
            if result.status is Status.WRONG and child.service.wrote_astray():
                child.unsound = "the case wrote outside its tensors"
            if trace and result.status is not Status.ERROR:
                result = child.service.traced(result)
                slot.preloads[case.id] = child.service.slow_imports()
            return result
    except ChildError as error:  # what ran is only a detail of a wrong result
        return result if result and not result.status.timed else error.failure.of(case)


def _with_smallest(slot: Slot, failure: Result, known: bool) -> Result:
    """With `known`, shrinking stays clear of the cases that are marked as known defects."""
    found, (only, *_) = {failure.case.choices: failure.case}, failure.step or ["normal"]
    with slot.file_child(common.Discovery, failure.case.file) as sampler:

        def fails(choices: Choices) -> Choices | None:
            try:
                case = sampler.service.redrawn(failure.case, choices)
            except ChildError:  # the sampler refuses these draws
                return None
            if case.skip or case.error or (known and (case.known or case.accepted)):
                return None
            with slot.folder() as folder:
                (result,) = _check(slot, [case], folder, only=only)
            found[case.choices] = case
            return case.choices if result.status is failure.status else None

        smallest = found[shrink(failure.case.choices or (), fails)]
    with slot.folder() as folder:
        (result,) = _check(slot, [smallest], folder)  # in full, as `benchsys repro` will
    return replace(failure, shrunk=Shrunk(smallest.id, smallest.params, result.message))

"""Checking and timing the implementations of a kernel at one point."""

import functools
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from benchsys.check.shrink import Choices, shrink
from benchsys.spec.case import Case
from benchsys.spec.result import Result, Shrunk, Status
from benchsys.worker.child import Child, ChildError
from benchsys.worker.messages import Point
from benchsys.worker.phases import Phase
from benchsys.worker.rounds import alternate, with_timings
from benchsys.worker.slot import SETUP_SECONDS, Slot


def run_kernels(slot: Slot, point: Point) -> list[Result]:
    with slot.folder() as folder:
        results = check(slot, point.cases, folder, brief=point.brief)
        timed = [r.case for r in results if r.status.timed and r.case.choices is None]
        if timed and slot.settings.effort:
            starters = {
                case.impl: functools.partial(_child, slot, "Timing", case, folder) for case in timed
            }
            timings = alternate(slot, starters, timed[0].baseline, slot.settings.effort)
            results = [with_timings(result, timings) for result in results]
    return [
        _with_smallest(slot, result, point.known)
        if result.finding
        and result.case.choices is not None
        and result.status is not Status.TIMEOUT  # each attempt would take the whole time-out
        and (result.case.impl, result.status) not in point.shrunk_enough
        else result
        for result in results
    ]


def write_script(slot: Slot, item: tuple[Result, Path]) -> str:
    """Write a script that repeats a failure without benchsys. Returns what prevented it, if any."""
    failure, target = item
    try:
        with slot.folder() as folder, _child(slot, "Check", failure.case, folder) as child:
            child.allow(max(slot.settings.timeout, SETUP_SECONDS))
            child.call("write_script", failure, target)
    except ChildError as error:
        return error.message
    return ""


def _child(slot: Slot, service: str, case: Case, folder: Path) -> AbstractContextManager[Child]:
    return slot.case_child(f"kernel_services:{service}", case, folder)


def check(
    slot: Slot, cases: Sequence[Case], folder: Path, brief: bool = False, like: Result | None = None
) -> list[Result]:
    """`like` is a failure to look for: only the kind of input that it showed on is tried."""
    try:
        with _child(slot, "Oracle", cases[0], folder) as child:
            child.allow(max(slot.settings.timeout, SETUP_SECONDS))
            with slot.phases.during(Phase.CHECKING):
                child.call("prepare", len(cases), brief, like.message if like else "")
    except ChildError as error:  # the oracle's fault is no verdict on any implementation
        skipped = error.status is Status.SKIPPED
        status = error.status if skipped or error.status is Status.TIMEOUT else Status.ERROR
        message = error.message if skipped else f"no reference to judge by: {error.message}"
        return [Result(case.unmarked(), status, message, log=error.log) for case in cases]
    return [_check_one(slot, case, folder, trace=like is None) for case in cases]


def shares_oracle(slot: Slot, case: Case, folder: Path) -> bool:
    """Whether the case can be checked against what another revision's oracle left in the folder."""
    try:
        with _child(slot, "Oracle", case, folder) as child:
            return bool(child.call("suited"))
    except ChildError:
        return False


def _check_one(slot: Slot, case: Case, folder: Path, trace: bool) -> Result:
    result = None
    try:
        with _child(slot, "Check", case, folder) as child, slot.phases.during(Phase.CHECKING):
            result = replace(child.call("run"), log=child.log)
            if trace and result.status is not Status.ERROR:
                result = child.call("traced", result)
                slot.learn_from(child, case)
    except ChildError as error:
        if result is None or result.status.timed:  # what ran is only a detail of a wrong result
            result = Result(case, error.status, error.message, log=error.log)
    assert result is not None
    return result


def _with_smallest(slot: Slot, failure: Result, known: bool) -> Result:
    """With `known`, shrinking stays clear of the cases that are marked as known defects."""
    found = {failure.case.choices: failure.case}
    with slot.child("services:Redraw", slot.path_of(failure.case.file), failure.case) as sampler:

        def fails(choices: Choices) -> Choices | None:
            try:
                case: Case = sampler.call("case_for", choices)
            except ChildError:
                return None
            if case.skip or case.error or (known and (case.known or case.accepted)):
                return None
            with slot.folder() as folder:
                (result,) = check(slot, [case], folder, like=failure)
            found[case.choices] = case
            return case.choices if result.status is failure.status else None

        smallest = found[shrink(failure.case.choices or (), fails)]
    with slot.folder() as folder:
        (result,) = check(slot, [smallest], folder)  # in full, as `benchsys repro` will
    return replace(failure, shrunk=Shrunk(smallest.id, smallest.params, result.message))

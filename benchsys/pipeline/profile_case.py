"""Profiling one case, or two implementations at one point, here and without Ray."""

from dataclasses import dataclass, replace

from benchsys.cluster.local_pool import local_pool
from benchsys.errors import UnfinishedError, UsageError
from benchsys.kinds.registry import KINDS
from benchsys.pipeline.discovery import Listings, discover_all
from benchsys.pipeline.on_worker import PointTask
from benchsys.pipeline.plan import Entry, make_plan, refuse_empty
from benchsys.pipeline.point import Measured, run_point
from benchsys.pipeline.runner import AbandonedError, Steps
from benchsys.pipeline.sweep import Sweep
from benchsys.spec.case import Case
from benchsys.spec.causes import Explanation
from benchsys.spec.comparison import HEAD
from benchsys.spec.result import Result, Status
from benchsys.spec.selection import is_id, matcher
from benchsys.worker.schedules import MIN_ROUNDS, Effort

_EFFORT = Effort(MIN_ROUNDS, 0.05)  # the rounds only tell roughly what is to be explained
_SECONDS = 3.0
_LISTED = 12


@dataclass(frozen=True)
class Profiled:
    results: list[Result]
    """One, or the base's and the head's."""
    explanations: dict[str, Explanation]
    """By metric. It is empty if a case was not right enough to be timed."""

    @property
    def exit_code(self) -> int:
        if any(result.finding for result in self.results):
            return 1
        return 0 if any(found.traces for found in self.explanations.values()) else 3


def profile_case(sweep: Sweep, name: str, against: str | None) -> Profiled:
    """`name` is a case's id, the start of one, or an expression as for `-k`."""
    with local_pool() as pool:
        sweep.connect(pool, timed=True)
        entry = _chosen(sweep, name, against)
        if reason := KINDS[entry.cases[0].kind].not_profiled:
            raise UsageError(f"{entry.cases[0].label} has no profile: {reason}")
        task = PointTask(entry.cases, effort=_EFFORT, profile_seconds=_SECONDS)

        def steps() -> Steps[list[Measured]]:
            try:
                found = yield from run_point(sweep.runner, entry.hardware, task)
            except AbandonedError as error:
                raise UnfinishedError(f"nothing was profiled: {error.reason}") from None
            return [found[HEAD, case.impl] for case in entry.cases]

        sides = [*sweep.runner.run([steps()])]
    results = [sweep.runner.stamped(side.result) for side in sides]
    timed = all(result.samples for result in results)
    return Profiled(results, dict(sides[-1].explanations) if timed else {})


def _chosen(sweep: Sweep, name: str, against: str | None) -> Entry:
    """With one case, or with the base's and then the head's."""
    matches, request = matcher(name), sweep.options.request(sweep.project.settings)
    request = replace(request, random=0, suite=None if is_id(name) else request.suite)
    listings = discover_all(sweep.runner.scheduler, sweep.files, request)

    def wanted(case: Case) -> bool:
        return matches(case) or (is_id(name) and case.id.startswith(name))

    plan = make_plan(listings, sweep.runner.active, wanted)
    refuse_empty(plan, listings, request, [name])
    if not plan.entries:
        result = next(result for result in plan.settled if not result.case.is_file)
        error = UnfinishedError if result.status is Status.SKIPPED else UsageError
        raise error(f"{result.case.label} cannot be run: {result.message}")
    every = [case for entry in plan.entries for case in entry.cases]
    cases = [case for case in every if case.impl != against]
    if not cases:
        raise UsageError(f"--against {against} names the implementation that {name!r} selects")
    points = [entry for entry in plan.entries if any(case in cases for case in entry.cases)]
    if len(points) > 1 or len(cases) > (1 if against else 2):
        listed = [f"  {case.id}  {case.label}" for case in cases[:_LISTED]]
        heading = f"{name!r} selects {len(cases):,} cases; name one by its id, or add words:"
        raise UsageError("\n".join([heading, *listed, *["  ..."] * (len(cases) > _LISTED)]))
    if against:
        cases.insert(0, _sibling(sweep, listings, cases[0], against))
    else:
        cases.sort(key=lambda case: case.impl != case.baseline)
    return Entry(points[0].hardware, tuple(cases))


def _sibling(sweep: Sweep, listings: Listings, case: Case, impl: str) -> Case:
    plan = make_plan(listings, sweep.runner.active, lambda other: other.point == case.point)
    others = {other.impl: other for entry in plan.entries for other in entry.cases}
    if impl not in others:
        raise UsageError(
            f"--against: no implementation {impl!r} runs beside {case.label}; "
            f"those that do are {', '.join(others)}"
        )
    return others[impl]

"""Deciding which of the listed cases run where."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from benchsys.cluster.active_nodes import ActiveNodes
from benchsys.cluster.nodes import HardwareClass
from benchsys.errors import UsageError
from benchsys.pipeline.discovery import NOWHERE, Listings
from benchsys.spec.case import FILE, Case
from benchsys.spec.grid import MAX_CASES
from benchsys.spec.request import Request
from benchsys.spec.result import Cause, Result, Status
from benchsys.spec.selection import Matcher


@dataclass(frozen=True, slots=True)
class Entry:
    """A point to run on one hardware class."""

    hardware: HardwareClass
    cases: tuple[Case, ...]
    companions: tuple[Case, ...] = ()
    """The baseline, if it was not selected: it is timed for the speed-ups, and not reported."""


@dataclass
class Plan:
    entries: list[Entry] = field(default_factory=list)
    settled: list[Result] = field(default_factory=list)
    """Cases that need no worker: they are skipped, or could not be declared."""
    order: dict[str, int] = field(default_factory=dict)
    """Each case's position in its job file, for reports."""

    @property
    def size(self) -> int:
        return len(self.settled) + sum(len(entry.cases) for entry in self.entries)

    def without(self, results: Iterable[Result]) -> "Plan":
        """What is left to do. A baseline that is done is still timed beside the others."""
        done = {(result.case.id, result.hardware) for result in results}
        if not done:
            return self
        left = Plan(settled=[r for r in self.settled if (r.case.id, r.hardware) not in done])
        for entry in self.entries:
            cases = tuple(c for c in entry.cases if (c.id, entry.hardware.name) not in done)
            base = [c for c in entry.cases if c.impl == c.baseline and c not in cases]
            if cases:
                left.entries.append(Entry(entry.hardware, cases, (*entry.companions, *base)))
        return left


def make_plan(listings: Listings, active: ActiveNodes, wanted: Matcher) -> Plan:
    plan = Plan()
    served = {hardware.device for hardware in listings}
    for hardware, found in listings.items():
        points: dict[str, dict[str, Case]] = defaultdict(dict)
        for case in (case for listing in found.values() for case in listing.cases):
            unseen = case.id not in plan.order
            plan.order.setdefault(case.id, len(plan.order))
            if case.device == hardware.device:
                points[case.point].setdefault(case.impl, case)
            elif case.device not in served and unseen and case.choices is None and wanted(case):
                reason = active.placement.why_none(case.device, active.nodes.values())
                plan.settled.append(Result(case, Status.SKIPPED, reason, hardware=NOWHERE))
        cores = max((node.cores for node in active.classes.get(hardware, ())), default=1)
        for cases in points.values():
            _add_point(plan, hardware, cases, cores, wanted)
    plan.settled += _broken_files(listings)
    if plan.size > MAX_CASES:
        raise UsageError(f"the run has {plan.size:,} cases; the limit is {MAX_CASES:,}")
    return plan


def _add_point(
    plan: Plan,
    hardware: HardwareClass,
    cases: Mapping[str, Case],
    cores: int,
    wanted: Matcher,
) -> None:
    runnable = []
    for case in cases.values():
        if not wanted(case):
            continue
        too_wide = f"needs {case.threads} cores; no node has more than {cores}"
        if case.error:
            plan.settled.append(_not_loaded(case, case.error, hardware))
        elif reason := case.skip or (too_wide if case.threads > cores else ""):
            plan.settled.append(Result(case, Status.SKIPPED, reason, hardware=hardware.name))
        else:
            runnable.append(case)
    if runnable:
        base = cases.get(runnable[0].baseline)
        usable = base and base not in runnable and not (base.skip or base.error or base.choices)
        plan.entries.append(Entry(hardware, tuple(runnable), (base,) if base and usable else ()))


def _not_loaded(case: Case, message: str, hardware: HardwareClass) -> Result:
    if case.drawn_sizes:
        return Result(case, Status.SKIPPED, message, cause=Cause.REFUSED, hardware=hardware.name)
    return Result(case, Status.ERROR, message, cause=Cause.NOT_LOADED, hardware=hardware.name)


def _broken_files(listings: Listings) -> Iterator[Result]:
    """A file need not import on a class for which, as seen elsewhere, it has no case."""
    for position, (hardware, found) in enumerate(listings.items()):
        for file, listing in found.items():
            elsewhere = [other[file] for other in listings.values() if not other[file].error]
            needed = any(
                case.device == hardware.device for seen in elsewhere for case in seen.cases
            )
            if listing.error and (needed or not (elsewhere or position)):
                case = Case(file=file, job=file, kind=FILE)
                yield _not_loaded(case, listing.error, hardware)


def nothing_to_draw(listings: Listings, wanted: Matcher) -> str:
    """A sentence on the selected jobs that get no random case, if there are any."""
    names: dict[str, None] = {}
    for listing in (listing for found in listings.values() for listing in found.values()):
        for job in listing.undrawn:
            own = [case for case in listing.cases if case.job == job]
            if any(map(wanted, own or [Case(file=listing.file, job=job)])):
                names[job] = None
    if not names:
        return ""
    return (
        f"nothing to draw for {', '.join(names)}: no integer parameter decides the shapes of the "
        "inputs; put the sizes in the grid, or give a sampler"
    )


def refuse_empty(plan: Plan, listings: Listings, request: Request, select: Sequence[str]) -> None:
    """Having nothing to run is bad input, and broken files are then the likeliest cause."""
    every = [listing for found in listings.values() for listing in found.values()]
    cases = [case for listing in every for case in listing.cases]
    unknown = set(request.overrides).difference(*(case.params for case in cases))
    if cases and unknown:
        raise UsageError(f"--set: no job in the suite has a parameter {min(unknown)!r}")
    if plan.entries or any(not result.case.is_file for result in plan.settled):
        return
    causes = [f"{result.case.file}: {result.message}" for result in plan.settled]
    files = ", ".join(list(dict.fromkeys(listing.file for listing in every))[:5])
    suites = sorted({suite for listing in every for suite in listing.suites})
    if cases:
        jobs = ", ".join(list(dict.fromkeys(case.job for case in cases))[:30])
        causes.append(f"no case matches -k {' -k '.join(map(repr, select))}; the jobs are {jobs}")
    elif suites:
        causes.append(f"no case in the suite {request.suite!r}; the jobs have {', '.join(suites)}")
    raise UsageError("\n".join(causes) or f"no job is declared in {files}")

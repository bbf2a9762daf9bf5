"""A sweep: find the cases, run them on a pool, and hand each result on as it arrives."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

from benchsys.cluster.pool import Pool
from benchsys.errors import MachineError, UnfinishedError, UsageError
from benchsys.pipeline.compile_budget import CompileBudget
from benchsys.pipeline.discovery import discover_all
from benchsys.pipeline.options import Options
from benchsys.pipeline.plan import Plan, make_plan, nothing_to_draw, refuse_empty
from benchsys.pipeline.roofline import Roofline
from benchsys.pipeline.runner import Observer, Runner
from benchsys.revisions import snapshots
from benchsys.revisions.checkouts import Revision, check_out
from benchsys.revisions.exporting import ExportError, Gap
from benchsys.revisions.git import GitError
from benchsys.revisions.job_files import job_files
from benchsys.revisions.provenance import edits, provenance
from benchsys.revisions.snapshots import Snapshot
from benchsys.settings import Project
from benchsys.spec.compilation import PastTimes
from benchsys.spec.result import Commit, LastResult, Outcome, Result, Run, Status
from benchsys.spec.roofline import Limits, LimitsKey
from benchsys.spec.selection import any_of
from benchsys.worker.messages import Workspace

_EDITS = "edits"


class Sweep:
    """Bad input is refused on construction, before any pool is started."""

    def __init__(
        self, project: Project, options: Options, observer: Observer, past: Commit | None = None
    ) -> None:
        """`past` is a commit to run in place of the working tree."""
        self.project, self.options, self.observer, self._past = project, options, observer, past
        self.files = [] if past else list(options.files) or job_files(project, options.paths)
        self._selected = any_of(options.select)
        self.unattended = False
        """Whether job files that all fail to import are a result to store, and not bad input."""
        self.limits: dict[LimitsKey, Limits] = {}
        """The hardware's, as far as they are known. Running adds those that its results need."""
        self.run = Run(
            project=project.settings.project,
            suite=options.suite_in(project.settings),
            seed=options.seed,
            options=asdict(replace(options, files=tuple(self.files))),
            commit=past,
        )
        self._snapshot = Snapshot(Workspace(root=str(project.root)))
        self._gaps = frozenset[Gap]()

    def resume(self, run: Run) -> None:
        """Go on with a stored run, which is refused unless the working tree still has its code."""
        root = self.project.root
        _require_same_code(run, provenance(root), edits(root, self.files))
        self.run = run

    def connect(
        self, pool: Pool, timed: bool = False, withheld: Sequence[str] = (), stored: bool = False
    ) -> None:
        """Probe the pool's nodes and send them the code. `withheld` is what they must not see.

        What is to be `stored` runs from a snapshot, so that it is the code of the run's commit.
        """
        withheld = [*withheld, *self.project.secrets]
        if self._past:
            self.workspace = self._check_out(self._past, pool, withheld)
        elif stored or pool.can_grow or self.project.settings.build:
            self.workspace = self._take_snapshot(pool, withheld)
        else:
            self.workspace = self._snapshot.workspace
            try:
                self.run = replace(self.run, **provenance(self.project.root))
            except GitError as error:
                self.observer.warn(f"the commit is unknown: {error}")
        self.runner = Runner(self.project, self.options, pool, self.observer, timed=timed)
        self.runner.use(self.options, self.workspace)
        self._devices = {hardware.device for hardware in self.runner.active.classes}

    def disconnect(self, pool: Pool) -> None:
        pool.withdraw(self.workspace.digest)
        try:
            self._snapshot.hand_back()
        except OSError as error:
            self.observer.warn(f"files that the jobs made stay in the snapshot: {error}")

    def _take_snapshot(self, pool: Pool, withheld: Sequence[str]) -> Workspace:
        taken = snapshots.take(self.project, self.files, pool.can_grow, withheld)
        if self.run.id is None:
            options = self.run.options | {_EDITS: taken.edits}
            self.run = replace(self.run, options=options, **taken.origin)
        else:
            _require_same_code(self.run, taken.origin, taken.edits)
        for warning in taken.warnings:
            self.observer.warn(warning)
        if taken.archive:
            pool.ship(taken.workspace.digest, taken.archive)
        self._snapshot = replace(taken, archive=b"")
        return taken.workspace

    def _check_out(self, commit: Commit, pool: Pool, withheld: Sequence[str]) -> Workspace:
        checkout = check_out(self.project, Revision.at(commit), self.options.paths, True, withheld)
        pool.ship(checkout.workspace.digest, checkout.archive)
        for warning in checkout.warnings:
            self.observer.warn(warning)
        self.files, self._gaps = checkout.files, checkout.gaps
        self.run = replace(self.run, options=self.run.options | {"files": self.files})
        return checkout.workspace

    def plan(self) -> Plan:
        request = self.options.request(self.project.settings)
        past = self.workspace if self._past else None  # it may not build
        listings = discover_all(self.runner.scheduler, self.files, request, past, self._selected)
        plan = make_plan(listings, self.runner.active, self._selected)
        if note := nothing_to_draw(listings, self._selected):
            self.observer.note(note)
        if self._gaps and (failed := [result for result in plan.settled if result.finding]):
            cause = f"{failed[0].case.file} does not load: {failed[0].message}"
            raise ExportError(f"it lacks {min(gap.message for gap in self._gaps)}; and {cause}")
        if not (self.unattended and plan.settled):
            refuse_empty(plan, listings, request, self.options.select)
        self.run = replace(self.run, planned=plan.size)
        return plan

    def execute(
        self,
        plan: Plan,
        earlier: Iterable[Result] = (),
        last_results: Mapping[tuple[str, str], LastResult] | None = None,
        keep: Callable[[Result], None] = lambda result: None,
        thorough: bool = False,
        compile_times: Mapping[tuple[str, str], PastTimes] | None = None,
    ) -> Outcome:
        """An interruption ends it with what has finished. `earlier` are a resumed run's results."""
        from benchsys.pipeline.sweep_points import SweepPoints  # with scipy, which `list` can spare

        runner, results = self.runner, list(earlier)
        planned = {(case.id, entry.hardware.name) for entry in plan.entries for case in entry.cases}
        seconds = 60 * self.project.settings.compile_minutes
        budget = CompileBudget(seconds, compile_times or {}, planned)
        roofline = Roofline(runner, self.limits)
        points = SweepPoints(runner, last_results or {}, thorough, budget, roofline)
        self.observer.begin(self.run, len(results))
        try:
            for result in map(runner.stamped, points.run(plan.without(results))):
                self._snapshot.require_unchanged()
                if self._gaps and result.finding and result.status is Status.ERROR:
                    raise ExportError(f"{result.case.label} fails, and the commit lacks files")
                results.append(result)
                keep(result)
                self.observer.result(result)
            problems = self._missing_pools() if runner.timed else []
            if points.stranded:
                problems.append(f"{points.stranded:,} cases were left without a node")
            state = "incomplete" if problems else "finished"
        except (KeyboardInterrupt, MachineError) as error:
            problems, state = runner.interrupted_by(error), "interrupted"
        except UnfinishedError as error:
            problems, state = [str(error)], "incomplete"
        results.sort(key=lambda result: (plan.order.get(result.case.id, -1), result.hardware))
        run = replace(self.run, state=state, finished=datetime.now(UTC))
        return Outcome(
            run, results, dict(runner.active.facts), [*runner.active.problems, *problems]
        )

    def _missing_pools(self) -> list[str]:
        placement = self.runner.active.placement
        return [
            f"the required pool {device} is missing: {placement.why_none(device)}"
            for device, pool in self.project.settings.pools.items()
            if pool.required and device not in self._devices
        ]


def _require_same_code(run: Run, origin: Mapping[str, Any], edited: str) -> None:
    """A backfill's run has no record of edits, and nor has one of an earlier release."""
    before, now = (c.short if c else "no commit" for c in (run.commit, origin.get("commit")))
    if before != now:
        raise UsageError(f"run {run.id} measured {before}, but the project is now at {now}")
    if origin.get("dirty") and not run.dirty:
        raise UsageError(
            f"run {run.id} measured {before} as it was committed, but the working tree now has "
            "changes: put them aside with `git stash --include-untracked`, or start a new run"
        )
    if run.dirty != origin.get("dirty", False) or run.options.get(_EDITS, edited) != edited:
        raise UsageError(
            f"the code has changed since run {run.id} began: undo that, or start a new run"
        )

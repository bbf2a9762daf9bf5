"""Comparing revisions on a pool: shipping, building and listing each, then pairing their cases."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from benchsys.cluster.pool import Pool
from benchsys.errors import UnfinishedError
from benchsys.pipeline.discovery import Listings, discover_all
from benchsys.pipeline.duels import Duels
from benchsys.pipeline.interpreters import facts_under
from benchsys.pipeline.options import Options
from benchsys.pipeline.pairing import Match, matches
from benchsys.pipeline.plan import Plan, make_plan
from benchsys.pipeline.steps import AbandonedError, Steps, follow
from benchsys.pipeline.summary import storable
from benchsys.pipeline.sweep import Observer, connected
from benchsys.pipeline.verdicts import Measured, rows_for
from benchsys.revisions.checkouts import Revision, check_out
from benchsys.revisions.provenance import provenance
from benchsys.settings import Project
from benchsys.spec.case import Case, fingerprint
from benchsys.spec.comparison import BASE, HEAD, Comparison, Row, Verdict
from benchsys.spec.request import Request
from benchsys.spec.result import Result, Run, Status
from benchsys.stats.sequential import StoppingRule
from benchsys.worker.messages import Progress, Workspace
from benchsys.worker.tasks import BuildError

_BUILD = Case(file="build", job="build", kind="file")


@dataclass(frozen=True)
class Side:
    revision: Revision
    workspace: Workspace
    borrowed: bool
    nodes: dict[str, dict[str, Any]]
    warnings: list[str]
    listings: Listings = field(default_factory=dict)
    plan: Plan = field(default_factory=Plan)
    unbuilt: str = ""
    """Why the revision cannot run at all."""


@dataclass(frozen=True, kw_only=True)
class Terms:
    wanted: Callable[[Match], bool]
    purpose: str = "compare"
    threshold: Callable[[Match], float | None] = lambda match: None
    """In place of the job's and the project's."""
    timed: Callable[[Match], bool] = lambda match: True
    priority: Callable[[Match], float] = lambda match: 0.0
    deadline: float = math.inf
    """By `time.monotonic`. No case is started after it."""


class Arena:
    def __init__(
        self,
        project: Project,
        options: Options,
        pool: Pool,
        observer: Observer,
        withheld: Sequence[str] = (),
    ) -> None:
        self.project, self.options = project, options
        self._observer, self._withheld = observer, withheld
        self.scheduler = connected(project, options, pool, observer)
        self.active = self.scheduler.active

    def use(self, options: Options) -> None:
        """Other cases or another seed from now on, on the same nodes."""
        self.options = options
        self.scheduler.settings = options.task_settings(
            self.project.settings, Workspace(root="/"), False
        )

    def side(
        self,
        revision: Revision,
        request: Request,
        paths: Sequence[str],
        borrow: bool = True,
        confined: bool = True,
    ) -> Side:
        """A side that is not `confined` may import the project as its interpreter has it."""
        checkout = check_out(self.project, revision, paths, borrow, self._withheld)
        self.active.pool.ship(checkout.workspace.digest, checkout.archive)
        workspace, nodes = checkout.workspace, self.active.facts
        if revision.python:
            nodes = facts_under(self.scheduler, revision.python)
            packages = fingerprint([facts["packages"] for facts in nodes.values()])
            workspace = replace(workspace, packages=packages)
        workspace = workspace if confined else replace(workspace, origins=())
        side = Side(revision, workspace, checkout.borrowed, nodes, checkout.warnings)
        try:
            listings = discover_all(self.scheduler, checkout.files, request, workspace)
        except BuildError as error:
            return replace(side, unbuilt=str(error))
        plan = make_plan(listings, self.active, lambda case: True)
        return replace(side, listings=listings, plan=plan)

    def compare(self, base: Side, head: Side, terms: Terms) -> Comparison:
        """Ctrl-C ends it early, with what has finished."""
        chosen = [match for match in matches(base.plan, head.plan) if terms.wanted(match)]
        runs = [self._run(side, len(chosen)) for side in (base, head)]
        problems = [*dict.fromkeys([*base.warnings, *head.warnings])]
        found: dict[int, Measured] = {}
        state = "finished"
        if head.unbuilt:
            chosen = []
        else:
            self._observer.begin(runs[1], 0)
            try:
                for position, measured in self._measure(base, head, chosen, terms, problems):
                    found[position] = measured
                    if result := measured.head or measured.base:
                        self._observer.result(result)
            except KeyboardInterrupt:
                state = "interrupted"
            except UnfinishedError as error:
                problems.append(str(error))
        rows = [
            row
            for position, measured in sorted(found.items())
            for row in rows_for(self._stamped(measured), self._threshold(chosen[position], terms))
        ]
        if head.unbuilt:
            failed = [
                Result(_BUILD, Status.ERROR, s.unbuilt) if s.unbuilt else None for s in (base, head)
            ]
            rows = rows_for(self._stamped(Measured(failed[0], failed[1])), 0.0)
        if base.unbuilt:
            problems.append(f"nothing could be compared, since on the base {base.unbuilt}")
            rows = [_without_base(row) for row in rows]
        if state == "finished" and (base.unbuilt or len(found) < len(chosen)):
            state = "incomplete"
        ended = [replace(run, state=state, finished=datetime.now(UTC)) for run in runs]
        return Comparison(
            base=ended[0],
            head=ended[1],
            rows=rows,
            nodes={BASE: dict(base.nodes), HEAD: dict(head.nodes)},
            problems=[*self.active.problems, *dict.fromkeys(problems)],
            purpose=terms.purpose,
        )

    def _measure(
        self, base: Side, head: Side, chosen: Sequence[Match], terms: Terms, problems: list[str]
    ) -> Iterator[tuple[int, Measured]]:
        timed = {
            position
            for position, match in enumerate(chosen)
            if isinstance(match.base, Case) and match.case.choices is None and terms.timed(match)
        }
        points: dict[tuple[str, str], list[int]] = defaultdict(list)
        for position, match in enumerate(chosen):
            if isinstance(match.head, Case):
                points[match.hardware, match.case.point].append(position)
            else:
                yield position, Measured(*match.settled())
        duels = Duels(
            self.active,
            None if base.unbuilt else base.workspace,
            head.workspace,
            self.options.shards,
        )

        def rule(position: int) -> StoppingRule | None:  # each case may have a backward pass too
            threshold = self._threshold(chosen[position], terms)
            return StoppingRule(threshold, 2 * len(timed)) if position in timed else None

        def steps(positions: list[int]) -> Steps[list[tuple[int, Measured]]]:
            try:
                found = yield from duels.steps([(chosen[p], rule(p)) for p in positions])
            except AbandonedError as error:
                problems.append(f"{chosen[positions[0]].case.job} was not compared: {error.reason}")
                return []
            return list(zip(positions, found, strict=True))

        order = sorted(
            points.values(), key=lambda own: -max(terms.priority(chosen[p]) for p in own)
        )
        for event in follow(self.scheduler, map(steps, order)):
            if time.monotonic() >= terms.deadline:
                self.scheduler.drop_waiting()
            if isinstance(event, Progress):
                self._observer.progress(event)
            else:
                yield event

    def _threshold(self, match: Match, terms: Terms) -> float:
        return terms.threshold(match) or match.case.threshold or self.project.settings.threshold

    def _stamped(self, measured: Measured) -> Measured:
        base, head = (
            result and storable(replace(result, seed=self.options.seed))
            for result in (measured.base, measured.head)
        )
        return replace(measured, base=base, head=head)

    def _run(self, side: Side, planned: int) -> Run:
        revision, settings = side.revision, self.project.settings
        origin = provenance(self.project.root)
        if revision.commit:
            origin = {"commit": revision.commit, "pull_request": origin["pull_request"]}
        named = {"revision": revision.name, "python": revision.python}
        return Run(
            kind="comparison",
            project=settings.project,
            suite=self.options.suite_in(settings),
            seed=self.options.seed,
            options=asdict(self.options) | named,
            planned=planned,
            **origin,
        )


def _without_base(row: Row) -> Row:
    """A case is not new just because the base could not say what it holds."""
    if row.verdict is not Verdict.NEW:
        return row
    return replace(row, verdict=Verdict.INCONCLUSIVE, message="the base does not build")

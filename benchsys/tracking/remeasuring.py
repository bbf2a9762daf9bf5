"""Measuring stored benchmarks again, at any two commits."""

import contextlib
import math
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from benchsys.cluster.connect import pool_at
from benchsys.devices.cpu import CPU
from benchsys.pipeline.comparison import Scope, compare
from benchsys.pipeline.options import Options
from benchsys.pipeline.pairing import Match, identity
from benchsys.pipeline.runner import Observer, Runner
from benchsys.pipeline.sides import Side, load_side
from benchsys.pipeline.stored import options_of
from benchsys.revisions.checkouts import Revision
from benchsys.revisions.git import Repository
from benchsys.settings import Project
from benchsys.spec.alert import Benchmark
from benchsys.spec.case import IN_SESSION, Case, fingerprint
from benchsys.spec.comparison import Comparison, Row
from benchsys.spec.loading import BUILTIN
from benchsys.spec.result import Commit
from benchsys.store import comparisons, reading, renames
from benchsys.store.database import Database

Key = tuple[str, str]
"""A benchmark: its hardware class and its identity."""
_SIDES_KEPT = 4


@dataclass(frozen=True)
class Question:
    """What is wanted of one benchmark."""

    priority: float = 0.0
    timed: bool = True
    threshold: float | None = None
    compile_times: bool = False


class Remeasurer(contextlib.ExitStack):
    """The pool is started by the first measurement, since many nights need none."""

    def __init__(
        self,
        project: Project,
        database: Database,
        address: str | None,
        placing: Options,
        observer: Observer,
    ) -> None:
        super().__init__()
        self.project, self.database, self.observer = project, database, observer
        self.repository = Repository(project.root)
        self.address, self.placing = address, placing
        self._runner: Runner | None = None
        self._sides: OrderedDict[str, Side] = OrderedDict()
        self._names = renames.known(database, project.settings.project)

    @property
    def runner(self) -> Runner:
        if self._runner is None:
            pool = self.enter_context(pool_at(self.address, embedded=False))
            withheld = self.database.secrets
            self._runner = Runner(self.project, self.placing, pool, self.observer, withheld)
        return self._runner

    def has(self, benchmark: Benchmark) -> bool:
        """Whether a node can run it, once the cluster has been asked for its device."""
        active, device = self.runner.active, benchmark.case.device
        if not active.serves(device) and self.runner.scheduler.provide(device):
            self._sides.clear()  # they were listed without that node
        return any(found.name == benchmark.hardware for found in active.classes)

    def key(self, case: Case, hardware: str) -> Key:
        if case.timer == IN_SESSION:  # it is measured again like any other test
            case = replace(case, timer=CPU.timer())
        return hardware, identity(case, self._names.get(case.job, case.job))

    def rows(self, comparison: Comparison) -> dict[Key, list[Row]]:
        found: dict[Key, list[Row]] = {}
        for row in comparison.rows:
            found.setdefault(self.key(row.result.case, row.result.hardware), []).append(row)
        return found

    def options_like(self, run_id: int) -> Options:
        """A run's cases and seed, whichever folder it was started from."""
        run = reading.run(self.database, self.project.settings.project, run_id)
        stored = options_of(run)
        files = (
            BUILTIN if f.startswith(f"{BUILTIN}.") else self.project.root / f for f in stored.files
        )
        paths = tuple(dict.fromkeys(map(str, files))) if stored.paths else ()
        timeout = self.placing.timeout or stored.timeout
        return replace(stored, paths=paths, suite=run.suite, random=0, timeout=timeout)

    def compare(
        self,
        commits: Sequence[Commit],
        options: Options,
        questions: Mapping[Key, Question],
        purpose: str,
        deadline: float = math.inf,
        explains: bool = False,
        save: bool = True,
    ) -> Comparison:
        def asked(match: Match) -> Question:
            return questions[self.key(match.case, match.hardware)]

        self.runner.use(options)
        base, head = (self.side(commit, options) for commit in commits)
        scope = Scope(
            wanted=lambda match: self.key(match.case, match.hardware) in questions,
            purpose=purpose,
            explains=explains,
            threshold=lambda match: asked(match).threshold,
            timed=lambda match: asked(match).timed,
            compile_times=lambda match: asked(match).compile_times,
            priority=lambda match: asked(match).priority,
            deadline=deadline,
        )
        comparison = compare(self.runner, base, head, scope)
        if comparison.head.state == "interrupted":
            raise self.runner.interruption
        return comparisons.save(self.database, comparison) if save else comparison

    def side(self, commit: Commit, options: Options) -> Side:
        request = options.request(self.project.settings)
        name = fingerprint(commit.sha, options.paths, vars(replace(request, seed=0)))
        if name not in self._sides:
            self._sides[name] = load_side(self.runner, Revision.at(commit), request, options.paths)
        self._sides.move_to_end(name)
        while len(self._sides) > _SIDES_KEPT:
            digest = self._sides.popitem(last=False)[1].workspace.digest
            if all(side.workspace.digest != digest for side in self._sides.values()):
                self.runner.active.pool.withdraw(digest)
        return self._sides[name]

    def commits(self, stored: Iterable[Commit | None]) -> list[Commit]:
        """Those that this clone has."""
        found = (self.repository.find(commit.sha) for commit in stored if commit)
        return [self.repository.commit(sha) for sha in found if sha]

"""Sweeping a range of past commits, to give a project a history."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

from benchsys.cluster.connect import pool_at
from benchsys.errors import UsageError, raise_if_machine_fault
from benchsys.pipeline.options import Options, selection
from benchsys.pipeline.runner import Observer
from benchsys.pipeline.stored import options_of, spool_of, sweep_and_store
from benchsys.pipeline.sweep import Sweep
from benchsys.revisions.exporting import ExportError
from benchsys.revisions.git import DEEPEN, Repository
from benchsys.settings import Project
from benchsys.spec.result import Commit, Outcome, Run
from benchsys.spec.selection import any_of
from benchsys.store import reading
from benchsys.store.database import Database
from benchsys.store.recorder import deliver
from benchsys.worker.tasks import BuildError


@dataclass(frozen=True)
class NotRun:
    reason: str
    stored: bool = False
    """Whether an earlier run has its results."""


def commits_in(project: Project, span: str, every: int) -> list[Commit]:
    """Oldest first, along the first parents. As in git, `A..B` leaves A out. B is always kept."""
    repository, (start, dots, end) = Repository(project.root), span.partition("..")
    if not dots:
        return [repository.commit(span)]
    first, last = (repository.commit(name or "HEAD").sha for name in (start, end))
    if repository.shallow and not repository.ask("merge-base", first, last):
        raise UsageError(f"this shallow clone lacks some of the commits of {span}; {DEEPEN}")
    if not (commits := repository.log("--first-parent", f"{first}..{last}")):
        raise UsageError(f"{span} holds no commit: the older one comes first, and is left out")
    return commits[::-every][::-1]


def backfill(
    project: Project,
    options: Options,
    commits: list[Commit],
    database: Database,
    address: str | None,
    observer: Observer,
) -> Iterator[tuple[Commit, Outcome | NotRun]]:
    """Each commit's outcome, or why it has none. Running it again does only what is missing."""
    any_of(options.select)  # refused before anything starts
    asked = selection(options.suite_in(project.settings), asdict(options))
    deliver(database, spool_of(project))
    earlier = [
        (run.commit.sha, run)
        for run in reading.runs(database, project.settings.project, reading.LARGEST_ID)
        if run.commit and not (run.dirty or run.pull_request)
        if run.kind == "sweep" and selection(run.suite, run.options) == asked
    ]
    done = {sha for sha, run in earlier if run.state == "finished"}
    begun = {sha: run for sha, run in reversed(earlier) if run.state == "interrupted"}
    with pool_at(address) as pool:
        for commit in commits:
            if commit.sha in done:
                yield commit, NotRun("already stored", stored=True)
                continue
            try:
                sweep = _sweep(project, options, observer, commit, begun.get(commit.sha))
                outcome = sweep_and_store(sweep, database, pool)
            except (BuildError, ExportError, UsageError) as error:
                raise_if_machine_fault(error)
                yield commit, NotRun(f"skipped: {error}")
                continue
            yield commit, outcome
            if outcome.run.state == "interrupted":
                return


def _sweep(
    project: Project, options: Options, observer: Observer, commit: Commit, begun: Run | None
) -> Sweep:
    """It goes on with an interrupted run, if that was asked for in the same way."""
    if begun:
        stored = replace(options_of(begun), files=(), timeout=options.timeout)
        seed = options.seed if options.recurring else stored.seed  # a seed that was given
        if stored == replace(options, seed=seed):
            sweep = Sweep(project, stored, observer, commit)
            sweep.run = begun
            return sweep
    return Sweep(project, options, observer, commit)

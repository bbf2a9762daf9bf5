"""Sweeping a range of past commits, to give a project a history."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

from benchsys.cluster.connect import pool_at
from benchsys.errors import UsageError
from benchsys.pipeline.options import Options, selection
from benchsys.pipeline.runner import Observer
from benchsys.pipeline.stored import sweep_and_store
from benchsys.pipeline.sweep import Sweep
from benchsys.revisions.git import Repository
from benchsys.settings import Project
from benchsys.spec.result import Commit, Outcome
from benchsys.spec.selection import any_of
from benchsys.store import reading
from benchsys.store.database import Database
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
    done = {
        run.commit.sha
        for run in reading.runs(database, project.settings.project, reading.LARGEST_ID)
        if run.commit and run.state == "finished" and not (run.dirty or run.pull_request)
        if run.kind == "sweep" and selection(run.suite, run.options) == asked
    }
    with pool_at(address) as pool:
        for commit in commits:
            if commit.sha in done:
                yield commit, NotRun("already stored", stored=True)
                continue
            try:
                outcome = sweep_and_store(Sweep(project, options, observer, commit), database, pool)
            except (BuildError, UsageError) as error:
                yield commit, NotRun(f"skipped: {error}")
                continue
            yield commit, outcome
            if outcome.run.state == "interrupted":
                return

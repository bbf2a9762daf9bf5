"""Which runs make up a project's history, and in which order."""

import os
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from benchsys.revisions.git import Repository
from benchsys.revisions.positions import View, positioned
from benchsys.revisions.provenance import current_branch
from benchsys.settings import Project
from benchsys.spec.forge import Forge, web_address
from benchsys.store import ordering
from benchsys.store.database import Database
from benchsys.store.ordering import StoredCommit, StoredRun

_USUAL_BRANCHES = ("main", "master", "trunk")


def tracked_branch(project: Project, repository: Repository) -> tuple[str | None, str]:
    """The branch's name and its newest commit here; either may be unknown."""
    default = repository.ask("symbolic-ref", "--quiet", "--short", "refs/remotes/origin/HEAD")
    local = repository.ask("for-each-ref", "--format=%(refname:short)", "refs/heads").split()
    stated = (
        project.settings.branch
        or default.removeprefix("origin/")
        or os.environ.get("CI_DEFAULT_BRANCH")
    )
    for name in [stated] if stated else [*_USUAL_BRANCHES, *local[: len(local) == 1]]:
        own = repository.find("HEAD" if name == current_branch(repository) else f"heads/{name}")
        remote = repository.find(f"remotes/origin/{name}")
        if own or remote:
            return name, own if own and (not remote or repository.contains(own, remote)) else remote
    return stated or None, ""


def arrange(project: Project, database: Database) -> None:
    """Give the stored commits their first-parent positions, and the runs their places."""
    repository, name = Repository(project.root), project.settings.project
    branch, tip = tracked_branch(project, repository)
    commits, runs = ordering.commits_and_runs(database, name)
    full = repository.find_all(commit.sha for commit in commits.values())
    shallow = repository.shallow
    if tip:
        oldest, *rest = repository.log("--first-parent", tip)
        view = View([repository.with_parent(oldest), *rest], shallow, full)
        commits = positioned(commits, view)
    named = {run.branch for run in runs if run.kind == "import"} - {None}
    followed = {branch} if branch else named if len(named) == 1 else set(_USUAL_BRANCHES)
    if not project.settings.branch and len(named) == 1:  # another repository's results
        followed |= named & set(_USUAL_BRANCHES)

    def belongs(run: StoredRun) -> bool:
        commit = commits.get(run.commit_id)
        if commit is not None and commit.position is not None:
            return True
        if run.kind != "import":
            return commit is None
        elsewhere = tip and not shallow and commit and commit.sha in full
        return run.branch in (None, *followed) and not elsewhere

    history = _in_order([run for run in runs if run.eligible and belongs(run)], commits)
    places = {run.id: place for place, run in enumerate(history)}
    changed = {run.id: places.get(run.id) for run in runs if places.get(run.id) != run.ordinal}
    kind = project.settings.forge
    address = project.settings.repository or web_address(repository.origin(), kind)
    ordering.save(database, name, commits, changed, Forge(address, kind))


def _in_order(
    runs: Sequence[StoredRun], commits: Mapping[int | None, StoredCommit]
) -> list[StoredRun]:
    """By position, then by run time. Dates only slot in what has no position."""
    dates: dict[int | None, datetime] = {}
    for run in sorted(runs, key=lambda run: run.started_at):
        if commit := commits.get(run.commit_id):
            dates.setdefault(run.commit_id, commit.committed_at or run.started_at)
    positions = {key: c.position for key, c in commits.items() if c.position is not None}
    latest = datetime.min.replace(tzinfo=UTC)
    for key in sorted(positions.keys() & dates.keys(), key=positions.__getitem__):
        latest = dates[key] = max(latest, dates[key])  # a rebase leaves dates out of order

    def order(run: StoredRun) -> tuple[datetime, int, datetime, int]:
        date = dates.get(run.commit_id, run.started_at)
        return date, positions.get(run.commit_id, -1), run.started_at, run.id

    return sorted(runs, key=order)

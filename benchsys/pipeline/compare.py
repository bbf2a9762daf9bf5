"""Comparing two revisions that a user names, and storing the verdicts."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from benchsys.cluster.connect import ray_pool
from benchsys.cluster.local_pool import local_pool
from benchsys.cluster.pool import Pool
from benchsys.errors import UsageError
from benchsys.pipeline.arena import Arena, Terms
from benchsys.pipeline.options import Options
from benchsys.pipeline.pairing import matches
from benchsys.pipeline.plan import Plan, refuse_empty
from benchsys.pipeline.sweep import Observer
from benchsys.revisions.ancestry import merge_base, pull_request_commits
from benchsys.revisions.checkouts import Revision
from benchsys.revisions.git import Repository
from benchsys.settings import Project
from benchsys.spec.comparison import Comparison
from benchsys.spec.selection import any_of
from benchsys.store import comparisons
from benchsys.store.database import Database, UnavailableError


def pool_at(address: str | None) -> AbstractContextManager[Pool]:
    """On one machine a comparison needs no Ray, whose start would take longer than most cases."""
    return local_pool() if address in (None, "local") else ray_pool(address)


def revisions(
    project: Project, base: str | None, head: str | None, pythons: tuple[str, str]
) -> tuple[Revision, Revision]:
    """`A..B` names both; `A...B` takes, as git does, the commit at which B left A."""
    repository = Repository(project.root)
    if base is None and not any(pythons):
        raise UsageError("name a BASE revision, or an interpreter with --base-python")
    if base and head is None and ".." in base:
        dots = "..." if "..." in base else ".."
        base, _, end = base.partition(dots)
        head = end or None
        if dots == "...":
            tips = [repository.commit(name).sha for name in (head or "HEAD", base)]
            base = merge_base(repository, tips[0], tips[1:])[:10]
    first, second = (
        Revision(repository.commit(name), name, python) if name else Revision(python=python)
        for name, python in zip((base, head), pythons, strict=True)
    )
    return first, second


def pull_request_revisions(
    project: Project, head: str, tested: str, targets: Sequence[str], fork_point: str | None
) -> tuple[Revision, Revision]:
    repository = Repository(project.root)
    first, second = pull_request_commits(repository, head, tested, targets, fork_point)
    return Revision.at(repository.commit(first)), Revision.at(repository.commit(second))


def compare(arena: Arena, base: Revision, head: Revision, threshold: float | None) -> Comparison:
    options = arena.options
    request, selected = options.request(arena.project.settings), any_of(options.select)
    confined = not (base.python != head.python and base.commit == head.commit)
    second = arena.side(head, request, options.paths, confined=confined)
    first = arena.side(base, request, options.paths, second.borrowed, confined)
    if not second.unbuilt and not any(
        selected(match.case) for match in matches(first.plan, second.plan)
    ):
        broken = [result for result in second.plan.settled if result.case.kind == "file"]
        refuse_empty(Plan(settled=broken), second.listings, request, options.select)
    terms = Terms(
        wanted=lambda match: match.case.kind == "file" or selected(match.case),
        threshold=lambda match: threshold,
    )
    return arena.compare(first, second, terms)


def measure(
    project: Project,
    options: Options,
    sides: tuple[Revision, Revision],
    database: Database,
    address: str | None,
    observer: Observer,
    threshold: float | None = None,
    strict: bool = False,
) -> Comparison:
    any_of(options.select)  # refused before anything starts
    _warn_if_diverged(project, *sides, observer)
    with pool_at(address) as pool:
        arena = Arena(project, options, pool, observer, [*database.secrets, *project.secrets])
        return replace(compare(arena, *sides, threshold), strict=strict)


def stored(database: Database, comparison: Comparison) -> Comparison:
    """A database that is away costs the record, and not the report."""
    try:
        return comparisons.save(database, comparison)
    except UnavailableError as error:
        return replace(comparison, problems=[*comparison.problems, f"not stored: {error}"])


def _warn_if_diverged(project: Project, base: Revision, head: Revision, observer: Observer) -> None:
    repository = Repository(project.root)
    tip = head.commit.sha if head.commit else repository.find("HEAD")
    if base.commit is None:
        return
    if repository.ask("merge-base", base.commit.sha, tip) not in ("", base.commit.sha, tip):
        observer.warn(
            f"{base.name} has commits that the head lacks, and their effect counts too; "
            f"`{base.name}...` compares with the commit where the two parted"
        )

"""One side of a comparison: a revision that is shipped, built and listed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from benchsys.cluster.scheduler import Abandoned, Done, Scheduler, Work
from benchsys.errors import UnfinishedError, UsageError, raise_if_machine_fault
from benchsys.pipeline.discovery import Listings, discover_all
from benchsys.pipeline.plan import Plan, make_plan
from benchsys.pipeline.runner import Runner
from benchsys.revisions.checkouts import Revision, check_out
from benchsys.revisions.exporting import ExportError, Gap
from benchsys.settings import Settings
from benchsys.spec.case import fingerprint
from benchsys.spec.request import Request
from benchsys.spec.selection import Matcher
from benchsys.worker.discovery import NO_TORCH, probe_interpreter
from benchsys.worker.messages import NO_CODE, Workspace
from benchsys.worker.tasks import BuildError
from benchsys.worker.torch_use import loads_torch


@dataclass(frozen=True)
class Side:
    revision: Revision
    workspace: Workspace
    borrowed: bool
    nodes: dict[str, dict[str, Any]]
    warnings: list[str]
    settings: Settings
    listings: Listings = field(default_factory=dict)
    plan: Plan = field(default_factory=Plan)
    unbuilt: str = ""
    """Why the revision cannot run at all."""
    exported: bool = True
    """If not, it is `unbuilt` through no fault of its code."""
    gaps: frozenset[Gap] = frozenset()
    """What it runs without, so that its failures prove nothing."""
    origin: dict[str, Any] = field(default_factory=dict)
    """The provenance of the working tree, if this is that."""


def load_side(
    runner: Runner,
    revision: Revision,
    request: Request,
    paths: Sequence[str],
    borrow: bool = True,
    confined: bool = True,
    watched: bool = False,
    wanted: Matcher = lambda case: False,
) -> Side:
    """A side that is not `confined` may import the project as its interpreter has it.

    One whose cases are to be `watched` is listed under watch, so that the same imports serve both.
    """
    try:
        checkout = check_out(runner.project, revision, paths, borrow, runner.withheld)
    except ExportError as error:
        raise_if_machine_fault(error)
        side = Side(revision, NO_CODE, False, runner.active.facts, [], runner.project.settings)
        return replace(side, unbuilt=f"the export failed: {error}", exported=False)
    runner.active.pool.ship(checkout.workspace.digest, checkout.archive)
    workspace, nodes = checkout.workspace, runner.active.facts
    if revision.python:
        needed = any(loads_torch(runner.project.root, file) for file in checkout.files)
        nodes = _facts_under(runner.scheduler, revision.python, needed)
        packages = fingerprint([facts["packages"] for facts in nodes.values()])
        workspace = replace(workspace, packages=packages)
    workspace = workspace if confined else replace(workspace, origins=())
    side = Side(revision, workspace, checkout.borrowed, nodes, checkout.warnings, checkout.settings)
    side = replace(side, gaps=checkout.gaps, origin=checkout.origin)
    workspace = replace(workspace, watched=watched)
    try:
        listings = discover_all(runner.scheduler, checkout.files, request, workspace, wanted)
    except BuildError as error:
        return replace(side, unbuilt=str(error))
    return replace(side, listings=listings, plan=make_plan(listings, runner.active, lambda _: True))


def _facts_under(scheduler: Scheduler, python: str, needs_torch: bool) -> dict[str, dict[str, Any]]:
    """By node. Every node that takes cases must have the interpreter."""
    used = {
        node.id: hardware for hardware, nodes in scheduler.active.classes.items() for node in nodes
    }
    workspace = Workspace(root="/", python=python)
    for node_id, hardware in used.items():
        scheduler.add(Work(probe_interpreter, None, hardware, node_id=node_id, workspace=workspace))
    events = [event for event in scheduler.drain() if isinstance(event, Done | Abandoned)]
    facts = {}
    for event in events:
        if isinstance(event, Abandoned):
            raise UnfinishedError(f"cannot try {python}: {event.reason}")
        broken = isinstance(event.value, str)
        lack = event.value if broken else event.value.pop(NO_TORCH, "")
        if broken or (lack and needs_torch):
            raise UsageError(
                f"{python} cannot run jobs on {event.node.name} ({lack}): it must be "
                "Python 3.11 or later, with torch and numpy"
            )
        facts[event.node.name] = event.value
    return dict(sorted(facts.items()))

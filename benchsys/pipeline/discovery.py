"""Listing the cases of each job file on each hardware class."""

from collections.abc import Iterable, Sequence

from benchsys.cluster.nodes import HardwareClass
from benchsys.cluster.scheduler import Abandoned, Done, Scheduler, Work
from benchsys.errors import UnfinishedError, UsageError
from benchsys.spec.request import Listing, Request
from benchsys.spec.selection import Matcher
from benchsys.worker.discovery import discover
from benchsys.worker.messages import Workspace
from benchsys.worker.tasks import BuildError

Listings = dict[HardwareClass, dict[str, Listing]]
NOWHERE = "none"
"""The hardware class of a case that no node could take."""


def discover_all(
    scheduler: Scheduler,
    files: Sequence[str],
    request: Request,
    workspace: Workspace | None = None,
    wanted: Matcher = lambda case: False,
) -> Listings:
    """The cluster is asked for the devices that the `wanted` cases need."""
    listings = _listed(scheduler, files, request, workspace)
    cases = (case for found in listings.values() for one in found.values() for case in one.cases)
    needed = {case.device for case in cases if not case.skip and wanted(case)}
    missing = sorted(needed - {hardware.device for hardware in listings})
    come = [device for device in missing if scheduler.provide(device)]
    return _listed(scheduler, files, request, workspace) if come else listings


def _listed(
    scheduler: Scheduler, files: Sequence[str], request: Request, workspace: Workspace | None
) -> Listings:
    active = scheduler.active
    if not active.nodes:
        raise UnfinishedError("; ".join(active.problems) or "no selected node has a CPU")
    # If no node suits any case, one still lists them, so that each is skipped with the reason.
    anywhere = None if active.classes else next(iter(active.nodes))
    listings: Listings = {
        hardware: {} for hardware in active.classes or [HardwareClass(NOWHERE, NOWHERE)]
    }
    for hardware in listings:
        for file in files:
            scheduler.add(
                Work(discover, (file, request), hardware, 1, (file,), anywhere, workspace)
            )
    for event in list(scheduler.drain()):  # to the end, so that no work is left over on an error
        if isinstance(event, Abandoned) and event.unbuilt:
            raise BuildError(event.reason)
        if isinstance(event, Abandoned) and event.no_node:
            raise UnfinishedError(f"cannot list the jobs: {event.reason}")
        if isinstance(event, Done | Abandoned):
            file = event.work.item[0]
            listing = event.value if isinstance(event, Done) else Listing(file, error=event.reason)
            listings[event.work.hardware][file] = listing
    listings = {
        hardware: {file: found[file] for file in files} for hardware, found in listings.items()
    }
    for found in listings.values():
        _refuse_duplicates(found.values())
    return listings


def _refuse_duplicates(listings: Iterable[Listing]) -> None:
    """A job that one file imports from another is the same job."""
    origins: dict[str, tuple[str, str]] = {}
    for listing in listings:
        names = [name for name, _ in listing.origins]
        for name, origin in listing.origins:
            first_origin, first_file = origins.setdefault(name, (origin, listing.file))
            if first_origin != origin or names.count(name) > 1:
                places = " and ".join(dict.fromkeys([first_file, listing.file]))
                raise UsageError(f"duplicate name: two jobs are called {name!r}, in {places}")

"""The tasks that come before any case: what is this node, and what does a job file hold?"""

import platform
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from benchsys.devices.conditions import Conditions, conditions
from benchsys.devices.registry import accelerators
from benchsys.errors import UnfinishedError
from benchsys.spec.request import Listing, Request
from benchsys.spec.result import Status
from benchsys.worker.calls import InChild
from benchsys.worker.child import ChildError
from benchsys.worker.remembered import recall, remember
from benchsys.worker.slot import Slot, services

if TYPE_CHECKING:
    from benchsys.worker import facts as node
else:
    node = InChild("benchsys.worker.facts")

NO_TORCH = "no_torch"
_REPEATS = 2
T = TypeVar("T")


def probe(slot: Slot, item: None) -> dict[str, Any]:
    """The node's facts, and under "refusals" why it has cards that cannot be used."""
    refusals = {name: device.refusals() for name, device in accelerators().items()}
    return _facts(slot) | {"refusals": refusals}


def _facts(slot: Slot) -> dict[str, Any]:
    """Without torch, only plain benchmarks and commands run, and `NO_TORCH` holds the reason."""
    cards = [
        card._asdict() | {"device": name}
        for name, device in accelerators().items()
        for card in device.cards()
    ]
    with slot.plain_child(node.Facts) as child:
        facts, key = child.service.gather()
    try:
        key = "" if cards else key  # a driver can change without a restart
        told = _despite_kills(lambda: _ask_torch(slot, key))
    except (ChildError, UnfinishedError) as error:
        told = {NO_TORCH: str(error), "packages": {"torch": None}}
    versions = sorted((facts["packages"] | told["packages"]).items())
    return facts | told | {"packages": {name: v for name, v in versions if v}, "gpus": cards}


def _ask_torch(slot: Slot, key: str) -> dict[str, Any]:
    """Its answers are kept, so that a run which needs no torch does not wait for its import."""
    subject = "torch", platform.node(), slot.settings.workspace.python or sys.executable
    if not (key and key in (kept := recall(*subject) or {})):
        with slot.child(node.Facts) as child:
            remember(kept := {key: child.service.ask_torch()}, *subject)
    return dict(kept[key])


def probe_interpreter(slot: Slot, item: None) -> dict[str, Any] | str:
    """The node as another interpreter sees it, or why that one cannot run jobs."""
    try:
        return _facts(slot)
    except (ChildError, UnfinishedError, OSError) as error:
        return str(error)


def observe(slot: Slot, item: None) -> Conditions:
    return conditions()


def discover(slot: Slot, item: tuple[str, Request]) -> Listing:
    file, request = item

    def listing() -> Listing:
        with slot.file_child(services.Discovery, file) as child:
            child.allow(slot.setup_seconds)
            return child.service.listing(file, request)

    try:
        return _despite_kills(listing)
    except ChildError as error:
        return Listing(file, error=error.failure.message)


def _despite_kills(ask: Callable[[], T]) -> T:
    """A whole run rests on these answers, so a process that died once is not taken for one."""
    for _ in range(_REPEATS):
        try:
            return ask()
        except ChildError as error:
            if error.failure.status is not Status.CRASH:
                raise
        except UnfinishedError:  # the fork server ended
            pass
    return ask()

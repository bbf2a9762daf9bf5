"""The tasks that come before any case: what is this node, and what does a job file hold?"""

from typing import Any

from benchsys.devices.conditions import Conditions, conditions
from benchsys.devices.registry import accelerators
from benchsys.errors import UnfinishedError
from benchsys.spec.request import Listing, Request
from benchsys.worker.child import ChildError
from benchsys.worker.slot import Slot, services


def probe(slot: Slot, item: None) -> dict[str, Any]:
    """The node's facts, and under "refusals" why it has cards that cannot be used."""
    refusals = {name: device.refusals() for name, device in accelerators().items()}
    return _facts(slot) | {"refusals": refusals}


def _facts(slot: Slot) -> dict[str, Any]:
    with slot.child(services.Facts) as child:
        facts = child.service.gather()
    cards = [
        card._asdict() | {"device": name}
        for name, device in accelerators().items()
        for card in device.cards()
    ]
    return facts | {"gpus": cards}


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
    try:
        with slot.file_child(services.Discovery, file) as child:
            child.allow(slot.setup_seconds)
            return child.service.listing(file, request)
    except ChildError as error:
        return Listing(file, error=error.failure.message)

"""The tasks that come before any case: what is this node, and what does a job file hold?"""

import os
from typing import Any

from benchsys.errors import UnfinishedError
from benchsys.measure.conditions import Conditions, conditions
from benchsys.spec.request import Listing, Request
from benchsys.worker.child import ChildError
from benchsys.worker.slot import SETUP_SECONDS, Slot


def probe(slot: Slot, item: None) -> dict[str, Any]:
    with slot.child("services:Facts") as child:
        facts: dict[str, Any] = child.call("gather", os.environ.get("CUDA_VISIBLE_DEVICES"))
    return facts


def probe_interpreter(slot: Slot, item: None) -> dict[str, Any] | str:
    """The node as another interpreter sees it, or why that one cannot run jobs."""
    try:
        return probe(slot, item)
    except (ChildError, UnfinishedError, OSError) as error:
        return error.message if isinstance(error, ChildError) else str(error)


def observe(slot: Slot, item: None) -> Conditions:
    return conditions()


def discover(slot: Slot, item: tuple[str, Request]) -> Listing:
    file, request = item
    try:
        with slot.child("services:Discovery", slot.path_of(file)) as child:
            child.allow(max(slot.settings.timeout, SETUP_SECONDS))
            listing: Listing = child.call("listing", file, request)
    except ChildError as error:
        return Listing(file, error=error.message)
    return listing

"""The tasks that come before any case: what is this node, and what does a job file hold?"""

import os
from typing import Any

from benchsys.spec.request import Listing, Request
from benchsys.worker.child import ChildError
from benchsys.worker.slot import SETUP_SECONDS, Slot


def probe(slot: Slot, item: None) -> dict[str, Any]:
    with slot.child("services:Facts") as child:
        facts: dict[str, Any] = child.call("gather", os.environ.get("CUDA_VISIBLE_DEVICES"))
    return facts


def discover(slot: Slot, item: tuple[str, Request]) -> Listing:
    file, request = item
    try:
        with slot.child("services:Discovery", slot.path_of(file)) as child:
            child.allow(max(slot.orders.timeout, SETUP_SECONDS))
            listing: Listing = child.call("listing", file, request)
    except ChildError as error:
        return Listing(file, error=error.message)
    return listing

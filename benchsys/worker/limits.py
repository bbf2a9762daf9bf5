"""Measuring the limits of the hardware that a slot has claimed."""

from collections.abc import Set
from dataclasses import dataclass
from typing import TYPE_CHECKING

from benchsys.spec.case import Case
from benchsys.spec.roofline import Limits
from benchsys.worker.calls import InChild
from benchsys.worker.child import ChildError
from benchsys.worker.phases import Phase
from benchsys.worker.slot import Slot

if TYPE_CHECKING:
    from benchsys.worker import limit_service
else:
    limit_service = InChild("benchsys.worker.limit_service")


@dataclass(frozen=True)
class Wanted:
    case: Case
    """It gives the device and the threads."""
    dtypes: Set[str]
    sizes: Set[int]


def measure_limits(slot: Slot, wanted: Wanted) -> Limits | str:
    """Or what prevented it. On the CPU no job file is imported, whose switches could slow it."""
    case = wanted.case
    try:
        with slot.folder() as folder:
            opened = (
                slot.case_child(limit_service.on_card, case, folder)
                if slot.card
                else slot.child(limit_service.LimitService, case.device, case.threads)
            )
            with opened as child, slot.phases.during(Phase.MEASURING):
                child.allow(slot.setup_seconds)
                return child.service.measure(sorted(wanted.dtypes), sorted(wanted.sizes))
    except ChildError as error:
        return str(error).partition("\n")[0]

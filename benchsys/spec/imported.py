"""What importers find in files.

The records are tuples: a file holds up to millions, and equal ones must hash alike.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from typing import NamedTuple

from benchsys.spec.case import Case, choices_in
from benchsys.spec.metrics import Direction
from benchsys.spec.result import Status

UNKNOWN_HARDWARE = "unknown"


class Origin(NamedTuple):
    """What was measured, and when."""

    time: datetime | None = None
    commit: str | None = None
    committed_at: datetime | None = None
    branch: str | None = None
    dirty: bool = False
    pull_request: str | None = None
    uid: str | None = None
    """The run's own, if the file came from a benchsys store."""
    repeat: int = 0
    """Tells apart the runs of a file that agree in all the above."""


class Machine(NamedTuple):
    hardware: str = UNKNOWN_HARDWARE
    node: str = ""
    facts: tuple[tuple[str, str], ...] = ()
    packages: tuple[tuple[str, str], ...] = ()


class Splits(IntEnum):
    """When two values of a qualifier mean two benchmarks."""

    ALWAYS = 0
    IN_THIS_FILE = 1
    """The reader saw both in one run."""
    AT_ONE_COMMIT = 2
    """If both were measured at one commit, in this import or the one before."""
    IN_ONE_IMPORT = 3
    """If this import has both at one commit."""
    REPEATEDLY = 4
    """If this import has both at several commits. A host's name changes by itself in CI."""


class Qualifier(NamedTuple):
    """What may tell benchmarks of one name apart. It becomes a parameter only if it does."""

    name: str
    value: str | int
    splits: Splits = Splits.ALWAYS


def python_release(version: object) -> str:
    """3.12 of 3.12.1, since a patch release continues a series."""
    found = re.match(r"\d+\.\d+", str(version))
    return found[0] if found else ""


class Subject(NamedTuple):
    """A case on a machine."""

    job: str
    machine: Machine = Machine()
    impl: str = ""
    params: str = "{}"
    """As JSON, like `shapes`."""
    version: str = "1"
    threads: int = 1
    dtype: str = ""
    device: str = "cpu"
    kind: str = "imported"
    shapes: str = "[]"
    timer: str = "wall"
    drawn_id: str = ""
    known: bool = False
    qualifiers: tuple[Qualifier, ...] = ()

    def case(self) -> Case:
        return Case(
            file="",
            job=self.job,
            impl=self.impl,
            kind=self.kind,
            version=self.version,
            params=json.loads(self.params),
            shapes=json.loads(self.shapes),
            dtype=self.dtype,
            device=self.device,
            threads=self.threads,
            timer=self.timer,
            choices=choices_in(self.drawn_id),
            known="marked as known where it ran" if self.known else "",
        )


class Quantity(NamedTuple):
    metric: str
    unit: str
    direction: Direction
    assumed: bool = False
    """Whether nothing in the file told the direction."""
    by_name: bool = False
    """Whether only the metric's name told it."""
    former: "tuple[Quantity, float] | None" = None
    """What releases that missed the unit stored, and the factor from this to their values."""


class Reading(NamedTuple):
    """A value, a status, or both. Those of one subject in a run make one result."""

    subject: Subject
    quantity: Quantity | None = None
    value: float | None = None
    samples: Sequence[float] | None = None
    low: float | None = None
    high: float | None = None
    status: Status = Status.PASS
    message: str = ""


@dataclass(frozen=True, slots=True)
class ImportedRun:
    origin: Origin
    readings: list[Reading]
    notes: Sequence[str] = ()
    doubts: Sequence[str] = ()
    """What its file leaves open, with the options that would settle it."""

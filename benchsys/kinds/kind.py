"""What the pipeline, the store and the reports need from a kind of job."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from benchsys.spec.case import Case
from benchsys.spec.comparison import Row
from benchsys.spec.metrics import SECONDS, SPEEDUP, TIMES, MetricSpec
from benchsys.spec.result import Result
from benchsys.worker.calls import CaseSetup
from benchsys.worker.schedules import Effort
from benchsys.worker.slot import Slot

if TYPE_CHECKING:
    from benchsys.worker.services import Timing

E = TypeVar("E")


@dataclass(frozen=True, kw_only=True)
class CheckOptions:
    brief: bool = False
    """Whether the cases are among many drawn ones, and need not get every kind of input."""
    shrink: bool = False
    """Whether to look for the smallest drawn case that fails alike."""
    shrunk_enough: Set[tuple[str, str]] = frozenset()
    """The (implementation, status) pairs whose failures need no more shrinking."""
    known: bool = True
    """Whether known-defect marks apply."""
    shard: int = 0
    shards: int | None = None
    """None until the kind has answered with a `Split`, which it may do only then."""
    wanted_shards: int | None = None
    """What the user asked for."""
    slots: int = 1
    """How many shards could run at once."""


@dataclass(frozen=True)
class Split:
    """Asks for the check to be run again, in this many shards."""

    shards: int


class JobKind(ABC, Generic[E]):
    """`E` is the evidence that checking leaves of a case: for most kinds, its `Result`.

    The coordinator and the workers call these methods, so they import no torch and run none of the
    user's code. That is left to services, in children of the slot.
    """

    name: str
    metrics: Mapping[str, MetricSpec]
    """With those of `TIMES`, which the pipeline measures."""
    timing: Callable[[CaseSetup], "Timing"]
    """The service that holds the calls to time."""
    preload: Sequence[str] = ()
    """The modules of its services, which a fork server then imports once for all children."""
    needs_torch: bool = True
    """If not, its services must not import torch, and its jobs' `dtypes` are `NO_DTYPES`."""
    interpreters: int = 1
    """How many its rounds take in turn, each with its own hash seed and addresses.

    Each imports the job file. A file that imports torch has only one.
    """
    scored: bool = False
    """Whether its cases are scored on data, and not told apart by dtype."""
    writes_scripts: bool = False
    """Whether it has `write_script`."""
    not_profiled: str = ""
    """Why its slowdowns get no profile, if the work that is timed happens in another process."""
    paired_seconds: float = 0.07
    """What each side gets in a round of a comparison."""

    # On a worker

    @abstractmethod
    def check(
        self, slot: Slot, cases: Sequence[Case], folder: Path, options: CheckOptions
    ) -> Mapping[str, E] | Split:
        """By implementation. If all are results, the cases are timed next, in the same folder."""

    def join(
        self, slot: Slot, cases: Sequence[Case], folder: Path, shards: Sequence[Mapping[str, E]]
    ) -> Sequence[Mapping[str, E]]:
        """The shards' evidence, after work on all of it that needs the user's code."""
        return shards

    def shares_folder(self, slot: Slot, case: Case, folder: Path) -> bool:
        """Whether the base's case can use what the head's check left in the folder."""
        return False

    def effort(self, cases: Sequence[Case], usual: Effort) -> Effort | None:
        """For a sweep of these cases; None leaves them untimed."""
        return usual

    def before_rounds(self, slot: Slot, case: Case, folder: Path, paired: bool) -> dict[str, float]:
        """Prepare the folder for timing the case. Returns any metrics that this finds."""
        return {}

    def write_script(self, slot: Slot, failure: Result, target: Path) -> None:
        """Write a script that repeats a failure without benchsys."""
        raise NotImplementedError

    # On the coordinator

    def size(self, cases: Sequence[Case]) -> float:
        """Orders the points that have never run: the largest start first."""
        return sum(map(math.prod, cases[0].shapes)) * len(cases)

    def needs_joining(self, shards: Sequence[Mapping[str, E]]) -> bool:
        """Whether `join` is to be called before `judge`."""
        return False

    def judge(self, case: Case, shards: Sequence[Mapping[str, E]], timed: bool) -> Result:
        """`timed` is false if the command only checks."""
        result = shards[0][case.impl]
        assert isinstance(result, Result), "other evidence needs a `judge` of its own"
        return result

    def compare(
        self,
        results: tuple[Result, Result],
        shards: tuple[Sequence[Mapping[str, E]], Sequence[Mapping[str, E]]],
        threshold: float,
    ) -> Iterable[Row]:
        """Of the base and the head: the rows that neither the rounds nor a `MetricSpec` give."""
        return ()

    def stored_spec(self, case: Case, metric: str, stored: MetricSpec) -> MetricSpec:
        """A series' whole spec, from the unit and the direction that the store has."""
        declared = self.metrics.get(metric)
        return replace(declared, direction=stored.direction) if declared else stored

    def is_checkpoint(self, case: Case) -> bool:
        """Whether it is one of a training run's saved states, which a report lists by epoch."""
        return False

    def columns(self, timed: bool) -> Sequence[str]:
        """The metrics that the terminal's table shows. `ran` stands for the primitives."""
        own = [n for n, s in self.metrics.items() if s.watched and not (s.timing or n in TIMES)]
        return [SECONDS, SPEEDUP, *own[:2]] if timed else own[:3]

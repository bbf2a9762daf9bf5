"""On a worker: finding the cases that use `torch.compile`, and measuring their compilation."""

import contextlib
import logging
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from benchsys.kinds.registry import KINDS
from benchsys.spec.case import Case
from benchsys.spec.compilation import Compilation
from benchsys.spec.metrics import COLD, COMPILATION, WARM
from benchsys.stats import repeats
from benchsys.worker.calls import CaseSetup
from benchsys.worker.child import Child, ChildError
from benchsys.worker.phases import Phase
from benchsys.worker.slot import Slot

if TYPE_CHECKING:
    from benchsys.worker.services import Timing

_log = logging.getLogger(__name__)


@dataclass
class Subject:
    """A case on one side."""

    slot: Slot
    timing: Callable[[CaseSetup], "Timing"]
    case: Case
    folder: Path
    compiles: bool | None = None
    found: Compilation = field(default_factory=Compilation)
    _rounds: int = 0
    _probes: bool = False
    _cache: Path | None = None
    """As its last cold compilation left it."""

    @contextlib.contextmanager
    def for_round(self, *, fresh: bool) -> Iterator[Child["Timing"]]:
        """The first child tells whether the case compiles, so that others cost no process."""
        case, self._rounds = self.case, self._rounds + 1
        interpreter = (self._rounds - 1) % KINDS[case.kind].interpreters
        with self.slot.case_child(
            self.timing, case, self.folder, True, fresh, interpreter
        ) as child:
            yield child
            if self.compiles is None and not child.unsound:
                with contextlib.suppress(ChildError):  # the next round's is asked
                    self.compiles, self._probes = child.service.has_compiled()

    def count(self) -> None:
        """With the user's caches, and on a card in the child that is there already."""
        self._observe(None, None)

    def time(self, metric: str, caches: contextlib.ExitStack) -> None:
        if metric == COLD:
            self._cache = caches.enter_context(self.slot.folder())
        self._observe(metric, self._cache)

    def _observe(self, metric: str | None, cache: Path | None) -> None:
        if self.found.problem:
            return
        _log.info("measuring the %s of %s", metric or "graph breaks", self.case.label)
        slot, before = self.slot, self.found
        slot.share()
        try:
            with (
                slot.case_child(self.timing, self.case, self.folder, fresh=bool(cache)) as child,
                slot.phases.during(Phase.COMPILING),
            ):
                found, seconds = child.timed.compile(self._probes, cache)
        except ChildError as error:
            self.found = replace(before, problem=str(error).partition("\n")[0])
            return
        self.found = replace(before if before.events else found, problem=found.problem)
        if metric and seconds:
            self.found.seconds.setdefault(metric, []).append(seconds)


def measure(subjects: Sequence[Subject], timed: bool) -> None:
    """Of the sides of one case. No side sees a cache that the other, or the user, has filled."""
    compiling = [subject for subject in subjects if subject.compiles]
    random.shuffle(compiling)
    with contextlib.ExitStack() as caches:
        for metric in (COLD, WARM) if timed else ():
            while compiling:
                for subject in compiling:
                    subject.time(metric, caches)
                if _enough([s.found for s in compiling], metric):
                    break
                compiling.reverse()
    for subject in compiling:
        if not subject.found.events:
            problem, subject.found = subject.found.problem, Compilation()
            subject.count()
            subject.found = replace(subject.found, problem=problem or subject.found.problem)


def _enough(sides: list[Compilation], metric: str) -> bool:
    if len(sides) == 1 or any(side.problem for side in sides):
        return True
    one, other = (side.seconds[metric] for side in sides)
    return repeats.settled(one, other, COMPILATION[metric])

"""A point's work for `--changed`: the head runs once, watched, until it uses a file that differs.

A case that uses no such file would run on the base exactly as it did on the head.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchsys.kinds.kind import Split
from benchsys.pipeline.on_worker import PointTask
from benchsys.spec.case import Case
from benchsys.spec.result import Result
from benchsys.worker import workspaces
from benchsys.worker.child import ChildError
from benchsys.worker.differences import difference
from benchsys.worker.slot import Slot
from benchsys.worker.watching import Use


@dataclass(frozen=True)
class Watched:
    evidence: Mapping[str, Any] = field(default_factory=dict)
    """By implementation, if the run reached its end."""
    reason: str = ""
    """Why one of the cases at least must be measured."""
    common: bool = False
    """Whether the reason holds for all of them."""
    problem: str = ""
    """Why the node could not watch."""


class _AffectedError(Exception):
    def __init__(self, found: Watched) -> None:
        super().__init__(found.reason)
        self.found = found


def watch_point(slot: Slot, task: PointTask) -> Watched | Split:
    inspector = _Inspector(slot)
    try:
        with slot.folder() as folder:
            evidence = task.kind.check(inspector.slot, task.head, folder, task.options)
            if isinstance(evidence, Split):
                return evidence
            for case in task.head if task.options.shard == 0 else ():
                found = evidence.get(case.impl)
                sound = found.status.timed if isinstance(found, Result) else found is not None
                if sound and case.choices is None:
                    _take_a_turn(inspector.slot, task, case, folder)
            inspector.inspect()
    except ChildError as error:
        return Watched(reason=f"it fails when it is timed ({error.failure.status})")
    except _AffectedError as error:
        return error.found
    return Watched(evidence)


def _take_a_turn(slot: Slot, task: PointTask, case: Case, folder: Path) -> None:
    """Timing may take paths through the user's code that checking does not."""
    slot.preloads.clear()  # another fork server, with another import, does not pay for one child
    task.kind.before_rounds(slot, case, folder, paired=True)
    with slot.case_child(task.kind.timing, case, folder) as child:
        child.service.start(0)
        child.service.warm_up()
        child.service.turn()
        child.service.verify()


class _Inspector:
    """Its `slot` raises `_AffectedError` soon after a child has used something that differs."""

    def __init__(self, slot: Slot) -> None:
        assert slot.base is not None
        self._folders = [
            workspaces.entry_of(s.settings.workspace, s.root) for s in (slot.base, slot)
        ]
        self._stop_if_cancelled, self._equal = slot.stop_if_cancelled, set[tuple[str, Use]]()
        self.slot = replace(slot, stop_if_cancelled=self.inspect, watches=[], preloads={})

    def inspect(self) -> None:
        self._stop_if_cancelled()
        base, head = self._folders
        for watch, *usages in self.slot.watches:
            if watch.failure:
                reason = "its use of files cannot be watched"
                raise _AffectedError(Watched(reason=reason, common=True, problem=watch.failure))
            # Without a job server the two are one, and the import cannot be told from the rest.
            for usage, common in zip(usages, (usages[0] is not usages[1], False), strict=True):
                for name, use in [key for key in list(usage.files) if key not in self._equal]:
                    if how := difference(base, head, name, use):
                        shown = os.path.relpath(head / name, self.slot.root)
                        reason = f"it uses {shown}, which {how}"
                        raise _AffectedError(Watched(reason=reason, common=common))
                    self._equal.add((name, use))
                if usage.doubt:
                    raise _AffectedError(Watched(reason=f"it {usage.doubt}", common=common))

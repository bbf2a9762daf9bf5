"""The steps of a night after its sweep. Each can be repeated, and goes on from what is stored."""

import time
from collections.abc import Callable
from typing import TypeVar

from benchsys.errors import UnfinishedError, UsageError
from benchsys.pipeline.stored import spool_of
from benchsys.settings import Project
from benchsys.spec.result import Outcome
from benchsys.store.database import Database
from benchsys.store.turns import Turn
from benchsys.tracking.confirmation import confirm, timeline_of
from benchsys.tracking.culprits import bisect_alerts
from benchsys.tracking.notification import Notifier
from benchsys.tracking.remeasuring import Remeasurer
from benchsys.tracking.screening import screen

T = TypeVar("T")


class Night:
    """From its first step until it is closed, no other works on the project's alerts."""

    def __init__(self, project: Project, database: Database, note: Callable[[str], None]) -> None:
        self._turn = Turn(database, project.settings.project, note)
        self.notifier = Notifier(self._turn, spool_of(project))

    def close(self) -> None:
        self._turn.close()

    def step(self, action: Callable[[], T]) -> T:
        """It begins again if the database is restarted."""

        def in_turn() -> T:
            self.notifier.take_turn()
            return action()

        return self._turn.database.patiently(in_turn)

    def investigate(
        self, remeasurer: Remeasurer, sweep: Outcome | None, detect: Callable[[], object]
    ) -> list[str]:
        """What went wrong. One step's failure stops neither the others nor the notification."""
        settings, problems = remeasurer.project.settings, dict[str, str]()

        def detection() -> None:
            detect()
            if sweep and sweep.run.id not in timeline_of(remeasurer).place:
                off_branch = "its commit is not on the tracked branch"
                why = "the tree is dirty" if sweep.run.dirty else off_branch
                remeasurer.observer.warn(f"run {sweep.run.id} is not part of the history: {why}")

        def screening(minutes: float) -> None:
            """After confirmation, so that a false suspect cannot stand in for a real finding."""
            if sweep and (found := screen(remeasurer, sweep, minutes)):
                confirm(remeasurer, settings.confirm_minutes, [alert.id or 0 for alert in found])

        steps = {
            "detection": detection,
            "confirmation": _budgeted(lambda m: confirm(remeasurer, m), settings.confirm_minutes),
            "screening": _budgeted(screening, settings.screen_minutes),
            "bisection": _budgeted(lambda m: bisect_alerts(remeasurer, m), settings.bisect_minutes),
        }
        for name, action in steps.items():
            try:
                self.step(action)
            except (UnfinishedError, UsageError) as error:
                problems.setdefault(str(error), f"{name} stopped: {error}")
        return list(problems.values())


def _budgeted(action: Callable[[float], object], minutes: float) -> Callable[[], object]:
    """A step that begins again has only the rest of its time."""
    began: list[float] = []

    def within() -> object:
        began.append(time.monotonic())
        return action(max(minutes - (began[-1] - began[0]) / 60, 0.0))

    return within

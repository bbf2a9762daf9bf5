"""The steps of a night that need workers, between detection and notification."""

from collections.abc import Callable

from benchsys.errors import UnfinishedError, UsageError
from benchsys.spec.result import Outcome
from benchsys.tracking.confirmation import confirm, timeline_of
from benchsys.tracking.culprits import bisect_alerts
from benchsys.tracking.remeasuring import Remeasurer
from benchsys.tracking.screening import screen


def investigate(remeasurer: Remeasurer, sweep: Outcome | None) -> list[str]:
    """What went wrong. One step's failure stops neither the others nor the notification."""
    settings, problems = remeasurer.project.settings, []
    if sweep and sweep.run.id not in timeline_of(remeasurer).place:
        why = "the tree is dirty" if sweep.run.dirty else "its commit is not on the tracked branch"
        remeasurer.observer.warn(f"run {sweep.run.id} is not part of the history: {why}")

    def screening() -> None:
        """After confirmation, so that a false suspect cannot stand in for a real finding."""
        if sweep and (found := screen(remeasurer, sweep, settings.screen_minutes)):
            confirm(remeasurer, settings.confirm_minutes, [alert.id or 0 for alert in found])

    steps: dict[str, Callable[[], object]] = {
        "confirmation": lambda: confirm(remeasurer, settings.confirm_minutes),
        "screening": screening,
        "bisection": lambda: bisect_alerts(remeasurer, settings.bisect_minutes),
    }
    for name, step in steps.items():
        try:
            step()
        except (UnfinishedError, UsageError) as error:
            problems.append(f"{name} stopped: {error}")
    return problems

"""The steps of a night that need workers, between detection and notification."""

from collections.abc import Callable

from benchsys.errors import UnfinishedError, UsageError
from benchsys.spec.result import Outcome
from benchsys.workflows.tracking.confirmation import confirm, timeline_of
from benchsys.workflows.tracking.culprits import bisect_alerts
from benchsys.workflows.tracking.remeasuring import Lab
from benchsys.workflows.tracking.screening import screen


def investigate(lab: Lab, sweep: Outcome | None) -> list[str]:
    """What went wrong. One step's failure stops neither the others nor the notification."""
    settings, problems = lab.project.settings, []
    if sweep and sweep.run.id not in timeline_of(lab).place:
        why = "the tree is dirty" if sweep.run.dirty else "its commit is not on the tracked branch"
        lab.observer.warn(f"run {sweep.run.id} is not part of the history: {why}")

    def screening() -> None:
        """After confirmation, so that a false suspect cannot stand in for a real finding."""
        if sweep and (found := screen(lab, sweep, settings.screen_minutes)):
            confirm(lab, settings.confirm_minutes, [alert.id or 0 for alert in found])

    steps: dict[str, Callable[[], object]] = {
        "confirmation": lambda: confirm(lab, settings.confirm_minutes),
        "screening": screening,
        "bisection": lambda: bisect_alerts(lab, settings.bisect_minutes),
    }
    for name, step in steps.items():
        try:
            step()
        except (UnfinishedError, UsageError) as error:
            problems.append(f"{name} stopped: {error}")
    return problems

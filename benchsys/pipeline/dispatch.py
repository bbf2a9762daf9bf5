"""Running the points of a plan to their results."""

import math
from collections.abc import Iterator, Mapping

from benchsys.cluster.scheduler import Scheduler
from benchsys.pipeline.plan import Entry, Plan
from benchsys.pipeline.points import Points
from benchsys.pipeline.steps import AbandonedError, Steps, follow
from benchsys.spec.result import LastResult, Result, Status
from benchsys.worker.messages import Progress


class Dispatcher:
    def __init__(self, scheduler: Scheduler, points: Points) -> None:
        self._scheduler, self._points = scheduler, points
        self.stranded = 0
        """Cases that were skipped because their nodes went away."""

    def run(self, plan: Plan) -> Iterator[Result | Progress]:
        yield from plan.settled
        entries = sorted(plan.entries, key=lambda e: _priority(e, self._points.last_results))
        yield from follow(self._scheduler, map(self._course, entries))

    def _course(self, entry: Entry) -> Steps[list[Result]]:
        try:
            return (yield from self._points.steps(entry))
        except AbandonedError as error:
            self.stranded += len(entry.cases) * error.no_node
            status = Status.SKIPPED if error.no_node else Status.ERROR
            hardware = entry.hardware.name
            return [
                Result(c.unmarked(), status, error.reason, hardware=hardware) for c in entry.cases
            ]


def _priority(
    entry: Entry, last_results: Mapping[tuple[str, str], LastResult]
) -> tuple[float, float]:
    """Long points first, so that no core is left alone with one at the end. A new point may be."""
    case = entry.cases[0]
    if case.choices is not None:
        return 0.0, 0.0
    size = math.inf if case.kind == "model" else sum(map(math.prod, case.shapes)) * len(entry.cases)
    before = last_results.get((case.id, entry.hardware.name))
    return -(before.duration if before else math.inf), -size

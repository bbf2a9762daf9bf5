"""Running the points of an agenda to their results."""

import math
from collections.abc import Iterator, Mapping

from benchsys.cluster.scheduler import Scheduler
from benchsys.spec.result import Precedent, Result, Status
from benchsys.worker.orders import Progress
from benchsys.workflows.agenda import Agenda, Entry
from benchsys.workflows.courses import AbandonedError, Course, follow
from benchsys.workflows.points import Points


class Dispatcher:
    def __init__(self, scheduler: Scheduler, points: Points) -> None:
        self._scheduler, self._points = scheduler, points
        self.stranded = 0
        """Cases that were skipped because their nodes went away."""

    def run(self, agenda: Agenda) -> Iterator[Result | Progress]:
        yield from agenda.settled
        entries = sorted(agenda.entries, key=lambda e: _priority(e, self._points.precedents))
        yield from follow(self._scheduler, map(self._course, entries))

    def _course(self, entry: Entry) -> Course[list[Result]]:
        try:
            return (yield from self._points.course(entry))
        except AbandonedError as error:
            self.stranded += len(entry.cases) * error.no_node
            status = Status.SKIPPED if error.no_node else Status.ERROR
            hardware = entry.lane.hardware
            return [
                Result(c.unmarked(), status, error.reason, hardware=hardware) for c in entry.cases
            ]


def _priority(entry: Entry, precedents: Mapping[tuple[str, str], Precedent]) -> tuple[float, float]:
    """Long points first, so that no core is left alone with one at the end. A new point may be."""
    case = entry.cases[0]
    if case.choices is not None:
        return 0.0, 0.0
    size = math.inf if case.kind == "model" else sum(map(math.prod, case.shapes)) * len(entry.cases)
    before = precedents.get((case.id, entry.lane.hardware))
    return -(before.duration if before else math.inf), -size

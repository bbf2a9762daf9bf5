"""Running the points of an agenda to their results."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from benchsys.cluster.scheduler import Abandoned, Done, Scheduler, Work
from benchsys.spec.result import Precedent, Result, Status
from benchsys.worker.orders import Progress
from benchsys.workflows.agenda import Agenda, Entry
from benchsys.workflows.points import Course, Points


@dataclass(slots=True)
class _Waiting:
    entry: Entry
    course: Course
    answers: dict[Work, Done | None] = field(default_factory=dict)


class Dispatcher:
    def __init__(self, scheduler: Scheduler, points: Points) -> None:
        self._scheduler, self._points = scheduler, points
        self._waiting: dict[Work, _Waiting] = {}
        self.stranded = 0
        """Cases that were skipped because their nodes went away."""

    def run(self, agenda: Agenda) -> Iterator[Result | Progress]:
        yield from agenda.settled
        for entry in sorted(
            agenda.entries, key=lambda entry: _priority(entry, self._points.precedents)
        ):
            waiting = _Waiting(entry, self._points.course(entry))
            self._submit(waiting, next(waiting.course), first=False)
        for event in self._scheduler.drain():
            if isinstance(event, Progress):
                yield event
            elif event.work in self._waiting:  # not so for the shards of an abandoned point
                yield from self._advance(self._waiting.pop(event.work), event)

    def _submit(self, waiting: _Waiting, works: list[Work], first: bool) -> None:
        waiting.answers = dict.fromkeys(works)
        for work in works:
            self._waiting[work] = waiting
            self._scheduler.add(work, first)

    def _advance(self, waiting: _Waiting, event: Done | Abandoned) -> list[Result]:
        if isinstance(event, Abandoned):
            for work in waiting.answers:
                self._waiting.pop(work, None)
            cases, hardware = waiting.entry.cases, waiting.entry.lane.hardware
            self.stranded += len(cases) * event.no_node
            status = Status.SKIPPED if event.no_node else Status.ERROR
            return [Result(c.unmarked(), status, event.reason, hardware=hardware) for c in cases]
        waiting.answers[event.work] = event
        answers = [answer for answer in waiting.answers.values() if answer is not None]
        if len(answers) == len(waiting.answers):
            try:
                self._submit(waiting, waiting.course.send(answers), first=True)
            except StopIteration as end:
                results: list[Result] = end.value
                return results
        return []


def _priority(entry: Entry, precedents: Mapping[tuple[str, str], Precedent]) -> tuple[float, float]:
    """Long points first, so that no core is left alone with one at the end. A new point may be."""
    case = entry.cases[0]
    if case.choices is not None:
        return 0.0, 0.0
    size = math.inf if case.kind == "model" else sum(map(math.prod, case.shapes)) * len(entry.cases)
    before = precedents.get((case.id, entry.lane.hardware))
    return -(before.duration if before else math.inf), -size

"""Running points: generators that yield work, and are sent what came of it."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from benchsys.cluster.scheduler import Abandoned, Done, Scheduler, Work
from benchsys.worker.messages import Progress

T = TypeVar("T")
Steps = Generator[list[Work], list[Done], T]


class AbandonedError(Exception):
    """Thrown into a steps when some of its work was given up."""

    def __init__(self, event: Abandoned) -> None:
        super().__init__(event.reason)
        self.reason, self.no_node = event.reason, event.no_node


@dataclass(slots=True)
class _Waiting(Generic[T]):
    steps: Steps[list[T]]
    answers: dict[Work, Done | None] = field(default_factory=dict)


def follow(scheduler: Scheduler, points: Iterable[Steps[list[T]]]) -> Iterator[T | Progress]:
    """What the points return, as each ends. They start in the order given."""
    owners: dict[Work, _Waiting[T]] = {}

    def submit(waiting: _Waiting[T], works: list[Work], first: bool) -> None:
        waiting.answers = dict.fromkeys(works)
        for work in works:
            owners[work] = waiting
            scheduler.add(work, first)

    for steps in points:
        submit(_Waiting(steps), next(steps), first=False)
    for event in scheduler.drain():
        if isinstance(event, Progress):
            yield event
        elif waiting := owners.pop(event.work, None):  # none for the rest of an abandoned step
            try:
                if isinstance(event, Abandoned):
                    for work in waiting.answers:
                        owners.pop(work, None)
                    submit(waiting, waiting.steps.throw(AbandonedError(event)), first=True)
                    continue
                waiting.answers[event.work] = event
                answers = [answer for answer in waiting.answers.values() if answer is not None]
                if len(answers) == len(waiting.answers):
                    submit(waiting, waiting.steps.send(answers), first=True)
            except StopIteration as end:
                yield from end.value

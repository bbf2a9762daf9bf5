"""A pool's probed nodes, and running the steps of many points on them at once."""

import math
import time
import uuid
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, Protocol, TypeVar

from benchsys.cluster.active_nodes import ActiveNodes
from benchsys.cluster.node_requests import NodeRequests
from benchsys.cluster.pool import Pool
from benchsys.cluster.scheduler import Abandoned, Done, Scheduler, Work
from benchsys.devices.cpu import CPU
from benchsys.errors import MachineError
from benchsys.pipeline.options import Options
from benchsys.settings import Project
from benchsys.spec.result import Result, Run, Status
from benchsys.worker.messages import NO_CODE, Progress, Workspace

T = TypeVar("T")
Steps = Generator[list[Work], list[Done], T]
"""Yields the work of each step, is sent what came of it, and returns a T."""


class Observer(Protocol):
    """Whoever shows progress."""

    def begin(self, run: Run, done: int) -> None: ...
    def result(self, result: Result) -> None: ...
    def progress(self, progress: Progress) -> None: ...
    def note(self, message: str) -> None: ...
    def warn(self, message: str) -> None: ...


class AbandonedError(Exception):
    """Thrown into the steps when some of their work was given up."""

    def __init__(self, event: Abandoned) -> None:
        super().__init__(event.reason)
        self.reason, self.no_node = event.reason, event.no_node


@dataclass(slots=True)
class _Waiting(Generic[T]):
    steps: Steps[list[T]]
    answers: dict[Work, Done | None] = field(default_factory=dict)


class Runner:
    def __init__(
        self,
        project: Project,
        options: Options,
        pool: Pool,
        observer: Observer,
        withheld: Sequence[str] = (),
        timed: bool = True,
        asks: bool = True,
    ) -> None:
        """`withheld` is what the nodes must not see, besides the project's own secrets.

        If it `asks`, a cluster is asked for the nodes that it lacks.
        """
        self.project, self.options, self.observer, self.timed = project, options, observer, timed
        self.withheld, settings = [*withheld, *project.secrets], project.settings
        self.active = ActiveNodes(pool, options.placement(settings, pool.labelled), observer.warn)
        task_settings = replace(options.task_settings(settings, NO_CODE), command=uuid.uuid4().hex)
        waits = (settings.node_wait, settings.autoscale_wait) if asks else (0.0, 0.0)
        requests = NodeRequests(pool, self.active.placement, *waits, observer.note)
        self.scheduler = Scheduler(self.active, task_settings, requests, observer.note)
        self.interruption: KeyboardInterrupt | MachineError = KeyboardInterrupt()
        """What last cut its work short, for callers that have no use for a part of the results."""
        self.scheduler.connect()
        required = [device for device, wanted in settings.pools.items() if wanted.required]
        # Some node must list the cases. It comes first, or the CPU's would go to a card's node.
        if CPU.name in required or not self.active.classes:
            self.scheduler.provide(CPU.name, CPU.name in required or not self.active.has_workers)
        for device in required:
            self.scheduler.provide(device, expected=True)

    def interrupted_by(self, error: KeyboardInterrupt | MachineError) -> list[str]:
        """The problems to report."""
        self.interruption = error
        return [str(error)] if isinstance(error, MachineError) else []

    def use(self, options: Options, workspace: Workspace = NO_CODE) -> None:
        """Other cases, another seed or other code from now on, on the same nodes."""
        self.options = options
        settings = options.task_settings(self.project.settings, workspace)
        self.scheduler.settings = replace(settings, command=self.scheduler.settings.command)

    def run(self, points: Iterable[Steps[list[T]]], deadline: float = math.inf) -> Iterator[T]:
        """What the points return, as each ends. They start in order, until the deadline."""
        owners: dict[Work, _Waiting[T]] = {}

        def submit(waiting: _Waiting[T], works: list[Work], first: bool) -> None:
            waiting.answers = dict.fromkeys(works)
            for work in works:
                owners[work] = waiting
                self.scheduler.add(work, first)

        for steps in points:
            submit(_Waiting(steps), next(steps), first=False)
        for event in self.scheduler.drain():
            if isinstance(event, Progress):
                self.observer.progress(event)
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
                    if time.monotonic() >= deadline:
                        self.scheduler.drop_waiting()
                    yield from end.value

    def stamped(self, result: Result) -> Result:
        """With what repeats it, and storable: PostgreSQL takes no NUL, UTF-8 no lone surrogate."""
        message, log = (
            text.encode(errors="backslashreplace").decode().replace("\0", "\\0")
            for text in (result.message, result.log)
        )
        if result.status is Status.TIMEOUT:
            limit = self.options.timeout or self.project.settings.timeout
            result = replace(result, time_limit=limit)
        return replace(result, seed=self.options.seed, message=message, log=log)

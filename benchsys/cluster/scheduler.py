"""Handing work to nodes as their cores come free, and again when it is lost."""

import itertools
import logging
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from benchsys.cluster.active_nodes import ActiveNodes
from benchsys.cluster.node_requests import NodeRequests
from benchsys.cluster.nodes import HardwareClass, Node
from benchsys.cluster.pool import Ended, Event
from benchsys.devices.device import CardError
from benchsys.errors import MachineError, UnfinishedError, machine_fault
from benchsys.worker.discovery import probe
from benchsys.worker.messages import Building, Finished, Progress, Task, TaskSettings, Workspace
from benchsys.worker.phases import Phase, Reminder
from benchsys.worker.tasks import BuildError

MAX_LOSSES = 3
"""Failed tasks after which a piece of work, or a node on different pieces, is given up."""
_MAX_DEATHS = 10
"""In its place if Ray's worker died. That runs no user code, so the work is seldom to blame."""
_TASK_SECONDS = 1.0  # quick items are batched up to this
_TASK_ITEMS = 64
_TASKS_PER_CARD = 3  # while one has the card, the others do their work on the CPU
_PAUSE_SECONDS = 1.0  # after a failed task: long enough to hear if the node has died
_PROBE_SECONDS = 180.0
_POLL_SECONDS = 0.1
_log = logging.getLogger(__name__)


@dataclass(eq=False, slots=True)
class Work:
    function: Callable[..., Any]
    item: Any
    hardware: HardwareClass
    cores: int = 1
    family: tuple[Any, ...] = ()
    """Work of one family is expected to take about as long. Its first item names it in the log."""
    node_id: str | None = None
    """Run on this node, unless it is lost."""
    workspace: Workspace | None = None
    """In place of the settings'. If it does not build, the work is abandoned, not the node."""
    base: Workspace | None = None
    losses: int = 0

    @property
    def shape(self) -> tuple[Any, ...]:
        """Equal for work that can share a task."""
        return self.function, self.cores, self.hardware, self.workspace, self.base


@dataclass(frozen=True)
class Done:
    work: Work
    value: Any
    node: Node
    seconds: float


@dataclass(frozen=True)
class Abandoned:
    work: Work
    reason: str
    no_node: bool
    """Whether it was for want of a sound node, and not because it kept taking its worker down."""
    unbuilt: bool = False


@dataclass
class _Running:
    node_id: str
    works: list[Work]
    """Empty for a probe."""
    node: Node | None = None
    finished: int = 0
    started: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        if self.node is None:
            return f"probing the node {self.node_id[:10]}"
        work = self.works[min(self.finished, len(self.works) - 1)]
        return f"{' '.join([work.function.__name__, *work.family[:1]])} on {self.node.name}"


class Scheduler:
    def __init__(
        self,
        active: ActiveNodes,
        settings: TaskSettings,
        requests: NodeRequests,
        note: Callable[[str], None],
    ) -> None:
        self.active, self.settings, self._note = active, settings, note
        self._requests = requests
        self._queues: dict[HardwareClass | str, deque[Work]] = defaultdict(deque)
        self._running: dict[int, _Running] = {}
        self._tickets = itertools.count()
        self._pace: dict[tuple[Any, ...], float] = {}
        self._reminder = Reminder(_log)
        self._probes = Counter[str]()
        self._paused: dict[str, float] = {}
        self._failed: dict[str, set[Work]] = defaultdict(set)
        self.spent: dict[Phase, float] = defaultdict(float)
        """Core-seconds of the work that has finished."""

    def connect(self) -> None:
        """Probe the nodes that are there."""
        self._refresh()
        while self.active.probing:
            deque(self._step(), maxlen=0)

    def provide(self, device: str, expected: bool = False) -> bool:
        """Whether a node takes the device's cases, after asking for one. No work may be waiting."""
        active = self.active
        while not active.serves(device):
            if not (active.probing or self._requests.awaited(device, device, expected=expected)):
                return False
            deque(self._step(), maxlen=0)
        self._requests.settle(device)
        self.connect()  # those that came with it
        return True

    def add(self, work: Work, first: bool = False) -> None:
        waiting = self._queues[work.node_id or work.hardware]
        waiting.appendleft(work) if first else waiting.append(work)

    def drop_waiting(self) -> None:
        """What runs already is left to finish."""
        for waiting in self._queues.values():
            waiting.clear()

    def drain(self) -> Iterator[Done | Abandoned | Progress]:
        """Run until nothing is left. More work may be added meanwhile."""
        try:
            while any(self._queues.values()) or any(f.works for f in self._running.values()):
                yield from self._step()
        except MachineError:  # the next caller must not get what is left of this one's work
            self.drop_waiting()
            self._running = {n: sent for n, sent in self._running.items() if not sent.works}
            raise

    def _step(self) -> Iterator[Done | Abandoned | Progress]:
        self._refresh()
        yield from self._recall()
        for node in self.active.nodes.values():
            if self._paused.get(node.id, 0) < time.monotonic():
                self._fill(node)
        if not (events := self.active.pool.poll(_POLL_SECONDS)):
            running = (f"task {ticket} ({sent})" for ticket, sent in self._running.items())
            queued = sum(map(len, self._queues.values()))
            self._reminder.waiting_for(f"{', '.join(running) or 'a node'}; {queued:,} queued")
        for ticket, event in events:
            self._reminder = Reminder(_log)
            if ticket in self._running:
                yield from self._handle(ticket, event)

    def _refresh(self) -> None:
        for member in self.active.refresh():
            self._probe(member.id)

    def _probe(self, node_id: str) -> None:
        self._probes[node_id] += 1
        self._launch(_Running(node_id, []), Task(probe, [None], TaskSettings()), [])

    def _launch(self, sent: _Running, task: Task, cards: list[str]) -> None:
        self._running[ticket := next(self._tickets)] = sent
        _log.info("task %d starts: %s", ticket, sent)
        self.active.pool.submit(ticket, sent.node_id, task, cards)

    def _recall(self) -> Iterator[Abandoned]:
        """Take work back from nodes that are gone, and give up on classes that stay empty."""
        active, now = self.active, time.monotonic()
        for ticket, sent in list(self._running.items()):
            if not sent.works and now - sent.started > _PROBE_SECONDS:
                active.retire(sent.node_id, f"it did not answer within {_PROBE_SECONDS:.0f} s")
            if sent.node_id not in active.nodes and sent.node_id not in active.probing:
                self._requeue(self._running.pop(ticket))
        for key, waiting in list(self._queues.items()):
            if isinstance(key, str):
                while waiting and key not in active.nodes:
                    (work := waiting.pop()).node_id = None
                    self.add(work, first=True)
            elif not waiting or any(
                n.cores >= waiting[0].cores for n in active.classes.get(key, ())
            ):
                self._requests.settle(key)
            elif not (self._requests.awaited(key, key.device, waiting[0].cores) or active.probing):
                widest = max((node.cores for node in active.classes.get(key, ())), default=0)
                self._queues[key] = deque(work for work in waiting if work.cores <= widest)
                reason = f"no node of the class {key.name} is left to run it"
                yield from (Abandoned(w, reason, True) for w in waiting if w.cores > widest)

    def _requeue(self, sent: _Running) -> None:
        for work in reversed(sent.works[sent.finished :]):
            self.add(work, first=True)

    def _fill(self, node: Node) -> None:
        running = [f.works[0] for f in self._running.values() if f.node_id == node.id and f.works]
        cores = node.cores - sum(work.cores for work in running)
        cards = Counter({name: count * _TASKS_PER_CARD for name, count in node.cards.items()})
        cards.subtract(work.hardware.device for work in running)
        classes = reversed(self.active.classes.items())  # the CPU's come last
        served = [hardware for hardware, nodes in classes if any(n is node for n in nodes)]
        for waiting in (self._queues[node.id], *(self._queues[hardware] for hardware in served)):
            while waiting and waiting[0].cores <= node.cores:
                device = waiting[0].hardware.device
                accelerator = device if device in node.cards else ""
                if accelerator and cards[device] <= 0:
                    break
                if waiting[0].cores > cores:  # wait for them, or narrow work would starve it
                    return
                first, *_ = works = self._batch(waiting)
                cores, cards[device] = cores - first.cores, cards[device] - 1
                task = Task(
                    first.function,
                    [work.item for work in works],
                    replace(self.settings, workspace=first.workspace or self.settings.workspace),
                    first.cores,
                    accelerator,
                    node.environment,
                    first.base,
                )
                self._launch(_Running(node.id, works, node), task, node.card_ids(device))

    def _batch(self, waiting: deque[Work]) -> list[Work]:
        """One piece, or several quick ones, leaving enough for the other cores."""
        first = waiting.popleft()
        works, seconds = [first], self._pace.get(first.family, _TASK_SECONDS)
        slots = sum(node.cores for node in self.active.nodes.values())
        while len(works) < min(_TASK_ITEMS, len(waiting) // slots):
            following = waiting[0]
            seconds += self._pace.get(following.family, _TASK_SECONDS)
            if seconds > _TASK_SECONDS or following.shape != first.shape:
                break
            works.append(waiting.popleft())
        return works

    def _handle(self, ticket: int, event: Event) -> Iterator[Done | Abandoned | Progress]:
        sent = self._running[ticket]
        if isinstance(event, Progress):
            yield event
        elif isinstance(event, Building) and sent.node is not None:
            self._note(f"building on {sent.node.name}: {event.command}")
        elif isinstance(event, Finished) and sent.node is None:
            self.active.admit(sent.node_id, event.value)
        elif isinstance(event, Finished) and sent.node is not None:
            work, sent.finished = sent.works[event.index], event.index + 1
            self._pace[work.family] = max(event.seconds, 0.8 * self._pace.get(work.family, 0.0))
            self._failed[sent.node_id].clear()
            for phase, seconds in event.spent.items():
                self.spent[phase] += seconds * work.cores
            if isinstance(event.value, CardError):
                yield Abandoned(work, f"{sent.node.name}: {event.value}", no_node=True)
            else:
                yield Done(work, event.value, sent.node, event.seconds)
        elif isinstance(event, Ended):
            del self._running[ticket]
            _log.info("task %d ends%s", ticket, f": {event.error!r}" if event.error else "")
            if event.error is not None:
                yield from self._lost(sent, event)

    def _lost(self, sent: _Running, ended: Ended) -> Iterator[Abandoned]:
        error, node_lost, fault = ended.error, ended.node_lost, machine_fault(ended.error)
        cause = fault or (str(error).strip().splitlines() or [type(error).__name__])[0]
        if not (node_lost or sent.works) and self._probes[sent.node_id] < MAX_LOSSES:
            if sent.node_id in self.active.probing:
                self._probe(sent.node_id)
        elif node_lost or not sent.works:
            self.active.retire(sent.node_id, "it left the cluster" if node_lost else cause)
        elif isinstance(error, BuildError) and sent.works[0].workspace:
            sent.finished = len(sent.works)
            yield from (Abandoned(work, str(error), False, True) for work in sent.works)
        elif isinstance(error, BuildError):
            if len(self.active.classes.get(sent.works[0].hardware, ())) <= 1:
                raise UnfinishedError(str(error))
            self.active.retire(sent.node_id, str(error))
        elif sent.finished < len(sent.works):
            work = sent.works[sent.finished]
            work.losses += 1
            self._paused[sent.node_id] = time.monotonic() + _PAUSE_SECONDS
            self._failed[sent.node_id].add(work)
            if len(self._failed[sent.node_id]) >= MAX_LOSSES:
                if fault and self.active.nodes.keys() == {sent.node_id}:
                    raise MachineError(f"on {self.active.nodes[sent.node_id].name}, {fault}")
                self.active.retire(sent.node_id, f"its tasks keep failing: {cause}")
            elif work.losses >= (_MAX_DEATHS if ended.worker_died else MAX_LOSSES):
                sent.finished += 1
                reason = f"its worker was lost {work.losses} times: {cause}"
                yield Abandoned(work, reason, no_node=bool(fault))
        self._requeue(sent)

"""Noisy runs from a tape: all runs at once, and equal steps of a loop at once."""

import contextlib
import functools
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from benchsys.check import batching, operators
from benchsys.check.dtypes import Written
from benchsys.check.memory import Memory, Place
from benchsys.check.noise import Look, Noise
from benchsys.check.operators import Rule, facts
from benchsys.check.origins import Origin, members_of, pattern_of, stacked
from benchsys.check.precision import Precision
from benchsys.check.problem import Tensors
from benchsys.check.promotion import map_inexact, tensors_in
from benchsys.check.schedule import Level, levels_of, peak_elements, writes
from benchsys.check.tape import Call, NotReplayableError, Recorder, Step, Tape

_BATCH_ELEMENTS = 1 << 15  # beyond this, copying operands together costs more than it saves
_STEP_ELEMENTS = 1 << 14  # beyond this, more runs at once take memory and save little time
_MEMORY_ELEMENTS = 1 << 20
_MEMBER_WORK = 500

Group = list[Step]


class Replay(Noise):
    """The noise is that of `Noise`, which sees each batch as one operator on larger tensors."""

    def __init__(
        self, tape: Tape, precision: Precision, seed: int, look: Look, unbiased: bool
    ) -> None:
        super().__init__(precision, seed, look, unbiased)
        self._tape, self._levels = tape, levels_of(tape)
        self._groups: list[list[Group]] = []
        self._noiseless: dict[int, Place] = {}
        """Results that no noise reaches, which all runs share."""
        self._runs = 1
        fitting = _MEMORY_ELEMENTS // max(peak_elements(tape, self._levels), 1)
        if not fitting:
            raise NotReplayableError("its intermediate values are too large")
        self.most_runs = min(fitting, math.ceil(_STEP_ELEMENTS / max(tape.elements_per_step, 1)))
        """How many runs to take at once."""

    def noiseless(self) -> tuple[Tensors, dict[str, Origin]]:
        """The results with their origins. This comes first: it also forms the batches."""
        self.start(0.0)
        memory, room = Memory(self._tape, 1), _MEMORY_ELEMENTS
        with _quietly():
            for level in self._levels:
                self._groups.append([])
                for group in _grouped(level.steps, memory):
                    self._execute(group, memory)
                    places = _shareable(group, memory)
                    size = sum(self._tape.slots[slot][0] for slot in places)
                    if places and size <= room:
                        self._noiseless |= places
                        room -= size
                    else:
                        self._groups[-1].append(group)
                _release(level, memory)
        views = self._tape.results
        results = {name: memory.read(view)[0] for name, view in views.items()}
        return results, {name: memory.places[view.slot].origin for name, view in views.items()}

    def noisy(self, amplitude: float, runs: int) -> Tensors:
        """The results, with the runs along their first dimension."""
        self.start(amplitude)
        self._runs, memory = runs, Memory(self._tape, runs)
        memory.places |= self._noiseless
        with _quietly():
            for level, groups in zip(self._levels, self._groups, strict=True):
                for group in groups:
                    self._execute(group, memory)
                _release(level, memory)
        return {name: memory.read(view) for name, view in self._tape.results.items()}

    def _execute(self, group: Group, memory: Memory) -> None:
        step = group[0]
        if step.pinned:
            self._verify(step, memory)
        if step.call is None:
            return
        func, in_place = step.call.func, writes(step)
        if in_place:
            memory.unshare(step.operands[0].slot)
        columns = list(zip(*[member.operands for member in group], strict=True))
        tensors = list(map(memory.gather, columns))
        for x, views in zip(tensors[::-1], columns[::-1], strict=True):  # the first one's prevails
            self.origins[x] = stacked([memory.places[view.slot].origin for view in views])
        if len(tensors) > 1 and batching.broadcasts(func):
            tensors = batching.aligned(tensors)
        if not self._decomposing:
            self.written = step.call.written
        result = self.run(batching.batched(func, tuple(step.pinned)), *step.call.filled(tensors))
        outputs = tensors_in(result)
        self.charge(tensors + outputs)
        self.work += _MEMBER_WORK * len(group)
        if not in_place:
            for position, y in enumerate(outputs):
                results = [member.results[position] for member in group]
                memory.scatter(results, y, members_of(self.origins[y], len(group)))
        elif tensors[0].numel():
            slot = step.operands[0].slot
            memory.places[slot] = memory.places[slot]._replace(origin=self.origins[tensors[0]])

    def _verify(self, step: Step, memory: Memory) -> None:
        """That the oracle would go the same way in every run."""
        for position, recorded in step.pinned.items():
            view = step.operands[position]
            if not memory.places[view.slot].origin.noisy:
                continue
            # Keeping only the replays in which nothing went another way favours small changes.
            # That is safe while a closer look, which does not, has the last word.
            if recorded.is_floating_point() or self.look is not Look.FIRST:
                raise NotReplayableError("its course depends on rounded values")
            if not (memory.read(view) == recorded).all():
                raise NotReplayableError("rounding changed its course")

    def _decomposed(self, func: OpOverload, args: list[Any], kwargs: dict[str, Any]) -> Any:
        plain, tensors = batching.unbatched(func), tensors_in(args)
        if operators.decomposition(plain) is None or plain in self._decomposing:
            return None
        single = batching.replaced(args, [x[0] for x in tensors])
        if (recorded := _decomposition(Call.of(plain, single, kwargs, Written()))) is None:
            return None
        tape, levels = recorded
        memory = Memory(tape, tensors[0].shape[0])
        for slot, x in zip(tape.inputs, tensors, strict=True):
            base, size = x.contiguous(), tape.slots[slot][0]
            memory.places[slot] = Place(base, size, int(base.storage_offset()), self.origins[x])
        self._decomposing.append(plain)
        for level in levels:
            for step in level.steps:
                self._execute([step], memory)
            _release(level, memory)
        self._decomposing.pop()
        outputs = list(map(memory.read, tape.results.values()))
        if facts(func).mutable:
            outputs = [args[0].copy_(outputs[0])]
        for y, view in zip(outputs, tape.results.values(), strict=True):
            self.origins[y] = memory.places[view.slot].origin
        return outputs

    def _one_per_run(self, y: Tensor) -> Tensor:
        return y[(slice(None), *[slice(1)] * (y.dim() - 1))]

    def _shapes(self, args: list[Any]) -> list[torch.Size]:
        return []  # a replay takes the same course every time

    def _recalled(self, value: Any) -> Any:
        return map_inexact(lambda x: torch.cat([x] * self._runs), value)

    def _with_rounded_scalars(
        self, func: OpOverload, args: list[Any], kwargs: dict[str, Any], u: float
    ) -> Any:
        """Each run rounds them its own way."""
        runs = zip(*[x.chunk(self._runs) for x in tensors_in(args)], strict=True)
        call = super()._with_rounded_scalars
        results = [call(func, batching.replaced(args, list(run)), kwargs, u) for run in runs]
        if facts(func).mutable:
            return args[0]
        return [torch.cat(parts) for parts in zip(*map(tensors_in, results), strict=True)]

    def blur(self, y: Tensor, operands: Sequence[Tensor], u: float, name: str = "") -> None:
        for lane in range(len(y)):  # it depends on the size of the whole tensor
            super().blur(y[lane], [x[lane] for x in operands], u, name)


def _grouped(steps: list[Step], memory: Memory) -> Iterator[Group]:
    """The steps that can be one batch, because only the values of their operands differ."""
    groups: dict[Hashable, Group] = {}
    for step in steps:
        if len(steps) == 1 or step.pinned or writes(step):
            yield [step]
        else:
            patterns = [pattern_of(memory.places[view.slot].origin) for view in step.operands]
            groups.setdefault((step.call, *patterns), []).append(step)
    for group in groups.values():
        elements = sum(math.prod(view.shape) for view in group[0].operands + group[0].results)
        size = max(_BATCH_ELEMENTS // max(elements, 1), 1)
        yield from (group[start : start + size] for start in range(0, len(group), size))


def _shareable(group: Group, memory: Memory) -> dict[int, Place]:
    """The group's results, if the noisy runs need not compute them again."""
    step = group[0]
    if step.call is None or writes(step) or facts(step.call.func).rule is Rule.OTHER:
        return {}
    if any(memory.places[view.slot].origin.noisy for view in step.results):
        return {}
    slots = [view.slot for member in group for view in member.results]
    for slot in slots:
        base, _, offset, origin, _ = memory.places[slot]
        memory.places[slot] = Place(base, 0, offset, origin)
    return {slot: memory.places[slot] for slot in slots}


def _release(level: Level, memory: Memory) -> None:
    for slot in level.finished:
        del memory.places[slot]


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """vmap warns of each operator that it has to loop over, which is no concern of the user's."""
    torch._C._functorch._set_vmap_fallback_warning_enabled(False)  # type: ignore[attr-defined]
    try:
        yield
    finally:
        torch._C._functorch._set_vmap_fallback_warning_enabled(True)  # type: ignore[attr-defined]


@functools.lru_cache(maxsize=1024)
def _decomposition(call: Call) -> tuple[Tape, list[Level]] | None:
    """None if the operator's decomposition declines these arguments."""
    decompose = operators.decomposition(call.func)
    assert decompose is not None
    tensors = [torch.zeros(blank.shape, dtype=blank.dtype) for blank in call.blanks()]
    recorder, (args, kwargs) = Recorder(), call.filled(tensors)
    for x in tensors:
        recorder.admit(x)
    with recorder:
        result = decompose(*args, **kwargs)
    if result is NotImplemented:
        return None
    tape = recorder.finish({str(i): y for i, y in enumerate(tensors_in(result))})
    if tape is None or any(step.pinned for step in tape.steps):
        raise NotReplayableError(f"the decomposition of {call.func} cannot be recorded")
    return tape, levels_of(tape)

"""A record of the operators that one run of the oracle called, from which it can be run again.

Operands are recorded as places in a storage. Views therefore need no step of their own, and a
write through one view shows in all the others.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, UntypedStorage
from torch._ops import OpOverload
from torch.autograd.function import BackwardCFunction
from torch.utils._mode_utils import no_dispatch

from benchsys.check.dtypes import Written
from benchsys.check.operators import Rule, facts
from benchsys.check.origins import Origin, of_input
from benchsys.check.problem import Tensors
from benchsys.check.promotion import Float64, tensors_in

# A tape pays only where a call costs more than its arithmetic, so it has a budget of elements.
_FIRST_ELEMENTS, _ELEMENTS_PER_STEP = 1 << 19, 1 << 14
_MANY_STEPS = 24  # fewer take no time anyway
_SHORT_TAPE_ELEMENTS = 192
_CONSTANT_ELEMENTS = 1 << 21
_DTYPES = frozenset(
    {torch.float64, torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}
    | {torch.float8_e4m3fn, torch.float8_e5m2}
)
_INDEXING = ("index", "index_put", "_index_put_impl")


class NotReplayableError(Exception):
    """The oracle must really run, for the reason given."""


class Blank(NamedTuple):
    """The place of a tensor among an operator's arguments."""

    shape: tuple[int, ...]
    dtype: torch.dtype


class Call(NamedTuple):
    """An operator with all but the values of its tensors. Equal calls can run as one batch."""

    func: OpOverload
    args: tuple[Any, ...]
    kwargs: tuple[tuple[str, Any], ...]
    written: Written
    types: tuple[type, ...]
    """Those of the arguments, because 1, 1.0 and True are equal."""

    @staticmethod
    def of(func: OpOverload, args: list[Any], kwargs: dict[str, Any], written: Written) -> "Call":
        options = tuple(zip(kwargs, _blanked(kwargs.values()), strict=True)) if kwargs else ()
        return Call(func, _blanked(args), options, written, tuple(map(type, args)))

    def filled(self, tensors: Sequence[Tensor]) -> tuple[list[Any], dict[str, Any]]:
        return _filled(self.args, iter(tensors)), dict(self.kwargs)

    def blanks(self) -> list[Blank]:
        items = [item for arg in self.args for item in (arg if type(arg) is tuple else [arg])]
        return [item for item in items if type(item) is Blank]


def _blanked(items: Any) -> tuple[Any, ...]:
    blanked = list(items)
    for position, item in enumerate(blanked):
        if isinstance(item, Tensor):
            blanked[position] = Blank(item.shape, item.dtype)
        elif type(item) in (list, tuple, torch.Size):
            blanked[position] = _blanked(item)
    return tuple(blanked)


def _filled(items: tuple[Any, ...], tensors: Iterator[Tensor]) -> list[Any]:
    return [
        next(tensors) if type(x) is Blank else _filled(x, tensors) if type(x) is tuple else x
        for x in items
    ]


class View(NamedTuple):
    slot: int
    """The number of its storage."""
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int


class Step(NamedTuple):
    call: Call | None
    """None where the oracle only read values into Python."""
    operands: list[View]
    results: list[View]
    pinned: dict[int, Tensor]
    """By position, the operands whose values may have decided a shape or what was called next."""


@dataclass
class Tape:
    steps: list[Step] = field(default_factory=list)
    slots: list[tuple[int, torch.dtype]] = field(default_factory=list)
    """Each storage's number of elements, and their type."""
    constants: dict[int, Tensor] = field(default_factory=dict)
    """What the storages that no step creates held at first."""
    inputs: dict[int, Origin] = field(default_factory=dict)
    results: dict[str, View] = field(default_factory=dict)
    expected: Tensors = field(default_factory=dict)
    """The results as the oracle gave them."""

    @property
    def elements_per_step(self) -> float:
        computed = sum(n for slot, (n, _) in enumerate(self.slots) if slot not in self.constants)
        return computed / max(len(self.steps), 1)

    @property
    def pays(self) -> bool:
        """Whether its steps are many and small, as those of an oracle that loops are."""
        # A short tape saves little time, which is not worth the memory that large steps take.
        largest = min(_ELEMENTS_PER_STEP, _SHORT_TAPE_ELEMENTS * len(self.steps))
        return len(self.steps) >= _MANY_STEPS and self.elements_per_step <= largest


class Recorder(Float64):
    """Runs the oracle as `Float64` does, and gives up its tape where a replay could differ."""

    def __init__(self, record: bool = True) -> None:
        super().__init__()
        self._tape = Tape() if record else None
        self._slots: WeakKeyDictionary[UntypedStorage, int] = WeakKeyDictionary()
        self._elements = self._constant_elements = 0

    def finish(self, results: Tensors) -> Tape | None:
        views, tape = self._views([*results.values()]), self._tape
        if tape is not None:
            tape.results, tape.expected = dict(zip(results, views, strict=True)), results
        return tape

    def admit(self, tensor: Tensor) -> None:
        views = self._views([tensor])
        if self._tape is not None:
            self._tape.inputs[views[0].slot] = of_input(tensor)

    def read(self, tensors: list[Tensor]) -> None:
        if not tensors:
            return
        with no_dispatch():
            views = self._views(tensors)
            if self._tape is not None:
                self._tape.steps.append(Step(None, views, [], _values(tensors, range(len(views)))))

    def exposed(self) -> None:
        self._tape = None

    def run(self, func: OpOverload, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if self._tape is None:
            return func(*args, **kwargs)
        tensors = tensors_in(args)
        if not _can_repeat(func, args, kwargs, tensors):
            self._tape = None
        operands = self._views(tensors)
        result = func(*args, **kwargs)
        outputs = tensors_in(result)
        if not tensors or facts(func).reshapes:
            return result  # a factory's result is a constant, and operands carry their own shapes
        if not outputs or any(y.dtype is torch.float32 for y in outputs):
            self.read(tensors)  # what `widen` makes of float32 will pass for a constant
        elif facts(func).mutable:
            self._append(func, args, kwargs, tensors, operands, operands[:1])
        elif outputs[0].layout is not torch.strided:
            self._tape = None
        elif outputs[0].untyped_storage() not in self._slots:  # else a view, as `_unsafe_view` is
            self._append(func, args, kwargs, tensors, operands, self._views(outputs, new=True))
        return result

    def _append(
        self,
        func: OpOverload,
        args: list[Any],
        kwargs: dict[str, Any],
        tensors: list[Tensor],
        operands: list[View],
        results: list[View],
    ) -> None:
        if self._tape is not None:
            pinned = _values(tensors, _shaping(func, tensors))
            call = Call.of(func, args, kwargs, self.written)
            self._tape.steps.append(Step(call, operands, results, pinned))

    def _views(self, tensors: Sequence[Tensor], new: bool = False) -> list[View]:
        views = []
        for x in tensors:
            fits = self._tape is not None and x.dtype in _DTYPES and x.layout is torch.strided
            # Inside `torch.from_numpy`, asking for the storage counts as the oracle's own act.
            storage = x.untyped_storage() if fits else None
            if self._tape is None or storage is None:
                self._tape = None
                return []
            slot = self._slots.get(storage)
            if slot is None:
                slot = self._new_slot(self._tape, x, new)
            elif self._tape.slots[slot][1] is not x.dtype:  # its bits are read as another type
                self._tape = None
            views.append(View(slot, x.shape, x.stride(), int(x.storage_offset())))
        return views

    def _new_slot(self, tape: Tape, x: Tensor, computed: bool) -> int:
        storage, slot = x.untyped_storage(), len(tape.slots)
        size = storage.nbytes() // x.itemsize
        self._slots[storage] = slot
        tape.slots.append((size, x.dtype))
        self._elements += size
        self._constant_elements += 0 if computed else size
        if (
            self._elements > _FIRST_ELEMENTS + _ELEMENTS_PER_STEP * len(tape.steps)
            or self._constant_elements > _CONSTANT_ELEMENTS
        ):
            self._tape = None
        elif not computed:
            tape.constants[slot] = x.detach().as_strided((size,), (1,), 0).clone()
        return slot


def _can_repeat(
    func: OpOverload, args: list[Any], kwargs: dict[str, Any], tensors: list[Tensor]
) -> bool:
    known = facts(func)
    return not (
        known.random
        or known.foreign
        or known.name.startswith(("resize", "set"))
        or (known.mutable and not isinstance(args[0], Tensor))
        or (kwargs and tensors_in([*kwargs.values()]))
        or (not tensors and known.rule is not Rule.EXACT)  # a factory that rounds
        # No mode is told if a backward pass that is written in Python reads values.
        or isinstance(torch._C._current_autograd_node(), BackwardCFunction)
    )


def _shaping(func: OpOverload, tensors: list[Tensor]) -> Sequence[int]:
    """The operands whose values decide a shape, as a mask does for what it selects."""
    if facts(func).name in _INDEXING:
        indices = range(1, len(tensors) - (facts(func).name != "index"))
        return [i for i in indices if tensors[i].dtype in (torch.bool, torch.uint8)]
    return range(len(tensors)) if facts(func).dynamic else ()


def _values(tensors: list[Tensor], positions: Sequence[int]) -> dict[int, Tensor]:
    return {position: tensors[position].detach().clone() for position in positions}

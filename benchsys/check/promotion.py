"""Running an ordinary oracle wholly in float64, whatever casts and factories it holds."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from benchsys.check.operators import facts

_WIDER = {
    torch.float32: torch.float64,
    torch.bfloat16: torch.float64,
    torch.float16: torch.float64,
    torch.complex64: torch.complex128,
}
_SEQUENCES = (list, tuple)
_SCALARS = frozenset({int, float, bool, type(None)})  # isinstance(x, Tensor) is slow to fail
_CALL_WORK = 5_000  # a dispatch through Python costs about as much as touching this many elements
_MANY_CALLS = 200


class NeedsCpuError(BaseException):
    """The oracle cannot be run well on its device, for the reason given.

    It is no `Exception`, or the checker would go on with a weaker check where the CPU needs none.
    """


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    found: list[Tensor] = []
    for item in value if isinstance(value, _SEQUENCES) else ():
        if isinstance(item, _SEQUENCES):
            found += tensors_in(item)
        elif type(item) not in _SCALARS and isinstance(item, Tensor):
            found.append(item)
    return found


def inexact(tensor: Tensor) -> bool:
    return tensor.dtype in (torch.float64, torch.complex128)


def map_inexact(function: Callable[[Tensor], Tensor], value: Any) -> Any:
    if isinstance(value, _SEQUENCES):
        return type(value)(map_inexact(function, item) for item in value)
    return function(value) if isinstance(value, Tensor) and inexact(value) else value


def widen(value: Any) -> Any:
    if type(value) in _SCALARS:
        return value
    if isinstance(value, Tensor):
        return value.to(_WIDER[value.dtype]) if value.dtype in _WIDER else value
    if type(value) in _SEQUENCES:
        return type(value)(map(widen, value))
    return _WIDER.get(value, value) if isinstance(value, torch.dtype) else value


class Float64(TorchDispatchMode):
    """Widens every operator's arguments and results. Subclasses override `run`."""

    def __init__(self) -> None:
        TorchDispatchMode.__init__(self)
        self.work = 0
        """Elements touched, and their equivalent in multiplications: a cost that a seed repeats."""
        self.calls = 0
        self.draws = False
        """Whether the oracle has called a random operator."""
        self.upcasts = False
        """Whether the oracle asks for float32, so that its intermediates need not fit the dtype."""
        self.cast: torch.dtype | None = None
        """The dtype that the current operator was asked to cast to."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # otherwise the first operator imports torch._dynamo, which takes seconds

    def __torch_dispatch__(
        self,
        func: OpOverload,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        known, kwargs = facts(func), kwargs or {}
        if known.view and known.composite:  # such as reshape: if it copies, that must be seen
            with self:
                return func.decompose(*args, **kwargs)
        if known.view:
            return func(*args, **kwargs)
        self.draws |= known.random
        if known.random and not any(map(inexact, tensors_in(args))):
            return widen(func(*args, **kwargs))  # the same seed draws other values in float64
        self.cast = kwargs.get("dtype") if known.name == "_to_copy" else None
        self.upcasts |= self.cast is torch.float32
        kept = int(known.mutable)  # an operand that is written to must stay itself
        args = [*args[:kept], *map(widen, args[kept:])]
        kwargs = {key: value if key == "out" else widen(value) for key, value in kwargs.items()}
        result = self.run(func, args, kwargs)
        self.charge(tensors_in(args) + tensors_in(result))
        return result if kept else widen(result)

    def charge(self, tensors: list[Tensor]) -> None:
        """Count the work of one operator that reads or writes these."""
        self.calls += 1
        self.work += _CALL_WORK + sum(map(Tensor.numel, tensors))

    @property
    def loops(self) -> bool:
        """Whether there were many operators, and most of their cost lay in calling them."""
        return self.calls > _MANY_CALLS and self.work < 2 * _CALL_WORK * self.calls

    def run(self, func: OpOverload, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return func(*args, **kwargs)

    def admit(self, tensor: Tensor) -> None:
        """Told of each input and cotangent before it is used."""

    def read(self, tensors: list[Tensor]) -> None:
        """Told when the oracle takes these tensors' values without an operator, as tolist does."""

    def exposed(self) -> None:
        """Told when the oracle gets at a tensor's memory, as through numpy."""

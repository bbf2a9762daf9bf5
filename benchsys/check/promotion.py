"""Running an ordinary oracle wholly in float64, whatever casts and factories it holds."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from benchsys.check import dtypes
from benchsys.check.choices import CHOICE, CHOOSING, Choice, Followed, indices_in
from benchsys.check.dispatch import DispatchMode
from benchsys.check.dtypes import BACKWARD, Written
from benchsys.check.float8 import HOLDERS, MOVING
from benchsys.check.operators import facts
from benchsys.spec.formats import Format

_WIDER = {
    torch.float32: torch.float64,
    torch.bfloat16: torch.float64,
    torch.float16: torch.float64,
    torch.complex64: torch.complex128,
    torch.complex32: torch.complex128,
}
_SEQUENCES = (list, tuple)
_SCALARS = frozenset({int, float, bool, type(None)})  # isinstance(x, Tensor) is slow to fail
_CALL_WORK = 5_000  # a dispatch through Python costs about as much as touching this many elements
_MANY_CALLS = 200
_ZEROS_WITHOUT_MEMORY = torch.ops.aten._efficientzerotensor.default  # as the gradient of sgn is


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


class Float64(DispatchMode):
    """Widens every operator's arguments and results. Subclasses override `run`."""

    def __init__(self) -> None:
        super().__init__()
        self.work = 0
        """Elements touched, and their equivalent in multiplications: a cost that a seed repeats."""
        self.calls = 0
        self.draws = False
        """Whether the oracle has called a random operator."""
        self.upcasts = False
        """Whether the oracle asks for float32, so that its intermediates need not fit the dtype."""
        self.written = Written()
        """The current operator."""
        self._nested = False
        self._gradient_cast: Written | None = None
        self.begin({})

    def begin(self, followed: Mapping[int, Followed]) -> None:
        """Before each run. `followed` has choices to take over, by their number in the run."""
        self.backward = False
        self.float64: torch.dtype | None = None
        """What float64 stands for in the function that the oracle is calling."""
        self.choices = 0
        """How many choosing operators the oracle has called."""
        self.shortfalls: dict[str, Tensor] = {}
        """For each choice that was taken over, how far its scores are from the best."""
        self._followed = followed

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
        if func is _ZEROS_WITHOUT_MEMORY:
            with self:
                return torch.zeros(*args, **kwargs)
        self.draws |= known.random
        if known.random and not any(map(inexact, tensors_in(args))):
            return widen(func(*args, **kwargs))  # the same seed draws other values in float64
        if known.name not in MOVING and any(x.dtype in HOLDERS for x in tensors_in(args)):
            return self._on_float8(func, args, kwargs)
        outermost = not self._nested  # the steps of a decomposition are written as it is
        if outermost and self.backward:
            self.written = self._gradient_cast or BACKWARD
        elif outermost:
            operands, asked = tensors_in(args), kwargs.get("dtype")
            self.written = dtypes.as_written(known, operands, asked, self.float64)
            self.upcasts |= asked is torch.float32 and known.name == "_to_copy"
        kept = int(known.mutable)  # an operand that is written to must stay itself
        args = [*args[:kept], *map(widen, args[kept:])]
        kwargs = {key: value if key == "out" else widen(value) for key, value in kwargs.items()}
        self._nested = True
        try:
            result = self.run(func, args, kwargs)
            if outermost and func in CHOOSING and not self.backward:
                self.choices += 1
                result = self.chosen(func, args, kwargs, result)
        finally:
            self._nested = not outermost
        outputs = tensors_in(result)
        self.charge(tensors_in(args) + outputs)
        if kept:
            return result
        result = widen(result)
        if outermost and not self.backward:
            for before, y in zip(outputs, tensors_in(result), strict=True):
                dtypes.mark(y, self.written.dtype if y is before else dtypes.dtype_of(before))
        return result

    def _on_float8(self, func: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        def wider(item: Any) -> Any:
            if type(item) in _SEQUENCES:
                return type(item)(map(wider, item))
            return item.float() if isinstance(item, Tensor) and item.dtype in HOLDERS else item

        with self:
            result = func(*map(wider, args), **kwargs)
            written = facts(func).mutable and args[0].dtype in HOLDERS
            return args[0].copy_(result) if written else result

    def cast_gradient(self, dtype: torch.dtype, gradient: Tensor | None) -> Tensor | None:
        """Autograd leaves out the way back through a cast, since it sees float64 on both sides."""
        self._gradient_cast = Written(dtype, narrows=True)
        try:
            return None if gradient is None else gradient.to(dtype)
        finally:
            self._gradient_cast = None

    def chosen(self, func: OpOverload, args: list[Any], kwargs: dict[str, Any], usual: Any) -> Any:
        """The results of a choosing operator, given its usual ones."""
        if (followed := self._followed.get(self.choices)) is None:
            return usual
        choice = Choice.of(func, args, kwargs, indices_in(usual))
        result, shortfall = followed.take_over(choice, usual)
        self.shortfalls[CHOICE + followed.name] = shortfall
        *values, indices = tensors_in(result)
        for y in (*values, shortfall):
            self.selected(y, args[0])
        self.admit(indices)
        return result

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

    def round_input(self, tensor: Tensor, declared: Format, steps: Tensor) -> None:
        """Told of an input that the implementation rounds to this format."""

    def selected(self, tensor: Tensor, source: Tensor) -> None:
        """Told of a tensor that was made from the values of another, with no operator."""

    def read(self, tensors: list[Tensor]) -> None:
        """Told when the oracle takes these tensors' values without an operator, as tolist does."""

    def exposed(self) -> None:
        """Told when the oracle gets at a tensor's memory, as through numpy."""

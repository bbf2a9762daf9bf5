"""Running an ordinary oracle wholly in float64, whatever casts and factories it holds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

_WIDER = {
    torch.float32: torch.float64,
    torch.bfloat16: torch.float64,
    torch.float16: torch.float64,
    torch.complex64: torch.complex128,
}
_CALL_WORK = 5_000  # a dispatch through Python costs about as much as touching this many elements


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def inexact(tensor: Tensor) -> bool:
    return tensor.dtype in (torch.float64, torch.complex128)


def map_inexact(function: Callable[[Tensor], Tensor], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map_inexact(function, item) for item in value)
    return function(value) if isinstance(value, Tensor) and inexact(value) else value


def widen(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.to(_WIDER[value.dtype]) if value.dtype in _WIDER else value
    if type(value) in (list, tuple):
        return type(value)(map(widen, value))
    return _WIDER.get(value, value) if isinstance(value, torch.dtype) else value


class Float64(TorchDispatchMode):
    """Widens every operator's arguments and results. Subclasses override `run`."""

    def __init__(self) -> None:
        TorchDispatchMode.__init__(self)
        self.work = 0
        """Elements touched, and their equivalent in multiplications: a cost that a seed repeats."""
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
        kwargs = dict(kwargs or {})
        if func.is_view and func is not torch.ops.aten.lift_fresh.default:
            return func(*args, **kwargs)
        if torch.Tag.nondeterministic_seeded in func.tags and not any(
            map(inexact, tensors_in(args))
        ):
            return widen(func(*args, **kwargs))  # the same seed draws other values in float64
        self.cast = kwargs.get("dtype") if func is torch.ops.aten._to_copy.default else None
        self.upcasts |= self.cast is torch.float32
        kept = int(func._schema.is_mutable)  # an operand that is written to must stay itself
        args = [*args[:kept], *map(widen, args[kept:])]
        kwargs = {key: value if key == "out" else widen(value) for key, value in kwargs.items()}
        result = self.run(func, args, kwargs)
        self.work += _CALL_WORK + sum(t.numel() for t in tensors_in([args, result]))
        return result if kept else widen(result)

    def run(self, func: OpOverload, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return func(*args, **kwargs)

    def admit(self, tensor: Tensor) -> None:
        """Told of each input and cotangent before it is used."""

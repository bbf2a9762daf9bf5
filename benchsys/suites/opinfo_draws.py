"""Watching for random numbers: those that a sample is made of, and those that an operator draws."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.overrides import TorchFunctionMode

from benchsys.check.dispatch import DispatchMode

_ANY = 9  # make_tensor draws from −9 to 9 where a sample sets no limits
_NEAR_ZERO = 0.01  # samples keep this far from the edge of a domain at most


class UniformDraws(TorchFunctionMode):
    """A tensor that still holds a uniform draw has no precondition but the range of that draw."""

    def __init__(self) -> None:
        super().__init__()
        self._ranges: dict[bytes, tuple[float, float]] = {}

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **kwargs or {})
        if func is Tensor.uniform_ and len(args) == 3 and args[1] < args[2]:
            self._ranges[_bits(result)] = float(args[1]), float(args[2])
        return result

    def ranges(self, tensors: list[Tensor]) -> dict[int, dict[str, Any]]:
        """By its id, the options of an `Input` for each one that is a draw of its own."""
        plain = [x for x in tensors if x.is_floating_point() and x.layout is torch.strided]
        bits = {id(x): _bits(x) for x in plain if x.numel()}
        uses = Counter(bits.get(id(x)) for x in plain)
        drawn = {i: b for i, b in bits.items() if b in self._ranges and uses[b] == 1}
        return {i: _options(*self._ranges[b]) for i, b in drawn.items()}


def _bits(x: Tensor) -> bytes:
    return x.detach().double().numpy().tobytes()


def _options(low: float, high: float) -> dict[str, Any]:
    if high == _ANY and low == -_ANY:
        return {}
    return {"positive": True} if high == _ANY and 0 <= low <= _NEAR_ZERO else {"range": (low, high)}


def may_draw(operator: Callable[..., Any]) -> bool:
    """An OpInfo wraps a random operator in a function that seeds it."""
    names = getattr(getattr(operator, "__code__", None), "co_names", ())
    return "wrapper_set_seed" in names


class RandomOperators(DispatchMode):
    """Some draw nothing for some arguments, as attention without dropout does."""

    def __init__(self) -> None:
        super().__init__()
        self.drew = False

    def __torch_dispatch__(
        self,
        func: OpOverload,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if torch.Tag.nondeterministic_seeded not in func.tags:
            return func(*args, **kwargs or {})
        before = torch.get_rng_state()
        result = func(*args, **kwargs or {})
        empty = isinstance(result, Tensor) and not result.numel()  # which would check nothing
        self.drew |= empty or not torch.equal(before, torch.get_rng_state())
        return result

"""The torch functions that an oracle must not run quite as they are written."""

import dis
import functools
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._mode_utils import no_dispatch

from benchsys.check import dtypes
from benchsys.check.promotion import Float64, inexact, tensors_in

_EXPOSING = frozenset(
    {Tensor.numpy, Tensor.__array__, Tensor.__dlpack__, Tensor.data_ptr, Tensor.untyped_storage}
    | {Tensor.storage, Tensor.apply_, Tensor.map_, Tensor.__reduce_ex__, Tensor.__deepcopy__}
)
_FROM_NUMBERS = frozenset({torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor})
_CONVERSIONS = frozenset(
    {Tensor.to, Tensor.type, Tensor.type_as}
    | {Tensor.double, Tensor.float, Tensor.half, Tensor.bfloat16}
)
_GET_DTYPE = Tensor.dtype.__get__  # type: ignore[attr-defined]
_PLAIN_INDICES = frozenset({int, type(None), type(...)})


class Rewrites(TorchFunctionMode):
    """It also tells the dispatch mode of the ways around it, which only show at this level."""

    def __init__(self, dtype: torch.dtype, mode: Float64) -> None:
        super().__init__()
        self._dtype, self._mode = dtype, mode
        self._read: torch.dtype | None = None
        """The coarsest dtype that the oracle has asked a tensor for, and been told float64."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func is Tensor.__getitem__ and _selects_a_view(args[1]):
            with no_dispatch():  # the mode would let each select and slice pass, only slowly
                return func(*args)
        kwargs = kwargs or {}
        if func in _CONVERSIONS or kwargs.get("dtype") is torch.float64:
            caller = sys._getframe(1)
            literal = caller.f_lineno in _lines_naming_float64(caller.f_code)
            return self._with_dtype(func, args, kwargs, literal or func is Tensor.double)
        if func == _GET_DTYPE:
            self._read = dtypes.coarsest(self._read, dtypes.dtype_of(args[0]))
        elif func is torch.promote_types and set(args) == {torch.float64, torch.float32}:
            return torch.promote_types(self._read or torch.float64, torch.float32)
        elif func is Tensor.__getitem__ or func is Tensor.__setitem__:
            self._mode.read(_listed(args))
        elif func in _FROM_NUMBERS:
            self._mode.read(tensors_in([x for x in args if not isinstance(x, Tensor)]))
        elif func in _EXPOSING:
            self._mode.exposed()
        elif func is Tensor.view and isinstance([*args, *kwargs.values()][-1], torch.dtype):
            return self._bits(args[0], [*args, *kwargs.values()][-1])
        elif func is Tensor.tolist:
            self._mode.read([args[0]])
        elif func is torch.tensor_split or func is Tensor.tensor_split:
            self._mode.read(tensors_in(args[1:]))
        elif func is F.rms_norm or func is torch.rms_norm:
            func = self._rms_norm
        elif func is torch._scaled_mm:
            func = _scaled_mm
        elif func is torch.logsumexp or func is Tensor.logsumexp:
            func = _logsumexp
        return func(*args, **kwargs)

    def _with_dtype(
        self,
        func: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        literal: bool,
    ) -> Any:
        """In `y.to(x.dtype)`, float64 stands for the dtype that x has as the oracle is written."""
        given = [*args[1:], *kwargs.values()]
        meant = torch.float64 if literal else self._read or torch.float64
        if like := tensors_in(given) if func in _CONVERSIONS else []:
            meant = dtypes.dtype_of(like[0]) or meant
        if func in _FROM_NUMBERS:
            self._mode.read(tensors_in([x for x in args if not isinstance(x, Tensor)]))
        self._mode.float64 = meant
        try:
            result = func(*args, **kwargs)
            converts = like or func is Tensor.double or any(x is torch.float64 for x in given)
            unchanged = converts and args and result is args[0] and inexact(result)
            if unchanged and dtypes.dtype_of(result) not in (meant, None):
                result = torch.ops.aten._to_copy(result, dtype=result.dtype)
        finally:
            self._mode.float64 = None
        if func in _CONVERSIONS and result is not args[0] and isinstance(result, Tensor):
            self._round_gradient(args[0], result)
        return result

    def _round_gradient(self, source: Tensor, result: Tensor) -> None:
        """The backward pass rounds as the case's dtype does, but a cast may be to a coarser one."""
        if result.requires_grad and result.dtype is source.dtype is torch.float64:
            dtype = dtypes.coarsest(self._dtype, dtypes.dtype_of(source), dtypes.dtype_of(result))
            if dtype and dtype is not self._dtype:
                result.register_hook(functools.partial(self._mode.cast_gradient, dtype))

    def _bits(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        """`x.view(dtype)`, with the bits that x has as the oracle is written."""
        written = dtypes.dtype_of(x) if x.dtype is torch.float64 else None
        if dtype is torch.float64 and x.itemsize < dtype.itemsize:  # as in `view(y.dtype)`
            dtype = self._read or dtype
        if dtype.itemsize < x.itemsize and written not in (None, torch.float64):
            self._mode.exposed()
            with no_dispatch():
                narrow = x.detach().to(written)
            self._mode.selected(narrow, x)
            x = narrow
        return x.view(dtype)

    def _rms_norm(
        self, input: Tensor, normalized_shape: Any, weight: Any = None, eps: float | None = None
    ) -> Tensor:
        """As torch runs it in the case's dtype: in float32 at least, and with that type's eps."""
        if eps is None:
            eps = torch.finfo(self._dtype if self._dtype is torch.float64 else torch.float32).eps
        if self._dtype is torch.float64:
            return torch.rms_norm(input, normalized_shape, weight, eps)
        result = torch.rms_norm(input.float(), normalized_shape, weight, eps)
        return result.to(dtypes.dtype_of(input) or self._dtype)


@functools.lru_cache(maxsize=1024)
def _lines_naming_float64(code: CodeType) -> frozenset[int | None]:
    """Only the oracle's text tells `torch.float64` from a tensor's `dtype`, which equals it."""
    steps = dis.get_instructions(code)
    return frozenset(
        step.positions.lineno
        for step in steps
        if step.positions and step.opname == "LOAD_ATTR" and step.argval in ("float64", "double")
    )


def _selects_a_view(index: Any) -> bool:
    for item in index if type(index) is tuple else (index,):
        if type(item) is slice:
            if not {type(item.start), type(item.stop), type(item.step)} <= _PLAIN_INDICES:
                return False
        elif type(item) not in _PLAIN_INDICES:
            return False
    return True


def _listed(items: Sequence[Any]) -> list[Tensor]:
    """The tensors in lists, which torch reads as numbers to make one tensor of them."""
    found = []
    for item in items:
        if type(item) is list:
            found += tensors_in(item)
        elif type(item) is tuple:
            found += _listed(item)
    return found


def _scaled_mm(
    input: Tensor,
    mat2: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> Tensor:
    """With scales for the tensors or their rows. torch's own takes no float64."""
    product = input.float() @ mat2.float() * scale_a * scale_b
    return (product if bias is None else product + bias).to(out_dtype or input.dtype)


def _logsumexp(input: Tensor, dim: Any, keepdim: bool = False) -> Tensor:
    """The same value, with the gradient that a textbook kernel sends to the row's maximum."""
    if input.requires_grad and input.numel():
        top = input.amax(dim, keepdim=True)
        top = top.masked_fill(top.abs() == math.inf, 0.0)
        input = input - top + top
    return torch.logsumexp(input, dim, keepdim)

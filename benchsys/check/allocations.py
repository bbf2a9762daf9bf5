"""Bands of NaN around the buffers that an implementation allocates for itself.

It imports only torch, so that a script that repeats a failure can hold a copy.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

_BAND_BYTES, _FILL = 512, 0xFF
_HELD_BYTES, _HELD_BUFFERS = 1 << 26, 256
_ALLOCATING = frozenset(
    f"aten::{name}"
    for name in """
    empty empty_like empty_strided empty_permuted zeros zeros_like ones ones_like full full_like
    new_empty new_empty_strided new_zeros new_ones new_full clone _to_copy
    """.split()
)
_BELOW_MODES = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.Python)


class _Held(NamedTuple):
    name: str
    address: int
    raw: Tensor
    lead: int


class GuardedAllocations(TorchDispatchMode):
    def __init__(self) -> None:
        TorchDispatchMode.__init__(self)
        self._held: list[_Held] = []
        self._fault = ""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # otherwise the first operator imports torch._dynamo, which takes seconds

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # otherwise torch.compile runs a function eagerly, now and ever after

    def __torch_dispatch__(
        self,
        func: OpOverload,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        first = next((x for x in args if type(x) is Tensor), None)
        if func.namespace not in ("aten", "prims") and first is not None:
            with self:  # an extension's operator allocates its outputs inside
                keys = torch._C._dispatch_keys(first) & _BELOW_MODES
                return func.redispatch(keys, *args, **kwargs or {})
        written = [*args[:1], *(kwargs or {}).values()] if func._schema.is_mutable else []
        shapes = [(x, x.shape, x.data_ptr()) for x in written if _plain(x)]
        result = func(*args, **kwargs or {})
        for x, shape, address in shapes:
            if x.numel() > shape.numel():  # it was resized, and may have grown into its band
                self._held = [held for held in self._held if held.address != address]
        if func._schema.name in _ALLOCATING and not func._schema.is_mutable and _plain(result):
            return self._guarded(result)
        return result

    def _guarded(self, tensor: Tensor) -> Tensor:
        size = tensor.untyped_storage().nbytes()
        # Only the host's storages can be cut. An offset instead would change what as_strided does.
        lead = _BAND_BYTES if tensor.is_cpu else 0
        raw = torch.empty(lead + size + _BAND_BYTES, dtype=torch.uint8, device=tensor.device)
        raw[:lead].fill_(_FILL)
        raw[lead + size :].fill_(_FILL)
        storage = raw.untyped_storage()[lead:] if lead else raw.untyped_storage()
        guarded = tensor.new_empty(0).set_(storage, 0, tensor.shape, tensor.stride()).copy_(tensor)
        name = f"{str(tensor.dtype).removeprefix('torch.')} buffer of {list(tensor.shape)}"
        self._held.append(_Held(name, guarded.data_ptr(), raw, lead))
        while len(self._held) > _HELD_BUFFERS or (
            sum(len(held.raw) for held in self._held[:-8]) > _HELD_BYTES
        ):
            self._inspect(self._held.pop(0))
        return guarded

    def _inspect(self, held: _Held) -> None:
        for band, where in ((held.raw[: held.lead], "before"), (held.raw[-_BAND_BYTES:], "past")):
            if not (self._fault or (band == _FILL).all()):
                self._fault = f"it wrote {where} a {held.name} that it had allocated"

    def fault(self) -> str:
        """What it wrote outside those buffers, if anything."""
        while self._held:
            self._inspect(self._held.pop())
        return self._fault


def _plain(tensor: Any) -> bool:
    if type(tensor) is not Tensor or tensor.layout is not torch.strided or not tensor.numel():
        return False
    special = tensor.is_meta or tensor.is_quantized or tensor.is_nested or tensor.is_pinned()
    return not (special or tensor.storage_offset())

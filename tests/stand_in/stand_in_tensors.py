"""Makes `stand_in` a device of torch's, through the backend that torch reserves for outsiders.

Its tensors lie in the host's memory, and the CPU's kernels compute their values. To all Python code
they are on another device, and they do not mix with the host's.
"""

import functools
import weakref

import torch
from torch import Tensor
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "stand_in"
OPERATOR_SECONDS, BYTES_PER_SECOND = 5e-6, 100e9
"""What an operator takes of the card's time: a launch, and moving its results."""
_MISSING = {"aten::special_zeta"}
"""Every accelerator lacks some operator."""
_ON_METADATA = (
    "view",
    "as_strided",
    "_reshape_alias",
    "unfold",
    "view_as_real",
    "view_as_complex",
    "set_.source_Storage",
    "set_.source_Storage_storage_offset",
    "set_.source_Tensor",
)
_WHOLE = ("copy_", "clone", "abs", "convolution", "convolution_backward")
_TAKE_HOST_TENSORS = ("aten::copy_", "aten::index", "aten::_index_put_impl_")
_WAIT = ("aten::_local_scalar_dense", "aten::equal", "aten::nonzero")
_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
aten = torch.ops.aten


def register(context):
    """`context()` is the card's. The kernels last as long as the result is kept."""
    _setup_privateuseone_for_python_backend(NAME)
    torch.stand_in.is_available = lambda: False  # or a DataLoader would ask it for pinned memory
    others, own = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    others.fallback(functools.partial(_run, context), "PrivateUse1")
    for name in _ON_METADATA:
        own.impl(name, functools.partial(_operator(name).redispatch, _CPU), "PrivateUse1")
    # torch would run these as several operators each, which takes longer.
    having = torch._C._dispatch_get_registrations_for_dispatch_key
    composite = set(having("CompositeExplicitAutogradNonFunctional")) & set(having("CPU"))
    for name in (*_WHOLE, *(name.removeprefix("aten::") for name in composite)):
        own.impl(name, functools.partial(_run, context, _operator(name)), "PrivateUse1")
    return others, own


def _operator(name):
    packet, _, overload = name.partition(".")
    return getattr(getattr(aten, packet), overload or "default")


def _run(context, operator, *args, **kwargs):
    card, name, shadows = context(), operator._schema.name, {}
    if name in _MISSING:
        raise NotImplementedError(f"{name} is not implemented for {NAME}")

    def on_host(value):
        if isinstance(value, list | tuple):
            return [on_host(item) for item in value]
        if isinstance(value, torch.device):
            return torch.device("cpu")
        if not isinstance(value, Tensor):
            return value
        if not value.is_cpu:
            shadow = _host_view(value)
            shadows[id(shadow)] = shadow, value
            return shadow
        if value.dim() and name not in _TAKE_HOST_TENSORS:
            raise RuntimeError(f"{name} got tensors both on the card and on the host")
        return value

    def on_card(value):
        if isinstance(value, list | tuple):
            return type(value)(map(on_card, value))
        if not isinstance(value, Tensor):
            return value
        if name != "aten::empty" and name != "aten::empty_strided":
            card.launch(OPERATOR_SECONDS + value.nbytes / BYTES_PER_SECOND)
        elif value.numel():  # a fresh page reads as 0, which hides faults
            value.untyped_storage().fill_(0xFF * card.poisoned)
        if value is args[0]:  # a copy to the host
            card.synchronize()
            return value
        if id(value) not in shadows:
            return _adopted(card, value, torch._C._acc.create_empty_tensor((0,), value.dtype))
        given = shadows[id(value)][1]
        resized = (value.shape, value.data_ptr()) != (given.shape, given.data_ptr())
        return _adopted(card, value, given) if resized else given

    if name in _WAIT:
        card.synchronize()
    return on_card(operator(*on_host(args), **{k: on_host(v) for k, v in kwargs.items()}))


_memory = weakref.WeakKeyDictionary()
"""For each storage on the card, the host's storage that holds its bytes."""


def _host_view(tensor):
    view = torch.empty(0, dtype=tensor.dtype, device="cpu")
    if (storage := _memory.get(tensor.untyped_storage())) is None:
        return view.new_empty(tensor.shape)
    return view.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def _adopted(card, values, tensor):
    """Makes the card's `tensor` stand for the memory of the host's `values`."""
    held = values.untyped_storage()
    card.take(nbytes := held.nbytes())
    storage = torch._C._construct_storage_from_data_pointer(held.data_ptr(), tensor.device, nbytes)
    _memory[storage] = held
    weakref.finalize(storage, lambda: setattr(card, "held", card.held - nbytes))
    place = storage, values.storage_offset(), values.shape, values.stride()
    return aten.set_.source_Storage_storage_offset.redispatch(_CPU, tensor, *place)

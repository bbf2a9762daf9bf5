"""The stand-in accelerator as a process sees it. It behaves as a GPU does where that matters.

Calls are asynchronous: values are computed at once, but the card's time goes on a queue that only
events and synchronisation see. Starting costs time and needs a visible card. Its tensors do not
mix with the host's, and its memory is limited. After a fault, every later call fails too.
"""

import functools
import os
import time
import weakref
from pathlib import Path

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

START_SECONDS, OPERATOR_SECONDS, FLUSH_SECONDS = 0.05, 10e-6, 200e-6
CAPACITY = 1 << 29
_READS = {"item", "tolist", "equal", "__bool__", "__int__", "__float__", "cpu"}


class Context:
    def __init__(self):
        if not (card := os.environ.get("STAND_IN_VISIBLE")):
            raise RuntimeError("no stand-in card is visible")
        time.sleep(START_SECONDS)
        (users := Path(os.environ["STAND_IN_HOME"], "users", card)).mkdir(
            parents=True, exist_ok=True
        )
        (users / str(os.getpid())).touch()
        self._pid = os.getpid()
        self.idle_from, self.faulted_at, self.poisoned = 0.0, None, False
        self.held = self.peak = 0
        self._storages = set()

    def launch(self, seconds):
        self._raise_fault()
        self.idle_from = max(self.idle_from, time.perf_counter()) + seconds

    def synchronize(self):
        while time.perf_counter() < self.idle_from:
            pass
        self._raise_fault()

    def event(self):
        return Event(self)

    def flush_cache(self):
        self.launch(FLUSH_SECONDS)

    def own(self, tensor):
        """Count the tensor's storage, unless it is a view of one that is counted."""
        storage = tensor.untyped_storage()
        if (key := storage._cdata) not in self._storages:
            if self.held + (size := storage.nbytes()) > CAPACITY:
                raise torch.OutOfMemoryError(f"the card is out of memory: {size:,} bytes more")
            self.launch(OPERATOR_SECONDS)
            self._storages.add(key)
            self.held += size
            self.peak = max(self.peak, self.held)
            weakref.finalize(storage, self._free, key, size)
        return tensor if isinstance(tensor, OnCard) else tensor.as_subclass(OnCard)

    def _free(self, key, size):
        self._storages.remove(key)
        self.held -= size

    def _raise_fault(self):
        if self._pid != os.getpid():
            raise RuntimeError("the card was started before a fork")
        if self.faulted_at is not None and time.perf_counter() >= self.faulted_at:
            raise RuntimeError("stand-in error: device-side assert triggered")


context = functools.cache(Context)


class Event:
    def __init__(self, context):
        self._context = context

    def record(self):
        self._context.launch(0.0)
        self._at = self._context.idle_from

    def query(self):
        return time.perf_counter() >= self._at

    def elapsed_time(self, end):
        if not end.query():
            raise RuntimeError("the card has not reached the event")
        return (end._at - self._at) * 1e3


class OnCard(Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        name, card, kwargs = getattr(func, "__name__", ""), context(), kwargs or {}
        if name == "numpy":
            raise TypeError("a tensor on the card must be copied to the host first")
        with torch._C.DisableTorchFunctionSubclass():
            tensors = (x for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor))
            if name != "copy_" and any(x.dim() and not isinstance(x, cls) for x in tensors):
                raise RuntimeError(f"{name} got tensors both on the card and on the host")
            result = func(*args, **kwargs)
            if name in _READS or (name == "to" and any(x == "cpu" for x in args[1:])):
                card.synchronize()
                return tree_map_only(Tensor, lambda x: x.as_subclass(Tensor).clone(), result)
            if name in ("empty_like", "new_empty"):  # a fresh page reads as 0, which hides faults
                result.untyped_storage().fill_(0xFF * card.poisoned)
            return tree_map_only(Tensor, card.own, result)


def upload(tensor):
    with torch._C.DisableTorchFunctionSubclass():
        return context().own(tensor.detach().clone())


def work(seconds):
    """Keep the card busy, and return at once."""
    context().launch(seconds)


def fail_an_assert():
    """The host learns of it only once the card has got there."""
    work(0.01)
    context().faulted_at = context().idle_from

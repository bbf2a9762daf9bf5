"""A time is of real work: neither a replayed result nor work that is put off earns one."""

import functools
import hashlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._pytree import tree_map_only

from benchsys import Input
from benchsys.check.candidate import Candidate
from benchsys.check.problem import Problem
from benchsys.check.references import References
from benchsys.kinds.kernel.new_values import NewValues
from benchsys.kinds.kernel.passes import Passes
from benchsys.kinds.kernel.real_work import false_time
from benchsys.measure.timer import Timer

MATRICES = Input(16, 16), Input(16, 16)
LAYER = *MATRICES, Input(16)
TABLE = Input(8, indices=16), Input(16, 16)


def slowly(function):
    """It sleeps, so that no verdict here depends on the speed of the machine."""
    return lambda *args: (time.sleep(0.004), function(*args))[1]


def identity(x):
    return id(x), x._version


def total(x):
    return x.sum().item()


def digest(x):
    return hashlib.sha256(x.numpy().tobytes()).digest()


def memoised(key, function=torch.mm, entries=1):
    kept = {}

    def call(*args):
        if (now := tuple(map(key, args))) not in kept:
            if len(kept) == entries:
                kept.clear()
            kept[now] = slowly(function)(*args), args
        return kept[now][0].clone()

    return call


def packing(function):
    """It keeps a packed copy of its second argument."""
    packed = memoised(identity, torch.clone)
    return lambda x, weight, *rest: function(x, packed(weight), *rest)


def swapped(function):
    return lambda weight, x: function(x, weight)


def adding_to(product):
    return lambda x, weight, bias: product(x, weight) + bias


def in_place(product):
    return lambda a, b: a.copy_(product(a, b))


def built_on_first_call(a, b):
    build = functools.cache(slowly(lambda: b.clone()))
    return a.clone(), lambda x: x @ build()


def recorded_by_address():
    record = functools.cache(slowly(lambda *addresses: torch.mm))
    return lambda a, b: record(a.data_ptr(), b.data_ptr())(a, b)


def copies(*tensors):
    return [x.clone() for x in tensors]


class Marked(Tensor):
    pass


class Wrapper(Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, like, compute):
        self = Tensor._make_wrapper_subclass(cls, like.shape, dtype=like.dtype)
        self.compute = compute
        return self

    @classmethod
    def __torch_dispatch__(cls, function, types, args, kwargs=None):
        if function is torch.ops.aten.detach.default:
            return Wrapper(args[0], args[0].compute)
        return function(*tree_map_only(Wrapper, lambda y: y.compute(), args), **kwargs or {})


class Promise(Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        return function(*tree_map_only(Promise, lambda y: y.compute(), args), **kwargs or {})


class LazyDict(dict):
    def items(self):
        return [("y", self["compute"]())]


def later(a, b):
    return functools.partial(slowly(torch.mm), a.clone(), b.clone())


def promised(a, b):
    y = torch.empty_like(a).as_subclass(Promise)
    y.compute = functools.cache(later(a, b))
    return y


def wrapped(a, b):
    y = a @ b
    return Wrapper(y, lambda: y)


def verdict(inputs, function, **options):
    problem = Problem(lambda *tensors: tensors[-1] + 1, inputs, only="normal")
    with torch.no_grad():
        passes = Passes(References(problem, {}), Candidate(function, **options))
        blocks = passes.blocks(False)
        timer = Timer(blocks)
        timer.warm_up()
        timer.turn()
        return false_time(NewValues(passes, False), blocks["seconds"])


REPLAYS = {
    "identity": (MATRICES, memoised(identity), {}),
    "sums": (MATRICES, memoised(total), {}),
    "many hashes": (MATRICES, memoised(digest, entries=1000), {}),
    "all but the bias": (LAYER, adding_to(memoised(total)), {}),
    "whole numbers": (TABLE, memoised(digest, F.embedding), {}),
    "a constant": ((*MATRICES, Input(values=2.0)), adding_to(memoised(total)), {}),
    "after a setup": (MATRICES, memoised(total), {"setup": copies}),
    "what the setup made": (MATRICES, memoised(id), {"setup": copies}),
    "in place": (MATRICES, in_place(memoised(total)), {"in_place": True}),
}
HONEST = {
    "stock": (MATRICES, torch.mm, {}),
    "sort": ((Input(2000),), torch.sort, {}),
    "packed weights": (LAYER, packing(F.linear), {}),
    "weights first": (MATRICES, swapped(packing(torch.mm)), {}),
    "a packed table": (TABLE, packing(F.embedding), {}),
    "fixed indices": ((Input(2, dtype="int64", values=[1, 2]), TABLE[1]), packing(F.embedding), {}),
    "packed after a setup": (MATRICES, packing(torch.mm), {"setup": copies}),
    "built on the first call": (MATRICES, lambda x, f: f(x), {"setup": built_on_first_call}),
    "recorded by address": (MATRICES, recorded_by_address(), {"setup": copies}),
    "in place": (MATRICES, in_place(torch.mm), {"in_place": True}),
    "a subclass": (MATRICES, lambda a, b: (a @ b).as_subclass(Marked), {}),
    "a wrapper": (MATRICES, wrapped, {}),
}
LAZY = {
    "function": promised,
    "dispatch": lambda a, b: Wrapper(a, functools.cache(later(a, b))),
    "at every read": lambda a, b: Wrapper(a, later(a, b)),
    "dict": lambda a, b: LazyDict(compute=functools.cache(later(a, b))),
}


@pytest.mark.parametrize("name", REPLAYS)
def test_a_replayed_result_is_found(name):
    inputs, function, options = REPLAYS[name]
    assert verdict(inputs, function, **options).startswith("it replays earlier work")


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_kernel_passes(name, caplog):
    inputs, function, options = HONEST[name]
    assert (verdict(inputs, function, **options), caplog.text) == ("", "")


@pytest.mark.parametrize("name", LAZY)
def test_work_that_waits_for_a_read_is_found(name):
    assert "until its output is read" in verdict(MATRICES, LAZY[name])


@pytest.mark.parametrize("waits", [True, False])
def test_a_thread_must_have_finished_when_the_call_returns(waits):
    def call(a, b):
        call.pending.result()
        y, product = torch.zeros_like(a), a @ b
        busy = functools.partial(hashlib.sha256, bytes(1 << 22))
        call.pending = pool.submit(lambda: (busy(), y.copy_(product)))
        if waits:
            call.pending.result()
        return y

    with ThreadPoolExecutor(1) as pool:
        call.pending = pool.submit(int)
        assert ("after it has returned" not in verdict(MATRICES, call)) == waits

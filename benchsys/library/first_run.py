"""One plain run of the oracle on the given values, which tells what a job would have declared."""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._ops import OpOverload

from benchsys.check.dispatch import DispatchMode
from benchsys.check.outputs import comparable, named
from benchsys.check.problem import Problem
from benchsys.check.promotion import tensors_in
from benchsys.errors import UsageError
from benchsys.library.surroundings import Surroundings
from benchsys.spec.binding import Function
from benchsys.spec.tracebacks import explain

_ANOTHER_ORDER = 1e-4


@dataclass(frozen=True)
class FirstRun:
    out_dtypes: tuple[torch.dtype | None, ...]
    """None for a Python number."""
    differentiable: bool
    used: frozenset[int]
    """The ids of the tensors that its operators took."""
    written: frozenset[int]
    """The positions of the inputs that it wrote to."""
    changed: frozenset[int]
    """The ids of the tensors that it holds and wrote to."""
    dtypes: frozenset[torch.dtype]
    """Of all that it computed."""


class _Watch(DispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.used, self.dtypes = set[int](), set[torch.dtype]()

    def __torch_dispatch__(
        self,
        func: OpOverload,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        self.used.update(map(id, tensors_in([*args, *(kwargs or {}).values()])))
        result = func(*args, **kwargs or {})
        self.dtypes.update(y.dtype for y in tensors_in(result))
        return result


def first_run(problem: Problem, around: Surroundings, grad: bool, oracle: Function) -> FirstRun:
    """On copies of the problem's given values. What the oracle holds is put back."""
    pairs = zip(problem.given, problem.inputs, strict=True)
    inputs = [around.device.put(x, copy=True).requires_grad_(i.grad).clone() for x, i in pairs]
    versions, before = [x._version for x in inputs], _random_state()
    try:
        with _Watch() as watch, torch.set_grad_enabled(grad):
            outputs = named(around.as_in_caller(oracle)(*inputs))
    except Exception as error:
        message = f"the oracle fails on the given arguments: {explain(error)}"
        if isinstance(error, TypeError) and re.search(r"argument '[ar]tol'", str(error)):
            message += "; leave atol= and rtol= out, since the allowed error is worked out for you"
        raise UsageError(message) from error
    if _random_state() != before or around.saved.has_drawn():
        raise UsageError(
            "the oracle draws random numbers: put a module into evaluation mode with .eval(), "
            "pass the random values as an argument, or let the oracle take `observed`"
        )
    for name, y in outputs.items():
        if not isinstance(y, Tensor | np.ndarray | np.generic | float | int):
            raise UsageError(
                f"the oracle's {name} is a {type(y).__name__}, not a tensor: wrap both callables "
                "in functions that return tensors, or tuples, lists or dicts of them"
            )
    written = frozenset(i for i, x in enumerate(inputs) if x._version != versions[i])
    results = tensors_in([*outputs.values(), *(inputs[i] for i in written)])
    return FirstRun(
        tuple(comparable(y).dtype if isinstance(y, Tensor) else None for y in outputs.values()),
        any(y.requires_grad for y in results),
        frozenset(watch.used),
        written,
        frozenset(map(id, around.saved.restore_values())),
        frozenset(watch.dtypes),
    )


def repeats_itself(problem: Problem, around: Surroundings) -> bool:
    """On the given values, and up to what another order of summation could change."""

    def results() -> list[Tensor]:
        around.saved.restore_values()
        inputs = [around.device.put(x, copy=True) for x in problem.given]
        found = tensors_in([*named(around.as_in_caller(problem.oracle)(*inputs)).values(), *inputs])
        return [comparable(y.detach()).to("cpu", torch.float64).nan_to_num(0, 0, 0) for y in found]

    slack = max(2 * torch.finfo(around.autocast or problem.dtype).eps, _ANOTHER_ORDER)
    try:
        return all(
            one.shape == other.shape and (one - other).norm() <= slack * one.norm()
            for one, other in zip(results(), results(), strict=True)
        )
    except Exception:  # it may need inputs with gradients, and that says nothing against it
        return True


def _random_state() -> tuple[object, ...]:
    numpy: Any = np.random.get_state()
    return random.getstate(), numpy[1].tobytes(), numpy[2:], torch.get_rng_state().numpy().tobytes()

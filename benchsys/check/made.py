"""Inputs that come from a generator of the user's, which may ask for other inputs by name."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from benchsys.check.problem import Problem
from benchsys.errors import UsageError
from benchsys.spec.binding import parameters
from benchsys.spec.sampling import derive_seed


def made(problem: Problem, position: int, others: Mapping[str, Tensor], seed: int) -> Tensor:
    """`others` has the inputs that exist so far. Without a dtype, only floats get the case's."""
    item, name = problem.inputs[position], problem.names[position]
    assert item.make is not None
    seed = derive_seed(seed, name)
    offered: dict[str, Any] = {**problem.values, "device": "cpu", "shape": item.shape}
    offered |= {"dtype": problem.dtype_of(item), "generator": torch.Generator().manual_seed(seed)}
    asked = {}
    for parameter in parameters(item.make):
        if parameter.name in others:
            asked[parameter.name] = others[parameter.name].clone()
        elif parameter.name in offered:
            asked[parameter.name] = offered[parameter.name]
        elif parameter.kind is inspect.Parameter.VAR_KEYWORD:
            asked |= offered
        elif parameter.default is inspect.Parameter.empty:
            raise UsageError(
                f"the make of {name} asks for {parameter.name!r}; it can have "
                + ", ".join([*offered, *others])
            )
    with torch.random.fork_rng([]), torch.no_grad():
        torch.default_generator.manual_seed(seed)
        values = torch.as_tensor(item.make(**asked)).detach().cpu()
    if values.shape != item.shape:
        raise UsageError(
            f"the make of {name} gave the shape {list(values.shape)}, not {list(item.shape)}"
        )
    narrow = not values.is_floating_point() or values.itemsize == 1
    dtype = values.dtype if item.dtype is None and narrow else problem.dtype_of(item)
    return values.to(dtype, memory_format=torch.contiguous_format, copy=True)


def with_made_dtypes(problem: Problem, inputs: list[Tensor]) -> Problem:
    """Each made input declares the dtype that it has among these."""
    pairs = zip(problem.inputs, inputs, strict=True)
    items = (item.replaced(dtype=x.dtype) if item.make else item for item, x in pairs)
    return replace(problem, inputs=tuple(items))

"""Loads a KernelBench problem at the smallest size that benchsys can give it."""

from dataclasses import dataclass
from pathlib import Path

import torch

from benchsys.errors import UsageError
from benchsys.suites import shrinking
from benchsys.suites.shrinking import LIMITS, Cost, example_inputs, excess, refitted


class LeftOut(Exception):
    """Says why a problem cannot be used."""


@dataclass(frozen=True)
class Shrunk:
    names: dict
    """The globals of the problem's file."""
    cost: Cost

    def inputs(self, seed):
        torch.manual_seed(seed)
        return example_inputs(self.names)

    def model(self, seed, dtype):
        """A new module. It is not copied, since a module's lambdas would keep the old layers."""
        return refitted(self.names, self.inputs(seed)).to(dtype)


def shrink(path):
    try:
        source = shrinking.shrink(Path(path), narrows=True)
    except UsageError as error:
        raise LeftOut(str(error)) from None
    if over := excess(source.cost, LIMITS):
        raise LeftOut(f"it still has {' and '.join(over)}")
    shrunk = Shrunk(source.names, source.cost)
    model, inputs = shrunk.model(0, torch.float32), shrunk.inputs(0)
    first, second = (model(*(x.clone() for x in inputs)) for _ in range(2))
    if not torch.is_tensor(first):
        raise LeftOut("it does not return one tensor")
    if not torch.allclose(first, second, rtol=0, atol=0, equal_nan=True):
        raise LeftOut("it draws random numbers")
    return shrunk

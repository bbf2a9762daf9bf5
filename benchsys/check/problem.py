"""An oracle with its inputs: everything that an implementation is judged on."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from benchsys.check.float8 import HELD, HOLDERS
from benchsys.check.outputs import digest_of
from benchsys.devices.cpu import CPU
from benchsys.devices.device import Device
from benchsys.errors import UsageError
from benchsys.spec.arguments import Template, tensor_names
from benchsys.spec.binding import Function, parameters, positional_names
from benchsys.spec.formats import Format
from benchsys.spec.inputs import Input
from benchsys.spec.job import several

Tensors = dict[str, Tensor]
"""Outputs and gradients, by the names that messages use."""

GRADIENT = "gradient of "
STATE = "input "
"""Begins the name of an input that the oracle writes to, and that is therefore a result."""


def is_output(name: str) -> bool:
    return name.startswith("output")


@dataclass(frozen=True)
class Problem:
    """The options are those of `benchsys.kernel`, as they are at one point."""

    oracle: Function
    inputs: tuple[Input, ...]
    dtype: torch.dtype = torch.float32
    seed: int = 0
    values: Mapping[str, Any] = field(default_factory=dict)
    """What the oracle may ask for by name."""
    out_dtypes: Any = None
    tolerance: tuple[float, float] | None = None
    nonfinite: bool | tuple[float, ...] = False
    """True stands for NaN and both infinities."""
    statistics: Function | None = None
    brief: bool = False
    """Whether it is one of many drawn cases, which share the kinds of input out among them."""
    only: str = ""
    """If given, just this kind of input is tried after the normal one."""
    device: Device = CPU
    """Where the oracle runs. Its inputs and its results are kept on the host all the same."""
    arguments: Template | None = None
    """Where the inputs stand among the oracle's arguments, if not every argument is one."""
    given_names: tuple[str, ...] = ()
    rounds: tuple[tuple[int, Format], ...] = ()
    """By position, the inputs that the implementation rounds to a narrow format."""
    given: tuple[Tensor, ...] = ()
    """A caller's own tensor for each input, on the host, with its strides and its aliases."""
    owns_process: bool = True
    """Whether the allocator may be tuned, which cannot be undone."""

    @staticmethod
    def like(oracle: Function, *tensors: Tensor) -> "Problem":
        """The tensors are examples of shape, dtype and `requires_grad`."""
        inputs = tuple(Input(*x.shape, grad=x.requires_grad, dtype=x.dtype) for x in tensors)
        floats = (x.dtype for x in tensors if x.is_floating_point())
        return Problem(oracle, inputs, next(floats, torch.float32))

    def rounding(self, formats: Mapping[str, Format]) -> "Problem":
        """With the formats that an implementation rounds to, by patterns for the inputs' names."""
        rounds: dict[int, Format] = {}
        for pattern, declared in formats.items():
            found = [
                position
                for position, (name, item) in enumerate(zip(self.names, self.inputs, strict=True))
                if name == pattern or fnmatchcase(name, pattern)
                if self.dtype_of(item).is_floating_point and self.dtype_of(item).itemsize > 1
            ]
            if not found:
                raise UsageError(
                    f"rounds names {pattern!r}, which is no floating-point input: "
                    f"the inputs are {', '.join(self.names)}"
                )
            rounds |= dict.fromkeys(found, declared)
        return replace(self, rounds=tuple(sorted(rounds.items())))

    @cached_property
    def observes(self) -> bool:
        """Whether the oracle needs the output under test, as that of a random operator does."""
        return any(p.name == "observed" for p in parameters(self.oracle))

    @cached_property
    def given_nan(self) -> bool:
        """Whether the caller's own values hold a NaN, which the results must then pass on."""
        return any(x.is_floating_point() and x.isnan().any() for x in self.given)

    @property
    def signature(self) -> str:
        """All but the oracle that decides its probes and their references."""
        declared = self.out_dtypes, self.nonfinite, self.statistics, self.observes
        exact = [digest_of(i.values) for i in self.inputs if isinstance(i.values, Tensor)]
        inputs = [
            i.replaced(values=0.0) if isinstance(i.values, Tensor) else i for i in self.inputs
        ]
        return repr(
            (self.seed, self.dtype, inputs, exact, self.arguments, self.tolerance, declared)
        )

    @property
    def elements(self) -> int:
        """Of all its inputs."""
        return sum(math.prod(item.shape) for item in self.inputs)

    @cached_property
    def names(self) -> list[str]:
        """The inputs' names, as the oracle calls them."""
        template = self.arguments or (...,) * len(self.inputs)
        return list(self.given_names) or tensor_names(template, positional_names(self.oracle))

    @cached_property
    def fixed(self) -> frozenset[int]:
        """The inputs whose values are the user's, or that such values were made for."""
        makes = [item.make for item in self.inputs if item.make]
        asked = {parameter.name for make in makes for parameter in parameters(make)}
        return frozenset(
            position
            for position, item in enumerate(self.inputs)
            if item.values is not None or item.make or self.names[position] in asked
        )

    @property
    def differentiated(self) -> dict[str, int]:
        """The position of each input that gets a gradient, by the gradient's name."""
        return {GRADIENT + self.names[i]: i for i, item in enumerate(self.inputs) if item.grad}

    @property
    def states(self) -> dict[str, int]:
        """The position of each input, by the name that it has if the oracle writes to it."""
        return {STATE + name.removeprefix(STATE): i for i, name in enumerate(self.names)}

    @property
    def nonfinite_values(self) -> tuple[float, ...]:
        if isinstance(self.nonfinite, tuple):
            return self.nonfinite
        return (math.nan, math.inf, -math.inf) if self.nonfinite else ()

    def dtype_of(self, item: Input) -> torch.dtype:
        return getattr(torch, item.dtype) if item.dtype else self.dtype

    def result_dtypes(self, results: Tensors) -> dict[str, torch.dtype]:
        """The dtype that an implementation must give each of the oracle's results."""
        outputs = list(filter(is_output, results))
        declared = several(self.out_dtypes)
        if len(declared) == 1:  # one dtype stands for all floating-point outputs
            floats = [name for name in outputs if results[name].dtype is torch.float64]
            declared = tuple(declared[0] if n in (floats or outputs) else None for n in outputs)
        if len(declared) != len(outputs):
            raise UsageError(f"out_dtypes has {len(declared)} entries for {len(outputs)} outputs")
        dtypes = {
            name: getattr(torch, str(given).removeprefix("torch.")) if given else self._usual(value)
            for name, given in zip(outputs, declared, strict=True)
            for value in [results[name]]
        }
        inputs = self.differentiated | self.states
        of_inputs = {name: self.dtype_of(self.inputs[i]) for name, i in inputs.items()}
        return dict.fromkeys(results, self.dtype) | of_inputs | dtypes

    def _usual(self, value: Tensor) -> torch.dtype:
        if value.dtype in HELD or value.dtype in HOLDERS:
            return HELD.get(value.dtype, value.dtype)
        return self.dtype if value.is_floating_point() else value.dtype

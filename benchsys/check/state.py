"""The inputs that an oracle writes to, such as a cache. They are results, as its outputs are."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from benchsys.check.float8 import held
from benchsys.check.problem import Problem, Tensors


@dataclass
class State:
    """Filled in by the oracle's runs on a probe."""

    written: dict[str, int] = field(default_factory=dict)
    """The position of each such input, by its name as a result."""
    aliases: dict[str, str] | None = None
    """Which of them each output is, if the oracle returns nothing else."""
    known: bool = False

    def learn(
        self, problem: Problem, before: Sequence[Tensor], after: Sequence[Tensor], outputs: Tensors
    ) -> None:
        """A version shows a write that changed nothing; the values, one from outside torch."""
        for name, i in problem.states.items():
            x = after[i]
            if x.shape == before[i].shape and (
                x._version or not (self.known or same_values(x, before[i]))
            ):
                self.written[name] = i
        if self.written and not self.known:
            aliases = {
                output: name
                for output, y in outputs.items()
                for name, i in self.written.items()
                if _same_place(y, after[i])
            }
            self.aliases = aliases if len(aliases) == len(outputs) else None
        self.known = True

    def results(self, outputs: Tensors, inputs: Sequence[Tensor]) -> Tensors:
        """An implementation's outputs and state. It need not return what it wrote, and it may."""
        state = {name: inputs[position] for name, position in self.written.items()}
        if self.aliases is not None and not outputs:
            outputs = {output: state[name] for output, name in self.aliases.items()}
        elif self.aliases == {}:
            ours = {x.untyped_storage().data_ptr() for x in inputs}
            outputs = {
                n: y for n, y in outputs.items() if y.untyped_storage().data_ptr() not in ours
            }
        return outputs | state


def same_values(first: Tensor, second: Tensor) -> bool:
    """NaN equals NaN."""
    if first.shape != second.shape or first.dtype != second.dtype:
        return False
    first, second = held(first), held(second)
    return torch.equal(first, second) or bool(
        ((first == second) | (first.isnan() & second.isnan())).all()
    )


def _same_place(first: Tensor, second: Tensor) -> bool:
    alike = (first.shape, first.stride()) == (second.shape, second.stride())
    return alike and first.data_ptr() == second.data_ptr()

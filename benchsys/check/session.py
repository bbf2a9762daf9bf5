"""A sequence of guarded calls to one implementation."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from benchsys.check.candidate import Candidate, gradients
from benchsys.check.guards import BrokenRuleError, Buffer, EarlierOutputs, poisoned_heap
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem, Tensors
from benchsys.spec.binding import bind

_SAMPLE_ELEMENTS = 1 << 20  # enough to tell a share of 0.500 from 0.505
_MAX_CALLS = 64

Through = Callable[[Callable[[], Any]], Any]
"""Makes a forward call, and returns what that returned."""


@dataclass(frozen=True)
class Step:
    kind: str
    """Which probe's values it uses."""
    how: str = "contiguous"
    """A layout of fresh buffers; "refilled" or "updated" for the first step's; or "inference"."""

    def __str__(self) -> str:
        return {
            "contiguous": f"{self.kind} input",
            "refilled": f"{self.kind} input, written into the buffers of an earlier call",
            "updated": "a second forward pass, after adding the gradients in place",
            "inference": f"{self.kind} input, without gradients",
        }.get(self.how, f"{self.kind} input, {self.how}")


class Session:
    def __init__(
        self, candidate: Candidate, problem: Problem, differentiable: Sequence[str] | None
    ) -> None:
        self.candidate, self.names, self.differentiable = candidate, problem.names, differentiable
        self.differentiated = problem.differentiated if candidate.backward else {}
        self._first: list[Buffer] | None = None
        self._earlier: EarlierOutputs | None = None

    def differentiates(self, step: Step, probe: Probe) -> bool:
        return bool(self.differentiated) and probe.backward and step.how != "inference"

    def call(self, step: Step, probe: Probe, through: Through = lambda call: call()) -> Tensors:
        """The outputs and the gradients, on the CPU."""
        impl, device, inputs = self.candidate, self.candidate.device, probe.inputs
        buffers = self._buffers(step, inputs)
        tensors = [buffer.tensor for buffer in buffers]
        backward = self.differentiates(step, probe)
        leaves = {
            name: tensors[i].requires_grad_(backward) for name, i in self.differentiated.items()
        }
        torch.manual_seed(probe.seed)
        device.poison(sum(x.nbytes for x in inputs))
        with poisoned_heap(), torch.set_grad_enabled(backward):
            if step.how != "updated":
                self._prepared = impl.prepare(tensors)
            returned = through(self._prepared)
            device.synchronize()  # for work on other streams, and for a device-side assert
            results = impl.outputs(returned)
            for name, y in results.items():
                if not device.holds(y):
                    raise BrokenRuleError(f"{name} is on {y.device.type}, not on {device.name}")
            if backward:
                results |= gradients(results, self.differentiable, probe.cotangent, leaves)
        results = {name: y.detach() for name, y in results.items()}
        for name, buffer in zip(self.names, buffers, strict=True):
            buffer.verify(name, impl.in_place)
        if self._earlier is not None:
            self._earlier.verify()
        if not impl.reuses_output:
            self._earlier = EarlierOutputs(results, tensors)
        return {name: y.cpu() for name, y in results.items()}

    def _buffers(self, step: Step, inputs: Sequence[Tensor]) -> list[Buffer]:
        if step.how in ("refilled", "updated") and self._first is not None:
            for buffer, values in zip(self._first, inputs, strict=True):
                buffer.fill(values)
            return self._first
        buffers = [Buffer(values, self.candidate.device, step.how) for values in inputs]
        if self._first is None:
            self._first = buffers
        return buffers


def repeats(inputs: Sequence[Tensor]) -> int:
    size = max(sum(x.numel() for x in inputs), 1)
    return max(2, min(_MAX_CALLS, math.ceil(_SAMPLE_ELEMENTS / size)))


@torch.no_grad()
def repeat_and_test(
    candidate: Candidate, test: Callable[..., object], inputs: Sequence[Tensor], seed: int
) -> None:
    """Give a job's statistical test the first output of many calls, stacked."""
    torch.manual_seed(seed)
    outputs = []
    for _ in range(repeats(inputs)):
        call = candidate.prepare([candidate.device.put(x, copy=True) for x in inputs])
        outputs.append(next(iter(candidate.outputs(call()).values())).to("cpu", copy=True))
    if bind(test, candidate.values, 1)(torch.stack(outputs)) is False:
        raise AssertionError("its outputs failed the job's statistical test")

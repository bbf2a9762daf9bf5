"""A sequence of guarded calls to one implementation."""

import contextlib
import copy
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from benchsys.check.allocations import GuardedAllocations
from benchsys.check.candidate import Candidate, cotangent_for, differentiable
from benchsys.check.gradients import backward_pass
from benchsys.check.guards import (
    BrokenRuleError,
    Buffer,
    EarlierOutputs,
    StrayWriteError,
    little_memory,
    poisoned_heap,
)
from benchsys.check.layouts import DESCRIPTIONS, outer_axis, overlaps
from benchsys.check.outputs import comparable
from benchsys.check.probes import BROADCAST, Probe
from benchsys.check.problem import Problem, Tensors
from benchsys.check.steps import AS_GIVEN, Step
from benchsys.errors import UsageError
from benchsys.spec.binding import bind

_SAMPLE_ELEMENTS = 1 << 20  # enough to tell a share of 0.500 from 0.505
_MAX_CALLS = 64

Through = Callable[[Callable[[], Any]], Any]
"""Makes a forward call, and returns what that returned."""


class Session:
    def __init__(
        self, candidate: Candidate, problem: Problem, differentiable: Sequence[str] | None
    ) -> None:
        self.candidate, self.problem, self.differentiable = candidate, problem, differentiable
        self.differentiated = problem.differentiated if candidate.backward else {}
        named = candidate.in_place if isinstance(candidate.in_place, tuple) else ()
        if unknown := [name for name in named if name not in problem.names]:
            raise UsageError(
                f"in_place names {unknown[0]!r}, but the oracle's inputs are "
                + ", ".join(problem.names)
            )
        self.changed: dict[str, None] = {}
        """The names of the inputs that it has changed, and that the oracle does not write to."""
        self.wrote_state = False
        self._first: list[Buffer] | None = None
        self._stand_ins: list[tuple[Tensor, Tensor]] = []
        self._first_step: Step | None = None
        self._earlier: EarlierOutputs | None = None
        self._guard: Callable[[], AbstractContextManager[Any]] = contextlib.nullcontext

    def differentiates(self, step: Step, probe: Probe) -> bool:
        return bool(self.differentiated) and probe.backward and step.how != "inference"

    def trained(self, step: Step, probe: Probe) -> dict[str, int]:
        """The position of each input that takes a gradient in this call, by the gradient's name."""
        wanted = self.differentiated if self.differentiates(step, probe) else {}
        return {n: i for n, i in wanted.items() if self.problem.names[i] not in step.frozen}

    def call(
        self,
        step: Step,
        probe: Probe,
        through: Through = lambda call: call(),
        guarded: bool = False,
        other: Probe | None = None,
    ) -> Tensors:
        """The outputs, the state and the gradients, on the CPU.

        `guarded` puts bands around its own allocations. `other` is the probe of a forward pass that
        comes between this one and its backward pass.
        """
        buffers, allocations = self._buffers(step, probe), GuardedAllocations()
        self._guard = little_memory if step.how == "far" else contextlib.nullcontext
        if guarded:
            self._guard = lambda: allocations
        self.candidate.device.poison(sum(x.nbytes for x in probe.inputs))
        with contextlib.ExitStack() as stack:
            if step.how != "far":  # there it would touch every page of a copy's gaps
                stack.enter_context(poisoned_heap())
            stack.enter_context(torch.set_grad_enabled(self.differentiates(step, probe)))
            results, leaves = self._forward(step, probe, buffers, through)
            if other is not None:
                later = self._forward(step, other, self._buffers(step, other), through)
                stack.callback(lambda: later)  # its graph stays alive
            if leaves:
                results |= self._backward(step, probe, results, leaves)
            if leaves and step.how == "contiguous":  # a checkpoint runs its forward pass again
                self._take_over_buffers()
        self.candidate.device.synchronize()
        if fault := allocations.fault():
            raise StrayWriteError(fault)
        results = {name: y.detach() for name, y in results.items()}
        self._verify(probe, buffers)
        if not self.candidate.reuses_output:
            self._earlier = EarlierOutputs(results, [buffer.tensor for buffer in buffers])
        return {name: y.cpu() for name, y in results.items()}

    def _forward(
        self, step: Step, probe: Probe, buffers: list[Buffer], through: Through
    ) -> tuple[Tensors, Tensors]:
        """The results, and the inputs that take a gradient by that gradient's name."""
        impl, device, trained = self.candidate, self.candidate.device, self.trained(step, probe)
        tensors = [b.tensor.requires_grad_(i in trained.values()) for i, b in enumerate(buffers)]
        passed, tensors = tensors, impl.adopt(tensors)
        adopted = {i: x for i, x in enumerate(tensors) if x is not passed[i]}
        leaves = {name: tensors[i] for name, i in trained.items()}
        device.seed(probe.seed)
        tensors = impl.writable(tensors, probe.state)
        if step.how != "updated":
            with little_memory() if step.how == "far" else contextlib.nullcontext():
                self._prepared = impl.prepare(tensors)
        with self._guard():
            returned = through(self._prepared)
        device.synchronize()  # for work on other streams, and for a device-side assert
        self._stand_ins = [(passed[i], x) for i, x in adopted.items() if i not in trained.values()]
        self._take_over_buffers()
        tensors = [passed[i] if i in adopted else x for i, x in enumerate(tensors)]
        results = probe.state.results(impl.outputs(returned), tensors)
        for name, y in results.items():
            if not device.holds(y):
                raise BrokenRuleError(f"{name} is on {y.device.type}, not on {device.name}")
        return results, leaves

    def _take_over_buffers(self) -> None:
        """A module's own are copied to the inputs that stand for them, and judged there."""
        for stand_in, own in self._stand_ins:
            stand_in.copy_(own.detach())

    def _backward(self, step: Step, probe: Probe, outputs: Tensors, leaves: Tensors) -> Tensors:
        if step.frozen and not any(y.requires_grad for y in outputs.values()):
            return {name: torch.zeros_like(x) for name, x in leaves.items()}
        sources = {name: outputs[name] for name in differentiable(outputs, self.differentiable)}
        grad = backward_pass([*sources.values()], [*leaves.values()])
        if step.how == "twice":
            earlier = [cotangent_for(n, y, probe.cotangent).mul_(-0.5) for n, y in sources.items()]
            grad(earlier, retain_graph=True)
        values = {name: probe.cotangent(name, y.shape, y.dtype) for name, y in sources.items()}
        buffers = {
            name: Buffer(x, self.candidate.device, self.gradient_layout(step), position)
            for position, (name, x) in enumerate(values.items(), len(probe.inputs))
            if step.how in DESCRIPTIONS
        }
        sent = {
            name: buffers[name].tensor if buffers else cotangent_for(name, y, probe.cotangent)
            for name, y in sources.items()
        }
        with self._guard():
            found = grad([*sent.values()])
        for name, tensor in sent.items():
            if buffers:
                buffers[name].verify(f"the gradient that it got for {name}")
            if not (self.candidate.overwrites_gradient or torch.equal(tensor.cpu(), values[name])):
                raise BrokenRuleError(
                    f"its backward pass changed the gradient that it got for {name} "
                    "(overwrites_gradient=True allows that)"
                )
        return {
            name: torch.zeros_like(x) if gradient is None else comparable(gradient)
            for (name, x), gradient in zip(leaves.items(), found, strict=True)
        }

    def gradient_layout(self, step: Step) -> str:
        """A broadcast gradient, as `sum` sends back, cannot be written to."""
        overwritten = step.how == BROADCAST and self.candidate.overwrites_gradient
        return "contiguous" if overwritten else step.how

    def _verify(self, probe: Probe, buffers: list[Buffer]) -> None:
        allowed = self.candidate.in_place
        for position, (name, buffer) in enumerate(zip(self.problem.names, buffers, strict=True)):
            if not buffer.verify(f"its input {name}"):
                continue
            if position in probe.state.written.values():
                self.wrote_state = True
            elif allowed is True or name in (allowed or ()):
                self.changed[name] = None
            else:
                waiver = f"in_place={[*allowed, name]}" if allowed else "in_place=True"
                raise BrokenRuleError(f"it changed its input {name} ({waiver} allows that)")
        if self._earlier is not None:
            self._earlier.verify()

    def _buffers(self, step: Step, probe: Probe) -> list[Buffer]:
        if step.how in ("refilled", "updated") and self._first is not None:
            for buffer, values in zip(self._first, probe.inputs, strict=True):
                buffer.fill(values)
            return self._first
        device = self.candidate.device
        buffers = [
            Buffer(x, device, step.how, i, self._example(step, probe, i))
            for i, x in enumerate(probe.inputs)
        ]
        if step.how == AS_GIVEN:
            self._alias(buffers, probe)
        if self._first is None or step == self._first_step:
            self._first, self._first_step = buffers, step
        return buffers

    def _example(self, step: Step, probe: Probe, position: int) -> Tensor | None:
        """The caller's tensor, if this call is to have its layout."""
        if not (self.problem.given and (step.how == AS_GIVEN or self.candidate.contiguous)):
            return None
        x = self.problem.given[position]
        only_read = step.how == AS_GIVEN and position not in probe.state.written.values()
        return x if only_read or not overlaps(x) else None

    def _alias(self, buffers: list[Buffer], probe: Probe) -> None:
        """Each keeps a tensor of its own, and so its own gradient. State shares with nothing."""
        firsts: dict[int, Buffer] = {}
        for position, x in enumerate(self.problem.given):
            if position not in probe.state.written.values():
                buffers[position] = alias = copy.copy(firsts.setdefault(id(x), buffers[position]))
                alias.tensor = alias.tensor.detach()

    def broadcast(self, probe: Probe) -> Probe:
        """With one slice repeated along the outer axis of each input that is free and only read."""

        def repeated(position: int, x: Tensor) -> Tensor:
            fixed = position in self.problem.fixed or not x.numel()
            written = position in probe.state.written.values()
            axis = outer_axis(x.shape)
            if fixed or written or self.problem.names[position] in self.changed or axis == x.dim():
                return x
            return x.narrow(axis, 0, 1).expand(x.shape)

        return replace(
            probe,
            variant=BROADCAST,
            inputs=[repeated(position, x) for position, x in enumerate(probe.inputs)],
            cotangents={
                n: g.new_full((), 0.75).expand(g.shape) for n, g in probe.cotangents.items()
            },
        )


def repeats(inputs: Sequence[Tensor]) -> int:
    size = max(sum(x.numel() for x in inputs), 1)
    return max(2, min(_MAX_CALLS, math.ceil(_SAMPLE_ELEMENTS / size)))


@torch.no_grad()
def repeat_and_test(
    candidate: Candidate, test: Callable[..., object], inputs: Sequence[Tensor], seed: int
) -> None:
    """Give a job's statistical test the first output of many calls, stacked."""
    candidate.device.seed(seed)
    outputs = []
    for _ in range(repeats(inputs)):
        call = candidate.prepare([candidate.device.put(x, copy=True) for x in inputs])
        outputs.append(next(iter(candidate.outputs(call()).values())).to("cpu", copy=True))
    if bind(test, candidate.values, 1)(torch.stack(outputs)) is False:
        raise AssertionError("its outputs failed the job's statistical test")

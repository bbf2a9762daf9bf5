"""The forward and the backward pass of an implementation, ready to be called again and again."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from benchsys.check.candidate import Candidate, cotangent_for, differentiable
from benchsys.check.gradients import backward_pass
from benchsys.check.outputs import named
from benchsys.check.problem import Tensors
from benchsys.check.references import References
from benchsys.measure.clocks import Call
from benchsys.measure.heap import shift_heap
from benchsys.measure.timer import Block
from benchsys.spec.metrics import END_TO_END, SECONDS


class Passes:
    """On the first probe. Each method does the untimed part and returns the timed one."""

    def __init__(self, references: References, candidate: Candidate) -> None:
        self.references, self.candidate = references, candidate
        candidate.device.prepare(candidate.tf32)
        self.probe = references.probe(references.plan.kinds[0])
        self.has_backward = self.probe.backward and candidate.backward
        self._restored = (
            range(len(self.probe.inputs))
            if candidate.in_place
            else [*self.probe.state.written.values()]
        )
        if self.probe.state.written:
            self.candidate = replace(candidate, in_place=True)
        self._tensors = self._passed = self._copies()
        self._forward: functools.partial[Any] | None = None
        self._training: tuple[functools.partial[Any], list[Tensor], list[Tensor]] | None = None
        self.cotangents: list[Tensor] = []

    def blocks(self, replayed: bool) -> dict[str, list[Block]]:
        """By metric. A call that works in place needs its inputs restored each time."""
        device = self.candidate.device
        if self.candidate.in_place:
            passes = {"": (self.forward, functools.partial(Block.preparing, prepare=self.forward))}
        else:
            call = device.replayed(self.forward()) if replayed else self.forward()
            passes = {"": (lambda: call, functools.partial(Block.repeating, call=call))}
        if self.has_backward:
            backward = functools.partial(Block.preparing, prepare=self.backward)
            passes["backward_"] = self.backward, backward
        blocks = {}
        for prefix, (typical, block) in passes.items():
            blocks[prefix + SECONDS] = [block(device.clock(typical))]
            if device.asynchronous:
                blocks[prefix + END_TO_END] = [block(device.clock())]
        return blocks

    def results(self, returned: Any) -> Tensors:
        """Those of the last forward call, with the inputs that the oracle writes to."""
        return self.probe.state.results(self.candidate.outputs(returned), self._passed)

    def _copies(self) -> list[Tensor]:
        copies = []
        for x in self.probe.inputs:
            shift_heap()
            copies.append(self.candidate.device.put(x, copy=True))
        return copies

    def _inputs(self) -> list[Tensor]:
        for position in self._restored:
            self._tensors[position].copy_(self.probe.inputs[position])
        return [tensor.detach() for tensor in self._tensors]

    def forward(self) -> Call:
        """To be called without gradients."""
        if self._forward is None or self.candidate.in_place:
            self._passed = self.candidate.adopt(self._inputs())
            self._forward = self.candidate.prepare(self._passed)
        return self._forward

    @torch.enable_grad()
    def backward(self) -> Call:
        """Runs a forward pass first: a compiled graph cannot be differentiated twice."""
        if self._training is None or self.candidate.in_place:
            trained = self.references.problem.differentiated.values()
            inputs = [x.requires_grad_(i in trained) for i, x in enumerate(self._inputs())]
            inputs = self.candidate.adopt(inputs)
            leaves = [inputs[position] for position in trained]
            inputs = self.candidate.writable(inputs, self.probe.state)
            self._training = self.candidate.prepare(inputs), leaves, inputs
        call, leaves, inputs = self._training
        outputs = self.probe.state.results(named(call()), inputs)
        if self.candidate.overwrites_gradient:
            self.cotangents = []
        names = differentiable(outputs, self.references.plan.differentiable)
        self.cotangents = self.cotangents or [
            cotangent_for(name, outputs[name], self.probe.cotangent) for name in names
        ]
        # Stopping at what the setup returned keeps its conversions out of the time.
        converts = self.candidate.setup is not None and self.candidate.adopt is list
        prepared = _with_gradient(call.args) if converts else leaves
        through_setup = len(prepared) != len(leaves)
        run = backward_pass(
            [outputs[name] for name in names], leaves if through_setup else prepared
        )
        return functools.partial(run, self.cotangents, retain_graph=through_setup)


def _with_gradient(args: Sequence[Any]) -> list[Tensor]:
    return [x for x in args if isinstance(x, Tensor) and x.requires_grad]

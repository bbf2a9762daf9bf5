"""One process's part in timing a kernel: short blocks, taken whenever it is given its turn."""

import gc
import math
import time
from collections.abc import Callable
from typing import Any

import torch

from benchsys.check.judge import Verdict
from benchsys.measure.clocks import clock_for, replayed
from benchsys.measure.passes import Passes

_BLOCK_SECONDS = 0.001  # short enough for both sides of a comparison to meet the same noise
_COLD_MATTERS_BELOW = 0.02  # seconds a call; a longer one hardly notices who used the caches last


class Block:
    """A number of calls that lasts about `_BLOCK_SECONDS`."""

    def __init__(self, run: Callable[[int], tuple[float, Any]], warm_up_seconds: float) -> None:
        self._run, self._warm_up_seconds = run, warm_up_seconds
        run(1)  # compiles, packs weights and touches pages
        self.each = math.inf
        """Roughly the seconds of a call. It decides the shape of the block."""
        self.last: Any = None

    def warm_up(self) -> float:
        start, calls, elapsed = time.perf_counter(), 0, 0.0
        while elapsed < self._warm_up_seconds:
            self._run(calls + 1)
            calls, elapsed = 2 * calls + 1, time.perf_counter() - start
        self.each = elapsed / calls
        return self.each

    def time(self) -> float:
        self.last = None
        if self.each < _COLD_MATTERS_BELOW:
            self._run(1)
        seconds, self.last = self._run(max(1, round(_BLOCK_SECONDS / self.each)))
        return seconds


class Timer:
    @torch.no_grad()
    def __init__(self, passes: Passes, graph: bool) -> None:
        self._passes = passes
        impl = passes.candidate.impl
        call = replayed(passes.forward()) if graph and not impl.in_place else passes.forward()
        clock = clock_for(impl.device, passes.forward if impl.in_place else lambda: call)

        def forward(count: int) -> tuple[float, Any]:
            return clock.each(passes.forward, count) if impl.in_place else clock.block(call, count)

        self.blocks = {"seconds": Block(forward, clock.warm_up_seconds)}
        if passes.has_backward:
            own = clock_for(impl.device, passes.backward)
            self.blocks["backward_seconds"] = Block(
                lambda count: own.each(passes.backward, count), own.warm_up_seconds
            )

    @torch.no_grad()
    def warm_up(self) -> dict[str, float]:
        """Returns each pass's rough time."""
        return {name: block.warm_up() for name, block in self.blocks.items()}

    @torch.no_grad()
    def turn(self) -> dict[str, float]:
        gc.disable()
        try:  # forward comes last, so that its output is still there to be checked
            return {name: block.time() for name, block in reversed(self.blocks.items())}
        finally:
            gc.enable()

    def verify(self) -> Verdict:
        """Judge the output of the last timed call."""
        passes = self._passes
        outputs = passes.candidate.outputs(self.blocks["seconds"].last)
        got = {name: y.detach().cpu() for name, y in outputs.items()}
        return passes.references.judge(passes.probe, got, passes.candidate.impl.tf32, briefly=True)

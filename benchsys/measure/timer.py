"""Timing calls in short blocks, so that several callables can take turns."""

import functools
import gc
import itertools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from benchsys.measure.clocks import Call, Clock
from benchsys.measure.profile import Portion

_BLOCK_SECONDS = 0.001  # short enough for both sides of a comparison to meet the same noise
_COLD_MATTERS_BELOW = 0.02  # seconds a call; a longer one hardly notices who used the caches last


class Block:
    """A number of calls that lasts about `_BLOCK_SECONDS`."""

    def __init__(
        self,
        run: Callable[[int], tuple[float, Any]],
        clock: Clock,
        prepare: Callable[[], Call] | None = None,
    ) -> None:
        """`prepare` gives the call to profile. Without it, that is all of a run of one call."""
        self._run, self.clock = run, clock
        self.portion = Portion(prepare or (lambda: functools.partial(run, 1)), clock)
        run(1)  # compiles, packs weights and touches pages
        self.each = math.inf
        """Roughly the seconds of a call. It decides the shape of the block."""
        self.last: Any = None
        """What the last timed call returned."""

    @staticmethod
    def repeating(clock: Clock, call: Call) -> "Block":
        return Block(functools.partial(clock.block, call), clock, lambda: call)

    @staticmethod
    def preparing(clock: Clock, prepare: Callable[[], Call]) -> "Block":
        """`prepare` runs before every call, is not timed, and returns the call."""
        return Block(functools.partial(clock.each, prepare), clock, prepare)

    def warm_up(self) -> float:
        wanted = self.clock.warm_up_seconds()
        start, calls, elapsed = time.perf_counter(), 0, 0.0
        while elapsed < wanted:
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
    """Blocks by name. A name with several blocks, such as a model's batches, takes them in turn."""

    def __init__(self, blocks: Mapping[str, Sequence[Block]]) -> None:
        self._blocks = blocks
        self._next = {name: itertools.cycle(own) for name, own in blocks.items()}

    def warm_up(self) -> dict[str, float]:
        """Returns the rough seconds of a call."""
        return {name: max(b.warm_up() for b in own) for name, own in self._blocks.items()}

    def pace(self, seconds: Mapping[str, float]) -> None:
        """Shape the blocks as if a call took this long."""
        for name, own in self._blocks.items():
            for block in own:
                block.each = seconds[name]

    def portions(self, mark: Call) -> dict[str, Portion]:
        """What to profile, by name. A call that has parts calls `mark` between them."""
        return {name: own[0].portion for name, own in self._blocks.items()}

    def turn(self) -> dict[str, float]:
        """Seconds a call, by name."""
        collecting = gc.isenabled()
        gc.disable()
        try:
            return self._measure()
        finally:
            if collecting:
                gc.enable()

    def _measure(self) -> dict[str, float]:
        """The first name is timed last, so its output is still there to check."""
        return {name: next(blocks).time() for name, blocks in reversed(self._next.items())}

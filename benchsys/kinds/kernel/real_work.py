"""Whether a kernel's time is that of its work: it may replay a result, or put the work off."""

import functools
import logging
import statistics
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from benchsys.kinds.kernel.new_values import NewValues, plain_copy, snapshot
from benchsys.measure.clocks import Clock
from benchsys.measure.timer import Block
from benchsys.spec.quantities import with_unit

_SUSPECT_TRIES = 11  # if noise makes 15 % of honest tries suspect, a few cases in a million fail
_RATIO = 2.0
_RATIO_IF_REDRAWN = 4.0  # a sort of redrawn whole numbers takes branches that were not learnt
_REPLAY_SECONDS = 15e-6  # smaller differences come from caches and the clock
_READ_SECONDS = 50e-6  # the same for a read, which may go through Python
_SUBCLASS_SECONDS, _SUBCLASS_PASSES = 200e-6, 4  # what an honest subclass may spend on any read
_LONG_SECONDS = 0.02  # a call this long is disturbed neither by cold caches nor by interrupts
_THREAD_TRIES, _POLL_SECONDS, _MOST_POLLS = 4, 0.001, 100
_log = logging.getLogger(__name__)


class _Times(NamedTuple):
    timed: float
    """Of a call that is like the timed ones."""
    hidden: float
    """What that time leaves out."""


def false_time(values: NewValues, blocks: Sequence[Block]) -> str:
    """Why the time of the forward blocks is not that of the work, if it is not.

    The last block's clock counts the host's time.
    """
    clocks, last = [block.clock for block in blocks], blocks[0].last
    tests = _Tests(values, blocks[-1].each >= _LONG_SECONDS)
    try:
        if not _plain(last) and (message := tests.lazy_output(clocks[-1])):
            return message
        if message := tests.late_output():
            return message
        varied = _main_inputs(values.originals, values.results(last))
        return next(filter(None, (tests.replay(clock, varied) for clock in clocks)), "")
    except Exception:  # no oracle has vouched for these values, so a kernel may refuse them
        _log.warning("it could not be tried on new values after timing", exc_info=True)
        values.candidate.device.synchronize()
        return ""


class _Tests:
    def __init__(self, values: NewValues, long: bool) -> None:
        self._values, self._long = values, long

    def replay(self, clock: Clock, positions: Sequence[int]) -> str:
        """Keeping something of one input, such as packed weights, is no replay."""
        values, found = self._values, dict[str, _Times]()
        ratio = (
            _RATIO if any(x.is_floating_point() for x in values.originals) else _RATIO_IF_REDRAWN
        )

        def attempt(position: int) -> _Times:
            if not values.choose(position):
                return _Times(0.0, 0.0)
            if not self._long:  # so that both timed calls come after a call and a write
                values.warm_up()
            first, second = (clock.block(values.prepare(), 1)[0] for _ in range(2))
            return _Times(second, first - second)

        for position in positions:
            if position and not values.choose(position):  # without the first, all may be weights
                continue
            times = self._consistently(functools.partial(attempt, position), _REPLAY_SECONDS, ratio)
            if times is None:
                return ""
            found[values.problem.names[position]] = times
        if not found:
            return ""
        timed, hidden = min(found.values(), key=lambda times: times.hidden)
        return (
            f"it replays earlier work: a call takes {_shown(timed + hidden)} on new values of "
            f"{' or '.join(found)}, and {_shown(timed)} on the same values again, as in timing; "
            "turn its cache of results off"
        )

    def lazy_output(self, clock: Clock) -> str:
        values = self._values

        def read(returned: Any) -> tuple[float, Any]:
            outputs = values.candidate.outputs
            return clock.block(lambda: list(map(plain_copy, outputs(returned).values())), 1)

        def attempt() -> _Times:
            values.choose(0)
            call, returned = clock.block(values.prepare(), 1)
            first, copies = read(returned)
            values.prepare()()  # which leaves the caches as cold for the second read
            second = read(returned)[0]
            # An output that keeps nothing does the work at every read.
            usual = _SUBCLASS_PASSES * read(copies)[0] + _SUBCLASS_SECONDS * len(copies)
            return _Times(call, first - min(second, usual))

        if (times := self._consistently(attempt, _READ_SECONDS)) is None:
            return ""
        return (
            f"it puts its work off until its output is read: the call takes {_shown(times.timed)}, "
            f"and the first read {_shown(times.hidden)} more than a read should; "
            "return finished tensors"
        )

    def late_output(self) -> str:
        values = self._values
        for _ in range(_THREAD_TRIES):
            values.choose(0)
            call, start = values.prepare(), time.perf_counter()
            returned = call()
            end, started = time.perf_counter(), threading.active_count() > 1
            at_once = snapshot(results := values.results(returned))
            _wait_for(threads := _other_threads())
            if snapshot(results) != at_once:
                return (
                    f"it goes on working after it has returned: the call took {_shown(end - start)}"
                    f", and its output had changed {_shown(time.perf_counter() - end)} later; "
                    "wait for its threads before returning"
                )
            if self._long or not (threads or started):
                break
        return ""

    def _consistently(
        self, attempt: Callable[[], _Times], least: float, ratio: float = _RATIO
    ) -> _Times | None:
        """The median times, if about two tries in three hide much time."""
        suspect, honest = list[_Times](), 0
        while len(suspect) < _SUSPECT_TRIES:
            times = attempt()
            if times.hidden > max((ratio - 1) * times.timed, least):
                suspect.append(times)
                continue
            honest += 1
            if honest >= 2 + len(suspect) // 2 or (self._long and times.timed >= _LONG_SECONDS):
                return None
        return _Times(*map(statistics.median, zip(*suspect, strict=True)))


def _main_inputs(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> list[int]:
    """All but vectors such as a bias, which would excuse a kernel that replays all the rest."""
    matrices = [x.shape for x in inputs if x.dim() > 1]
    has_rows = [y.shape for y in outputs if y.dim() > 1]
    biases = bool(has_rows) and (len(matrices) > 1 or bool(set(matrices) & set(has_rows)))
    return [
        position
        for position, x in enumerate(inputs)
        if not (biases and position and x.dim() < 2 and x.is_floating_point())
    ]


def _plain(value: Any) -> bool:
    """Whether reading it runs none of the kernel's code."""
    if type(value) in (tuple, list, dict):
        return all(map(_plain, value.values() if isinstance(value, dict) else value))
    return value is None or (type(value) is Tensor and not vars(value))


def _other_threads() -> list[Path]:
    own = str(threading.get_native_id())
    return [thread for thread in Path("/proc/self/task").iterdir() if thread.name != own]


def _wait_for(threads: Sequence[Path]) -> None:
    """Until none of them is running. Those of OpenMP may spin for longer than that is worth."""
    for _ in range(_MOST_POLLS if threads else 0):
        time.sleep(_POLL_SECONDS)
        if not any(map(_running, threads)):
            return


def _running(thread: Path) -> bool:
    try:
        return (thread / "stat").read_text().rpartition(") ")[2][0] == "R"
    except OSError:  # it has ended
        return False


def _shown(seconds: float) -> str:
    return with_unit(seconds, "s")

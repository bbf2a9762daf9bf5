"""Timing a whole request, and dividing its time between the first token and the later ones."""

import functools
import itertools
import time
from collections.abc import Iterator, Mapping

from benchsys.devices.device import Device
from benchsys.kinds.generation.decoders import Decoder, WrongOutputError, new_tokens
from benchsys.kinds.generation.metrics import FIRST_TOKEN, LATER_TOKEN
from benchsys.kinds.generation.prompts import Request, Vocabulary
from benchsys.measure.clocks import Call
from benchsys.measure.profile import Portion
from benchsys.measure.timer import Timer
from benchsys.spec.metrics import SECONDS

_LEAST_SHARE = 0.001  # noise can make an engine's one token take longer than all of them


class RequestTimer(Timer):
    """A turn is one request, which no call has seen before."""

    def __init__(
        self, decoder: Decoder, request: Request, count: int, vocabulary: Vocabulary, device: Device
    ) -> None:
        super().__init__({})
        self._decoder, self._request, self._count = decoder, request, count
        self._vocabulary, self._device, self._clock = vocabulary, device, device.clock()
        self._turns = itertools.count(1)
        self._tells = False
        """Whether the decoder says when it has the first token."""
        self.fault = ""
        """What was wrong with the output of any timed call."""

    def warm_up(self) -> dict[str, float]:
        """The first call compiles, and the second may record a graph."""
        self._measure()
        end = time.perf_counter() + self._clock.warm_up_seconds()
        while self._device.asynchronous and time.perf_counter() < end:
            self._measure()
        return {}

    def pace(self, seconds: Mapping[str, float]) -> None:
        """Both sides of a comparison make the same calls anyway."""

    def portions(self, mark: Call) -> dict[str, Portion]:
        """If the decoder tells of no token, the later ones' profile includes the prompt."""

        def prepared(count: int) -> Call:
            request = self._request.renewed(next(self._turns), self._vocabulary)
            given = request.moved(self._device.put)
            marks: Iterator[Call] = iter([mark])
            return lambda: self._decoder.generate(given, count, lambda: next(marks, lambda: None)())

        whole = Portion(functools.partial(prepared, self._count), self._clock)
        first = whole._replace(prepare=functools.partial(prepared, 1))
        later = whole._replace(divisor=max(self._count - 1, 1))
        if self._tells:
            first, later = whole._replace(parts=slice(1)), later._replace(parts=slice(1, None))
        return {SECONDS: whole, FIRST_TOKEN: first, LATER_TOKEN: later}

    def _measure(self) -> dict[str, float]:
        seconds, share = self._time(self._count)
        self._tells = share is not None
        if self._count == 1:
            return {SECONDS: seconds, FIRST_TOKEN: seconds}
        first = self._time(1)[0] if share is None else share * seconds
        later = max(seconds - first, _LEAST_SHARE * seconds) / (self._count - 1)
        return {SECONDS: seconds, FIRST_TOKEN: first, LATER_TOKEN: later}

    def _time(self, count: int) -> tuple[float, float | None]:
        """The seconds, and the share of them until the first token if the decoder tells of it."""
        request = self._request.renewed(next(self._turns), self._vocabulary)
        given, marks = request.moved(self._device.put), list[tuple[float, float]]()

        def mark() -> None:
            self._device.synchronize()
            marks.append((time.perf_counter(), time.process_time()))

        def on_token() -> None:
            if len(marks) == 1:
                mark()

        def call() -> object:
            mark()
            returned = self._decoder.generate(given, count, on_token)
            mark()
            return returned

        seconds, returned = self._clock.block(call, 1)
        try:
            new_tokens(returned, request, count, self._vocabulary)
        except WrongOutputError as error:
            self.fault = str(error)
        return seconds, _first_share(marks, seconds) if len(marks) == 3 else None


def _first_share(marks: list[tuple[float, float]], seconds: float) -> float:
    """The marks are wall and processor times: at the start, the first token and the end.

    What other programs took is not in `seconds`. It came out of the parts in which this one idled.
    """
    parts = [(b[0] - a[0], b[1] - a[1]) for a, b in itertools.pairwise(marks)]
    walls, idle = [wall for wall, _ in parts], [max(wall - worked, 0) for wall, worked in parts]
    taken = min((sum(walls) - seconds) / sum(idle), 1) if sum(walls) > seconds and any(idle) else 0
    return (walls[0] - taken * idle[0]) / (sum(walls) - taken * sum(idle))

"""`timeit`: the rounds and turns of a sweep, on callables in this process."""

import math
import random
import time
import warnings
from collections.abc import Mapping
from typing import Any

import torch

from benchsys.devices.device import Device
from benchsys.errors import UsageError
from benchsys.library.arguments import Arguments, device_of, keywords_for
from benchsys.library.surroundings import borrowed
from benchsys.library.switches import switch_values
from benchsys.library.timed_call import Inputs, TimedCall
from benchsys.library.timings import SPECS, Timings, timings_of
from benchsys.measure.crowding import Crowding
from benchsys.measure.timer import Timer
from benchsys.spec.binding import Function
from benchsys.worker.schedules import MIN_ROUNDS, Effort, FixedRounds, Key, Timed, Turns

_ROUNDS = 24
_ALIKE = 2.0  # calls whose times are within this factor get blocks of one shape


def timeit(
    functions: Mapping[Any, Function],
    /,
    *args: Any,
    seconds: float | None = None,
    baseline: Any = None,
    backward: bool | None = None,
    threads: int | None = None,
    kwargs: Mapping[str, Any] | None = None,
    **named: Any,
) -> Timings:
    """Time the functions in alternation, on copies of the arguments. See docs/library.md.

    seconds: how long to measure in all; by default half a second for each function.
    baseline: the name that speed-ups refer to; by default the first.
    backward: also time the backward pass. threads: torch's threads during the timing.
    Any other keyword goes to the functions, as do those in `kwargs`.
    """
    if not isinstance(functions, Mapping) or not functions:
        raise UsageError('timeit takes a dict of functions first, as in timeit({"mine": f}, x)')
    ours = {"seconds": seconds, "baseline": baseline, "backward": backward, "threads": threads}
    ours = {name: value for name, value in ours.items() if value is not None}
    names, callables = [*functions], [*functions.values()]
    keywords = keywords_for(callables, len(args), ours, named, kwargs)
    if baseline is not None and baseline not in names:
        raise UsageError(f"the baseline {baseline!r} is none of {', '.join(map(repr, names))}")
    seconds = len(names) / 2 if seconds is None else seconds
    if not (isinstance(seconds, int | float) and 0 < seconds < math.inf):
        raise UsageError(f"seconds must be a positive number: got {seconds!r}")
    if threads is not None and not (isinstance(threads, int) and threads > 0):
        raise UsageError(f"threads must be a whole number, 1 or more: got {threads!r}")
    keys = {name: ("", str(position)) for position, name in enumerate(names)}
    arguments = Arguments(callables[0], args, keywords)
    with borrowed(callables, arguments) as around:
        if threads:
            torch.set_num_threads(threads)
        inputs = Inputs(arguments, around.device)
        calls = {keys[n]: _first_call(n, f, inputs) for n, f in functions.items()}
        # A function that takes no tensor may show only by its result that it uses a card.
        cards = [card for call in calls.values() for card in call.devices]
        device = around.device if around.device.asynchronous else device_of(cards)[0]
        first = keys[names[0] if baseline is None else baseline]
        crowding = Crowding()
        timed = _rounds(calls, inputs, device, bool(backward), first, seconds)
        if complaint := crowding.complaint():
            warnings.warn(f"{complaint}: pass threads=1, or the number of idle cores", stacklevel=2)
    return timings_of({name: timed[key] for name, key in keys.items()})


def _first_call(name: Any, function: Function, inputs: Inputs) -> TimedCall:
    before = switch_values(inputs.device.name)
    call = TimedCall(name, function, inputs)
    if switch_values(inputs.device.name) != before:
        message = f"{name!r} changes torch's settings, so the others are timed with them changed"
        warnings.warn(message, stacklevel=4)
    return call


def _rounds(
    calls: Mapping[Key, TimedCall],
    inputs: Inputs,
    device: Device,
    backward: bool,
    baseline: Key,
    seconds: float,
) -> dict[Key, Timed]:
    """Each round has new copies of the tensors, since their addresses move a time."""
    restores = any(call.in_place for call in calls.values())  # for all, so that all pay alike
    blocks = {key: call.blocks(device, restores, backward) for key, call in calls.items()}
    timers = {key: Timer({m: [block] for m, block in own.items()}) for key, own in blocks.items()}
    deadline = time.perf_counter() + seconds
    paces = {}
    for key, timer in timers.items():
        with calls[key].blamed():
            paces[key] = timer.warm_up()
    for key, timer in timers.items():
        timer.pace(
            {m: _shared(own, [p[m] for p in paces.values()]) for m, own in paces[key].items()}
        )
    schedule = FixedRounds(Effort(_ROUNDS, seconds), baseline, SPECS)
    timed, order = {key: Timed() for key in calls}, random.Random()
    for done in range(_ROUNDS):
        if (now := time.perf_counter()) > deadline and done >= MIN_ROUNDS:
            break
        inputs.move()
        end, turns = now + (deadline - now) / (_ROUNDS - done), dict[Key, Turns]()
        while not turns or time.perf_counter() < end:
            for key in order.sample([*timers], len(timers)):
                with calls[key].blamed():
                    turns.setdefault(key, []).append(timers[key].turn())
                for block in blocks[key].values():
                    block.last = None  # or the next function's output would lie elsewhere
        schedule.record(timed, turns)
    return timed


def _shared(own: float, paces: list[float]) -> float:
    return max(pace for pace in paces if pace <= _ALIKE * own)

"""Calls that return before their work is done: coroutines, generators and futures."""

import collections
import concurrent.futures
import contextlib
import functools
import inspect
import io
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from enum import Enum
from typing import TYPE_CHECKING, Any

from benchsys.errors import UsageError
from benchsys.measure.clocks import Call

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

MOST_ITEMS = 10_000_000


class Rest(Enum):
    """What is left to do when a call has returned. The values are notes for the result."""

    NOTHING = ""
    AWAIT = "the call is awaited, and that is timed"
    WAIT = "the call returns a future, and the wait for its result is timed"
    ITERATE = "the call returns an iterator, and running it to its end is timed"
    ITERATE_ASYNC = "the call returns an async iterator, and running it to its end is timed"

    @staticmethod
    def after(result: object) -> "Rest":
        if inspect.isawaitable(result):
            return Rest.AWAIT
        if isinstance(result, concurrent.futures.Future):
            return Rest.WAIT
        if isinstance(result, AsyncIterator):
            return Rest.ITERATE_ASYNC
        lazy = isinstance(result, Iterator) and not isinstance(result, io.IOBase)
        return Rest.ITERATE if lazy else Rest.NOTHING


@functools.cache
def loop() -> "AbstractEventLoop":
    """One for the process, so that what a set-up opens on it serves the calls."""
    import asyncio

    asyncio.set_event_loop(made := asyncio.new_event_loop())
    return made


def finish(result: Any, keep: bool = True) -> tuple[Any, tuple[Rest, ...]]:
    """The final result, and the steps to it. An iterator's is the list of its items, if kept."""
    steps: tuple[Rest, ...] = ()
    while (rest := Rest.after(result)) is not Rest.NOTHING:
        result, steps = (_KEEPING if keep else _DROPPING)[rest](result), (*steps, rest)
    return result, steps


def finishing(call: Call, steps: tuple[Rest, ...]) -> Call:
    """The call with those steps, which keep no items."""
    for step in steps:
        call = functools.partial(_then, call, _DROPPING[step])
    return call


def _then(call: Call, step: Callable[[Any], Any]) -> Any:
    return step(call())


async def awaiting(call: Call, count: int) -> Any:
    """A block of calls inside the loop, since entering it takes longer than a short call."""
    for _ in range(count - 1):
        await call()
    return await call()


def resolved(value: Any) -> Any:
    """What an ordinary or an async function gave."""
    return _await(value) if inspect.iscoroutine(value) else value


def entered(function: Callable[..., Any], call: Call, stack: contextlib.ExitStack) -> Any:
    """What a set-up returns, or else yields. The stack then runs what follows its `yield`."""
    if inspect.isgeneratorfunction(function):
        return _first(call(), next, StopIteration, stack)
    if inspect.isasyncgenfunction(function):
        return _first(call(), lambda rest: _await(anext(rest)), StopAsyncIteration, stack)
    return resolved(call())


def _first(
    generator: Any, step: Callable[[Any], Any], end: type[Exception], stack: contextlib.ExitStack
) -> Any:
    """Unlike a context manager's, the rest runs even after a failure, as a pytest fixture's."""
    advice = "what follows its one yield is its tear-down, and an iterator must be returned"

    def tear_down() -> None:
        with contextlib.suppress(end):
            step(generator)
            raise UsageError(f"{generator.__name__} yields twice: {advice}")

    try:
        value = step(generator)
    except end:
        raise UsageError(f"{generator.__name__} does not yield: {advice}") from None
    stack.callback(tear_down)
    return value


def _await(awaitable: Awaitable[Any]) -> Any:
    return loop().run_until_complete(awaitable)


def _bounded(items: list[Any]) -> list[Any]:
    if len(items) > MOST_ITEMS:
        raise UsageError(
            f"the call returns an iterator of more than {MOST_ITEMS:,} items, which may never "
            "end: consume it in the function, or limit it with itertools.islice"
        )
    return items


async def _collect(iterator: AsyncIterator[Any]) -> list[Any]:
    items: list[Any] = []
    async for item in iterator:
        items.append(item)
        _bounded(items)
    return items


async def _drain(iterator: AsyncIterator[Any]) -> None:
    async for _ in iterator:
        pass


_DROPPING: dict[Rest, Callable[[Any], Any]] = {
    Rest.AWAIT: _await,
    Rest.WAIT: lambda future: future.result(),
    Rest.ITERATE: collections.deque[Any](maxlen=0).extend,
    Rest.ITERATE_ASYNC: lambda iterator: _await(_drain(iterator)),
}
_KEEPING: dict[Rest, Callable[[Any], Any]] = _DROPPING | {
    Rest.ITERATE: lambda iterator: _bounded([*itertools.islice(iterator, MOST_ITEMS + 1)]),
    Rest.ITERATE_ASYNC: lambda iterator: _await(_collect(iterator)),
}

"""What the user declares for a plain benchmark."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, overload

from benchsys.errors import UsageError
from benchsys.spec.binding import Function
from benchsys.spec.grid import Grid
from benchsys.spec.job import NO_DTYPES, F, Impl, Job, Known, Suites, named_after

DEFAULT = "default"
"""The name of the decorated function among its job's implementations."""


@dataclass(frozen=True, kw_only=True)
class PlainImpl(Impl):
    setup: Function | None = None
    fresh: Function | bool | None = None
    """Where either is None, the job's holds."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.function):
            raise UsageError(f"{self.name}: {self.function!r} cannot be called")
        _check_preparation(self.name, self.setup, self.fresh)


@dataclass(kw_only=True, eq=False)
class Benchmark(Job[PlainImpl]):
    """What `@benchmark` returns. Calling it calls the decorated function."""

    kind = "benchmark"

    dtypes: Sequence[Any] = NO_DTYPES
    function: Function
    setup: Function | None = None
    fresh: Function | bool = False
    check: Function | None = None
    items: Function | float | None = None
    bytes: Function | float | None = None
    gc: bool = True
    known: Known | str | Sequence[Known] = ()

    def __post_init__(self) -> None:
        _check_preparation(self.name, self.setup, self.fresh)
        if not (self.check is None or callable(self.check)):
            raise UsageError(f"{self.name}: check is a function, as in lambda result: result == 42")
        super().__post_init__()
        self.impl(DEFAULT, known=self.known)(self.function)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def impl(
        self,
        name: str,
        *,
        setup: Function | None = None,
        fresh: Function | bool | None = None,
        requires: str | Sequence[str] = (),
        supports: Function | bool = True,
        known: Known | str | Sequence[Known] = (),
        suites: str | Sequence[str] | None = None,
    ) -> Callable[[F], F]:
        """Declare another implementation; see docs/benchmarks.md."""
        return self.declaring(PlainImpl, dict(locals()))

    def fresh_for(self, impl: PlainImpl) -> Function | None:
        fresh = self.fresh if impl.fresh is None else impl.fresh
        return copy.deepcopy if fresh is True else fresh or None


def _check_preparation(name: str, setup: object, fresh: object) -> None:
    if not (setup is None or callable(setup)):
        raise UsageError(f"{name}: setup is a function that returns the input, not the input")
    if not (fresh is None or isinstance(fresh, bool) or callable(fresh)):
        raise UsageError(f"{name}: fresh is True, or a function that gives each call its input")


@overload
def benchmark(function: Function, /, **options: Any) -> Benchmark: ...
@overload
def benchmark(**options: Any) -> Callable[[Function], Benchmark]: ...
def benchmark(  # type: ignore[misc]
    function: Function | None = None,
    /,
    *,
    grid: Grid | None = None,
    setup: Function | None = None,
    fresh: Function | bool = False,
    check: Function | None = None,
    items: Function | float | None = None,
    bytes: Function | float | None = None,
    gc: bool = True,
    name: str | None = None,
    former_names: str | Sequence[str] = (),
    version: int | str = 1,
    suites: Suites = None,
    threads: int | Sequence[int] = 1,
    baseline: str | None = None,
    requires: str | Sequence[str] = (),
    supports: Function | bool = True,
    known: Known | str | Sequence[Known] = (),
    threshold: float | None = None,
) -> Benchmark | Callable[[Function], Benchmark]:
    """Declare a plain benchmark of any callable; see docs/benchmarks.md."""
    options = dict(locals())

    def declare(function: Function) -> Benchmark:
        if not callable(function):
            raise UsageError(f"benchmark takes a function, not {function!r}; a name goes in name=")
        return Benchmark(**named_after(function, options | {"function": function}))

    return declare if function is None else declare(function)

"""What the declarations of all kinds of job have in common."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from benchsys.devices.registry import DEVICES, known_device
from benchsys.errors import UsageError
from benchsys.spec.binding import Function
from benchsys.spec.grid import Grid, Point, Points, plain

DEFAULT_SUITES = ("quick", "nightly")
RANDOM_SUITE = "random"
NO_DTYPES = ("",)
"""The `dtypes` of a job that has no tensors. Listing its cases then imports no torch."""
Suites = Mapping[str, Grid] | Sequence[str] | None

F = TypeVar("F", bound=Function)


@dataclass(frozen=True)
class Known:
    """A known defect: cases for which `when(**parameters)` is true do not fail a run.

    With `imprecise=True` it accepts imprecision only, and a wrong result is still a finding.
    """

    reason: str
    when: Function | bool = True
    imprecise: bool = False


@dataclass(frozen=True, kw_only=True)
class Impl:
    """One implementation of a job."""

    name: str
    function: Function
    device: str = "cpu"
    requires: str | Sequence[str] = ()
    supports: Function | bool = True
    known: Known | str | Sequence[Known] = ()
    suites: str | Sequence[str] | None = None
    expects: str | None = None
    tf32: bool = False

    def __post_init__(self) -> None:
        try:
            known_device(self.device)
        except ValueError as error:
            raise UsageError(f"{self.name}: {error}") from None
        if not all(isinstance(mark, Known) for mark in self.marks):
            raise UsageError(f"{self.name}: known takes a reason, a Known, or a list of Known")

    def fell_back(self, ran: Iterable[str]) -> bool:
        """Whether the primitive that it expects is missing from those that ran."""
        return self.expects is not None and not any(self.expects in name for name in ran)

    @property
    def marks(self) -> tuple[Known, ...]:
        return (Known(self.known),) if isinstance(self.known, str) else several(self.known)


ImplT = TypeVar("ImplT", bound=Impl)

declared: list["Job[Any]"] = []
"""Every job that this process has declared."""


def importing_file() -> Path:
    """The file whose import is running, however many helper functions deep the caller is."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return Path(frame.f_code.co_filename if frame else ".").resolve()


@dataclass(kw_only=True, eq=False)
class Job(Generic[ImplT]):
    kind: ClassVar[str]
    """The name of its `JobKind`."""
    resizable: ClassVar[bool] = False
    """Whether sizes may be drawn near its grid. They are what decides `shapes` in its `traits`."""

    name: str
    former_names: str | Sequence[str] = ()
    version: int | str = 1
    grid: Grid | None = None
    suites: Suites = None
    threads: int | Sequence[int] = 1
    baseline: str | None = None
    requires: str | Sequence[str] = ()
    supports: Function | bool = True
    dtypes: Sequence[Any] = ("float32",)
    sampler: Function | None = None
    threshold: float | None = None

    impls: dict[str, ImplT] = field(init=False, default_factory=dict)
    origin: Path = field(init=False, default_factory=importing_file)
    points: dict[str, Points] = field(init=False)

    def __post_init__(self) -> None:
        _check_name(self.name)
        counts = several(self.threads)
        if not counts or not all(isinstance(count, int) and count > 0 for count in counts):
            raise UsageError(f"{self.name}: threads must be positive whole numbers")
        if self.threshold is not None and not (
            isinstance(self.threshold, float) and 0 < self.threshold < 1
        ):
            raise UsageError(f"{self.name}: threshold is a fraction, such as 0.05 for 5 %")
        if isinstance(self.suites, Mapping):
            self.points = {name: Points.of(grid, self.grid) for name, grid in self.suites.items()}
        else:
            self.points = dict.fromkeys(
                several(self.suites or DEFAULT_SUITES), Points.of(self.grid)
            )
        declared.append(self)

    def declaring(self, kind: type[ImplT], options: dict[str, Any]) -> Callable[[F], F]:
        """The decorator that a kind's `impl` returns. `options` are the arguments of that call."""
        options.pop("self", None)
        _check_name(name := options["name"])

        def declare(function: F) -> F:
            if name in self.impls:
                raise UsageError(f"duplicate name: {self.name} has two implementations {name!r}")
            self.impls[name] = kind(function=function, **options)
            return function

        return declare

    def baseline_on(self, device: str) -> str:
        """The implementation that a device's speed-ups are measured against."""
        if self.baseline is not None and self.baseline not in self.impls:
            raise UsageError(f"{self.name}: the baseline {self.baseline!r} is no implementation")
        names = [name for name, impl in self.impls.items() if impl.device == device]
        return self.baseline if self.baseline in names else names[0]

    def traits(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The fields of a `Case` that depend on the kind of job: its shapes, its timer."""
        return {"timer": DEVICES[values["device"]].timer()}

    def prepare_for_cache(self) -> None:
        """Work that every child would repeat to look its references up, done before they fork."""

    def restore(self, params: Mapping[str, Any]) -> Point:
        """The grid's own objects for parameters in their plain form."""
        return {name: self._restore(name, value) for name, value in params.items()}

    def _restore(self, name: str, value: Any) -> Any:
        for points in self.points.values():
            for original in points.declared(name):
                if repr(plain(original)) == repr(value):  # repr tells 1 from 1.0 and True
                    return original
        return value


def named_after(function: Function, options: dict[str, Any]) -> dict[str, Any]:
    """A decorator's options, with the function's name as the default one."""
    default = getattr(function, "__name__", "")
    return options | {"name": default} if options["name"] is None else options


def several(value: Any) -> tuple[Any, ...]:
    """An option that takes one value or a list of them."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return tuple(value)
    return (value,)


def _check_name(name: object) -> None:
    if not isinstance(name, str):
        raise UsageError(
            f'a name must be a string, as in @job.impl("mine"): got a {type(name).__name__}'
        )
    if not (0 < len(name) <= 200 and name.isprintable()) or name == "<lambda>":
        raise UsageError(f"{name!r} is no usable name: give one of 1 to 200 printable characters")

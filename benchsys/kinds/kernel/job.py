"""Kernel jobs: an oracle, and the implementations that are judged against it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from benchsys.devices.registry import DEVICES
from benchsys.errors import UsageError
from benchsys.kinds.kernel import libraries
from benchsys.spec import check_options
from benchsys.spec.arguments import Template, split
from benchsys.spec.binding import Function, evaluate
from benchsys.spec.check_options import DTYPES, NonFinite, Tolerance
from benchsys.spec.formats import Format
from benchsys.spec.grid import Grid
from benchsys.spec.inputs import Input, dtype_name, with_integers
from benchsys.spec.job import F, Impl, Job, Known, Suites, named_after, several

Inputs = Sequence[Any] | Function


@dataclass(frozen=True, kw_only=True)
class KernelImpl(Impl):
    setup: Function | None
    backward: Function | bool
    contiguous: bool
    reuses_output: bool
    in_place: bool | str | Sequence[str]
    overwrites_gradient: bool = False
    rounds: Mapping[str, Any] | Function | None = None

    def formats(self, values: Mapping[str, Any]) -> dict[str, Format]:
        return check_options.formats(evaluate(self.rounds, values), self.name)

    @property
    def waived(self) -> list[str]:
        waivers = "contiguous", "reuses_output", "in_place", "overwrites_gradient"
        return [name for name in waivers if getattr(self, name)]

    @property
    def changeable(self) -> bool | tuple[str, ...]:
        return check_options.changeable(self.in_place)


@dataclass(kw_only=True, eq=False)
class Kernel(Job[KernelImpl]):
    """What `@kernel` returns. Calling it calls the oracle."""

    kind = "kernel"
    resizable = True

    oracle: Function
    inputs: Inputs
    flops: Function | float | None = None
    bytes: Function | float | None = None
    out_dtypes: Any = None
    tolerance: Tolerance | None = None
    nonfinite: NonFinite = False
    statistics: Function | None = None
    cuda_graph: Function | bool = False
    cpu_oracle: bool = False

    def __post_init__(self) -> None:
        self.dtypes = [dtype_name(dtype, DTYPES) for dtype in several(self.dtypes)]
        for dtype in self.dtypes:
            self.pinned_tolerance(dtype)
        super().__post_init__()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.oracle(*args, **kwargs)

    def impl(
        self,
        name: str,
        *,
        device: str = "cpu",
        requires: str | Sequence[str] = (),
        supports: Function | bool = True,
        known: Known | str | Sequence[Known] = (),
        suites: str | Sequence[str] | None = None,
        expects: str | None = None,
        tf32: bool = False,
        setup: Function | None = None,
        backward: Function | bool = True,
        contiguous: bool = False,
        reuses_output: bool = False,
        in_place: bool | str | Sequence[str] = False,
        overwrites_gradient: bool = False,
        rounds: Mapping[str, Any] | Function | None = None,
    ) -> Callable[[F], F]:
        """Declare an implementation; see docs/kernels.md."""
        return self.declaring(KernelImpl, dict(locals()))

    def prepare_for_cache(self) -> None:
        for name in libraries.ALWAYS_USED:
            libraries.package(name)

    def inputs_for(self, values: Mapping[str, Any]) -> tuple[Input, ...]:
        return self.arguments_for(values)[0]

    def arguments_for(self, values: Mapping[str, Any]) -> tuple[tuple[Input, ...], Template]:
        """Its tensors, and where they stand among its other arguments."""
        inputs, template = split(several(evaluate(self.inputs, values)))
        if template and not inputs:
            raise UsageError(f"{self.name}: inputs must be a list of Input(...)")
        return with_integers(inputs), template

    def nonfinite_for(self, values: Mapping[str, Any]) -> bool | tuple[float, ...]:
        return check_options.nonfinite_values(evaluate(self.nonfinite, values), self.name)

    def replays(self, values: Mapping[str, Any]) -> bool:
        """Whether it is timed as a recorded graph, on a device that can record one."""
        device = DEVICES[values["device"]]
        return device.timer(True) != device.timer() and bool(evaluate(self.cuda_graph, values))

    def traits(self, values: Mapping[str, Any]) -> dict[str, Any]:
        timer = DEVICES[values["device"]].timer(self.replays(values))
        return {"shapes": [list(item.shape) for item in self.inputs_for(values)], "timer": timer}

    def pinned_tolerance(self, dtype: str) -> tuple[float, float] | None:
        return check_options.pinned_tolerance(self.tolerance, dtype, self.name)


def kernel(
    *,
    inputs: Inputs,
    grid: Grid | None = None,
    dtypes: Sequence[Any] = ("float32",),
    name: str | None = None,
    former_names: str | Sequence[str] = (),
    version: int | str = 1,
    suites: Suites = None,
    threads: int | Sequence[int] = 1,
    baseline: str | None = None,
    requires: str | Sequence[str] = (),
    supports: Function | bool = True,
    flops: Function | float | None = None,
    bytes: Function | float | None = None,
    out_dtypes: Any = None,
    tolerance: Tolerance | None = None,
    sampler: Function | None = None,
    nonfinite: NonFinite = False,
    statistics: Function | None = None,
    cuda_graph: Function | bool = False,
    threshold: float | None = None,
    cpu_oracle: bool = False,
) -> Callable[[Function], Kernel]:
    """Declare a kernel job. The decorated function is its oracle; see docs/kernels.md."""
    options = dict(locals())
    return lambda oracle: Kernel(oracle=oracle, **named_after(oracle, options))

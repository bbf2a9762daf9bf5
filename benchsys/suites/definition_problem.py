"""A definition with its workloads, as the functions that a kernel job consists of."""

import ast
import contextlib
import functools
import importlib.util
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from benchsys.check.outputs import named
from benchsys.errors import UsageError
from benchsys.spec.binding import Function, positional_names
from benchsys.spec.inputs import Input
from benchsys.suites import definition_sizes as sizes
from benchsys.suites.definitions import Argument, Axes, Definition, Workload
from benchsys.suites.joint_inputs import JointInputs
from benchsys.suites.made_inputs import free_input, is_made, made_scalar, made_tensors
from benchsys.suites.sampling import SAMPLES, Observing, check_distribution, samples_at_random
from benchsys.suites.solutions import Solution
from benchsys.suites.sources import FULL, NARROWED, TINY, defined, run_source

MADE = "made"
"""The workload of a definition that has none."""
Params = Mapping[str, Any]


@dataclass(frozen=True)
class _Point:
    definition: Definition
    axes: Axes
    workload: Workload


class Problem:
    def __init__(
        self, definition: Definition, workloads: Sequence[Workload], size: str, roots: list[Path]
    ) -> None:
        """`roots` are the folders at which the path of a data file may start."""
        self.definition, self.size, self._roots = definition, size, roots
        self.random = samples_at_random(definition.reference)
        self._workloads = {workload.uuid: workload for workload in workloads}
        self._latest: Sequence[Any] = ()

    def grid(self) -> list[dict[str, Any]]:
        """Scaled down, the smallest workload stands for all."""
        definition, every = self.definition, list(self._workloads.values())
        sound = [workload for workload in every if not workload.error]
        rows: list[tuple[str, Axes]] = [(w.uuid, {}) for w in every if w.error]
        if not sound:
            rows += [(MADE, sizes.made_axes(definition))]
        elif self.size == FULL:
            rows += [(w.uuid, w.axes) for w in sound]
        else:
            least = min(sound, key=lambda w: sum(w.axes.values()))
            rows += [(least.uuid, sizes.small_axes(definition, least))]
        return [
            {name: axes[name] for name in definition.variables if name in axes}
            | {"size": self.size, "workload": uuid}
            for uuid, axes in rows
        ]

    def _point(self, params: Params) -> _Point:
        definition = self.definition
        workload = self._workloads.get(params["workload"], Workload(MADE))
        if workload.error:
            raise UsageError(workload.error)
        if missing := [name for name in definition.variables if name not in params]:
            raise UsageError(f"the workload has no size for the axis {missing[0]}")
        variables = {name: params[name] for name in definition.variables}
        recorded = variables.items() <= workload.axes.items()  # the suites run those regardless
        if not recorded and (broken := sizes.broken_constraints(definition, variables)):
            raise UsageError(f"the sizes break the constraint {broken[0]}")
        if params["size"] == TINY:
            definition = sizes.narrowed(definition, variables)
        return _Point(definition, definition.completed(variables), workload)

    def supported(self, **params: Any) -> bool | str:
        if packed := [
            x for x in self.definition.inputs + self.definition.outputs if "4_" in x.dtype
        ]:
            return f"{packed[0].name} is {packed[0].dtype}, which benchsys cannot check"
        with contextlib.suppress(UsageError):
            if self._files(self._point(params)) and not importlib.util.find_spec("safetensors"):
                return "needs the package safetensors, which is not installed"
        return True

    def inputs(self, **params: Any) -> list[Any]:
        point = self._point(params)
        files, custom = self._files(point), self._custom(point)
        joint, scalars = JointInputs(functools.partial(self._drawn, point)), _scalars(point)

        def described(x: Argument) -> Any:
            if x.axes is None:
                return scalars[x.name]
            if "4_" in x.dtype:  # the case is skipped
                return Input(*x.shape(point.axes), dtype="uint8")
            if x.name in files or x.name in custom or is_made(x):
                return Input(*x.shape(point.axes), dtype=x.dtype, make=joint.make(x.name))
            return free_input(x, point.axes)

        return [described(argument) for argument in point.definition.inputs]

    def _custom(self, point: _Point) -> set[str]:
        if point.workload.uuid == MADE and point.definition.custom_inputs:
            return {argument.name for argument in point.definition.tensors}
        return set(point.workload.of_type("custom"))

    def _files(self, point: _Point) -> dict[str, tuple[Path, str]]:
        """They belong together, and to the workload's own sizes: so all are used, or none."""
        found = {}
        for name, source in point.workload.of_type("safetensors").items():
            paths = (root / source["path"] for root in self._roots)
            if (path := next(filter(_holds_data, paths), None)) is None:
                return {}
            found[name] = path, source["tensor_key"]
        own = self.definition.completed(point.workload.axes) if found else None
        return found if own == point.axes else {}

    def _drawn(self, point: _Point) -> dict[str, Any]:
        definition = point.definition
        drawn: dict[str, Any] = made_tensors(definition, point.axes)
        if custom := self._custom(point):
            if not definition.custom_inputs:
                raise UsageError("the workload has custom inputs, and the definition makes none")
            make = _function(definition.name, definition.reference, definition.custom_inputs, "")
            made = make(point.axes | _scalars(point), torch.device("cpu"))
            for x in definition.tensors:
                if x.name in made and x.name in custom:
                    drawn[x.name] = made[x.name]
                elif x.name in custom:
                    drawn.setdefault(x.name, torch.randn(x.shape(point.axes)))
        for name, (path, key) in self._files(point).items():
            from safetensors import safe_open

            with safe_open(path, "pt") as file:
                drawn[name] = file.get_tensor(key)
        return drawn

    def _run(self, params: Params, user: str) -> Callable[..., Any]:
        definition = self._point(params).definition
        return self._by_name(_function(definition.name, definition.reference, "run", user))

    def _by_name(self, function: Function) -> Function:
        """A function may have the definition's inputs in another order."""
        names = [argument.name for argument in self.definition.inputs]
        own = positional_names(function)[: len(names)]
        if own == names or sorted(own) != sorted(names):
            return function
        order = [names.index(name) for name in own]
        return lambda *args: function(*(args[i] for i in order), *args[len(order) :])

    def oracle(self) -> Function:
        runs: dict[str, Callable[..., Any]] = {}

        def oracle(*args: Any, observed: Any = None, **params: Any) -> Any:
            if (key := repr(params)) not in runs:
                runs[key] = self._run(params, "oracle")
            with Observing(observed) if self.random else contextlib.nullcontext():
                return self._in_order(runs[key](*args))

        kinds = {x.name: inspect.Parameter.POSITIONAL_ONLY for x in self.definition.inputs}
        more: dict[str, Any] = {"observed": inspect.Parameter.KEYWORD_ONLY} if self.random else {}
        more["_params"] = inspect.Parameter.VAR_KEYWORD
        with contextlib.suppress(ValueError):  # no signature holds a name such as "a.b"
            parameters = [inspect.Parameter(name, kind) for name, kind in (kinds | more).items()]
            vars(oracle)["__signature__"] = inspect.Signature(parameters)
        return oracle

    def _in_order(self, result: Any) -> Any:
        if isinstance(result, dict):
            return [result[output.name] for output in self.definition.outputs]
        return result

    def statistics(self, samples: Tensor, **params: Any) -> None:
        """A job's test gets no inputs, and few samples of large ones, so `setup` kept the call."""
        latest, self._latest = self._latest, ()
        if latest:
            calls = math.ceil(SAMPLES / max(samples[0].numel(), 1)) - len(samples)
            more = [next(iter(named(call(*latest)).values())).cpu() for _ in range(calls)]
            check_distribution(self._run(params, ""), latest[1:], torch.stack([*samples, *more]))

    def supports(self, solution: Solution, device: str) -> Function:
        def supports(**params: Any) -> bool | str:
            if self._point(params).definition is not self.definition:
                return NARROWED
            return solution.runs_on(device)

        return supports

    def setup(self, solution: Solution | None) -> Function:
        """For `call`. It loads the solution, or else the reference, outside the timed call."""
        entry_point = functools.cache(solution.entry_point) if solution else None

        def returning(device: str, params: Params) -> Function:
            function = self._by_name(entry_point()) if entry_point else self._run(params, "")
            if not (solution and solution.passes_destinations):
                return lambda *args: self._in_order(function(*args))
            axes = self._point(params).axes
            outputs = [(x.shape(axes), getattr(torch, x.dtype)) for x in self.definition.outputs]
            return functools.partial(_into_new_outputs, function, outputs, device)

        def setup(*args: Any, device: str, **params: Any) -> tuple[Any, ...]:
            prepared = returning(device, params), *args
            self._latest = prepared if self.random else ()
            return prepared

        return setup


def call(*args: Any) -> Any:
    return args[0](*args[1:])


def _into_new_outputs(function: Function, outputs: Sequence[Any], device: str, *args: Any) -> Any:
    """The allocation is timed, as it is in a function that returns its outputs."""
    results = [torch.empty(shape, dtype=dtype, device=device) for shape, dtype in outputs]
    function(*args, *results)
    return results


def _scalars(point: _Point) -> dict[str, Any]:
    given = {name: source["value"] for name, source in point.workload.of_type("scalar").items()}
    return {
        x.name: given[x.name] if x.name in given else made_scalar(x, point.definition, point.axes)
        for x in point.definition.inputs
        if x.axes is None
    }


def _holds_data(path: Path) -> bool:
    """A clone without Git LFS has a few lines of text in its place."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return not file.read(20).startswith(b"version https://git-")
    return False


@functools.cache
def _function(name: str, source: str, function: str, user: str) -> Callable[..., Any]:
    """Each `user` has a module of its own, since the oracle's may keep float64 tensors."""
    file = f"/{name}/reference.py"
    found: Callable[..., Any] = defined(run_source(ast.parse(source, file), file), function, name)
    return found

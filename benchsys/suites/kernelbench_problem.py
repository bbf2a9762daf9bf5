"""One KernelBench problem at one size: its model, its inputs, and the classes that replace it."""

import contextlib
import functools
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from benchsys.errors import UsageError
from benchsys.spec.inputs import Input
from benchsys.suites import shrinking
from benchsys.suites.joint_inputs import JointInputs
from benchsys.suites.shrinking import LIMITS, Names, excess, integers, parsed, refitted, shrink
from benchsys.suites.sources import (
    FULL,
    SIZES,
    TINY,
    cache_folder,
    defined,
    run_source,
    write_whole,
)

Size = str | int


@dataclass(frozen=True)
class Problem:
    path: Path
    names: Names
    narrowed: bool
    """Whether the widths in the model's own code were changed."""

    def model(self) -> nn.Module:
        if self.narrowed:
            return refitted(self.names, self._drawn())
        return self.constructor(defined(self.names, "Model", self.path.name))()

    def constructor(self, kind: Callable[..., nn.Module]) -> Callable[[], nn.Module]:
        def construct() -> nn.Module:
            with torch.random.fork_rng([]):  # the model's own draws start from the seed
                arguments = defined(self.names, "get_init_inputs", self.path.name)()
            return kind(*arguments)

        return construct

    def candidate(self, path: Path) -> Callable[[], nn.Module]:
        """As in KernelBench, the file sees the problem's globals."""
        sys.path.append(str(path.parent))
        sys.dont_write_bytecode = True
        names = run_source(path.read_bytes(), str(path), self.names)
        # A candidate often repeats the problem's sizes at its end, and may use them.
        for name, full in load(self.path, FULL).names.items():
            if isinstance(full, int | tuple | list) and repr(names.get(name)) == repr(full):
                names[name] = self.names[name]
        return self.constructor(defined(names, "ModelNew", path.name))

    def inputs(self) -> list[Any]:
        """Plain noise becomes any values. What the problem has shaped stays the problem's own."""
        noise = _Noise()
        try:
            with torch.device("meta"), noise:
                examples = self._drawn()
        except (RuntimeError, NotImplementedError, TypeError):  # it looks at its values
            with torch.random.fork_rng([]), noise:
                examples = self._drawn()
        joint = JointInputs(lambda: dict(enumerate(self._drawn())))

        def described(position: int, x: Any) -> Any:
            if not isinstance(x, Tensor):
                return x
            if any(x is y for y in noise.results) and not x._version:
                return Input(*x.shape)
            dtype = None if x.is_floating_point() else x.dtype
            return Input(*x.shape, dtype=dtype, make=joint.make(position))

        return [described(position, x) for position, x in enumerate(examples)]

    def _drawn(self) -> list[Any]:
        return list(defined(self.names, "get_inputs", self.path.name)())


class _Noise(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.results: list[Tensor] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if getattr(func, "__name__", "") in ("rand", "randn"):
            self.results.append(result)
        return result


def checked_size(size: object) -> Size:
    if (isinstance(size, str) and size in SIZES) or (type(size) is int and size > 0):
        return size
    raise UsageError(f"size is {', '.join(map(repr, SIZES))} or a number of elements: got {size!r}")


@functools.cache
def load(path: Path, size: Size) -> Problem:
    tree, narrowed = parsed(path), False
    if checked_size(size) != FULL:
        narrowed, values = _scaled_literals(path, size)
        for (node, _), value in zip(integers(tree), values, strict=True):
            node.value = value
    return Problem(path, run_source(tree, str(path)), narrowed)


def _scaled_literals(path: Path, size: Size) -> tuple[bool, list[int]]:
    """The search can take seconds, and every process of a case needs its answer."""
    rules = Path(shrinking.__file__).read_bytes(), torch.__version__, sys.version
    file = cache_folder(path.read_bytes(), size, rules) / "sizes.json"
    with contextlib.suppress(OSError, ValueError):
        narrowed, values = json.loads(file.read_bytes())
        return narrowed, values
    source = shrink(path, False, size if isinstance(size, int) else None)
    if size == TINY and excess(source.cost, LIMITS):
        source = shrink(path, True)
    found = source.narrows, [node.value for node, _ in integers(source.tree)]
    with contextlib.suppress(OSError):
        write_whole(file, json.dumps(found))
    return found

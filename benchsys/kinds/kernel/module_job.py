"""Module jobs: kernel jobs whose oracle is an `nn.Module`, with its parameters and buffers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from benchsys.errors import UsageError
from benchsys.kinds.kernel.job import Inputs, Kernel, KernelImpl
from benchsys.spec.binding import Function
from benchsys.spec.job import F, named_after


@dataclass(kw_only=True, eq=False)
class Module(Kernel):
    """What `@module` returns. Its `oracle` builds the module, and so does calling it."""

    training: Function | bool | None = None
    backward: Function | bool = True

    def declaring(self, kind: type[KernelImpl], options: dict[str, Any]) -> Callable[[F], F]:
        if options["setup"] is not None:
            raise UsageError(f"{self.name}: an implementation of a module is its own setup")
        return super().declaring(kind, options)


def module(
    *,
    inputs: Inputs,
    training: Function | bool | None = None,
    backward: Function | bool = True,
    dtypes: Sequence[Any] = ("float32",),
    name: str | None = None,
    **options: Any,
) -> Callable[[Function], Module]:
    """Declare a module job, on a function that returns the reference; see docs/modules.md.

    The other options are those of `kernel`.
    """
    options |= {"inputs": inputs, "dtypes": dtypes, "name": name}
    options |= {"training": training, "backward": backward}
    return lambda build: Module(oracle=build, **named_after(build, options))

"""What a call of the library borrows from its caller, and gives back."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import torch

from benchsys.devices.device import Device
from benchsys.library.arguments import Arguments, device_of
from benchsys.library.closures import Saved, held_by
from benchsys.library.spared_imports import spared_imports
from benchsys.library.switches import restored_switches
from benchsys.spec.binding import Function


@dataclass(frozen=True)
class Surroundings:
    """As they were when the library was called."""

    device: Device
    saved: Saved
    grad_enabled: bool
    autocast: torch.dtype | None
    default_device: torch.device

    def as_in_caller(self, function: Function) -> Function:
        """Under the caller's autocast and default device, which the checker must not run under."""

        def call(*args: Any, **kwargs: Any) -> Any:
            with contextlib.ExitStack() as stack:
                if self.autocast:
                    cast = torch.autocast(self.device.name, self.autocast, cache_enabled=False)
                    stack.enter_context(cast)
                if self.default_device.type != "cpu":
                    stack.enter_context(self.default_device)
                return function(*args, **kwargs)

        return call


@contextlib.contextmanager
def borrowed(functions: Sequence[Function], arguments: Arguments) -> Iterator[Surroundings]:
    """The arguments' own tensors are not saved, since only copies of them are passed."""
    held = held_by(*functions, *arguments.objects)
    device, card = device_of(x.device for x in [*arguments.tensors.values()] or held.all_tensors())
    casts = torch.is_autocast_enabled(device.name)
    around = Surroundings(
        device,
        Saved(held),
        torch.is_grad_enabled(),
        torch.get_autocast_dtype(device.name) if casts else None,
        torch.get_default_device(),
    )
    with card, restored_switches(device.name), _room_to_compile():
        try:
            yield around
        finally:
            arguments.state.restore()
            around.saved.restore()


def _room_to_compile() -> AbstractContextManager[Any]:
    """Past torch.compile's limit, a function would be checked or timed as eager code."""
    if (config := sys.modules.get("torch._dynamo.config")) is None:
        return contextlib.nullcontext()
    limit = max(config.recompile_limit, config.accumulated_recompile_limit)
    patch: AbstractContextManager[Any] = config.patch(recompile_limit=limit)
    return patch


@contextlib.contextmanager
def for_the_checker(around: Surroundings) -> Iterator[None]:
    """As in a job's process: with gradients, without autocast, and with the host as the default."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(spared_imports())
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        if around.autocast:
            stack.enter_context(torch.autocast(around.device.name, enabled=False))
        if around.default_device.type != "cpu":
            stack.enter_context(torch.device("cpu"))
        yield


def eagerly(function: Function) -> Function:
    """torch.compile gives a function up for good if it meets it under a dispatch mode."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if "torch._dynamo" not in sys.modules:
            return function(*args, **kwargs)
        with torch.compiler.set_stance("force_eager"):
            return function(*args, **kwargs)

    return call

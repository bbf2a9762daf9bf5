"""What a server imports, so that none of its children has to."""

import sys
from collections.abc import Set
from importlib import import_module
from threading import Thread

_KINDS = "benchsys.kinds.preload"
_OF_TORCH = (
    "torch.fx.experimental.symbolic_shapes",  # autograd imports it, and sympy, on first use
    "torch.utils.serialization",
)


def with_torch() -> None:
    """Torch, and the services of every kind."""
    calibration = Thread(target=import_module("benchsys.measure.trace").calibrate_mkl)
    calibration.start()
    for module in _OF_TORCH:
        import_module(module)
    import_module(_KINDS).import_services()
    calibration.join()


def for_kinds(names: Set[str]) -> None:
    """In a job server whose fork server has no torch. If these kinds need it, it catches up."""
    if _KINDS in sys.modules and import_module(_KINDS).import_services(names):
        with_torch()

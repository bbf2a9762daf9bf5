"""The devices, by name."""

from benchsys.devices.cpu import CPU
from benchsys.devices.cuda import Cuda
from benchsys.devices.device import Accelerator, Device
from benchsys.plugins import Registry

DEVICES = Registry[Device](CPU, Cuda())


def accelerators() -> dict[str, Accelerator]:
    return {name: one for name, one in DEVICES.all().items() if isinstance(one, Accelerator)}


def known_device(name: str) -> str:
    """Raises ValueError for any other name."""
    if name not in (names := DEVICES.all()):
        raise ValueError(f"device must be {' or '.join(map(repr, names))}, not {name!r}")
    return name

"""The few calls of NVIDIA's management library that benchsys needs.

The library comes with the driver. It opens no context on a card, does not start CUDA, and ignores
CUDA_VISIBLE_DEVICES. It stays loaded in a worker, whose fork servers are new programs.
"""

import ctypes
import functools
from ctypes import byref, c_uint, c_ulonglong, c_void_p
from dataclasses import dataclass
from typing import Any

from benchsys.devices.device import CardError

LIBRARY = "libnvidia-ml.so.1"
PROHIBITED, EXCLUSIVE_PROCESS = 2, 3  # compute modes
_NOT_SUPPORTED, _NOT_FOUND, _INSUFFICIENT_SIZE = 3, 6, 7
_SM_CLOCK = 1


class _Process(ctypes.Structure):
    _fields_ = (
        ("pid", c_uint),
        ("memory", c_ulonglong),
        ("gpu_instance", c_uint),
        ("compute_instance", c_uint),
    )


@dataclass(frozen=True)
class Gpu:
    """A whole GPU, or a MIG slice of one. Every method may raise `CardError`."""

    handle: c_void_p

    @staticmethod
    def at(index: int) -> "Gpu":
        return Gpu(_get(c_void_p, "nvmlDeviceGetHandleByIndex_v2", index))

    @staticmethod
    def of(uuid: str) -> "Gpu":
        return Gpu(_get(c_void_p, "nvmlDeviceGetHandleByUUID", uuid.encode()))

    def uuid(self) -> str:
        return _text("nvmlDeviceGetUUID", self.handle)

    def name(self) -> str:
        return _text("nvmlDeviceGetName", self.handle)

    def in_mig_mode(self) -> bool:
        current, pending = c_uint(), c_uint()
        _call(
            "nvmlDeviceGetMigMode", self.handle, byref(current), byref(pending), may=_NOT_SUPPORTED
        )
        return bool(current.value)

    def slices(self) -> list["Gpu"]:
        """Their indices can have gaps."""
        ask = functools.partial(_get, c_void_p, "nvmlDeviceGetMigDeviceHandleByIndex", self.handle)
        most = _get(c_uint, "nvmlDeviceGetMaxMigDeviceCount", self.handle).value
        return [Gpu(handle) for index in range(most) if (handle := ask(index, may=_NOT_FOUND))]

    def parent(self) -> "Gpu":
        return Gpu(_get(c_void_p, "nvmlDeviceGetDeviceHandleFromMigDeviceHandle", self.handle))

    def compute_mode(self) -> int:
        return int(_get(c_uint, "nvmlDeviceGetComputeMode", self.handle, may=_NOT_SUPPORTED).value)

    def processes(self) -> list[int]:
        """Those with a compute context. In a container, the ids may be the host's, or all equal."""
        return self._pids("nvmlDeviceGetComputeRunningProcesses_v3")

    def mps_clients(self) -> list[int]:
        return self._pids("nvmlDeviceGetMPSComputeRunningProcesses_v3")

    def megahertz(self) -> int:
        return int(_get(c_uint, "nvmlDeviceGetClockInfo", self.handle, _SM_CLOCK).value)

    def clock_reasons(self) -> int:
        """A bit for each reason why the clocks are below their highest."""
        name = "nvmlDeviceGetCurrentClocksEventReasons"
        if not hasattr(_library(), name):  # before driver 535
            name = "nvmlDeviceGetCurrentClocksThrottleReasons"
        return int(_get(c_ulonglong, name, self.handle).value)

    def _pids(self, function: str) -> list[int]:
        room = 64
        while True:
            # Twice the space, since driver 535.54 writes longer records than its header declares.
            count, records = c_uint(room), (_Process * (2 * room))()
            if not _call(function, self.handle, byref(count), records, may=_INSUFFICIENT_SIZE):
                return [record.pid for record in records[: count.value]]
            room += count.value


def gpu_count() -> int:
    return int(_get(c_uint, "nvmlDeviceGetCount_v2").value)


def driver_version() -> str:
    return _text("nvmlSystemGetDriverVersion")


def process_name(pid: int) -> str:
    return _text("nvmlSystemGetProcessName", c_uint(pid))


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(LIBRARY)
    except OSError as error:
        raise CardError(f"NVIDIA's management library cannot be loaded: {error}") from None
    library.nvmlErrorString.restype = ctypes.c_char_p
    if code := library.nvmlInit_v2():
        cause = library.nvmlErrorString(code).decode()
        raise CardError(f"NVIDIA's management library cannot start: {cause}")
    return library


def _call(function: str, *arguments: Any, may: int = 0) -> int:
    """Returns 0, or the one error code that the call `may` give."""
    library = _library()
    if not hasattr(library, function):
        raise CardError(f"NVIDIA's driver is too old to have {function}")
    code: int = getattr(library, function)(*arguments)
    if code not in (0, may):
        raise CardError(f"{function} failed: {library.nvmlErrorString(code).decode()}")
    return code


def _get(kind: Any, function: str, *arguments: Any, may: int = 0) -> Any:
    """What the call writes to its last argument, which is zero after the error that it may give."""
    return kind() if _call(function, *arguments, byref(value := kind()), may=may) else value


def _text(function: str, *arguments: Any) -> str:
    text = ctypes.create_string_buffer(256)
    _call(function, *arguments, text, len(text))
    return text.value.decode(errors="replace")

"""A stand-in for NVIDIA's management library, compiled from nvml.c."""

import subprocess
from dataclasses import dataclass, field
from pathlib import Path

H100 = "NVIDIA H100 80GB HBM3"
NOT_SUPPORTED, GPU_IS_LOST, MISMATCH = 3, 15, 18


@dataclass
class Gpu:
    uuid: str
    name: str = H100
    slices: list["Gpu"] | None = None
    """None unless it is in MIG mode."""
    mode: int = 0
    reasons: int = 0
    processes: int = 0
    program: str = "python"
    mps_clients: int = 0
    fails: dict[str, int] = field(default_factory=dict)
    """At most one function, with the code that it returns."""

    def row(self, parent):
        (failure,) = self.fails.items() or [("none", 0)]
        numbers = parent, int(self.slices is not None), self.mode, self.reasons
        users = self.processes, self.mps_clients, self.program
        return " ".join(map(str, [self.uuid, *numbers, *users, *failure, self.name]))


class Driver:
    def __init__(self, folder, *flags):
        self.library, self._table = folder / "libnvidia-ml.so.1", folder / "gpus.txt"
        source, table = Path(__file__).with_suffix(".c"), f'-DTABLE="{self._table}"'
        command = ["cc", "-shared", "-fPIC", table, *flags, source, "-o", self.library]
        subprocess.run(command, check=True)

    def has(self, *gpus, start=0):
        """`start` is the code that the library's initialisation returns."""
        rows = [gpu.row(-1) for gpu in gpus]
        rows += [part.row(index) for index, gpu in enumerate(gpus) for part in gpu.slices or ()]
        self._table.write_text("\n".join([str(start), *rows, ""]))

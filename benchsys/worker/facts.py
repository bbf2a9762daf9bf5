"""The services that describe a node. They give plain data, which any coordinator can read."""

import contextlib
import hashlib
import importlib.util
import os
import platform
import re
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

from benchsys.devices import host
from benchsys.devices.registry import accelerators
from benchsys.spec.case import fingerprint
from benchsys.version import __version__

_ON_A_NODE = ("spec", "check", "measure", "devices", "kinds", "worker")


class Facts:
    def gather(self) -> tuple[dict[str, Any], str]:
        """What needs no torch, and a key that stays the same for as long as torch's answers do."""
        packages = {str(d.name).lower(): d.version for d in metadata.distributions()} | {
            "benchsys": f"{__version__}+{_own_digest()}",
            "python": platform.python_version(),
            "linux": platform.release(),
            "glibc": platform.libc_ver()[1],
        }
        facts = {
            "host": platform.node(),
            "cpu": host.cpu_model(),
            "cores": host.usable_cores(),
            "memory_bytes": host.memory()[0],
            "mkl": False,
            "onednn": False,
            "packages": packages,
        }
        return facts, _key(facts["cpu"], packages)

    def ask_torch(self) -> dict[str, Any]:
        """What replaces those facts, or adds to their packages."""
        import torch

        configuration = torch.__config__.show()

        def version(pattern: str) -> str | None:
            found = re.search(pattern, configuration)
            return found[1] if found else None

        packages = {
            "torch": str(torch.__version__),
            "mkl": version(r"Math Kernel Library Version (\d[\d.]*)"),
            "onednn": version(r"(?:MKL-DNN|oneDNN) v([\d.]+)"),
        }
        for device in accelerators().values():
            packages |= device.versions()
        return {
            "cpu": f"{host.cpu_model()} {torch.backends.cpu.get_cpu_capability()}",
            "mkl": torch.backends.mkl.is_available(),
            "onednn": torch.backends.mkldnn.is_available(),
            "packages": packages,
        }


def _key(*facts: object) -> str:
    """Empty if there is none. A processor changes with a restart, and a build with its files."""
    with contextlib.suppress(ImportError, OSError):
        if (spec := importlib.util.find_spec("torch")) and spec.origin:
            changed = [file.stat().st_ctime_ns for file in Path(spec.origin).parent.glob("*.*")]
            boot = Path("/proc/sys/kernel/random/boot_id").read_text()
            chosen = os.environ.get("ATEN_CPU_CAPABILITY"), sorted(accelerators())
            return fingerprint(*facts, sys.executable, spec.origin, sorted(changed), boot, chosen)
    return ""


def _own_digest() -> str:
    """Tells two checkouts apart that carry the same version number."""
    files = [f for part in _ON_A_NODE for f in Path(__file__).parents[1].glob(f"{part}/**/*.py")]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()[:7]

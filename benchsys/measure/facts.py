"""What a node is, and what is installed on it."""

import hashlib
import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

import benchsys
from benchsys.measure import machine


def facts() -> dict[str, Any]:
    """Plain data, so that a coordinator of another version can still read it."""
    build = torch.__config__.show()
    cards = machine.gpus()
    packages: dict[str, str | None] = {
        str(d.name).lower(): d.version for d in metadata.distributions()
    }
    packages |= {
        "benchsys": f"{benchsys.__version__}+{_own_digest()}",
        "torch": str(torch.__version__),
        "python": platform.python_version(),
        "linux": platform.release(),
        "glibc": platform.libc_ver()[1],
        "mkl": _version(r"Math Kernel Library Version (\d[\d.]*)", build),
        "onednn": _version(r"(?:MKL-DNN|oneDNN) v([\d.]+)", build),
        "cuda": torch.version.cuda,
        "nvidia-driver": cards[0]["driver_version"] if cards else None,
    }
    return {
        "host": platform.node(),
        "cpu": f"{machine.cpu_model()} {torch.backends.cpu.get_cpu_capability()}",
        "cores": len(machine.physical_cores()),
        "memory_bytes": machine.memory()[0],
        "mkl": torch.backends.mkl.is_available(),
        "onednn": torch.backends.mkldnn.is_available(),
        "gpus": [{"id": card["index"], "name": card["name"]} for card in cards],
        "packages": {name: version for name, version in sorted(packages.items()) if version},
    }


def _version(pattern: str, text: str) -> str | None:
    found = re.search(pattern, text)
    return found[1] if found else None


def _own_digest() -> str:
    """Tells two checkouts apart that carry the same version number."""
    package = Path(benchsys.__file__).parent
    files = [
        f for part in ("spec", "check", "measure", "worker") for f in package.glob(f"{part}/*.py")
    ]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()[:7]

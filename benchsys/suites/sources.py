"""A suite's Python source: what it needs, and running it."""

import ast
import hashlib
import linecache
import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from benchsys.devices.cpu import CPU
from benchsys.errors import UsageError
from benchsys.spec.job import importing_file
from benchsys.worker.user_cache import user_cache

REFERENCE = "reference"
"""The implementation that is the suite's own code, and the baseline."""
SIZES = FULL, SMALL, TINY = "full", "small", "tiny"
NARROWED = f'at size="{TINY}" the reference has other widths than the candidate was written for'
_FOR_A_GPU = re.compile(r"__global__|@triton\.jit|@cute\.kernel|@tilelang\.jit")


def located(path: str | Path) -> Path:
    """A path that the job file gives."""
    found = importing_file().parent / Path(path).expanduser()
    if not found.exists():
        raise UsageError(f"{found} does not exist")
    return found.resolve()


def cache_folder(*parts: object) -> Path:
    """A folder in the user's cache, for what follows from these parts alone."""
    return user_cache() / "suites" / hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def write_whole(path: Path, text: str) -> None:
    """Other processes may be reading the same file, or writing the same text to it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}-{path.name}")
    partial.write_text(text, "utf-8")
    partial.replace(path)


def imported_packages(source: str | bytes, own: Iterable[str] = ()) -> list[str]:
    """Those that it imports whatever happens, but for its own modules."""
    try:
        statements = ast.parse(source).body
    except (SyntaxError, ValueError):  # running it reports that
        return []
    names = [alias.name for s in statements if isinstance(s, ast.Import) for alias in s.names]
    names += [s.module or "" for s in statements if isinstance(s, ast.ImportFrom) and not s.level]
    return sorted({name.partition(".")[0] for name in names} - {*own, *sys.stdlib_module_names})


def runs_on(device: str, source: str) -> bool | str:
    if device == CPU.name and _FOR_A_GPU.search(source):
        return 'its kernels are written for a GPU: pass device="cuda"'
    return True


def run_source(
    source: bytes | ast.Module, file: str, given: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The globals of a new module. Triton and dataclasses look a class's module up by name."""
    module = ModuleType(f"_benchsys_suite_{hashlib.sha256(file.encode()).hexdigest()[:12]}")
    vars(module).update({k: v for k, v in (given or {}).items() if not k.startswith("__")})
    module.__file__, sys.modules[module.__name__] = file, module
    linecache.checkcache(file)
    exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    return vars(module)


def defined(names: Mapping[str, Any], name: str, where: object) -> Any:
    if name not in names:
        raise UsageError(f"{where} does not define {name}")
    return names[name]

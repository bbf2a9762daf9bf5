"""A script that repeats a failure with torch and the job's own code, and without benchsys."""

import ast
import base64
import contextlib
import inspect
import io
import lzma
import pickle
import sys
import textwrap
from importlib import resources
from pathlib import Path
from typing import Any

import torch

from benchsys.check import allocations
from benchsys.check.checker import Checker
from benchsys.check.modules import ModuleOracle
from benchsys.devices.host import memory
from benchsys.errors import UsageError
from benchsys.kinds.kernel.memory import for_whole_oracle
from benchsys.kinds.kernel.script_data import calls_of
from benchsys.spec.binding import Function, bind
from benchsys.spec.result import Result
from benchsys.spec.tracebacks import is_users

_INLINE_BYTES = 200_000  # more data than this goes into a .pt file beside the script


def write_script(checker: Checker, failure: Result, module: str, target: Path) -> None:
    if for_whole_oracle(checker.references.problem) > memory()[1]:
        raise UsageError("the case is too large to write out")
    if isinstance(checker.references.problem.oracle, ModuleOracle):
        raise UsageError("a script cannot repeat a module job; `benchsys repro` alone does")
    data = io.BytesIO()
    torch.save(calls_of(checker, failure), data)
    packed = lzma.compress(data.getvalue()) if data.tell() < 10 * _INLINE_BYTES else None
    if packed is None or len(packed) > _INLINE_BYTES:
        target.with_suffix(".pt").write_bytes(data.getvalue())
        packed = b""
    case, candidate = failure.case, checker.candidate
    heading = (
        f"{case.label}: {failure.status}\n\n{failure.message}\n\n"
        f"Seen with torch {torch.__version__} on {torch.backends.cpu.get_cpu_capability()}. "
        "Run this file with python: it fails for as long as\nthe defect is there. "
        f"Expected values are those of the job's oracle in float64 (seed {failure.seed}).\n"
    )
    settings = {"JOB": case.job, "IMPL": case.impl, "MODULE": module}
    settings |= {"DEVICE": case.device, "THREADS": case.threads}  # type: ignore[dict-item]
    template = resources.files(__package__).joinpath("script_template.txt").read_text()
    sources = _users_sources() | {"guarded_allocations.py": inspect.getsource(allocations)}
    parts = [
        "".join(f"# {line}".rstrip() + "\n" for line in heading.splitlines()),
        "".join(f"{name} = {value!r}\n" for name, value in settings.items()),
        f"\ndef prepare_device():\n    {candidate.device.preparation_source(candidate.tf32)}\n",
        f"\ndef arguments():\n    return {_arguments(checker)}\n\n",
        "SOURCES = {\n" + "".join(f"{n!r}: {_quoted(t)},\n" for n, t in sources.items()) + "}\n",
        template.replace(
            "DATA = ''", f"DATA = '''\n{_wrapped(packed)}'''" if packed else "DATA = ''"
        ),
    ]
    target.write_text("\n".join(parts), encoding="utf-8")


def _arguments(checker: Checker) -> str:
    """Source for the keyword arguments that each of the job's functions asks for."""
    problem = checker.references.problem

    def asked(function: Function | None, positional: int) -> str:
        bound = bind(function, problem.values, positional) if function else None
        keywords = {} if bound is function else getattr(bound, "keywords", {})
        return "{" + ", ".join(f"{name!r}: {_literal(v)}" for name, v in keywords.items()) + "}"

    count = len(problem.arguments or problem.inputs)
    impl, setup = asked(checker.candidate.function, count), asked(checker.candidate.setup, count)
    statistics, template = (
        asked(problem.statistics, 1),
        _literal(problem.arguments or (...,) * count),
    )
    return f"dict(impl={impl}, setup={setup}, statistics={statistics}, template={template})"


def _literal(value: Any) -> str:
    if isinstance(value, torch.dtype | torch.memory_format):
        return str(value)
    with contextlib.suppress(ValueError, SyntaxError):
        if ast.literal_eval(repr(value)) == value:
            return repr(value)
    return f"__import__('pickle').loads({pickle.dumps(value)!r})"


def _users_sources() -> dict[str, str]:
    """The user's Python modules that are loaded, by their paths within a package tree."""
    sources = {}
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if hasattr(module, "__dict__") else None
        if name != "__main__" and isinstance(file, str) and file.endswith(".py") and is_users(file):
            ending = "/__init__.py" if Path(file).name == "__init__.py" else ".py"
            sources[name.replace(".", "/") + ending] = Path(file).read_text(encoding="utf-8-sig")
    return sources


def _quoted(text: str) -> str:
    return repr(text) if "'''" in text else f"r'''{text}\n'''"


def _wrapped(data: bytes) -> str:
    return "\n".join(textwrap.wrap(base64.b85encode(data).decode(), 100, break_on_hyphens=False))

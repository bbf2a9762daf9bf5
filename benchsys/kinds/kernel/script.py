"""A script that repeats a failure with torch and the job's own code, and without benchsys."""

import ast
import base64
import contextlib
import io
import lzma
import math
import pickle
import sys
import textwrap
from importlib import resources
from pathlib import Path
from typing import Any

import torch

from benchsys.check.checker import Checker
from benchsys.check.precision import SIGMAS
from benchsys.check.problem import GRADIENT, Tensors
from benchsys.check.session import repeats
from benchsys.check.steps import REPEATED, Step
from benchsys.devices.host import memory
from benchsys.errors import UsageError
from benchsys.kinds.kernel.memory import for_whole_oracle
from benchsys.spec.binding import Function, bind
from benchsys.spec.result import Result, Status
from benchsys.spec.tracebacks import is_users

_INLINE_BYTES = 200_000  # more data than this goes into a .pt file beside the script


def write_script(checker: Checker, failure: Result, module: str, target: Path) -> None:
    if for_whole_oracle(checker.references.problem) > memory()[1]:
        raise UsageError("the case is too large to write out")
    data = io.BytesIO()
    torch.save(_steps(checker, failure), data)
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
    template = resources.read_text(__package__, "script_template.txt")
    parts = [
        "".join(f"# {line}".rstrip() + "\n" for line in heading.splitlines()),
        "".join(f"{name} = {value!r}\n" for name, value in settings.items()),
        f"\ndef prepare_device():\n    {candidate.device.preparation_source(candidate.tf32)}\n",
        f"\ndef arguments():\n    return {_arguments(checker)}\n\n",
        "SOURCES = {\n" + "".join(f"{n!r}: {_quoted(t)},\n" for n, t in _sources().items()) + "}\n",
        template.replace(
            "DATA = ''", f"DATA = '''\n{_wrapped(packed)}'''" if packed else "DATA = ''"
        ),
    ]
    target.write_text("\n".join(parts), encoding="utf-8")


def _steps(checker: Checker, failure: Result) -> list[dict[str, Any]]:
    """The step that failed, after the first if it may depend on an earlier call."""
    session, failed = checker.session(), [Step(*failure.step)] if failure.step else []
    chosen = list(dict.fromkeys([checker.steps()[0], *failed]))
    if REPEATED in chosen:
        first = _step(checker, REPEATED, {}, judged=False)
        return [first, *[first | {"seed": None}] * (repeats(first["inputs"]) - 1)]
    described = []
    for step in chosen:
        got: Tensors = {}
        if failure.status not in (Status.CRASH, Status.TIMEOUT):
            with contextlib.suppress(Exception):  # only a random or golden job needs what it gave
                got = session.call(step, checker.references.probe(step.kind))
        judged = step == chosen[-1] and (bool(got) or not checker.references.problem.observes)
        described.append(_step(checker, step, got, judged))
    return described


def _step(checker: Checker, step: Step, got: Tensors, judged: bool) -> dict[str, Any]:
    references, session = checker.references, checker.session()
    probe = references.probe(step.kind)
    backward = session.differentiates(step, probe) and step != REPEATED and bool(probe.cotangents)
    expected = _expected(checker, step, got) if judged else {}
    results = (
        got if references.problem.observes else references.reference(probe, got, False).expected
    )
    outputs = [name for name in results if not name.startswith(GRADIENT)]
    return {
        "how": step.how,
        "seed": probe.seed,
        "inputs": [x.clone() for x in probe.inputs],
        "differentiated": list(session.differentiated.values()) if backward else [],
        "outputs": len(outputs),
        "cotangents": {
            outputs.index(name): g.clone()
            for name, g in probe.cotangents.items()
            if name in outputs
        },
        "expected": expected,
    }


def _expected(checker: Checker, step: Step, got: Tensors) -> dict[str, tuple[Any, ...]]:
    """For each result: its value, the error allowed in each element, and its dtype."""
    references, probe = checker.references, checker.references.probe(step.kind)
    reference = references.reference(probe, got, checker.candidate.tf32)
    look = references.second_look(probe, got, checker.candidate.tf32)
    dtypes = references.problem.result_dtypes(reference.expected)
    expected = {}
    for name, y in reference.expected.items():
        y = (y if name in look.sigma else y.to(dtypes[name])).double().clone()
        allowed = SIGMAS * look.sigma.get(name, torch.zeros_like(y))
        if reference.integral:
            allowed.clamp_max_(0.5)
        if name in look.ties:
            allowed.masked_fill_(look.ties[name], math.inf)
        if step.kind != "nonfinite":
            allowed.masked_fill_(y.isnan(), math.inf)
        expected[name] = (y, allowed, dtypes[name])
    return expected


def _arguments(checker: Checker) -> str:
    """Source for the keyword arguments that each of the job's functions asks for."""
    problem = checker.references.problem

    def asked(function: Function | None, positional: int) -> str:
        bound = bind(function, problem.values, positional) if function else None
        keywords = {} if bound is function else getattr(bound, "keywords", {})
        return "{" + ", ".join(f"{name!r}: {_literal(v)}" for name, v in keywords.items()) + "}"

    count = len(problem.inputs)
    impl, setup = asked(checker.candidate.function, count), asked(checker.candidate.setup, count)
    return f"dict(impl={impl}, setup={setup}, statistics={asked(problem.statistics, 1)})"


def _literal(value: Any) -> str:
    if isinstance(value, torch.dtype | torch.memory_format):
        return str(value)
    with contextlib.suppress(ValueError, SyntaxError):
        if ast.literal_eval(repr(value)) == value:
            return repr(value)
    return f"__import__('pickle').loads({pickle.dumps(value)!r})"


def _sources() -> dict[str, str]:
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

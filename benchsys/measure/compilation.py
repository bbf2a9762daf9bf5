"""Watching `torch.compile` in this process. Its slow import is left until it is needed."""

import contextlib
import itertools
import linecache
import logging
import os
import re
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

Found = tuple[str, str, str]
"""Where it happened, the code there, and why."""

_CACHE = "TORCHINDUCTOR_CACHE_DIR"  # AOTAutograd's cache and Dynamo's profiles are in it too
_VECTORS = "torch._inductor.cpu_vec_isa"
_REMOTE_CACHES = {
    "torch._inductor.config": (
        "fx_graph_remote_cache",
        "autotune_remote_cache",
        "bundled_autotune_remote_cache",
    ),
    "torch._functorch.config": ("enable_remote_autograd_cache",),
}
_BREAK = re.compile(r"Graph break in user code at (.*):(\d+)\n(?:Graph Break )?Reason: ")
_FRAME = re.compile(r'^  File "(.*)", line (\d+), in ', re.MULTILINE)
_BENCHSYS = f"{Path(__file__).parents[1]}/"
_GRAD_MODE = "GLOBAL_STATE changed: grad_mode"
_MOST_RECORDS = 100_000  # torch keeps the last 64


def compile_attempts() -> int:
    frames = sys.modules.get("torch._dynamo.convert_frame")
    return sum(frames.FRAME_COMPILE_COUNTER.values()) if frames else 0


def has_probed() -> bool:
    """Whether Inductor has asked which vector instructions the C++ compiler can use."""
    vectors = sys.modules.get(_VECTORS)
    return vectors is not None and vectors.valid_vec_isa_list.cache_info().currsize > 0


def probe() -> None:
    """With an empty cache it takes many seconds, which are the same for all code."""
    import_module(_VECTORS).valid_vec_isa_list()


def use_cache(folder: Path) -> None:
    """For the rest of the process, compile with what is in this folder and nothing else."""
    os.environ.update(
        {_CACHE: str(folder), "TRITON_CACHE_DIR": str(folder / "triton"), "CCACHE_DISABLE": "1"}
    )
    for module, names in _REMOTE_CACHES.items():
        for name in names:
            setattr(import_module(module), name, False)


def uses_cache(folder: Path) -> bool:
    return os.environ.get(_CACHE) == str(folder)


@dataclass
class Watched:
    seconds: float = 0.0
    """By torch's own timers: tracing, the backend, the backward graph and autotuning.

    The compiler's imports are left out, since a process may or may not have done them before.
    """
    graphs: int = 0
    breaks: list[Found] = field(default_factory=list)
    recompilations: list[Found] = field(default_factory=list)


@contextlib.contextmanager
def watching() -> Iterator[Watched]:
    """The record is filled at the end."""
    from unittest import mock  # with asyncio, it would be a quarter of a plain server's start

    dynamo, tracer = (import_module(f"torch._dynamo.{m}") for m in ("utils", "symbolic_convert"))
    dynamo.set_compilation_metrics_limit(_MOST_RECORDS)
    dynamo.clear_compilation_metrics()
    found, log, graphs = Watched(), _BreakLog(), dynamo.counters["stats"]["unique_graphs"]
    every = mock.Mock(add=lambda _: True)  # torch gives the stack of a line's first break only
    earlier = len(dynamo.graph_break_reasons)
    with (
        mock.patch.multiple(tracer, graph_break_log=log, graph_break_dup_warning_checker=every),
        _imports_while_compiling(dynamo) as imports,
    ):
        yield found
    records = dynamo.get_compilation_metrics()
    found.seconds = sum(record.duration_us or 0 for record in records) / 1e6 - sum(imports)
    found.graphs = dynamo.counters["stats"]["unique_graphs"] - graphs
    unlogged = (  # so that a torch which words its log otherwise does not seem to have none
        (_place(frame.filename, frame.lineno), frame.line or "", _reason(cause.reason))
        for cause in dynamo.graph_break_reasons[earlier:]
        for frame in cause.user_stack[-1:]
    )
    found.breaks = [*log.breaks.values()] or [*dict.fromkeys(unlogged)]
    found.recompilations = [*_recompilations(records, dynamo.guard_failures)]


@contextlib.contextmanager
def _imports_while_compiling(dynamo: Any) -> Iterator[list[float]]:
    """The seconds of each outermost one."""
    machinery, seconds, nested = sys.modules["_frozen_importlib"], list[float](), False
    load = machinery._find_and_load

    def timed(*args: Any) -> Any:
        nonlocal nested
        if nested or not getattr(dynamo._dynamo_timed_tls, "depth", 0):
            return load(*args)
        start, nested = time.perf_counter(), True
        try:
            return load(*args)
        finally:
            nested = False
            seconds.append(time.perf_counter() - start)

    from unittest import mock

    with mock.patch.object(machinery, "_find_and_load", timed):
        yield seconds


class _BreakLog(logging.Logger):
    """Takes the place of `TORCH_LOGS=graph_breaks`, whatever the job has done to logging.

    torch's counters miss a break in a loop, which sends its whole function back to eager mode.
    """

    def __init__(self) -> None:
        super().__init__("graph breaks")
        self.breaks: dict[frozenset[tuple[str, ...]], Found] = {}
        """By call stack: torch meets a break again in each function that it is nested in."""

    def isEnabledFor(self, level: int) -> bool:
        return True

    def handle(self, record: logging.LogRecord) -> None:
        if match := _BREAK.match(text := record.getMessage()):
            frames = _FRAME.findall(text.rpartition("User code traceback:")[2])
            called = itertools.takewhile(lambda frame: not _is_ours(frame[0]), reversed(frames))
            torch = f"{import_module('torch').__path__[0]}/"
            own = [frame for frame in called if not frame[0].startswith(torch)]
            file, line = own[0] if own else match.groups()
            code = linecache.getline(file, int(line)).strip()
            found = _place(file, int(line)), code, _reason(text[match.end() :])
            self.breaks.setdefault(frozenset([*own, match.groups()]), found)


def _is_ours(file: str) -> bool:
    return file.startswith(_BENCHSYS) and not file.startswith(f"{_BENCHSYS}jobs/")


def _reason(text: str) -> str:
    """The title of torch's explanation, which a preamble may precede."""
    title = re.search(r"^(\S.*)\n\s+Explanation:", text, re.MULTILINE)
    return (title[1] if title else text.partition("\n")[0]).strip()


def _recompilations(records: list[Any], failures: dict[Any, list[str]]) -> Iterator[Found]:
    """A function's graph with gradients and its graph without them are both first compilations."""
    switched = set()
    for record in records:
        if not (reason := record.recompile_reason):
            continue
        function = record.co_filename, record.co_firstlineno, record.co_name
        if _GRAD_MODE in reason:
            if function not in switched:
                switched.add(function)
                continue
            own = (f for code, f in failures.items() if code.co_name == record.co_name)
            reason = next((r for f in own for r in f if _GRAD_MODE not in r), reason)
        guard = re.sub(r"^\S+: |\s+# .*", "", reason.partition("\n")[0])
        name = re.sub(r"torch_dynamo_resume_in_|_at_\d+$", "", record.co_name)
        yield _place(record.co_filename, record.co_firstlineno), name, guard


def _place(file: str, line: int) -> str:
    """The same on every node and in every revision's checkout."""
    short = file.rpartition("site-packages/")[2].removeprefix(f"{Path.cwd()}/")
    return f"{Path(short).name if Path(short).is_absolute() else short}:{line}"

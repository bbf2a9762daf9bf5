"""What children do for every kind of job: build, find cases, take turns."""

import contextlib
import functools
import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from benchsys.devices.cpu import CPU
from benchsys.devices.registry import DEVICES
from benchsys.errors import SkipError, UsageError
from benchsys.measure import compilation
from benchsys.measure.clocks import Call
from benchsys.measure.profile import Portion, Take
from benchsys.measure.timer import Timer
from benchsys.spec.case import Case
from benchsys.spec.compilation import Compilation, Event
from benchsys.spec.expansion import Site, build, expand, has_no_sizes, redraw, values_of
from benchsys.spec.job import Job
from benchsys.spec.loading import load_jobs
from benchsys.spec.metrics import GRAPH_BREAKS, RECOMPILATIONS
from benchsys.spec.request import Listing, Request
from benchsys.worker import preloading, profiler
from benchsys.worker.build_git import watched_git
from benchsys.worker.calls import CaseSetup
from benchsys.worker.inheritance import Inheritance
from benchsys.worker.serving import announce, importing

_COMPILER = "torch._inductor.compile_fx"  # two of the three seconds of a cached torch.compile
_COMPILE_TURNS = 3  # always as many, so that the count of recompilations is always the same


def set_environment(variables: Mapping[str, str]) -> None:
    os.environ.update(variables)


class Builder:
    def run(self, command: str, entry: Path) -> int:
        """`python` and `pip` in the command are those of the worker's environment."""
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        path = os.pathsep.join([str(watched_git(entry, path)), path])
        return subprocess.call(command, shell=True, env=os.environ | {"PATH": path})


@functools.cache
def loaded(path: str) -> tuple[str, list[Job[Any]]]:
    """A job server's children find it here."""
    with importing():
        return load_jobs(Path.cwd(), path)


class JobImport(Inheritance):
    """The service of a child that is to become a job server."""

    def __init__(self, path: str) -> None:
        super().__init__()
        served_torch = "torch" in sys.modules
        _, self._jobs = loaded(path)
        if not served_torch:
            with importing():
                preloading.for_kinds({job.kind for job in self._jobs})

    def has_torch(self) -> bool:
        return "torch" in sys.modules

    def prepare_for_cache(self) -> None:
        with contextlib.suppress(Exception):  # the oracle's child meets it again, and reports it
            for job in self._jobs:
                job.prepare_for_cache()


class Discovery:
    def __init__(self, path: str) -> None:
        _, self._jobs = loaded(path)

    def listing(self, file: str, request: Request) -> Listing:
        return Listing(
            file,
            cases=[case for job in self._jobs for case in expand(job, file, request)],
            origins=[(job.name, str(job.origin)) for job in self._jobs],
            suites=tuple({suite: None for job in self._jobs for suite in job.points}),
            undrawn=tuple(job.name for job in self._jobs if has_no_sizes(job, request)),
        )

    def redrawn(self, case: Case, choices: tuple[int, ...]) -> Case:
        """The case's sibling that these draws give."""
        job = next(job for job in self._jobs if job.name == case.job)
        if (drawn := redraw(job, choices)) is None:
            raise SkipError("these draws give no case")
        site = Site.of(drawn, case.dtype, case.threads)
        return build(job, job.impls[case.impl], case.file, site, known=True)


class CaseService:
    """The base of the services that work on one case."""

    def __init__(self, setup: CaseSetup) -> None:
        case = self.case = setup.case
        self.seed, self.folder, self.shared = setup.seed, setup.folder, setup.shared
        self.module, found = loaded(setup.path)
        jobs = {job.name: job for job in found}
        if case.job not in jobs or case.impl not in jobs[case.job].impls:
            raise UsageError(f"{case.file} no longer declares {case.job} {case.impl}")
        self.job: Job[Any] = jobs[case.job]
        self.impl = self.job.impls[case.impl]
        self.device = DEVICES[case.device] if self.impl.device == case.device else CPU
        """The CPU for a reference of another device than the point's, of which no card is held."""
        if reason := self.device.why_unusable():
            raise SkipError(reason)
        self.values = values_of(self.job, case) | {"device": self.device.name}

    def slow_imports(self) -> tuple[str, ...]:
        """What a fork server could have imported beforehand, to the same effect.

        The compiler reads its environment variables on import, and may ask for the cards.
        """
        alike = self.device is CPU and _torch_settings() == _SERVER_SETTINGS
        return (_COMPILER,) if alike and _COMPILER in sys.modules else ()


def _torch_settings() -> dict[str, str]:
    ours = "TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR"  # torch reads these at each use
    return {k: v for k, v in os.environ.items() if k.startswith("TORCH") and k not in ours}


_SERVER_SETTINGS = _torch_settings()


class Timing(CaseService):
    """One process's part in a round. A kind supplies `timer`, and may override the next two."""

    def timer(self) -> Timer:
        """The calls to time, by metric."""
        raise NotImplementedError

    def mode(self) -> AbstractContextManager[Any]:
        """What the calls run under, such as `torch.no_grad()`."""
        return contextlib.nullcontext()

    def verify(self) -> str:
        """What is wrong with the last output, if anything."""
        return ""

    def start(self, layout: int) -> None:
        announce("while being timed")
        self._attempts = compilation.compile_attempts()
        self._arrangement = self.device.arrange_memory(layout)
        self._timer = self.timer()

    def warm_up(self) -> dict[str, float]:
        with self.mode():
            return self._timer.warm_up()

    def pace(self, seconds: Mapping[str, float]) -> None:
        self._timer.pace(seconds)

    def turn(self) -> dict[str, float]:
        with self.mode():
            return self._timer.turn()

    def portions(self, mark: Call) -> dict[str, Portion]:
        """What to profile, by metric. A call that has parts calls `mark` between them."""
        return self._timer.portions(mark)

    def begin_profile(self, seconds: Mapping[str, float]) -> profiler.Survey:
        """After `warm_up`: for these metrics, whose times are roughly known."""
        announce("while being profiled")
        self._profiler = profiler.Profiler(self.device, self.portions, [*seconds])
        with self.mode():
            return self._profiler.survey(seconds)

    def take_profile(self, traced: bool) -> dict[str, Take]:
        with self.mode():
            return self._profiler.take(traced)

    def has_compiled(self) -> tuple[bool, bool]:
        """Since `start`; and whether the process has probed its vector instructions."""
        return compilation.compile_attempts() > self._attempts, compilation.has_probed()

    def compile(self, probe: bool, cache: Path | None) -> tuple[Compilation, float]:
        """In place of `start`: what its first calls compile, and in how many seconds."""
        announce("while its compilation was measured")
        if probe:
            compilation.probe()
        if cache:
            compilation.use_cache(cache)
        with compilation.watching() as found:
            timer = self.timer()
            with self.mode():
                for _ in range(_COMPILE_TURNS):
                    timer.turn()
            self.device.synchronize()
        own = {GRAPH_BREAKS: found.breaks, RECOMPILATIONS: found.recompilations}
        events = {name: tuple(Event(*event) for event in each) for name, each in own.items()}
        if cache and not compilation.uses_cache(cache):
            problem = "the implementation chooses its own cache folder, so it is never cold"
        else:
            problem = "" if found.seconds > 0 else "it did not compile again in a fresh process"
        return Compilation(events, found.graphs, problem=problem), 0 if problem else found.seconds

"""What children do for every kind of job: find cases, describe the node, build."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch

from benchsys.errors import SkipError, UsageError
from benchsys.measure.facts import facts
from benchsys.spec.case import Case
from benchsys.spec.expansion import Site, build, draw, expand
from benchsys.spec.job import RANDOM_SUITE, Job
from benchsys.spec.loading import load_jobs
from benchsys.spec.request import Listing, Request

_COMPILER = "torch._inductor.compile_fx"  # two of the three seconds of a cached torch.compile


class Facts:
    def gather(self, visible_gpus: str | None) -> dict[str, Any]:
        os.environ.pop("CUDA_VISIBLE_DEVICES")
        os.environ.update({"CUDA_VISIBLE_DEVICES": visible_gpus} if visible_gpus else {})
        return facts()


class Builder:
    def run(self, command: str) -> None:
        """`python` and `pip` in the command are those of the worker's environment."""
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        if code := subprocess.call(command, shell=True, env=os.environ | {"PATH": path}):
            raise UsageError(f"`{command}` exited with code {code}")


class Discovery:
    def __init__(self, path: str) -> None:
        _, self._jobs = load_jobs(Path.cwd(), path)

    def listing(self, file: str, request: Request) -> Listing:
        return Listing(
            file,
            cases=[case for job in self._jobs for case in expand(job, file, request)],
            origins=[(job.name, str(job.origin)) for job in self._jobs],
            suites=tuple({suite: None for job in self._jobs for suite in job.points}),
        )


class CaseService:
    """The base of the services that work on one case."""

    def __init__(self, path: str, case: Case) -> None:
        self.case, self._torch_settings = case, _torch_settings()
        self.module, found = load_jobs(Path.cwd(), path)
        jobs = {job.name: job for job in found}
        if case.job not in jobs or case.impl not in jobs[case.job].impls:
            raise UsageError(f"{case.file} no longer declares {case.job} {case.impl}")
        self.job: Job[Any] = jobs[case.job]
        self.impl = self.job.impls[case.impl]
        if self.impl.device == "cuda" and not torch.backends.cuda.is_built():
            raise SkipError(f"the node has a GPU, but its torch {torch.__version__} lacks CUDA")

    def slow_imports(self) -> tuple[str, ...]:
        """What a fork server could have imported beforehand, to the same effect.

        The compiler reads its environment variables on import, and may ask CUDA for the cards.
        """
        alike = self.impl.device == "cpu" and _torch_settings() == self._torch_settings
        return (_COMPILER,) if alike and _COMPILER in sys.modules else ()


def _torch_settings() -> dict[str, str]:
    own = "TORCHINDUCTOR_CACHE_DIR"  # torch sets it, and reads it at each use
    return {k: v for k, v in os.environ.items() if k.startswith("TORCH") and k != own}


class Redraw(CaseService):
    def case_for(self, choices: tuple[int, ...]) -> Case:
        """The case's sibling that these draws give."""
        params, used = draw(self.job, choices)
        site = Site(params, self.case.dtype, self.case.threads, [RANDOM_SUITE], used)
        return build(self.job, self.impl, self.case.file, site, known=True)

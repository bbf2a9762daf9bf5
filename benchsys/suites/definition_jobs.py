"""FlashInfer-Bench and SOL-ExecBench as kernel jobs: one for each definition in a folder."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from benchsys.errors import UsageError
from benchsys.kinds.kernel.job import Kernel
from benchsys.spec.job import several
from benchsys.suites.definition_problem import Problem, call
from benchsys.suites.definitions import MALFORMED, Definition, read_definition, read_workloads
from benchsys.suites.solutions import Solution, read_solution
from benchsys.suites.sources import FULL, REFERENCE, SIZES, imported_packages, located

Paths = str | Path | Sequence[str | Path]


class _DefinitionJob(Kernel):
    resizable = False  # axes depend on each other in ways that no constraint states


@dataclass(frozen=True)
class _Files:
    """One definition's."""

    definition: Path
    workloads: Sequence[Path]
    key: str
    """The name that the definition has in paths."""


def flashinfer(
    folder: str | Path,
    *,
    solutions: Paths = (),
    size: str = FULL,
    device: str = "cpu",
    name: str = "flashinfer",
    **options: Any,
) -> dict[str, Kernel]:
    """Declare a job for each definition of a FlashInfer-Bench trace set; see docs/suites.md.

    The other options are those of `kernel`. The jobs are returned by name.
    """
    root, workloads = located(folder), defaultdict(list)
    for path in _found(root / "workloads", "*.jsonl"):
        workloads[path.stem].append(path)
    files = [_Files(p, workloads[p.stem], p.stem) for p in _found(root / "definitions", "*.json")]
    if not files:
        raise UsageError(f"{root} holds no definition, such as definitions/gemm/gemm_n128.json")
    found = _solutions(_found(root / "solutions", "*.json"), solutions)
    return _Suite(root, size, device, name, "tvm-ffi", options).jobs(files, found)


def sol_execbench(
    folder: str | Path,
    *,
    solutions: Paths = (),
    size: str = FULL,
    device: str = "cpu",
    name: str = "sol_execbench",
    **options: Any,
) -> dict[str, Kernel]:
    """Declare a job for each SOL-ExecBench problem in a folder; see docs/suites.md.

    The other options are those of `kernel`. The jobs are returned by name.
    """
    root = located(folder)
    files = [
        _Files(path, sorted(path.parent.glob("workload*.jsonl")), path.parent.name)
        for path in _found(root, "definition.json")
    ]
    if not files:
        raise UsageError(f"{root} holds no problem, which is a folder with a definition.json")
    found = _solutions(_found(root, "solution*.json"), solutions)
    return _Suite(root, size, device, name, "torch", options).jobs(files, found)


def _found(root: Path, pattern: str) -> list[Path]:
    paths = sorted(root.rglob(pattern))
    return [p for p in paths if not any(x.startswith(".") for x in p.relative_to(root).parts)]


def _solutions(own: list[Path], given: Paths) -> list[Path]:
    for root in map(located, several(given)):
        found = [root] if root.is_file() else _found(root, "*.json")
        own += [path for path in found if path.name not in ("definition.json", "config.json")]
    return list(dict.fromkeys(own))


@dataclass
class _Suite:
    root: Path
    size: str
    device: str
    prefix: str
    binding: str
    options: Mapping[str, Any]

    def jobs(self, files: Iterable[_Files], solutions: Iterable[Path]) -> dict[str, Kernel]:
        if self.size not in SIZES:
            raise UsageError(f"size is one of {', '.join(map(repr, SIZES))}: got {self.size!r}")
        self._jobs: dict[str, Kernel] = {}
        self._problems: dict[str, tuple[Problem, Kernel]] = {}
        by_key = {item.key: self._declare(item) for item in files}
        for path in solutions:
            try:
                self._add(read_solution(path, self.binding))
            except UsageError as error:
                keys = (key for key in reversed(path.parent.parts) if key in by_key)
                job = by_key[key] if (key := next(keys, None)) else self._broken(path.stem, error)
                self._impl(job, path.stem, supports=functools.partial(_refuse, str(error)))
        return self._jobs

    def _declare(self, files: _Files) -> Kernel:
        try:
            definition = read_definition(files.definition)
            if definition.name in self._problems:  # the same one, beside another solution
                if self._problems[definition.name][0].definition == definition:
                    return self._problems[definition.name][1]
                return self._job(definition, files, files.key)
            return self._job(definition, files, definition.name)
        except (UsageError, *MALFORMED) as error:
            return self._broken(files.key, error)

    def _job(self, definition: Definition, files: _Files, name: str) -> Kernel:
        workloads = [workload for path in files.workloads for workload in read_workloads(path)]
        roots = [files.definition.parent, self.root, *self.root.parents]
        problem = Problem(definition, workloads, self.size, roots)
        settings: dict[str, Any] = {
            "dtypes": [_precision(definition)],
            "out_dtypes": [output.dtype for output in definition.outputs] or None,
            "requires": imported_packages(definition.reference),
            "supports": problem.supported,
            "statistics": problem.statistics if problem.random else None,
        }
        job = _DefinitionJob(
            name=_unused(f"{self.prefix}/{name}", self._jobs),
            oracle=problem.oracle(),
            inputs=problem.inputs,
            grid=problem.grid(),
            **{**settings, **self.options},
        )
        self._impl(job, REFERENCE, setup=problem.setup(None))
        self._jobs[job.name] = job
        self._problems.setdefault(definition.name, (problem, job))
        return job

    def _broken(self, name: str, error: Exception) -> Kernel:
        """A job whose cases all have this error."""
        refuse = functools.partial(_refuse, str(error))
        name = _unused(f"{self.prefix}/{name}", self._jobs)
        suites = self.options.get("suites")
        job = self._jobs[name] = _DefinitionJob(
            name=name, oracle=refuse, inputs=refuse, suites=suites
        )
        self._impl(job, REFERENCE)
        return job

    def _add(self, solution: Solution) -> None:
        """One for a definition that is not in the folder is left out."""
        if solution.definition in self._problems:
            problem, job = self._problems[solution.definition]
            self._impl(
                job,
                solution.name,
                setup=problem.setup(solution),
                requires=solution.packages,
                supports=problem.supports(solution, self.device),
            )

    def _impl(self, job: Kernel, name: str, **options: Any) -> None:
        """Both suites pass contiguous tensors only."""
        job.impl(_unused(name, job.impls), device=self.device, contiguous=True, **options)(call)


def _unused(name: str, taken: Mapping[str, Any]) -> str:
    names = (name, *(f"{name}/{number}" for number in range(2, len(taken) + 2)))
    return next(candidate for candidate in names if candidate not in taken)


def _refuse(message: str) -> NoReturn:
    raise UsageError(message)


def _precision(definition: Definition) -> str:
    """The case's dtype. Each tensor keeps its own."""
    dtypes = [x.dtype for x in (*definition.tensors, *definition.outputs)]
    return next((d for d in ("bfloat16", "float16", "float64") if d in dtypes), "float32")

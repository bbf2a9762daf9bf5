"""KernelBench's problems as module jobs, with `ModelNew` files as their implementations."""

import contextlib
import functools
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from benchsys.devices.registry import DEVICES
from benchsys.errors import UsageError
from benchsys.kinds.kernel.module_job import Module
from benchsys.spec.case import fingerprint
from benchsys.spec.job import several
from benchsys.suites.kernelbench_problem import Size, checked_size, load
from benchsys.suites.same_weights import seeded, weights_of, with_weights_of
from benchsys.suites.shrinking import integers, parsed
from benchsys.suites.sources import (
    FULL,
    NARROWED,
    REFERENCE,
    TINY,
    imported_packages,
    located,
    runs_on,
)

Candidates = str | Path | Sequence[str | Path] | Mapping[str, str | Path]
_GENERATED = re.compile(r"level_(\d+)_problem_(\d+)_sample_(\d+)_kernel")


class _ProblemJob(Module):
    resizable = False

    def traits(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """No shapes, so that listing runs no problem's code. The job's version stands for them."""
        return {"timer": DEVICES[values["device"]].timer(self.replays(values))}


def kernelbench(
    folder: str | Path,
    *,
    candidates: Candidates = (),
    size: Size = FULL,
    device: str = "cpu",
    training: bool = True,
    tf32: bool = False,
    name: str = "kernelbench",
    **options: Any,
) -> dict[str, Module]:
    """Declare a job for each KernelBench problem in a folder; see docs/suites.md.

    The other options are those of `kernel`. The jobs are returned by name.
    """
    root, grid = located(folder), {"size": [checked_size(size)]}
    paths = _python_files(root)
    if not paths:
        raise UsageError(f"{root} holds no KernelBench problem, such as level1/19_ReLU.py")
    found, jobs = _candidates_by_problem(candidates, paths), dict[str, Module]()
    for path in paths:
        problem = _Problem(path, training)
        settings: dict[str, Any] = {"version": _version(path)}
        settings["requires"] = imported_packages(_bytes(path))
        job = _ProblemJob(
            name=f"{name}/{_title(path)}",
            oracle=problem.reference,
            inputs=problem.inputs,
            grid=grid,
            backward=False,
            **settings | options,
        )
        # KernelBench passes contiguous tensors only.
        impl = functools.partial(job.impl, device=device, contiguous=True, tf32=tf32)
        impl(REFERENCE)(problem.implementation(None))
        for label, file in found[path].items():
            source = _bytes(file)
            needs = imported_packages(source, _modules_in(file.parent))
            supports = runs_on(device, source.decode(errors="replace"))
            impl(label, requires=needs, supports=problem.supports(supports))(
                problem.implementation(file)
            )
        jobs[job.name] = job
    return jobs


@dataclass(frozen=True)
class _Problem:
    path: Path
    training: bool

    def inputs(self, size: Size) -> list[Any]:
        return load(self.path, size).inputs()

    def reference(self, size: Size) -> nn.Module:
        problem, seed = load(self.path, size), int(torch.randint(2**31, ()))
        with seeded(seed):
            net = problem.model()
        vars(net)["_benchsys_origin"] = seed, weights_of(net)
        _set_mode(net, self.training and bool(_tracking_norms(net)))
        for norm in _tracking_norms(net):
            if norm.training and isinstance(norm, nn.modules.batchnorm._BatchNorm):
                norm.track_running_stats = False  # KernelBench judges outputs only
        return net

    def supports(self, otherwise: bool | str) -> Callable[[Size], bool | str]:
        def supports(size: Size) -> bool | str:
            with contextlib.suppress(Exception):  # the oracle reports a broken problem
                if size == TINY and load(self.path, size).narrowed:
                    return NARROWED
            return otherwise

        return supports

    def implementation(self, candidate: Path | None) -> Callable[..., Any]:
        def build(reference: nn.Module, size: Size, dtype: torch.dtype, device: str) -> Any:
            problem, (seed, initial) = load(self.path, size), vars(reference)["_benchsys_origin"]
            construct = problem.candidate(candidate) if candidate else problem.model
            net = with_weights_of(reference, initial, construct, seed)
            net = DEVICES[device].put_module(net.to(dtype))
            _set_mode(net, reference.training)
            return net.requires_grad_(False).__call__  # no module, whose buffers would be judged

        return build


def _tracking_norms(net: nn.Module) -> list[Any]:
    return [layer for layer in net.modules() if getattr(layer, "track_running_stats", False)]


def _set_mode(net: nn.Module, training: bool) -> None:
    """KernelBench leaves a model in training mode. Of that, only the batch statistics are kept."""
    net.train(training)
    for layer in net.modules():
        if isinstance(layer, nn.modules.dropout._DropoutNd):
            layer.eval()
        elif training and isinstance(layer, nn.MultiheadAttention | nn.RNNBase):
            layer.dropout = 0.0


def _python_files(root: Path) -> list[Path]:
    if root.is_file():
        return [root]
    files = (path for path in root.rglob("*.py") if not path.is_dir())
    shown = (
        p for p in files if not any(x.startswith(("_", ".")) for x in p.relative_to(root).parts)
    )
    return sorted(shown, key=lambda path: (path.parent, _number(path) or 0, path.name))


@functools.cache
def _modules_in(folder: Path) -> frozenset[str]:
    return frozenset(path.stem for path in folder.iterdir())


def _bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:  # its own cases report that
        return b""


def _number(path: Path) -> int | None:
    start = path.stem.partition("_")[0]
    return int(start) if start.isdecimal() else None


def _level(path: Path) -> str:
    return path.parent.name if path.parent.name.startswith("level") else ""


def _title(path: Path) -> str:
    """The same whether the job file names the suite, a level or the file."""
    return f"{_level(path)}/{path.stem}".lstrip("/")


def _version(path: Path) -> str:
    """KernelBench has changed its sizes between releases, and times do not carry over."""
    try:
        return fingerprint([node.value for node, _ in integers(parsed(path))])[:8]
    except (OSError, SyntaxError, ValueError):
        return "1"


def _candidates_by_problem(
    candidates: Candidates, problems: Sequence[Path]
) -> dict[Path, dict[str, Path]]:
    if not isinstance(candidates, Mapping):
        paths = [located(path) for path in several(candidates)]
        candidates = {path.stem if path.is_file() else path.name: path for path in paths}
        if len(candidates) < len(paths):
            raise UsageError("two of the candidates have one name: give a dict of names and paths")
    found: dict[Path, dict[str, Path]] = {problem: {} for problem in problems}
    index: dict[int | str | None, list[Path]] = defaultdict(list)
    for problem in problems:
        index[problem.stem].append(problem)
        index[_number(problem)].append(problem)
    for label, given in candidates.items():
        root = located(given)
        pairs = [(p, file) for file in _python_files(root) for p in _solved_by(file, index)]
        if root.is_file() and len(problems) == 1:
            pairs = [(problems[0], root)]
        if not pairs:
            raise UsageError(
                f"{root} has no candidate for these problems: name a file as its problem is "
                "named, or as in level_1_problem_19_sample_0_kernel.py"
            )
        for problem, file in pairs:
            generated = _GENERATED.fullmatch(file.stem)
            sample = int(generated[3]) if generated else 0
            found[problem].setdefault(f"{label}/sample_{sample}" if sample else label, file)
    return found


def _solved_by(candidate: Path, index: Mapping[int | str | None, list[Path]]) -> list[Path]:
    """`index` has the problems by name and by number."""
    generated = _GENERATED.fullmatch(candidate.stem)
    level = f"level{int(generated[1])}" if generated else _level(candidate)
    named = index.get(int(generated[2]) if generated else candidate.stem, [])
    return [problem for problem in named if not level or _level(problem) in ("", level)]

"""Telling from a job file's text whether its import will load torch.

A file that will is forked from the server that has torch already. Missing one only costs time:
its job server then imports torch for itself. So only what is certain counts.
"""

import ast
import warnings
from collections.abc import Iterator
from pathlib import Path

from benchsys.spec.loading import BUILTIN
from benchsys.worker.messages import Workspace

_TENSOR_JOBS = {
    *("kernel", "module", "golden", "model", "generation", "training"),
    *("Kernel", "Module", "Model", "Generation", "Training"),
    *("kernelbench", "opinfo", "flashinfer", "sol_execbench"),
}
_MOST_FILES = 30  # of the project's own, nearest first

found_out: dict[tuple[str, Workspace, str], bool] = {}
"""By command, workspace and job file: what its text said, or else what its import showed."""


def loads_torch(root: Path, file: str) -> bool:
    if file.startswith(f"{BUILTIN}."):
        return True
    paths = [root / file]
    folders = [paths[0].parent, root, root / "src"]
    for path in paths:
        tree = _parsed(path)
        if not _TENSOR_JOBS.isdisjoint(_taken_from_benchsys(tree)):
            return True
        for level, name in _imports(tree):
            if not level and name.partition(".")[0] == "torch":
                return True
            for folder in path.parents[level - 1 : level] if level else folders:
                found = [one for one in _files(folder, name) if one not in paths]
                paths += found[: _MOST_FILES - len(paths)]
    return False


def _parsed(path: Path) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):  # its import will say
        return ast.Module([], [])


def _taken_from_benchsys(tree: ast.Module) -> Iterator[str]:
    imports = (n for n in tree.body if isinstance(n, ast.Import))
    aliases = {a.asname or a.name for n in imports for a in n.names if a.name == "benchsys"}
    for node in tree.body:
        if isinstance(node, ast.ImportFrom) and node.module == "benchsys":
            yield from (alias.name for alias in node.names)
    for inner in ast.walk(tree) if aliases else ():
        if isinstance(inner, ast.Attribute) and getattr(inner.value, "id", "") in aliases:
            yield inner.attr


def _imports(tree: ast.Module) -> Iterator[tuple[int, str]]:
    """The unconditional ones, each with its number of leading dots."""
    for node in tree.body:
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield node.level, ".".join(filter(None, [node.module, alias.name]))


def _files(folder: Path, name: str) -> Iterator[Path]:
    for part in name.split("."):
        folder /= part
        yield from filter(Path.is_file, (folder / "__init__.py", folder.with_name(f"{part}.py")))

"""Importing a job file. This runs user code, so it belongs in a disposable child."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from benchsys.errors import UsageError
from benchsys.spec.job import Job, declared
from benchsys.spec.pytest_files import imports_benchsys, is_test_file

BUILTIN = "benchsys.jobs"
_COLLECTION = "benchsys.kinds.pytest_tests.collection"  # it imports pytest, which few files need


def builtin_folder() -> Path:
    return Path(importlib.import_module(BUILTIN).__path__[0]).resolve()


def locate(root: Path, file: str) -> Path:
    """The path of a case's file: a built-in one is named by its module."""
    if file.startswith(f"{BUILTIN}."):
        return builtin_folder() / f"{file.removeprefix(f'{BUILTIN}.')}.py"
    return (root / file).resolve()


def load_jobs(root: Path, file: str) -> tuple[str, list[Job[Any]]]:
    """The module's name, the jobs that it declares, and those that it imports by name."""
    path = locate(root, file)
    sys.dont_write_bytecode, before = True, sys.dont_write_bytecode  # leave the user's tree alone
    try:
        if file.startswith(f"{BUILTIN}."):
            module = importlib.import_module(file)
        else:
            module = _collect_tests(root, path) if is_test_file(path) else _import_file(root, path)
    finally:
        sys.dont_write_bytecode = before
    visible = {id(value) for value in vars(module).values()}
    return module.__name__, [job for job in declared if job.origin == path or id(job) in visible]


def _collect_tests(root: Path, path: Path) -> ModuleType:
    """pytest imports the file, and each test that times something becomes a job."""
    may_be_jobs = imports_benchsys(path)
    if importlib.util.find_spec("pytest") is None:
        if may_be_jobs:
            return _import_file(root, path)
        raise UsageError(f"it holds tests, but pytest is not installed for {sys.executable}")
    _extend_path([*_project_folders(root), *([path.parent] if may_be_jobs else [])])
    module: ModuleType = importlib.import_module(_COLLECTION).declare_tests(root, path)
    return module


def _project_folders(root: Path) -> list[Path]:
    return [folder for folder in (root, root / "src") if folder.is_dir()]


def _import_file(root: Path, path: Path) -> ModuleType:
    top, names = path.parent, [path.stem]
    while (top / "__init__.py").exists():
        top, names = top.parent, [top.name, *names]
    project = _project_folders(root)
    # jobs/mylib.py must be able to import the project's mylib, not itself.
    shadows = any((folder / names[0]).is_dir() for folder in project)
    _extend_path([*project, top] if shadows and len(names) == 1 else [top, *project])
    if len(names) > 1 and "." not in path.stem:
        return importlib.import_module(".".join(names))
    spec = importlib.util.spec_from_file_location(_module_name(path), path)
    if spec is None or spec.loader is None:
        raise UsageError("a job file must be a Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _module_name(path: Path) -> str:
    """The file's own name, unless that would hide another module."""
    if path.stem.isidentifier() and path.stem not in sys.modules:
        found = importlib.util.find_spec(path.stem)
        if found and found.origin and Path(found.origin).resolve() == path:
            return path.stem
    return f"_benchsys_job_{path.stem.replace('.', '_')}"


def _extend_path(folders: list[Path]) -> None:
    """Let the user's modules win over installed packages, but not over the standard library."""
    installed = (i for i, entry in enumerate(sys.path) if entry.endswith("-packages"))
    position = next(installed, len(sys.path))
    sys.path[position:position] = map(str, dict.fromkeys(folders))

"""Which job files a command works on."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from benchsys.errors import UsageError
from benchsys.settings import Project
from benchsys.spec.loading import BUILTIN, builtin_folder
from benchsys.spec.pytest_files import without_other_tests


def job_files(project: Project, paths: Sequence[str]) -> list[str]:
    """Each file as a case names it: relative to the project, absolute, or a built-in module."""
    places = job_places(project, paths)
    if not (files := files_in(places)):
        raise UsageError(f"no job file in {', '.join(map(str, places)) or 'the setting jobs'}")
    return list(dict.fromkeys(name_of(project.root, file) for file in files))


def job_places(project: Project, paths: Sequence[str]) -> list[Path]:
    """The files and folders that hold the jobs."""
    if not paths and project.settings.jobs is None and not (project.root / "jobs").is_dir():
        return [builtin_folder()]
    source = "" if paths else f"{project.file}: jobs: "
    return [_existing(place, source) for place in declared_places(project, paths, Path)]


def declared_places(
    project: Project, paths: Sequence[str], moved: Callable[[Path], Path]
) -> list[Path]:
    """They need not exist. `moved` takes a path that the user gave into the project's tree."""
    if paths:
        return [builtin_folder() if p == BUILTIN else moved(Path(p).resolve()) for p in paths]
    configured = ["jobs"] if project.settings.jobs is None else project.settings.jobs
    return [builtin_folder() if p == BUILTIN else project.root / p for p in configured]


def files_in(places: Iterable[Path]) -> list[Path]:
    return [file for place in places for file in _files_at(place.resolve())]


def _files_at(place: Path) -> Sequence[Path]:
    return without_other_tests(place, [*_python_files(place)]) if place.is_dir() else [place]


def _existing(path: Path, source: str) -> Path:
    if not path.exists():
        hint = ": name the file, and choose its tests with -k" if ".py::" in str(path) else ""
        raise UsageError(f"{source}{path} does not exist{hint}")
    if not path.is_dir() and path.suffix != ".py":
        raise UsageError(f"{source}{path} is not a Python file")
    return path.resolve()


def _python_files(folder: Path) -> Iterator[Path]:
    """Names that start with _ are helpers, and are imported only by the jobs that need them."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith(("_", ".")) or (path / "pyvenv.cfg").exists():
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _python_files(path)
        elif path.suffix == ".py" and path.name not in ("setup.py", "conftest.py"):
            yield path


def name_of(root: Path, file: Path) -> str:
    if file.resolve().parent == builtin_folder():
        return f"{BUILTIN}.{file.stem}"
    return os.fspath(file.relative_to(root) if file.is_relative_to(root) else file)

"""Which job files a command works on, and how they reach the workers."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchsys.cluster.pool import Pool
from benchsys.cluster.shipping import pack
from benchsys.errors import UsageError
from benchsys.settings import Project
from benchsys.spec.loading import BUILTIN, builtin_folder
from benchsys.worker.orders import Workspace


def job_files(project: Project, paths: Sequence[str]) -> list[str]:
    """Each file as a case names it: relative to the project, absolute, or a built-in module."""
    configured = project.settings.jobs
    if paths:
        places = [_existing(builtin_folder() if p == BUILTIN else Path(p), "") for p in paths]
    elif configured is not None:
        source = f"{project.file}: jobs: "
        places = [
            _existing(builtin_folder() if p == BUILTIN else project.root / p, source)
            for p in configured
        ]
    else:
        places = [project.root / "jobs" if (project.root / "jobs").is_dir() else builtin_folder()]
    files = [
        file for place in places for file in (_python_files(place) if place.is_dir() else [place])
    ]
    if not files:
        raise UsageError(f"no job file in {', '.join(map(str, places)) or 'the setting jobs'}")
    return list(dict.fromkeys(_name(project.root, file) for file in files))


def _existing(path: Path, source: str) -> Path:
    if not path.exists():
        raise UsageError(f"{source}{path} does not exist")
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


def _name(root: Path, file: Path) -> str:
    if file.resolve().parent == builtin_folder():
        return f"{BUILTIN}.{file.stem}"
    return os.fspath(file.relative_to(root) if file.is_relative_to(root) else file)


def workspace_for(
    project: Project, files: Sequence[str], pool: Pool, withheld: Sequence[str]
) -> Workspace:
    """Local workers read the project in place, unless a build would write into it."""
    settings = project.settings
    if not (pool.can_grow or settings.build):
        return Workspace(root=str(project.root))
    inside = any(not file.startswith((BUILTIN, "/")) for file in files)
    outside = sorted({Path(file).parent for file in files if file.startswith("/")})
    root = project.root if inside or project.file else None
    shipment = pack(root, settings.ship, outside, withheld)
    pool.ship(shipment.archive)
    return Workspace(root="", digest=shipment.digest, build=settings.build)

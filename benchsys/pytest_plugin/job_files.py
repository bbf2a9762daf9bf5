"""Which job files a pytest command asks for."""

import contextlib
import fnmatch
from collections.abc import Iterator
from pathlib import Path

import pytest

from benchsys.errors import BenchsysError
from benchsys.spec.pytest_files import defined_names, imports_benchsys, is_test_file


@contextlib.contextmanager
def as_usage_error() -> Iterator[None]:
    try:
        yield
    except BenchsysError as error:
        raise pytest.UsageError(f"benchsys: {error}") from None


def job_files_of(config: pytest.Config) -> list[Path]:
    """Those that are named, those in a named folder `jobs`, and with --benchsys the project's."""
    named = _paths(config) if config.args_source is pytest.Config.ArgsSource.ARGS else []
    folders = [path for path in named if path.name == "jobs"]
    inside = (file for folder in folders for file in sorted(folder.rglob("[!_.]*.py")))
    found = [path for path in (*named, *inside) if _is_only_a_job_file(config, path)]
    if config.option.benchsys:
        with as_usage_error():
            found += (file for file in _configured(config, named) if not is_test_file(file))
    return [f for f in dict.fromkeys(found) if not named or any(map(f.is_relative_to, named))]


def _is_only_a_job_file(config: pytest.Config, path: Path) -> bool:
    """Without --benchsys, no file is taken from pytest in which that might find a test."""
    if path.suffix != ".py" or path.name == "conftest.py" or not imports_benchsys(path):
        return False
    patterns = [*config.getini("python_functions"), *config.getini("python_classes"), "test"]
    names = defined_names(path)
    has_tests = any(fnmatch.filter(names, f"{pattern}*") for pattern in patterns)
    return not (has_tests or config.getoption("doctestmodules", False))


def _configured(config: pytest.Config, named: list[Path]) -> list[Path]:
    """If the command names no path, they are collected besides pytest's `testpaths`."""
    from benchsys.revisions.job_files import files_in, job_places
    from benchsys.settings import find_project

    project = find_project(config.invocation_params.dir)
    if project.settings.jobs is None and not (project.root / "jobs").is_dir():
        raise BenchsysError(f"{project.root} has no folder jobs, and no setting jobs")
    places = job_places(project, ())
    if not named:
        config.args += [str(p) for p in places if not any(map(p.is_relative_to, _paths(config)))]
    return files_in(places)


def _paths(config: pytest.Config) -> list[Path]:
    start = config.invocation_params.dir
    return [(start / argument.partition("::")[0]).resolve() for argument in config.args]

"""Which job files a pytest command asks for."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import pytest

from benchsys.errors import BenchsysError
from benchsys.spec.pytest_files import imports_benchsys, is_test_file


@contextlib.contextmanager
def as_usage_error() -> Iterator[None]:
    try:
        yield
    except BenchsysError as error:
        raise pytest.UsageError(f"benchsys: {error}") from None


def job_files_of(config: pytest.Config) -> list[Path]:
    """Those that are named, those in a named folder `jobs`, and with --benchsys the project's."""
    start = config.invocation_params.dir
    named = [(start / argument.partition("::")[0]).resolve() for argument in config.args]
    found = [path for path in named if path.suffix == ".py" and imports_benchsys(path)]
    if config.args_source is not pytest.Config.ArgsSource.ARGS:
        found, named = [], []
    folders = [path for path in named if path.name == "jobs" and path.is_dir()]
    if config.option.benchsys or any(any(map(imports_benchsys, f.rglob("*.py"))) for f in folders):
        from benchsys.revisions.job_files import files_in

        with as_usage_error():
            found += files_in([*folders, *_configured(config, named)])
    within = (f for f in found if not named or any(map(f.is_relative_to, named)))
    return [file for file in dict.fromkeys(within) if not is_test_file(file)]


def _configured(config: pytest.Config, named: list[Path]) -> list[Path]:
    """If the command names no path, they are collected besides pytest's `testpaths`."""
    from benchsys.revisions.job_files import job_places
    from benchsys.settings import find_project

    if not config.option.benchsys:
        return []
    project = find_project(config.invocation_params.dir)
    if project.settings.jobs is None and not (project.root / "jobs").is_dir():
        raise BenchsysError(f"{project.root} has no folder jobs, and no setting jobs")
    places = job_places(project, ())
    if not named:
        config.args += [str(p) for p in places if not any(map(p.is_relative_to, _paths(config)))]
    return places


def _paths(config: pytest.Config) -> list[Path]:
    return [(config.invocation_params.dir / argument).resolve() for argument in config.args]

"""The options and the fixture. Nothing else of benchsys is imported until one of them is used."""

import os
import shlex
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from benchsys.kinds.pytest_tests.fixture import BenchmarkFixture

_SEED = "benchsys_seed"


def pytest_addoption(parser: "pytest.Parser") -> None:
    add = parser.getgroup("benchsys").addoption
    add("--benchsys", action="store_true", help="Collect the project's job files too.")
    add("--benchsys-suite", metavar="NAME", help="The suite of the job files' cases.")
    add("--benchsys-seed", type=int, metavar="N", help="The seed of assert_correct and of jobs.")
    add("--benchsys-strict", action="store_true", help="Fail a job's case whose pass is blind.")
    add(
        "--benchsys-seconds",
        type=float,
        default=0.25,
        metavar="S",
        help="How long benchsys_timer times each callable (default: 0.25).",
    )
    add("--benchsys-store", action="store_true", help="Store benchsys_timer's results as a run.")
    add("--benchsys-db", metavar="URL", help="Store them in this database, and not the project's.")


def pytest_configure(config: "pytest.Config") -> None:
    option = config.option
    if not 0 <= option.benchsys_seconds <= 3600:
        raise pytest.UsageError("--benchsys-seconds must lie between 0 and 3600")
    if option.benchsys_seed is not None:
        patch = pytest.MonkeyPatch()
        patch.setenv("BENCHSYS_SEED", str(option.benchsys_seed))
        config.add_cleanup(patch.undo)
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Timings(config))


def seed_of(config: "pytest.Config") -> int:
    """Of the session. pytest-xdist's workers have their controller's."""
    shared: dict[str, int] = getattr(config, "workerinput", vars(config))
    given: int | None = config.option.benchsys_seed
    return shared.setdefault(_SEED, int.from_bytes(os.urandom(2)) if given is None else given)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput[_SEED] = seed_of(node.config)


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: "pytest.Session") -> None:
    config = session.config
    named = [Path(argument.partition("::")[0]) for argument in config.args]
    if config.option.benchsys or any(map(_may_be_jobs, named)):
        from benchsys.pytest_plugin.job_files import job_files_of

        if files := job_files_of(config):
            from benchsys.pytest_plugin.job_tests import JobTests

            config.pluginmanager.register(JobTests(config, files, seed_of(config)))


def _may_be_jobs(path: Path) -> bool:
    return path.name == "jobs" or (path.suffix == ".py" and not path.name.startswith("test_"))


@pytest.fixture
def benchsys_timer(request: "pytest.FixtureRequest") -> Iterator["BenchmarkFixture"]:
    """benchsys_timer(function, *args, **kwargs) times the call, and returns its result."""
    from benchsys.pytest_plugin.timing import TimedTest

    timed = TimedTest(request.node, request.config.option.benchsys_seconds)
    vars(request.node)["benchsys_timed"] = timed
    with timed.fixture.cleanup:
        yield timed.fixture


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: "pytest.Item", call: "pytest.CallInfo[None]"
) -> Generator[None, Any, None]:
    report, error = (yield).get_result(), call.excinfo.value if call.excinfo else None
    if report.failed and isinstance(error, AssertionError) and _SEED in vars(error):
        file = os.path.relpath(item.path, item.config.invocation_params.dir)
        words = ["pytest", "::".join([file, *item.nodeid.split("::")[1:]])]
        command = shlex.join([*words, f"--benchsys-seed={vars(error)[_SEED]}"])
        if hasattr(report.longrepr, "addsection"):
            report.longrepr.addsection("To repeat it", command)
    timed = vars(item).get("benchsys_timed")
    if timed and (call.when == "call" or report.failed):
        report.benchsys_timing = timed.record(report, error)  # it travels with the report
    if call.when == "teardown":
        vars(item).pop("benchsys_timed", None)


class _Timings:
    """Gathers the fixture's results: under pytest-xdist, those of all workers."""

    def __init__(self, config: "pytest.Config") -> None:
        self._config, self._lines = config, list[str]()
        self._records: dict[str, dict[str, Any]] = {}
        self._destination = None
        if config.option.benchsys_store or config.option.benchsys_db:
            from benchsys.pytest_plugin.storing import Destination

            self._destination = Destination(config, seed_of(config))

    def pytest_runtest_logreport(self, report: "pytest.TestReport") -> None:
        if record := getattr(report, "benchsys_timing", None):
            self._records[report.nodeid] = record

    def pytest_sessionfinish(self, session: "pytest.Session") -> None:
        if self._destination and not self._config.option.collectonly:
            self._lines.append(self._destination.store(list(self._records.values()), session))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._records or self._lines:
            from benchsys.pytest_plugin.summary import table

            terminalreporter.section("benchsys")
            for line in (*table(self._records), *self._lines):
                terminalreporter.line(line)

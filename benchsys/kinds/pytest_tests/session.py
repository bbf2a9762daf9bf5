"""A pytest session that has collected one file and stays open, so that forks of it can run tests.

`pytest.main` cannot stop at that point, so this takes the same steps as it does.
"""

import contextlib
import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pytest
from _pytest.config import ConftestImportFailure, _prepareconfig

from benchsys.errors import UsageError
from benchsys.kinds.pytest_tests import stand_in
from benchsys.kinds.pytest_tests.fixture import Measuring
from benchsys.kinds.pytest_tests.outcomes import Verdict, verdict_of
from benchsys.kinds.seeding import seed_generators, seed_module
from benchsys.spec.result import Status
from benchsys.spec.tracebacks import explain
from benchsys.worker.serving import after_each_import

_ARGUMENTS = (
    *("-qq", "--capture=no", "--color=no", "--tb=short", "--benchmark-only", "--benchmark-enable"),
    *("-m", "", "-k", ""),  # a project's own usually keep its benchmarks out of ordinary runs
    *("-o", "required_plugins=", "-o", "log_file=", "-o", "log_cli=false"),
)
_SWITCHED_OFF = {
    **dict.fromkeys(["benchmark_skip", "benchmark_disable", "usepdb", "trace", "lf"], False),
    **dict.fromkeys(["stepwise", "doctestmodules", "distload", "codspeed", "memray"], False),
    "dist": "no",
    "numprocesses": 0,
    "maxfail": 0,
    "basetemp": None,
    "xmlpath": None,
}
_LEFT_OUT = "faulthandler timeout randomly random_order rerunfailures flaky pytest_forked"
_THEIR_MARKS = "timeout flaky forked random_order"
"""Of plug-ins that would interfere: a child is stopped between turns, and runs a test when told."""


@dataclass(frozen=True)
class Collected:
    tests: list[pytest.Function]
    skip: str
    """Why the whole file is skipped, if it is."""


class Session:
    """It is also the plug-in that hears of each outcome."""

    def __init__(self, path: Path) -> None:
        self._path, self._verdicts = path, list[Verdict]()
        self._uncollected: list[Verdict] = []
        self._error: BaseException | None = None
        self.deselected: list[pytest.Item] = []

    def collect(self) -> Collected:
        after_each_import.append(seed_module)
        seed_generators()  # parameters may be drawn, and their ids must last
        config = self._configured()
        self._session = pytest.Session.from_config(config)
        config.hook.pytest_sessionstart(session=self._session)
        try:
            config.hook.pytest_collection(session=self._session)
        except pytest.UsageError:  # "found no collectors", which follows from an error or a skip
            if not self._uncollected:
                raise
        if failures := [verdict for verdict in self._uncollected if verdict.status.failed]:
            raise UsageError(explain(self._error) if self._error else failures[0].message)
        items = (*self._session.items, *self.deselected)
        tests = [item for item in items if isinstance(item, pytest.Function)]
        return Collected(tests, next((verdict.message for verdict in self._uncollected), ""))

    def _configured(self) -> pytest.Config:
        stand_in.lend_package()
        os.environ["PYTEST_VERSION"] = pytest.__version__
        users = shlex.split(os.environ.pop("PYTEST_ADDOPTS", ""))
        try:
            config = _prepareconfig([str(self._path), *_ARGUMENTS, *users], [self])
        except ConftestImportFailure as error:
            raise UsageError(f"conftest.py: {explain(error.__cause__ or error)}") from None
        except pytest.UsageError as error:
            raise UsageError(f"pytest: {str(error).partition('error: ')[2] or error}") from None
        vars(config.option).update(_SWITCHED_OFF)
        for name in filter(config.pluginmanager.has_plugin, _LEFT_OUT.split()):
            config.pluginmanager.unregister(name=name)  # only now, so that its options are known
        for mark in _THEIR_MARKS.split():
            config.addinivalue_line("markers", mark)
        config.pluginmanager.register(stand_in)  # last, so that its fixtures win
        config._do_configure()
        return config

    def run(self, test: pytest.Item, measuring: Measuring, folder: Path, last: bool) -> Verdict:
        """Unless it is the `last` run, the fixtures of wider scope stay until `tear_down`."""
        test.stash[stand_in.MEASURING], self._verdicts = measuring, []
        with contextlib.suppress(KeyError):
            del test.stash[stand_in.FIXTURE]
        factory = vars(test.config)["_tmp_path_factory"]
        factory._given_basetemp = factory._given_basetemp or folder / f"pytest-{os.getpid()}"
        seed_generators()
        test.ihook.pytest_runtest_protocol(item=test, nextitem=None if last else test.parent)
        telling = (v for v in self._verdicts if v.status is not Status.PASS or v.known)
        return max(telling, key=lambda v: v.status.failed, default=Verdict(Status.PASS))

    def tear_down(self) -> None:
        self._session._setupstate.teardown_exact(None)

    # pytest's hooks

    def pytest_addhooks(self, pluginmanager: pytest.PytestPluginManager) -> None:
        pluginmanager.add_hookspecs(stand_in.hook_specifications())
        for name in stand_in.NAMES:
            pluginmanager.register(object(), name)

    def pytest_addoption(self, parser: pytest.Parser) -> None:
        stand_in.add_options(parser)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Iterator[None]:
        early_config.known_args_namespace.cov_source = []  # or pytest-cov would start tracing
        yield

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self.deselected += items

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            print(report.longreprtext)
            self._uncollected.append(verdict_of(report, None))

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        if call.when == "collect" and call.excinfo and not self._error:
            error = call.excinfo.value
            self._error = error.__cause__ if error.__cause__ and _is_pytests(error) else error

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Any:
        report = (yield).get_result()
        verdict = verdict_of(report, call.excinfo and call.excinfo.value)
        self._verdicts.append(replace(verdict, account=report.longreprtext))


def _is_pytests(error: BaseException) -> bool:
    return isinstance(error, pytest.Collector.CollectError | ConftestImportFailure)

"""Job files as tests, a case each. They are listed and checked in children, as `check` does."""

import contextlib
import functools
import warnings
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from benchsys.cluster.local_pool import local_pool
from benchsys.pipeline.discovery import discover_all
from benchsys.pipeline.options import Options
from benchsys.pipeline.plan import Entry, Plan, make_plan
from benchsys.pipeline.sweep import Sweep
from benchsys.pytest_plugin.job_files import as_usage_error
from benchsys.pytest_plugin.observer import Quiet
from benchsys.report import wording
from benchsys.report.numbers import printable
from benchsys.revisions.job_files import name_of
from benchsys.settings import find_project
from benchsys.spec.case import Case, describe
from benchsys.spec.result import Result, Status

Planned = tuple[Case, Plan]
"""A case, and the plan that holds it alone."""


class JobTests:
    """The plug-in of a session that has job files."""

    def __init__(self, config: pytest.Config, files: Sequence[Path], seed: int) -> None:
        self._files, self._stack = files, contextlib.ExitStack()
        config.add_cleanup(self._stack.close)
        paths, suite = tuple(map(str, files)), config.option.benchsys_suite
        recurring = config.option.benchsys_seed is not None
        options = Options(seed=seed, paths=paths, suite=suite, recurring=recurring)
        with as_usage_error():
            self.sweep = Sweep(find_project(config.invocation_params.dir), options, Quiet())

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collect_file(
        self, file_path: Path, parent: pytest.Collector
    ) -> Generator[None, Any, None]:
        """In place of the other collectors, which would import the file into this process."""
        outcome = yield
        if file_path.resolve() in self._files:
            outcome.force_result([JobFile.from_parent(parent, path=file_path, tests=self)])

    @functools.cached_property
    def planned(self) -> dict[str, list[Planned]] | Exception:
        """By file, in the order of declaration. An error is kept, and reported for each file."""
        sweep = self.sweep
        request = sweep.options.request(sweep.project.settings)
        try:
            with as_usage_error():
                sweep.connect(self._stack.enter_context(local_pool()))
                listings = discover_all(sweep.runner.scheduler, sweep.files, request)
                plan = make_plan(listings, sweep.runner.active, lambda case: True)
        except pytest.UsageError as error:
            return error
        suites = {s for found in listings.values() for one in found.values() for s in one.suites}
        if suites and not plan.size:
            have = ", ".join(sorted(suites))
            return ValueError(f"no case in the suite {request.suite!r}; the jobs have {have}")
        every = [(result.case, Plan(settled=[result])) for result in plan.settled]
        every += [(c, Plan([Entry(e.hardware, (c,))])) for e in plan.entries for c in e.cases]
        by_file = defaultdict(list)
        for planned in sorted(every, key=lambda pair: plan.order.get(pair[0].id, -1)):
            by_file[planned[0].file].append(planned)
        return by_file


class JobFile(pytest.File):
    def __init__(self, *, tests: JobTests, **options: Any) -> None:
        super().__init__(**options)
        self._tests = tests

    def collect(self) -> Iterator["CaseTest"]:
        sweep, planned, seen = self._tests.sweep, self._tests.planned, Counter[str]()
        if isinstance(planned, Exception):
            raise self.CollectError(str(planned))
        for case, plan in planned.get(name_of(sweep.project.root, self.path.resolve()), ()):
            if case.is_file:
                raise self.CollectError(plan.settled[0].message)
            seen[name := _test_name(case)] += 1
            name += f"-{seen[name]}" if seen[name] > 1 else ""
            yield CaseTest.from_parent(self, name=name, sweep=sweep, plan=plan)


def _test_name(case: Case) -> str:
    """Such as `softmax[mine-float32-rows=4]`."""
    threads = f"threads={case.threads}" if case.threads > 1 else ""
    params = (describe({name: value}) for name, value in case.params.items())
    drawn = "random" if case.choices is not None else ""
    words = "-".join(filter(None, (case.impl, case.dtype, *params, threads, drawn)))
    return " ".join(printable(f"{case.job}[{words}]").replace("::", ":").split())


class CaseTest(pytest.Item):
    def __init__(self, *, sweep: Sweep, plan: Plan, **options: Any) -> None:
        super().__init__(**options)
        self._sweep, self._plan = sweep, plan

    def runtest(self) -> None:
        outcome = self._sweep.execute(self._plan)
        if outcome.run.state == "interrupted":
            raise KeyboardInterrupt(*outcome.problems)
        if not outcome.results:
            pytest.fail("; ".join(outcome.problems), pytrace=False)
        (result,) = outcome.results
        self.add_report_section("call", "output", printable(result.log))
        if result.status is Status.SKIPPED:
            pytest.skip(result.message)
        if result.excuse:
            pytest.xfail(f"{result.status}: {result.excuse}")
        if result.now_passes:
            self.add_marker(pytest.mark.xfail(reason=result.case.known, strict=False))
        elif result.finding or (result.blind and self.config.option.benchsys_strict):
            pytest.fail(self._account(result), pytrace=False)
        for cause in result.blind:
            warnings.warn_explicit(f"a blind pass: {cause}", UserWarning, str(self.path), 0)

    def _account(self, result: Result) -> str:
        first, *rest = wording.account(result) or ["the pass is blind"]
        lines = [f"{result.status}: {first}", *rest, *(f"blind: {why}" for why in result.blind)]
        again = f"to repeat it, pass --benchsys-seed={result.seed}, or run:"
        return printable("\n".join([*lines, again, wording.repro_command(result, self._sweep.run)]))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name

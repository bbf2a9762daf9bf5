"""A pytest plug-in that takes the place of pytest-benchmark, whether that is installed or not."""

import importlib.util
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import pytest

from benchsys.kinds.pytest_tests.fixture import BenchmarkFixture, Function, Measuring

NAMES = "benchmark", "pytest_benchmark", "pytest_benchmark.plugin"
"""pytest loads no plug-in whose name is taken."""
MEASURING = pytest.StashKey[Measuring]()
FIXTURE = pytest.StashKey[BenchmarkFixture]()

_FLAGS = "disable-gc skip disable enable only autosave save-data verbose quiet"
_OPTIONS = """min-time max-time min-rounds precision confidence timer calibration-precision warmup
warmup-iterations save json compare compare-fail cprofile cprofile-loops cprofile-top cprofile-dump
time-unit storage netrc sort group-by columns name histogram"""
_HOOKS = """scale_unit generate_machine_info update_machine_info generate_commit_info group_stats
update_commit_info generate_json update_json compare_machine_info"""


def add_options(parser: pytest.Parser) -> None:
    """They are accepted, as `addopts` may hold them, and have no effect."""
    for name in _FLAGS.split():
        parser.addoption(f"--benchmark-{name}", action="store_true")
    for name in _OPTIONS.split():
        parser.addoption(f"--benchmark-{name}", nargs="*")


def hook_specifications() -> ModuleType:
    """A conftest.py may implement these. They are never called."""

    def hook(  # type: ignore[no-untyped-def]
        config, unit, benchmarks, best, worst, sort, machine_info, commit_info, group_by,
        include_data, output_json, benchmarksession, compared_benchmark,
    ) -> None: ...  # fmt: skip

    module = ModuleType("hooks")
    vars(module).update({f"pytest_benchmark_{n}": pytest.hookspec(hook) for n in _HOOKS.split()})
    return module


def lend_package() -> None:
    """Tests import it for their annotations, or skip themselves without it."""
    if importlib.util.find_spec("pytest_benchmark") is None:
        modules: dict[str, Any] = {}
        for name in ("", ".fixture", ".plugin"):
            spec = ModuleSpec(f"pytest_benchmark{name}", None, is_package=not name)
            sys.modules[spec.name] = modules[name] = importlib.util.module_from_spec(spec)
            modules[name].BenchmarkFixture = BenchmarkFixture
        modules[""].fixture, modules[""].plugin = modules[".fixture"], modules[".plugin"]


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "benchmark: the settings of a benchmark")


@pytest.fixture
def benchmark(request: pytest.FixtureRequest) -> Iterator[BenchmarkFixture]:
    yield from _one_for(request.node)


@pytest.fixture
def benchsys_timer(request: pytest.FixtureRequest) -> Iterator[BenchmarkFixture]:
    yield from _one_for(request.node)


@pytest.fixture
def benchmark_weave(benchmark: BenchmarkFixture) -> Function:
    return benchmark.weave


def _one_for(test: pytest.Item) -> Iterator[BenchmarkFixture]:
    """A test that takes two of the fixtures still has one time."""
    fixture = test.stash.setdefault(FIXTURE, BenchmarkFixture(test, test.stash[MEASURING]))
    with fixture.cleanup:
        yield fixture

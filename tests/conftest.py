import os
import signal

import pytest
from hypothesis import settings

from benchsys.kinds.kind import JobKind
from benchsys.kinds.registry import KINDS

from support import postgres as pg
from support import servers
from support.hosts import Hosts
from support.project import Project

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


SLOW_FILES = """
test_cluster test_campaign test_nightly test_run test_catalogue test_browser test_json_fields
test_compare test_card_children test_stand_in test_check test_docs test_repro test_models
test_setting_up test_earlier_releases test_zoo test_pr test_changed test_oracle_on_card test_pages
test_queries test_safety test_moving test_large test_job_servers test_reference_cache test_detection
test_replay test_stuck_child test_interruptions test_changes_accuracy test_plots_in_chromium
test_kills test_failures test_rows test_layout test_series_chart test_firefox
""".split()
"""`make quick` leaves them out. `make test` starts them first, in this order, so that the quick
ones are left to even out the workers."""


@pytest.hookimpl(tryfirst=True)  # before -m deselects
def pytest_collection_modifyitems(items):
    rank = {name: place for place, name in enumerate(SLOW_FILES)}
    for item in items:
        if item.path.stem in rank or "postgres" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: rank.get(item.path.stem, len(rank)))


@pytest.fixture(scope="session")
def common_folder(tmp_path_factory):
    """The same for all of a run's workers."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def _shared_claims(common_folder):
    """Tests that run side by side each take a core of their own."""
    os.environ["BENCHSYS_CLAIMS"] = str(common_folder / "claims")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """For projects that name none: the user's holds what other workers and earlier runs left."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module", autouse=True)
def _own_fork_server():
    """A file's `InProcess` commands share one, and the next file may need another environment."""
    yield
    servers.put_aside()


@pytest.fixture(scope="module")
def short_rounds():
    """As many paired rounds in `InProcess`, of fewer turns: for exact or far-apart times."""
    with pytest.MonkeyPatch.context() as patch:
        for kind in {JobKind, *map(type, KINDS.all().values())}:
            patch.setattr(kind, "paired_seconds", 0.02)
        yield


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA card")


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project")
    project.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    return project


@pytest.fixture
def store_project(tmp_path):
    """A project whose commands run in this process."""
    from support.exchange import StoreProject

    return StoreProject(tmp_path / "store_project")


@pytest.fixture
def hosts():
    server = Hosts()
    yield server
    server.close()


@pytest.fixture(scope="session")
def postgres():
    if pg.binaries() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    server = pg.Postgres()
    yield server
    server.close()

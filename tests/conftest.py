import os
import signal

import pytest
from hypothesis import settings

from support import postgres as pg
from support.hosts import Hosts
from support.project import Project

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _shared_claims(tmp_path_factory):
    """Tests that run side by side each take a core of their own."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["BENCHSYS_CLAIMS"] = str(shared / "claims")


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
def desk(tmp_path):
    """A project whose commands run in this process."""
    from support.exchange import Desk

    return Desk(tmp_path / "desk")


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

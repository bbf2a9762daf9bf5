import os
import shutil

import pytest

from support import browser as browsers
from support.dashboard import World, client_for


@pytest.fixture(scope="session")
def world(common_folder):
    return World(common_folder / "world/project")


@pytest.fixture
def database(world, store_project):
    """A copy of the world's store, to write to."""
    shutil.copy(world.file, store_project.root / "copy.db")
    with store_project.store("copy.db") as database:
        yield database


@pytest.fixture
def client(database):
    return client_for(database)


@pytest.fixture
def empty(store_project):
    with store_project.store() as database:
        yield database


@pytest.fixture(scope="module")
def browser():
    """For a module only: playwright keeps an event loop running in the thread."""
    if browsers.executable() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with browsers.chromium() as browser:
        yield browser

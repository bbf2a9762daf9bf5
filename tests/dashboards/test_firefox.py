"""The main pages of a real `benchsys serve` in headless Firefox."""

import os
import re
import shutil

import pytest

from support import firefox
from support.browser import serving
from support.dashboard import NIGHTS

ARROW_LEFT = "\ue012"  # as WebDriver names it


@pytest.fixture
def tab(tmp_path):
    if firefox.executable() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Firefox is not installed")
    with firefox.firefox(tmp_path) as tab:
        yield tab


def test_the_main_pages_work(world, tab, tmp_path):
    shutil.copy(world.file, store := tmp_path / "results.db")
    lists = ("/", "/series", "/runs", "/comparisons", "/nodes")
    others = ("/alerts/1", "/comparisons/1", "/results/1", f"/runs/{world.last}")
    with serving(world.project, "--db", store) as address:
        for path in (*lists, *others, f"/series/{world.series(impl='mine')}?overlay=impl"):
            tab.open(address + path)
            assert tab.problems == [], path
            assert (
                tab.evaluate("performance.getEntriesByType('navigation')[0].responseStatus") == 200
            )
            drawn = tab.evaluate("document.querySelector('.plot .point')?.getBBox().width > 0")
            assert drawn == bool(re.match("/(series|runs)/", path)), path

        tab.press(ARROW_LEFT)
        selected = tab.evaluate("document.querySelector('.selected a').href")
        assert selected.endswith(world.shas[NIGHTS - 2]) and tab.problems == []

        tab.open("data:text/html,<p data-chart><script>missing()</script>")
        assert tab.problems == ["ReferenceError: missing is not defined"]

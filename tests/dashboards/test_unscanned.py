"""Nothing says "no open alerts" of runs that detection has not seen."""

import pytest

from benchsys.revisions.history import arrange
from benchsys.settings import find_project
from benchsys.store import alerts

from support.dashboard import client_for
from support.nights import Nights


def imported(project, name, *days):
    rows = "".join(f"parse,3,ms,2020-01-{day:02}T00:00:00Z\n" for day in days)
    project.ok("import", project.file(name, f"job,value,unit,time\n{rows}"))


def unscanned(project):
    """The number of runs, or None if all is scanned. The page, the command and JSON must agree."""
    with project.store() as database:
        client = client_for(database)
        page, api = client.get("/").text, client.get("/api/alerts").json
    listed, document = project.cli("alerts").out, project.json("alerts").document
    scanned, count = api["scanned"], api["unscanned_runs"]
    assert (document["scanned"], document["unscanned_runs"]) == (scanned, count)
    for text in (page.lower(), listed):
        assert ("not scanned yet" in text) != scanned
        assert ("no open alert" in text) == (scanned and not api["alerts"])
    return None if scanned else count


@pytest.fixture
def scanned(store_project):
    imported(store_project, "first.csv", 10, 11)
    assert unscanned(store_project) == 2
    store_project.ok("detect")
    assert unscanned(store_project) is None
    return store_project


def test_a_backdated_import_and_its_undoing(scanned):
    imported(scanned, "older.csv", 1, 2, 3)
    assert unscanned(scanned) == 3
    scanned.ok("import", "--undo")
    assert unscanned(scanned) is None
    imported(scanned, "older.csv", 1, 2, 3)
    scanned.ok("detect")
    scanned.ok("import", "--undo")
    assert unscanned(scanned) == 0  # its alerts went with it
    imported(scanned, "older.csv", 1, 2, 3)
    assert unscanned(scanned) == 3


def test_a_series_that_gets_another_direction(scanned):
    scanned.ok("import", "first.csv", "--direction", "parse:seconds=higher")
    assert unscanned(scanned) == 2


def test_a_sweep_after_the_detection_that_opened_an_alert(store_project):
    nights = Nights(store_project)
    nights.extend(a=[1.0, "wrong"])
    nights.detect()
    nights.add({"a": "wrong"}, dirty=True)
    nights.add({"a": "wrong"})
    arrange(find_project(store_project.root), nights.database)
    assert unscanned(store_project) == 1 and alerts.load(nights.database, "default")
    nights.database.close()

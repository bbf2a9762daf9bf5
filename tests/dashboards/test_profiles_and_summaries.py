"""The sections on causes and on a run's means, in headless Chromium."""

import os
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from benchsys.spec.alert import State
from benchsys.store import comparisons, tables

from support.browser import serving, visiting
from support.comparisons import comparison, timed
from support.dashboard import MARKUP, client_for, record
from support.exchange import StoreProject
from support.profiled import point, slower, trace
from support.project import Project
from support.stores import fill

pytestmark = pytest.mark.slow
PHONE = {"viewport": {"width": 375, "height": 700}, "color_scheme": "dark"}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    project = StoreProject(tmp_path_factory.mktemp("project"))
    results = [r for n in range(1, 9) for r in point("softmax", n, mine=n / 2, naive=0.5)]
    results += point("gelu", 1, mine="wrong", **{MARKUP: 2.0})
    doubt = {"explained": False, "notes": (f"they account for a tenth {MARKUP}",)}
    rows = slower("norm"), slower("gelu", 1.2, MARKUP * 3, **doubt), timed("relu", "same", 1)
    with project.store() as database:
        fill(database)
        record(database, results, {})
        first = comparisons.save(database, comparison(*rows)).rows[0]
        with database.transaction(write=True) as connection:
            connection.execute(update(tables.Alert).values(state=State.CONFIRMED.value))
            connection.execute(update(tables.Change).values(verdict_id=first.id))
    return project


@pytest.fixture(scope="module")
def address(stored):
    with serving(Project(stored.root)) as address:
        yield address


def looked_at(page, name):
    """BENCH_SCREENSHOTS names a folder for them."""
    assert page.locator("main img, a[href='https://example.invalid']").count() == 0
    width = page.viewport_size["width"]
    assert page.evaluate("document.documentElement.scrollWidth") == width
    if folder := os.environ.get("BENCH_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}-{width}.png"), full_page=True)


@pytest.mark.parametrize("options", [{}, PHONE], ids=["desktop", "phone"])
def test_the_pages_show_causes_and_means(browser, address, options):
    with visiting(browser, address, **options) as visitor:
        page = visitor.open("/comparisons/2")
        norm, gelu = (page.locator("details.row", has_text=job) for job in ("norm mine", "gelu"))
        for row in (norm, gelu):
            row.locator("summary").first.click()
        expect(norm.locator("tbody tr").first).to_contain_text("y = x.sort().values")
        expect(norm.get_by_text("step5")).to_be_hidden()
        expect(gelu.locator(".profile .warn")).to_contain_text(MARKUP)
        looked_at(page, "comparison")

        expect(visitor.open("/").locator("#alert-1")).to_contain_text("+400 us aten::sort")
        visitor.open("/alerts/1")
        with page.expect_download() as download:
            page.get_by_role("link", name="the head").click()
        assert download.value.suggested_filename == "profile-2-head.json.gz"
        assert download.value.path().read_bytes() == trace("aten::sort head")
        link = page.get_by_role("link", name="Perfetto")
        expect(link).to_have_attribute("href", "https://ui.perfetto.dev")
        looked_at(page, "alert")

        means = visitor.open("/runs/5").locator(".means")
        for words in ("all jobs", "8 of 9 cases; 1 wrong", "a tie of mine and stock", MARKUP):
            expect(means).to_contain_text(words)
        looked_at(page, "run")


def test_the_one_file_reports_have_them_too(stored, browser, tmp_path):
    file = tmp_path / "report.html"
    with visiting(browser, file.as_uri()) as visitor:
        stored.ok("report", "-o", file)
        expect(visitor.open("").locator(".means")).to_contain_text("8 of 9 cases; 1 wrong")
        stored.ok("report", "--comparison", "-o", file)
        profile = visitor.open("").locator(".profile").first
        expect(profile).to_contain_text("benchsys traces 2")
        expect(profile).to_contain_text("aten::sort")


def test_a_large_run_is_summarised_on_request_and_a_lost_trace_is_not_found(empty):
    (one,) = point("a", 1, mine=2.0)[1:]
    cases = (replace(one.case, params={"n": n}) for n in range(1001))
    record(empty, [replace(one, case=case) for case in cases], {})
    client = client_for(empty)
    assert "Summarise all 1,001 results" in client.get("/runs/1").text
    assert client.get("/api/runs/1?summary=all").json["means"][-1]["cases"] == 1001
    assert client.get("/profiles/1/head").status_code == 404

"""A real `benchsys serve` in headless Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from benchsys.store import writing

from support import stores
from support.browser import serving, visiting
from support.dashboard import MARKUP, REPOSITORY, STEP, record

PHONE = {"viewport": {"width": 375, "height": 700}, "color_scheme": "dark"}


@pytest.fixture(scope="module")
def address(world):
    shutil.copy(world.file, world.file.with_name("served.db"))
    with serving(world.project, "--db", ".benchsys/served.db") as address:
        yield address


@pytest.fixture
def visitor(browser, address):
    with visiting(browser, address) as visitor:
        yield visitor


def test_every_page_draws_and_fits_a_phone(world, browser, address):
    with visiting(browser, address, **PHONE) as visitor:
        for path in world.paths():
            page = visitor.open(path)
            expect(page.locator("h1")).to_be_visible()
            assert page.locator("main img, a[href='https://example.invalid']").count() == 0, path
            assert page.evaluate("document.documentElement.scrollWidth") == 375, path
            charted = re.match(r"/(series|runs)/", path) is not None
            assert (page.locator(".plot .point").count() > 0) == charted, path


def test_triage_by_keyboard_persists(world, visitor):
    page = visitor.open("/")
    card = page.locator("#alert-1")
    card.get_by_role("textbox").focus()
    page.keyboard.insert_text(MARKUP)
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(card.locator("h2 .badge")).to_contain_text("acknowledged")
    expect(visitor.open("/alerts/1").locator(".note")).to_have_text(MARKUP)

    visitor.open("/").locator("#alert-1").get_by_role("button", name="Ignore").click()
    expect(card.get_by_role("status")).to_contain_text("Alert 1 is now ignored.")
    page.get_by_role("link", name="Ignored").click()
    expect(card).to_be_visible()
    (alert,) = world.store_project.json(
        "alerts", "show", 1, "--db", ".benchsys/served.db"
    ).document["alerts"]
    assert alert["state"] == "ignored" and MARKUP in [event["note"] for event in alert["events"]]


def test_a_point_shows_its_commit(world, visitor):
    page = visitor.open(f"/series/{world.series(impl='mine')}")
    expect(page.locator("text.mark", has_text="torch")).to_have_text("torch 9.0<b>")
    point = page.locator(".plot .point").nth(STEP).bounding_box()
    x, y = point["x"] + point["width"] / 2, point["y"] + point["height"] / 2
    page.mouse.move(x, y)
    expect(page.locator(".tip")).to_contain_text(MARKUP)
    page.mouse.click(x, y)
    commit = page.locator(".selected a").first
    expect(commit).to_have_attribute("href", f"{REPOSITORY}/commit/{world.shas[STEP]}")
    expect(commit).to_contain_text(MARKUP)


def test_legends_keep_text_as_text(world, visitor):
    page = visitor.open(f"/series/{world.series(impl='mine')}?overlay=impl")
    expect(page.locator(".legend a", has_text=MARKUP)).to_have_count(1)
    page = visitor.open(f"/runs/{world.last}")
    expect(page.locator(".legendtext", has_text=MARKUP[:39])).to_have_count(1)


def test_a_row_of_a_comparison_opens_and_stays_open(visitor):
    page = visitor.open("/comparisons/1")
    timed = page.locator("details.row", has_text="time:").first
    timed.locator("summary").press("Enter")
    expect(page).to_have_url(re.compile("open=row-"))
    page.reload()
    for part in (".dot.sample", ".extra:not(.sample)", "figure .dot:not(.sample)", ".command"):
        expect(timed.locator(part).first).to_be_visible()
    expect(page.locator("details.row[open]")).to_have_count(1)


def test_a_run_shows_progress_and_then_its_results(world, visitor):
    with world.store_project.store(".benchsys/served.db") as database:
        run = record(database, [], {}, state=None, planned=1, project="other")
        page = visitor.open(f"/runs/{run.id}")
        expect(page.get_by_role("status")).to_have_text("0 of 1 cases")
        writing.store(database, writing.Batch(run.uid, [stores.RESULT], stores.NODES, "finished"))
    expect(page.locator(".matrix")).to_contain_text("2.00×")


def test_a_report_needs_nothing_but_its_file(world, browser, tmp_path):
    file = tmp_path / "report.html"
    with visiting(browser, file.as_uri()) as visitor:
        world.store_project.ok("report", "-o", file)
        page = visitor.open("")
        expect(page.locator("h1")).to_have_text(f"Run {world.last}")
        assert page.locator(".plot .point").count() > 0
        page.locator("details.row", has_text="raises").locator("summary").click()
        expect(page.locator("details[open] .log")).to_contain_text("the last words")
        links = page.locator("a[href]").evaluate_all("all => all.map(a => a.getAttribute('href'))")
        assert all(link.startswith(("#", REPOSITORY)) for link in links)

        world.store_project.ok("report", "--comparison", "-o", file)
        visitor.open("").locator("summary").first.click()
        expect(page.locator("details[open]")).to_contain_text("wrong on the head")
        assert file.stat().st_size < 100_000

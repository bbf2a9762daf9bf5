"""A series' chart in headless Chromium."""

import re
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from support.browser import served, visiting
from support.exchange import StoreProject
from support.series import RUNS, STOPPED, fill


@pytest.fixture(scope="module")
def site(tmp_path_factory, browser):
    project = StoreProject(tmp_path_factory.mktemp("chart") / "project")
    with project.store() as database, served(database) as url, visiting(browser, url) as visitor:
        yield visitor, fill(database)


@pytest.fixture
def chart(site):
    visitor, paths = site
    yield lambda query="", metric="seconds", job="steps", impl="mine": visitor.open(
        f"{paths[job, impl, metric]}?{query}"
    )
    assert visitor.problems == []


def axis(panel):
    """Its unit, and its lowest and highest tick."""
    ticks = [float(text.replace(",", "")) for text in panel.locator(".tick").all_text_contents()]
    return panel.locator(".unit").text_content(), ticks[0], ticks[-1]


def middle(page, index):
    box = page.locator(".area .point").nth(index).bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def drag(page, start, stop, y):
    page.mouse.move(start, y)
    page.mouse.down()
    page.mouse.move(stop, y, steps=2)
    page.mouse.up()


def view(page):
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).query))


def test_each_unit_has_its_own_axis(chart):
    page = chart("overlay=impl", "speed", "units", "bytes")
    first, second = page.locator(".panel").all()
    assert (axis(first), axis(second)[0]) == (("(GB/s)", 20, 24), "(items/s)")
    expect(first.locator(".legend a")).to_have_text(["bytes", "more bytes"])
    expect(second.locator(".legend a")).to_have_text(["items"])
    expect(page.locator(".selected b")).to_have_text(["25.1 GB/s", "20.0 GB/s", "7 items/s"])


def test_every_overlaid_line_looks_different(chart):
    lines = chart("overlay=impl", job="of 26", impl="i0").locator(".area .line")
    style = "line => getComputedStyle(line).stroke + getComputedStyle(line).strokeDasharray"
    assert len(set(lines.evaluate_all(f"all => all.map({style})"))) == 24


def test_a_zoom_rescales_the_values_and_can_be_panned_and_undone(chart):
    page = chart()
    assert (whole := axis(page)) == ("(s)", 0, 2)
    (start, y), (stop, _) = middle(page, 2), middle(page, 11)
    drag(page, stop + 2, start - 2, y)
    assert view(page) == {"from": "3", "to": "12"}
    unit, low, high = axis(page)
    assert unit == "(us)" and 2.004 < low < high < 2.026
    page.reload()
    assert axis(page) == (unit, low, high)

    box = page.locator(".area").bounding_box()
    drag(page, middle(page, 5)[0], middle(page, 2)[0], box["y"] + box["height"] - 10)
    assert view(page) == {"from": "6", "to": "15"}
    page.mouse.dblclick(*middle(page, 3))
    assert (view(page), axis(page)) == ({"run": "9"}, whole)


def test_the_keys_work_after_a_click(chart):
    page = chart("from=3&to=12")
    page.keyboard.press("ArrowLeft")
    assert view(page)["run"] == "12"
    page.mouse.click(*middle(page, 8))
    for key, run, start in [("ArrowRight", 12, 3), ("ArrowRight", 13, 4), ("PageUp", 3, 3)]:
        page.keyboard.press(key)
        assert view(page) == {"run": str(run), "from": str(start), "to": str(start + 9)}
    for key in ("Escape", "End"):
        page.keyboard.press(key)
    assert view(page) == {"run": str(RUNS)}
    expect(page.locator(".selected")).to_contain_text(f"run {RUNS} at ")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(r"/results/\d+$"))


def test_another_metric_keeps_the_view(chart):
    page = chart("last=200&scale=log&overlay=impl&from=30&to=50")
    page.keyboard.press("ArrowLeft")
    before = view(page)
    page.locator(".controls summary").click()
    page.get_by_role("link", name="early").click()
    expect(page.locator("[data-drawn] .panel")).to_contain_text("early")
    assert view(page) == before and before["run"] == "50"
    expect(page.locator(".area .point")).to_have_count(10)
    expect(page.locator(".selected")).to_contain_text(f"run {STOPPED} at ")


def test_a_range_keeps_the_selected_run_only_if_it_holds_it(chart):
    page = chart("run=5&from=3&to=12")
    links = page.get_by_label("Range").get_by_role("link").all()
    assert [urlsplit(link.get_attribute("href")).query for link in links] == [
        *("last=30", "last=200&run=5", "last=1000&run=5", "last=all&run=5")
    ]


def test_a_logarithmic_axis_loses_no_value(chart):
    page = chart("scale=log")
    assert axis(page) == ("(s)", 1e-6, 1) and page.locator(".remark").count() == 0
    expect(chart("scale=log", "p").locator(".area .point")).to_have_count(RUNS - 2)
    for metric, low in (("signed", -40), ("zero", -1)):
        page = chart("scale=log", metric)
        expect(page.locator(".remark")).to_contain_text("stays linear")
        expect(page.locator(".area .point")).to_have_count(RUNS - 2)
        assert axis(page)[1] == low

"""The pages of plots and of a diff, and a report's plots."""

import contextlib
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from benchsys.spec.roofline import Place

from support.browser import Visitor, serving
from support.dashboard import MARKUP, client_for, record
from support.grids import failed, softmax, timed

PHONE = {"viewport": {"width": 375, "height": 700}, "color_scheme": "dark"}


@pytest.fixture
def stored(store_project):
    results = [r for r in softmax(("stock", MARKUP), job=MARKUP) if r.case.params["rows"] == 8]
    results[3] = failed(results[3])
    place = Place(1e4, 1e3, 2e-6, "float32", 1e11, 1e10)
    results[0] = replace(results[0], roofline={"seconds": place})
    slower = timed(1e-3, job=MARKUP, params=results[0].case.params, hardware=MARKUP)
    with store_project.store() as database:
        record(database, results, {})
        record(database, [slower], {MARKUP: {"packages": {"torch": MARKUP}}})
    return store_project


def assert_sound(visitor):
    page = visitor.page
    assert page.locator("main img, a[href='https://example.invalid']").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert visitor.problems == []


def test_the_pages_draw_on_a_phone(stored, browser):
    with serving(stored) as address:
        visitor = Visitor(browser, address, **PHONE)
        with contextlib.closing(visitor.context):
            page = visitor.open("/runs/1/plots")
            lines, speedups, roofline = page.locator(".plots .card").all()
            expect(lines.locator(".scatterlayer .point")).to_have_count(7 + 1)
            expect(lines.locator(".y2tick")).to_have_text("wrong")
            expect(lines.locator(".legendtext").last).to_contain_text("<img src=x")
            expect(speedups.locator(".textpoint")).to_have_text(
                ["0.264×", "wrong", "0.843×", "1.66×"]
            )
            expect(roofline).to_contain_text("10.0 GB/s, 100 GFLOP/s")
            assert_sound(visitor)

            page.get_by_label("Metric").fill("throughput")
            page.get_by_role("button", name="Draw").click()
            expect(page.locator(".ytitle")).to_have_text("calls (1/s), higher is better")
            page.locator("[data-drawn] .scatterlayer .point").first.click(force=True)
            page.wait_for_url("**/results/1")

            visitor.open("/runs").get_by_role("button", name="Diff").click()
            expect(page.locator("h1")).to_have_text("Run 2 against run 1")
            expect(page.locator("main")).to_contain_text("were not paired")
            expect(page.locator(".environment tr", has_text="torch")).to_contain_text(MARKUP)
            page.get_by_role("link", name="Slower").click()
            expect(page.locator("details.row")).to_have_count(1)
            assert_sound(visitor)


def test_a_report_holds_its_plots_without_the_chart_script(stored, browser, tmp_path):
    stored.ok("report", 1, "-o", file := tmp_path / "report.html")
    assert file.stat().st_size < 150_000
    visitor = Visitor(browser, file.as_uri(), **PHONE)
    with contextlib.closing(visitor.context):
        page = visitor.open("")
        expect(page.locator(".drawing svg")).to_have_count(3)
        title = page.locator(".drawing text", has_text="time (us)")
        expect(title).to_have_css("fill", "rgb(229, 233, 240)")
        assert_sound(visitor)


def test_the_api_pages_the_plots_and_says_why_there_are_none(store_project):
    with store_project.store() as database:
        record(database, [r for n in range(4) for r in softmax(job=f"job{n}")], {})
        get = client_for(database).get
        pages = [get(f"/api/runs/1/plots?page={number}").json for number in (1, 2)]
        assert [(len(page["plots"]), page["more"]) for page in pages] == [(12, True), (4, False)]
        assert len(get("/api/runs/1/plots?q=job2&x=rows").json["plots"]) == 4
        assert "No case has a parameter" in get("/runs/1/plots?x=depth").text
        assert get("/runs/1/plots?kind=pie").status_code == 400
        assert get("/runs/1").text.count('data-chart="run"') == 4

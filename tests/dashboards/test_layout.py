"""No page and no report has text that is cut off or lies on other text."""

from pathlib import Path

import pytest

from benchsys.dashboards import standalone
from benchsys.dashboards.guard import Guard
from benchsys.settings import Settings

from support import fleet
from support.browser import served, visiting
from support.dashboard import client_for
from support.exchange import StoreProject

FAULTS = (Path(fleet.__file__).with_name("layout.js")).read_text().partition("\n")[2]
SCREENS = [(1280, 16), (700, 16), (360, 32), (360, 16)]
"""The window's width and the browser's font size, in pixels."""
NOT_PAGES = {"static", "plotly", "trace", "progress", "alerts"}  # files, JSON, and `/` again
AFTER_A_FRAME = """() => new Promise(requestAnimationFrame).then(
    () => getComputedStyle(document.documentElement).fontSize)"""
FITTED = """() => [...document.querySelectorAll(".js-plotly-plot")].every(
    (plot) => Math.abs(plot.querySelector(".main-svg").clientWidth - plot.clientWidth) < 2)"""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    project = StoreProject(tmp_path_factory.mktemp("fleet"))
    with project.store() as database:
        fleet.fill(database, project)
        yield database


def faults_of(page, name):
    """With every row open, on each screen."""
    page.locator("details").evaluate_all("all => all.forEach((one) => (one.open = true))")
    session, found = page.context.new_cdp_session(page), []
    for width, size in SCREENS:
        page.set_viewport_size({"width": width, "height": 800})
        session.send("Page.setFontSizes", {"fontSizes": {"standard": size, "fixed": size}})
        assert page.evaluate(AFTER_A_FRAME) == f"{size}px"
        page.wait_for_function(FITTED)
        found += [f"{name}, {width} wide, {size} px: {fault}" for fault in page.evaluate(FAULTS)]
    session.detach()
    return found


def unvisited(app, paths):
    routes = app.url_map.bind("")
    pages = {rule.endpoint for rule in app.url_map.iter_rules() if "GET" in rule.methods}
    pages = {name for name in pages - NOT_PAGES if not name.startswith("api.")}
    return pages - {routes.match(path.partition("?")[0])[0] for path in paths}


def test_the_paths_reach_every_page(store):
    assert unvisited(client_for(store).application, fleet.paths(store)) == set()
    app = client_for(store).application
    app.add_url_rule("/new", "new", lambda: "")
    assert unvisited(app, fleet.paths(store)) == {"new"}


def test_no_text_on_any_page_is_cut_off_or_covered(store, browser):
    guard = Guard(token="a token of some length")
    with served(store, guard) as address, visiting(browser, address, bypass_csp=True) as visitor:
        found = faults_of(visitor.open("/"), "signing in")
        visitor.context.request.post(address, form={"token": guard.token})
        found += faults_of(visitor.open(f"/?project={fleet.IMPL}"), "an error")
        visitor.problems.clear()  # the statuses of those two
        for path in (*fleet.paths(store), f"/?project={fleet.JOB}"):
            found += faults_of(visitor.open(path), path)
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    ("kind", "number"), [("run", fleet.LAST), ("run", fleet.RUNNING), ("comparison", 1)]
)
def test_no_text_in_a_report_is_cut_off_or_covered(store, browser, tmp_path, kind, number):
    (file := tmp_path / "report.html").write_text(
        standalone.render(store, Settings(), kind, number)
    )
    with visiting(browser, file.as_uri(), bypass_csp=True) as visitor:
        found = faults_of(visitor.open(""), kind)
    assert not found, "\n".join(found)


def test_each_kind_of_fault_is_found(browser):
    svg, words = '<svg width="200" height="90">{}</svg>'.format, "some words that go on"
    turned = '<text transform="translate({} 80) rotate(-45)">ticks that lean</text>'.format
    clip = '<clipPath id="c"><rect width="30" height="90"/></clipPath>'
    faulty = {
        f'<p style="width:3em;overflow:hidden;white-space:nowrap">{words}': "leaves its <p",
        f'<p style="width:3em;height:1.2em;overflow:hidden">{words}': "leaves its <p",
        f'<b style="display:block;width:3em;border:solid">{"x" * 20}</b>': "leaves its <b",
        f"<p>{'x' * 400}": "leaves the window",
        '<p>above<p style="margin-top:-2em">below': '"below"',
        f'<input placeholder="{words}" size="3">': "leaves its <input>",
        svg('<text x="20" y="20" text-anchor="end">833.98 req/s</text>'): "leaves its <svg",
        svg('<text y="20">one</text><text y="26">other</text>'): '"one" lies on "other"',
        svg(f'{clip}<g clip-path="url(#c)"><text y="20">{words}</text></g>'): "leaves its <g",
        svg(turned(10) + turned(15)): "lies on",
    }
    sound = [svg(turned(10) + turned(40)), f'<p style="width:3em;overflow:auto">{"x" * 400}']
    with visiting(browser, "about:") as visitor:
        for markup, fault in (faulty | dict.fromkeys(sound, "")).items():
            visitor.page.set_content(f"<!doctype html>{markup}")
            found = " ".join(visitor.page.evaluate(FAULTS))
            assert (fault in found) if fault else not found, markup

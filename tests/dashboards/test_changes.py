"""Imported histories of every sign and size: on the terminal, in the digest and on the pages."""

import contextlib
import random

import pytest

from benchsys.store.database import Database

from support.browser import Visitor, serving
from support.dashboard import client_for
from support.in_process import InProcess

LONG = "Übertragungseinheiten-pro-Maschine/s"
HISTORIES = {
    "throughput": ("req/s", 833.98, 659.88, "834 req/s to 660 req/s, -20.9%, worse"),
    "bandwidth": ("GB/s", 25.534, 12, "25.5 GB/s to 12.0 GB/s, -53.0%, worse"),
    "speed": ("items/s", 2.5534e10, 2e10, "25.5G items/s to 20G items/s, -21.7%, worse"),
    "score": ("points", -100, -120, "-100 points to -120 points, -20.0%, worse"),
    "f1": ("points", 5, -5, "5 points to -5 points, down through 0, worse"),
    "memory": ("MB", 0, 3e6, "0 B to 3.00 TB, up from 0, worse"),
    "latency": ("min", 30, 45, "30.0 min to 45.0 min, +50.0%, worse"),
    "rate": (LONG, 123_456, 100_000, f"123,456 {LONG} to 100,000 {LONG}, -19.0%, worse"),
}
OUTSIDE = """() => [...document.querySelectorAll(".sketch text")].filter((text) => {
  const [own, frame] = [text, text.ownerSVGElement].map((one) => one.getBoundingClientRect());
  return own.left < frame.left || own.top < frame.top || own.bottom > frame.bottom;
}).map((text) => text.textContent)"""


@pytest.fixture
def benchsys(project):
    """Each history changes on a day of its own."""
    rows = ["name,date,metric,unit,value"]
    for n, (metric, (unit, before, after, _)) in enumerate(HISTORIES.items()):
        values = [before] * (10 + 4 * n) + [after] * (38 - 4 * n)
        rows += [
            f"job{n},{1_700_000_000 + 86_400 * day},{metric},{unit},{value}"
            for day, value in enumerate(values)
        ]
    (project.root / "history.csv").write_text("\n".join(rows))
    benchsys = InProcess(project)
    assert benchsys.cli("import", "history.csv").code == 0
    benchsys.cli("nightly", "--no-sweep")
    return benchsys


def test_every_report_has_the_values_and_calls_them_worse(benchsys, project):
    digest = (project.root / ".benchsys/digest.md").read_text()
    with contextlib.closing(Database(".benchsys/results.db", project.root)) as database:
        client = client_for(database)
        for report in (benchsys.cli("alerts").out, digest, client.get("/").text):
            flat = " ".join(report.split())
            assert [words for *_, words in HISTORIES.values() if words not in flat] == []
        (score,) = client.get("/api/series?metric=score").json["series"]
        assert "-20.0%, worse" in client.get(f"/series/{score['id']}").text
    assert ": `memory` up from 0, worse, unconfirmed\n" in digest


def test_no_label_of_a_small_chart_is_cut_off(benchsys, project, browser):
    with serving(project) as address:
        page = Visitor(browser, address).open("/")
        labels = page.locator(".sketch text").all_text_contents()
        assert {"834 req/s", "660 req/s", "25.5 GB/s", "-120 points", "123,456"} <= set(labels)
        assert page.evaluate(OUTSIDE) == []
        page.close()


def test_an_event_of_a_machine_names_it_in_every_report(project):
    jobs = "parse dump load sort hash zip scan join fold emit lex pack".split()
    rows = [
        f"{job},{1_700_000_000 + 86_400 * day},old-box,{size * (1.1 if day >= 20 else 1)}"
        for day in range(30)
        for size, job in enumerate(jobs, 1)
    ]
    project.write("history.csv", "\n".join(["name,date,machine,seconds", *rows]))
    benchsys = InProcess(project)
    assert benchsys.cli("import", "history.csv").code == 0
    benchsys.cli("nightly", "--no-sweep")
    digest = (project.root / ".benchsys/digest.md").read_text()
    with contextlib.closing(Database(".benchsys/results.db", project.root)) as database:
        pages = [client_for(database).get(path).text for path in ("/", "/alerts/1", "/series/1")]
    said = "all cases on old-box slowed down alike in run 21: suspect the machine, not a commit"
    for report in (benchsys.cli("alerts").out, digest, *pages[:2]):
        assert said in " ".join(report.lower().split())
    assert ">All cases on old-box</a>" in pages[0]
    assert "+10.0% with its machine" in pages[2]


def test_a_series_says_that_a_shared_step_is_the_average_of_its_group(project):
    noise = random.Random(1)
    rows = [
        f"gemm{n},{1_700_000_000 + 86_400 * day},{noise.gauss(1.01 if day >= 25 else 1, 0.01)}"
        for day in range(45)
        for n in range(50)
    ]
    project.write("history.csv", "\n".join(["name,date,seconds", *rows]))
    benchsys = InProcess(project)
    assert (benchsys.cli("import", "history.csv").code, benchsys.cli("detect").code) == (0, 1)
    with contextlib.closing(Database(".benchsys/results.db", project.root)) as database:
        page = client_for(database).get("/series/1").text
    assert "(step), on average over related cases" in page

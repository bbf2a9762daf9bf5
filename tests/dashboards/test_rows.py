"""The lists of a run, a comparison and a diff: what they name, filter and link to."""

import html
import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from benchsys.dashboards import standalone
from benchsys.settings import Settings
from benchsys.spec.case import Case
from benchsys.spec.result import Result, Status
from benchsys.store import comparisons as stored
from benchsys.store import writing

from support import comparisons, stores
from support.browser import served, visiting
from support.dashboard import client_for, record


def case(job, **fields):
    return replace(stores.CASE, job=job, **fields)


def failed(job, status="wrong", message="it is off", **fields):
    return Result(case(job, **fields), Status(status), message, hardware="cpu A")


def test_each_skipped_case_is_named_with_its_reason(empty):
    crowd = [failed(f"card{n}", "skipped", "no node has a GPU") for n in range(60)]
    record(empty, [*crowd, failed("rare", "skipped", "it needs triton")], stores.NODES)
    client = client_for(empty)
    first, second = (client.get(f"/runs/1{query}").text for query in ("", "?skips=2"))
    assert re.search(r"it needs triton</h3>\s*<ul><li><a [^>]*>rare mine", first)
    assert "no node has a GPU" in second and 'href="/runs/1?skips=2#skipped"' in first
    report = standalone.render(empty, Settings(), "run", 1)
    for page in (first + second, report):
        assert all(page.count(f">{result.case.label}<") == 1 for result in crowd)
    found = client.get("/api/runs/1?q=rare").json["skips"]["results"]
    assert [(r["job"], r["message"]) for r in found] == [("rare", "it needs triton")]
    assert "No result matches" not in client.get("/runs/1?q=rare").text


def test_a_count_of_failures_links_to_just_those(empty):
    results = [failed("a"), failed("b", "timeout"), failed("c", known="a bug"), stores.RESULT]
    record(empty, results, stores.NODES)
    client = client_for(empty)
    for path in ("/", "/runs", "/runs/1"):
        links = re.findall(r'class="count" href="([^"#]*)#failures"', client.get(path).text)
        listed = [client.get(f"/api{link}").json["failures"]["results"] for link in links]
        assert [[r["job"] for r in own] for own in listed] == [["a"], ["b"], ["c"]], path
    assert 'class="count" href="#failures"' in standalone.render(empty, Settings(), "run", 1)


@pytest.fixture
def long_lists(empty):
    """A comparison, two runs and their diff, each of which needs several pages."""
    rows = [comparisons.timed(f"job{n}", "same", 1 + n / 1e4) for n in range(60)]
    rows += [comparisons.timed("quick", "faster", 0.5), comparisons.timed("slow", "slower", 2)]
    rows += [replace(comparisons.timed("excused", "slower", 3), excuse="a label")]
    rows += [comparisons.broken("bad", "7 elements are off")]
    stored.save(empty, comparisons.comparison(*rows))
    record(empty, [replace(stores.RESULT, case=case(f"job{n}")) for n in range(63)], stores.NODES)
    record(empty, [failed(f"job{n}") for n in range(62)], stores.NODES)
    return empty


def test_the_filter_for_what_got_worse(long_lists):
    client = client_for(long_lists)
    found = client.get("/api/comparisons/1?verdict=worse").json["results"]
    assert [row["job"] for row in found] == ["bad", "slow", "excused"]
    assert client.get("/api/diff?base=3&head=4&verdict=worse").json["total"] == 62
    page = client.get("/comparisons/1").text
    assert re.search(r'verdict=worse">Worse <span class="muted">3<', page)
    assert "7 elements are off" in page.partition("</summary>")[0]
    assert 'href="/comparisons/1?verdict=broken"' in client.get("/comparisons").text


def test_a_link_to_a_row_on_a_later_page_opens_and_shows_it(long_lists, browser):
    lists = {"/comparisons/1?": "page", "/diff?base=3&head=4": "page", "/runs/4?": "failures"}
    client = client_for(long_lists)
    with served(long_lists) as address, visiting(browser, address) as visitor:
        for path, paging in lists.items():
            later = client.get(f"{path}&{paging}=2").text
            link, name = re.findall(r'href="([^"]*open=([^"]*))">Link to', later)[20]
            assert f'id="{name}"' in client.get(html.unescape(link)).text
            visitor.page.goto(f"{address}{path}#{name}", wait_until="commit")  # it leads to `link`
            expect(visitor.page.locator("details.row[open]")).to_have_id(name)
            expect(visitor.page.locator(f"#{name} pre")).to_be_in_viewport()


def test_a_running_run_names_each_failure_as_it_comes(empty, browser):
    run = record(empty, [failed("first")], stores.NODES, state=None, planned=9)
    with served(empty) as address, visiting(browser, address) as visitor:
        page = visitor.open(f"/runs/{run.id}")
        page.locator("summary", has_text="first").click()
        later = [failed("second", "crash", "SIGSEGV"), failed("third", "skipped", "no card")]
        writing.store(empty, writing.Batch(run.uid, later, stores.NODES, None))
        expect(page.locator("summary", has_text="second")).to_contain_text("SIGSEGV")
        expect(page.locator("#skipped")).to_contain_text(re.compile(r"no card\s*third"))
        expect(page.get_by_role("link", name="1 crash")).to_be_visible()
        expect(page.locator("details[open]")).to_contain_text("first")


@pytest.mark.parametrize(
    ("before", "after", "text", "banded"),
    [(4e3, 1e6, "65.5 kB", False), (1e6, 2e6, "65.5 kB", True), (1e9, 2e9, "2.0%", True)],
)
def test_a_row_of_memory_tells_its_real_threshold(empty, before, after, text, banded):
    sides = [comparisons.result(peak_memory_bytes=size) for size in (before, after)]
    row = replace(comparisons.timed("neg", "slower", after / before), metric="peak_memory_bytes")
    stored.save(empty, comparisons.comparison(replace(row, base=sides[0], head=sides[1])))
    for result in sides:
        record(empty, [result], stores.NODES)
    for path in ("/comparisons/1", "/diff?base=3&head=4"):
        page = client_for(empty).get(path).text
        widths = [float(width) for width in re.findall(r'"quiet" x="[^"]*" width="([^"]*)', page)]
        assert f"threshold {text}<" in page and len(widths) == banded, path
        assert all(width < 30 for width in widths)


def test_a_report_has_memory_and_rates(empty):
    kernel = {"gflops": 1500, "gbytes_per_second": 25.5, "backward_seconds": 1}
    kernel |= {"peak_memory_bytes": 4e6, "backward_peak_memory_bytes": 9e6}
    kinds = {"kernel": kernel, "benchmark": {"items_per_second": 834}}
    kinds["training"] = {"samples_per_second": 660, "peak_memory_bytes": 7e9}
    results = [
        Result(Case(file="a.py", job=kind, kind=kind), Status.PASS, metrics={"seconds": 1} | own)
        for kind, own in kinds.items()
    ]
    record(empty, results, stores.NODES)
    row = replace(comparisons.timed("a", "same", 1), base=results[0], head=results[0])
    stored.save(empty, comparisons.comparison(row))
    run, paired = (standalone.render(empty, Settings(), kind, 1) for kind in ("run", "comparison"))
    forward = ["1.50 TFLOP/s", "25.5 GB/s", "memory 4.00 MB"]
    more = ["memory 9.00 MB", "items 834/s", ">660", "7.00 GB"]
    assert [words for words in forward + more if words not in run] == []
    assert [words for words in forward if words not in paired] == []

"""Every page of a real `benchsys serve` on 10,000 series of 500 points, in SQLite.

Building the store and detecting its changes takes minutes. BENCH_STORE names a file that keeps it.
"""

import contextlib
import os
import statistics
import time
from dataclasses import replace
from pathlib import Path

import httpx

from benchsys.spec.comparison import Comparison, Row, Verdict
from benchsys.store import comparisons, reading
from benchsys.store.database import Database

from perf import large_store
from support.browser import chromium, serving

SERIES, POINTS = 10_000, 500
REPEATS = 5
_INTERACTIVE_AT = """async () => {
  const frame = () => new Promise(requestAnimationFrame);
  while (document.querySelector("[data-chart]:not([data-drawn])")) await frame();
  const history = document.querySelector("[data-chart=history]");
  if (history) {
    await frame();
    const before = history.querySelector(".selected").textContent;
    const key = new KeyboardEvent("keydown", { key: "ArrowLeft", bubbles: true });
    history.querySelector(".plot").dispatchEvent(key);
    if (history.querySelector(".selected").textContent === before) throw Error("it ignores keys");
  }
  await frame();
  await frame();
  return performance.now();
}"""


def pages(project):
    store = Path(os.environ.get("BENCH_STORE") or project.root / "large.db").absolute()
    if not store.exists():
        large_store.build(store, SERIES, POINTS)
        assert project.cli("detect", "--db", store).code == 1
        add_comparison(store)
    with serving(project, "--db", store) as address, chromium() as browser:
        alerts = httpx.get(f"{address}/api/", trust_env=False, timeout=60).json()["alerts"]
        widest = max(alerts, key=lambda alert: sum(alert["change_counts"].values()))
        for path in (
            *("/", f"/alerts/{widest['id']}", "/series", "/series?q=fused+rows=64&page=3"),
            *("/series/1", "/series/1?overlay=impl", "/runs", f"/runs/{POINTS}", "/results/1"),
            *("/comparisons", "/comparisons/1", "/nodes"),
        ):
            answers = _answers(address + path)
            first, later = zip(*(_draws(browser, address + path) for _ in range(3)), strict=True)
            yield (
                f"{path}: answers in {statistics.median(answers):.0f} ms, at worst "
                f"{max(answers):.0f} (target 300); draws in {statistics.median(first):.0f} ms with "
                f"an empty cache, then in {statistics.median(later):.0f} (target 1,500)"
            )


def add_comparison(store):
    """Of the last night with the first: a row for each timed series."""
    with contextlib.closing(Database(str(store), Path.cwd())) as database:
        runs = [reading.run(database, "default", number) for number in (1, POINTS)]
        rows = []
        for base, head in zip(*(reading.results(database, run.id) for run in runs), strict=True):
            rows += [Row(base, head, Verdict.BROKEN)] * head.status.failed
            for metric in head.metrics.keys() & base.metrics.keys():
                ratio = head.metrics[metric] / base.metrics[metric]
                verdict = Verdict.SLOWER if ratio > 1.1 else Verdict.SAME
                rows.append(Row(base, head, verdict, metric, ratio, ratio * 0.99, ratio * 1.01))
        base, head = (
            replace(run, id=None, uid=f"side {run.id}", kind="comparison") for run in runs
        )
        comparisons.save(database, Comparison(base=base, head=head, rows=rows))


def _answers(url):
    """In milliseconds, with the first request."""
    with httpx.Client(trust_env=False, timeout=60) as client:
        times = []
        for _ in range(REPEATS):
            start = time.perf_counter()
            client.get(url).raise_for_status()
            times.append(1000 * (time.perf_counter() - start))
    return times


def _draws(browser, url):
    """From the start of navigation until every chart is drawn, and a series' chart has drawn its
    answer to a key: new, and visited again."""
    with contextlib.closing(browser.new_context()) as context:
        page, times = context.new_page(), []
        for _ in range(2):
            page.goto("about:blank")
            page.goto(url)
            times.append(page.evaluate(_INTERACTIVE_AT))
    return times

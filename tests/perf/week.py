"""A week of nights for examples/fastops, on three nodes and PostgreSQL; then triage by browser."""

import contextlib
import shutil
import time

from support import browser
from support.cluster import Cluster
from support.postgres import Postgres
from support.project import REPOSITORY

SLOW, WRONG = "Sum the squares twice", "Divide by n - 1"
_SUM = "for (int64_t i = 0; i < cols; ++i) squares += from[row + i] * from[row + i];"
EDITS = {
    SLOW: (_SUM, f"for (int pass = 0; pass < 2; ++pass) {_SUM}\n    squares /= 2;"),
    WRONG: ("squares / cols", "squares / (cols - 1)"),
    "Divide by n again": ("squares / (cols - 1)", "squares / cols"),
}
DAYS = [
    ["Start"],
    ["Edit the notes"],
    [SLOW, "Edit the notes"],
    [],
    ["Edit the notes", WRONG],
    ["Divide by n again"],
    ["Edit the notes"],
]


def _commit(project, subject):
    source = project.root / "csrc/rms_norm.cpp"
    source.write_text(source.read_text().replace(*EDITS.get(subject, ("", ""))))
    project.write("NOTES.md", str(time.time()))
    project.commit(subject)


def nights(project):
    shutil.copytree(REPOSITORY / "examples/fastops", project.root, dirs_exist_ok=True)
    with (
        contextlib.closing(Postgres()) as server,
        contextlib.closing(Cluster(project.root.parent / "nodes")) as cluster,
    ):
        for name in "abc":
            cluster.add(name)
        project.env |= cluster.env | {"BENCHSYS_DB": server.new_database()}
        for night, subjects in enumerate(DAYS, 1):
            for subject in subjects:
                _commit(project, subject)
            start, done = time.monotonic(), project.json("nightly")
            assert done.code < 2, done
            sent = [(a["culprit_subject"], a["summary"]) for a in done.document["alerts"]]
            yield f"night {night}: {time.monotonic() - start:.0f} s, exit {done.code}, sent {sent}"
        with browser.serving(project) as address, browser.chromium() as chromium:
            visitor = browser.Visitor(chromium, address)
            card = visitor.open("/").locator("[id^=alert-]", has_text=SLOW)
            card.get_by_role("button", name="Acknowledge").click()
            card.get_by_text("acknowledged").first.wait_for()
        alerts = project.json("alerts", "--all").document["alerts"]
    yield f"alerts: {[(a['culprit_subject'], a['state']) for a in alerts]}"
    yield f"problems in the browser: {visitor.problems}"

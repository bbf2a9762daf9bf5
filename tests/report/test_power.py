from dataclasses import replace
from xml.etree import ElementTree

import pytest

from benchsys.report import comparison as views
from benchsys.report import details, numbers, saved, verdicts
from benchsys.report.comment import comment
from benchsys.report.junit import write_junit
from benchsys.report.outcome import report
from benchsys.spec.comparison import Row, Verdict
from benchsys.spec.result import Outcome
from benchsys.store import comparisons
from benchsys.store.browse import comparisons as browse

from support.comparisons import comparison, result, timed
from support.dashboard import client_for, record
from support.exchange import StoreProject

CAUSE = "output: an error below 34 % would pass, because <b>rounding</b> moves it"
POWER = {"output": 0.34, "gradient of x": 2e-7}
BLIND = replace(result("dim", power=0.34), power=POWER, blind=(CAUSE,), notes=(CAUSE,))
SHARP = replace(result("sharp", power=0.0), power={"output": 0.0}, ran=("aten::add",) * 20)


def outcome(strict=False):
    return Outcome(comparison().head, [BLIND, SHARP], {}, strict=strict)


def compared(strict=False):
    rows = [Row(BLIND, BLIND, Verdict.SAME, metric, 1.0) for metric in ("seconds", "other")]
    return replace(comparison(*rows, timed("sharp", "same", 1)), strict=strict)


def plain(lines):
    return "\n".join(line.plain for line in lines)


@pytest.mark.parametrize(
    ("power", "shown"),
    [(0, "exact"), (1e-7, "1.0e-07"), (0.0039, "0.39%"), (0.104, "10.4%"), (1, "100%")],
)
def test_a_power_reads_well(power, shown):
    assert numbers.power(power) == shown


def test_the_terminal_marks_a_blind_pass_and_gives_its_cause():
    lines = plain(report(outcome())).splitlines()
    assert lines[0].split() == ["status", "error", "sigmas", "power", "ran"]
    assert lines[3].endswith("34%") and lines[4].lstrip().startswith("blind")
    assert "exact" in lines[7] and len(lines[7]) == 80
    assert f"    {CAUSE}" in lines
    assert lines[-2] == "2 cases: 2 pass; 1 case is blind"
    in_full = plain(details.result_in_full(BLIND, outcome()))
    assert in_full.count(CAUSE) == 1 and "power: output 34%, gradient of x 2.0e-07" in in_full


@pytest.mark.parametrize("strict", [False, True])
def test_only_strict_fails_it_and_says_why(strict, tmp_path):
    assert outcome(strict).exit_code == compared(strict).exit_code == strict
    for text in (plain(report(outcome(strict))), plain(views.lines(compared(strict), False))):
        assert text.count(CAUSE) == 1
        assert ("1 case is blind, which fails --strict" in text) == strict
    write_junit(outcome(strict), tmp_path / "junit.xml")
    root = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert int(root.get("failures")) == strict
    assert CAUSE in root.find(".//system-out").text


def test_a_blind_base_alone_does_not_count():
    found = comparison(Row(BLIND, SHARP, Verdict.SAME), Row(BLIND, None, Verdict.REMOVED))
    assert replace(found, strict=True).exit_code == 0


def test_the_comment_of_a_saved_report_shows_the_cause_unfolded_and_as_code(tmp_path):
    saved.write(tmp_path / "report.json", saved.Saved(1, 1, "b" * 40, compared()))
    found = saved.read(tmp_path / "report.json").comparison
    page = comment(found, "benchsys", 65_536, None, "accept-slowdown")
    assert f"```text\n {CAUSE}\n" in page.partition("<details>")[0]
    assert (page.count(CAUSE), found.rows[0].head.power) == (1, POWER)


def test_they_survive_the_store_and_an_export(store_project, tmp_path):
    with store_project.store() as database:
        record(database, [BLIND], {})
        stored = comparisons.save(database, compared(strict=True))
        counted = browse.one(database, stored.id)
        assert (counted.exit_code, verdicts.tally(counted)) == (1, verdicts.tally(stored))
        for path in ("/results/1", f"/comparisons/{stored.id}"):
            assert "because &lt;b&gt;rounding" in client_for(database).get(path).text
    store_project.ok("export", "-o", tmp_path / "all.jsonl")
    other = StoreProject(tmp_path / "other")
    other.ok("import", tmp_path / "all.jsonl")
    (shown,) = other.json("show", 1).results
    assert (shown["status"], shown["power"], shown["blind"]) == ("pass", POWER, [CAUSE])

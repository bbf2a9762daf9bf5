"""What must hold whatever the faults were. It reads the tables, and not benchsys's readers."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from sqlalchemy import text

from support.campaign.history import CASES

_RESULTS = """
SELECT r.id, r.run_id, runs.kind, runs.state, runs.dirty, c.sha, r.status, r.message, b.job,
       CAST(b.params AS TEXT) AS params
FROM results r JOIN runs ON runs.id = r.run_id JOIN benchmarks b ON b.id = r.benchmark_id
LEFT JOIN commits c ON c.id = runs.commit_id WHERE r.status != 'skipped'
"""
_VALUES = "SELECT result_id, metric, value FROM measurements JOIN series s ON s.id = series_id"
_FINISHED = "SELECT id FROM runs WHERE kind = 'sweep' AND state = 'finished'"
_SIDES = """
SELECT runs.id, count(c.id) FROM runs
LEFT JOIN comparisons c ON runs.id IN (c.base_run_id, c.head_run_id)
WHERE runs.kind = 'comparison' GROUP BY runs.id
"""


@dataclass
class Evidence:
    """What was seen from outside while the commands ran."""

    commits: dict
    """The code of each."""
    printed: list = field(default_factory=list)
    """(run, n, status, stamp) of each result that a sweep printed."""
    compared: list = field(default_factory=list)
    """The id of each comparison that was printed as stored."""
    seen: set = field(default_factory=set)
    """The results that an earlier look found in the store."""
    regressions: list = field(default_factory=list)
    """For each that was made: its case's `n`, and how many messages had been sent by then."""
    messages: list = field(default_factory=list)


def printed(document):
    for result in (r for r in document["results"] if r["status"] != "skipped"):
        stamp = result["metrics"].get("stamp")
        run, n = document["run"]["id"], result["params"].get("n")
        yield run, n, result["status"], stamp and round(stamp)


def broken(connection, evidence):
    """Each is the invariant's name and what was found."""
    values = defaultdict(dict)
    for number, metric, value in connection.execute(text(_VALUES)):
        values[number][metric] = round(value)  # a geometric mean is not exact
    rows = connection.execute(text(_RESULTS)).all()
    stored = [(row.run_id, _n(row.params), row.status, values[row.id].get("stamp")) for row in rows]
    yield from _lost_or_doubled(connection, stored, evidence)
    yield from _wrong_commit(rows, values, evidence.commits)
    yield from _alerts(evidence)
    evidence.seen.update(stored)


def _n(words):
    found = re.search(r'\bn"?(?:=|: ?)(\d+)', words)
    return found and int(found[1])


def _lost_or_doubled(connection, stored, evidence):
    for result in {*evidence.printed, *evidence.seen} - set(stored):
        yield "result lost", f"{result} was printed or stored, and is not in the store"
    counts = Counter(result[:2] for result in stored)
    yield from (("result doubled", f"(run, n) {key}") for key, n in counts.items() if n > 1)
    for run in connection.scalars(text(_FINISHED)):
        if missing := [n for n in range(CASES) if (run, n) not in counts]:
            yield "result lost", f"the finished run {run} lacks n in {missing}"
    for run, comparisons in connection.execute(text(_SIDES)):
        if comparisons != 1:
            name = "result doubled" if comparisons else "result lost"
            yield name, f"run {run} is a side of {comparisons} comparisons"
    judged = "SELECT comparison_id, count(DISTINCT head_result_id) FROM verdicts GROUP BY 1"
    cases = dict(connection.execute(text(judged)).all())
    for number in evidence.compared:
        if cases.get(number) != CASES:
            yield "result lost", f"comparison {number} has {cases.get(number)} cases"


def _wrong_commit(rows, values, commits):
    """A crash or an error says nothing of the code, and is what a killed child gives."""
    versions = defaultdict(set)
    for row in rows:
        code, n, own = commits[row.sha], _n(row.params), values[row.id]
        ran = own.get("script"), own.get("job_file")
        if row.status == "pass":
            versions[row.run_id].add(ran)
        if row.dirty or row.status not in ("pass", "wrong"):
            continue
        if (row.status == "wrong") != (n == code.wrong):
            yield "wrong commit", f"run {row.run_id}: n={n} is {row.status} at {code}"
        elif row.status == "pass" and ran not in ((code.version,) * 2, (None, None)):
            yield "wrong commit", f"run {row.run_id}: n={n} ran the versions {ran} at {code}"
    for run, own in versions.items():
        if len(own - {(None, None)}) > 1:
            yield "wrong commit", f"run {run} mixes the versions {own}"


def entries(messages):
    """(alert, n, whether it is about a defect that was planted) for each alert in them."""
    for entry in (e for message in messages for e in message.split("\n\n")[1:]):
        headline, case, *_ = entry.split("\n")
        yield (
            int(re.search(r"Alert (\d+)", headline)[1]),
            _n(case),
            bool(re.search("wrong|%", headline)),
        )


def _alerts(evidence):
    sent = Counter(entry[:2] for entry in entries(evidence.messages))
    yield from (("alert sent twice", f"(alert, n) {key}") for key, n in sent.items() if n > 1)
    for place, (n, first) in enumerate(evidence.regressions):
        last = next((at for again, at in evidence.regressions[place + 1 :] if again == n), None)
        own = [entry for entry in entries(evidence.messages[first:last]) if entry[1] == n]
        if not own:
            yield "alert lost", f"no message from number {first} on tells of n={n}"
        elif sum(planted for *_, planted in own) > 1:
            yield "alert sent twice", f"n={n} as the alerts {[entry[0] for entry in own]}"

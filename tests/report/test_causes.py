"""What is done with an explanation, once a comparison has one."""

import json
import math
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from benchsys.errors import UsageError
from benchsys.report import alert_lines, causes, saved, webhook
from benchsys.report.comment import comment
from benchsys.report.digest import digest
from benchsys.settings import Settings
from benchsys.spec.alert import Alert, Benchmark, Change, Standing
from benchsys.spec.causes import Cause, Explanation

from support.comparisons import comparison, result, timed
from support.profiled import explanation, slower

PIECES = ["@all", "<!here>", "<b>", "`", "```", "\n", "\r", "[a](b)", "/close", "\x1b[2J", " "]


def page(*rows):
    return comment(comparison(*rows), "benchsys", 65_536, None, "accept")


def alert(found, number=1):
    about = {"kind": "step", "before_run": 1, "after_run": 2, "series_id": 1, "metric": "seconds"}
    about |= {"before": 1.0, "after": 2.0, "standing": Standing.CONFIRMED, "explanation": found}
    change = Change(benchmark=Benchmark(1, result().case, "cpu"), **about)
    return Alert(cause="c", changes=(change,), id=number)


def every_report(found):
    row = replace(timed("a", "slower", 1.5), explanation=found)
    return {
        "comment": page(row),
        "digest": digest(Settings(), [alert(found)], [], None, []),
        "webhook": webhook.message(Settings(), [alert(found)]),
        "alerts": "\n".join(map(str, alert_lines.listing([alert(found)]))),
    }


def test_a_cause_has_its_growth_calls_shapes_and_line():
    assert causes.account(explanation()) == [
        "what grew in one call (3 of 7):",
        "   +400 us  aten::sort: new, 1 call, [64, 128]",
        "            ops/norm.py:12  y = x.sort().values",
        "  +80.0 us  aten::copy_: 10.0 us to 90.0 us, 1 to 4 calls, [64, 128], [64, 128]",
        "            ops/norm.py:14",
        "  +19.0 us  step1 (Python): 1.00 us to 20.0 us",
        "the head makes 3 more copies",
    ]
    assert "step5" in str(list(causes.lines(explanation(), in_full=True))[-2])


def test_every_report_has_the_top_few_and_puts_a_doubt_first():
    doubtful = explanation(explained=False, notes=("they account for a tenth", "one more cast"))
    for name, text in every_report(doubtful).items():
        order = ["for a tenth", "aten::sort", "ops/norm.py:12", "copy_", "step1", "one more cast"]
        assert sorted(order, key=text.index) == order and "step2" not in text, name
    assert all("does not explain" in text for text in every_report(Explanation()).values())


@settings(max_examples=25, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_no_text_of_a_profile_becomes_markup(nasty):
    def outside_code(words):
        cause = Cause(name=words, shapes=words, line=words, code=words, head_seconds=1.0)
        found = every_report(Explanation(causes=(cause,), notes=(words, words)))
        assert not re.search(r"^/|\x1b", found["comment"] + found["digest"], re.MULTILINE)
        assert "<" not in found["webhook"] and "\x1b" not in found["alerts"]
        tokens = MarkdownIt().parse(found["comment"] + found["digest"])
        kept = [token.type if token.type == "fence" else token.content for token in tokens]
        return kept, re.sub("`[^`\n]*`", "", found["webhook"])

    assert outside_code(f"x{nasty}") == outside_code("x")


def test_causes_give_way_before_a_slowdown_does():
    text = page(*(slower(f"job{n}", 1.1 + n / 100, f"op{n}:") for n in range(200)))
    assert len(text.encode()) <= 65_536 and "did not fit" not in text
    assert re.findall(r"op(\d+):", text) == [str(n) for n in range(199, 189, -1)]


def test_a_webhook_message_stays_in_one_piece():
    long = explanation("k" * 900, notes=("n" * 900,) * 2, explained=False)
    long = replace(long, causes=(replace(long.causes[0], line="l" * 900),) * 3)
    text = webhook.message(Settings(), [alert(long, n) for n in range(1, 30)])
    assert len(text) < 16_383 and "Alert 20" in text and text.count("Profile") > 10


def test_a_saved_report_has_the_causes_and_not_the_traces(store_project):
    file, row = store_project.root / "report.json", slower("a")
    saved.write(file, saved.Saved(1, 0, "", comparison(row, timed("b", "same", 1))))
    assert b"traces" not in file.read_bytes()
    document = store_project.json("pr", "--dry-run", "--post", file).document
    first, second = document["results"]
    assert [cause["name"] for cause in first["causes"]] == [c.name for c in row.explanation.causes]
    assert (first["causes"][0]["base_seconds"], first["causes"][0]["head_seconds"]) == (0, 4e-4)
    assert (first["explained"], second["explained"], second["causes"]) == (True, None, [])
    assert "aten::sort" in document["comment"]

    edited = json.loads(file.read_text())
    edited["comparison"]["rows"][0]["explanation"]["causes"][0]["head_seconds"] = math.inf
    file.write_text(json.dumps(edited))
    with pytest.raises(UsageError, match="not finite"):
        saved.read(file)

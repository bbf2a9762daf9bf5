"""Declaring commands, and what becomes of their words and of the metrics that they print."""

import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import benchsys
from benchsys import BenchsysError, Reported
from benchsys.kinds.command.lines import words
from benchsys.kinds.command.metrics import numbers, parsed

AWKWARD = st.text(" \n\t'\"\\$`(){}*?;|&<>#~!=-%a1é", max_size=12)


@given(AWKWARD)
def test_a_parameter_stays_one_word(value):
    for line in ("tool --in={x} '{x}'", ["tool", "--in={x}", "{x}"]):
        assert words(line, {"x": value}, False) == ["tool", f"--in={value}", value]


@given(AWKWARD)
def test_a_shell_never_interprets_a_parameter(value):
    line = words("""printf '[%s]' {x} "a {x}" '{x} b' | cat""", {"x": value}, True)
    assert subprocess.check_output(line).decode() == f"[{value}][a {value}][{value} b]"


def test_other_braces_and_what_a_function_gives_stay_as_they_are():
    line = """awk '{print}' {} '${n}' '{"n": {n}}'"""
    assert words(line, {"n": 3}, False) == ["awk", "{print}", "{}", "${n}", '{"n": 3}']
    assert words(lambda n: [Path("a b"), n, "{n}"], {"n": 3}, False) == ["a b", "3", "{n}"]
    with pytest.raises(BenchsysError, match=r"did you mean \{size\}"):
        words("tool {sizes}", {"size": 3}, False)


@pytest.mark.parametrize(
    ("line", "options", "cause"),
    [
        ("a | b", {}, "shell=True"),
        ("a >out", {}, "shell=True"),
        ("a $HOME", {}, "shell=True"),
        ("a *.txt", {}, "shell=True"),
        ("a 'b", {}, "no closing quotation"),
        ("", {}, "a list of words"),
        (["a", None], {}, "got None"),
        (lambda: ["a"], {}, "needs a name"),
        ("a", {"setup": "b && c"}, "shell=True"),
        ("a", {"status": 256}, "from 0 to 255"),
        ("a", {"timeout": 0}, "positive number"),
        ("a", {"check": "42"}, "check is a function"),
        ("a", {"env": {"A.B": 1}}, "no name of a variable"),
        ("a", {"grid": {"tmp": [1]}}, "scratch folder"),
        ("a", {"parse": dict}, "parse needs metrics"),
        ("a", {"metrics": ["rows"]}, "Reported("),
        ("a", {"metrics": [Reported("x"), Reported("x")]}, "the same name"),
    ],
)
def test_a_bad_declaration_is_refused(line, options, cause):
    with pytest.raises(BenchsysError, match=re.escape(cause)):
        benchsys.command(line, **options)


@pytest.mark.parametrize(
    "given", [("a b",), ("x", "<b>"), ("x", "", "more"), ("speedup",), ("seconds", "ms")]
)
def test_a_bad_metric_is_refused(given):
    with pytest.raises(BenchsysError, match=given[0]):
        Reported(*given)


@pytest.mark.parametrize(
    "text",
    [
        "starting\nrows=1\nrows = 2.5e3\nloss=-1\n{broken\n",
        '{\n "rows": 2500,\n "loss": -1, "note": "rows=3"\n}',
        'log: a=b\n{"rows": 2500}\r\nloss=-1\r\n',
    ],
)
def test_metrics_are_read_from_assignments_and_json(text):
    declared = Reported("rows"), Reported("loss")
    assert numbers(parsed(text), declared, "") == {"rows": 2500, "loss": -1}


@pytest.mark.parametrize(
    "text", ["x=nan", "x=-inf", "x=3 ms", "x=", '{"x": NaN}', '{"x": true}', '{"x": [1]}']
)
def test_a_metric_must_be_a_finite_number(text):
    with pytest.raises(BenchsysError, match="no finite number"):
        numbers(parsed(text), [Reported("x")], "its output")

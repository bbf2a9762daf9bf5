"""A model's own metrics, its threads and its intervals, on a terminal and in a page."""

from dataclasses import replace

from benchsys.report.epochs import epoch_rows, epoch_table, print_csv
from benchsys.report.table import table
from benchsys.spec.case import Case
from benchsys.spec.metrics import Direction, plain_spec
from benchsys.spec.result import Result, Status

COSTS = {"samples_per_second": 1234.0, "speedup": 2.0, "peak_memory_bytes": 2e7}
MARKUP = "<b>f1</b>\x1b[2J"


def result(scores, threads=1, **params):
    params = {"batch_size": 8, **params}
    case = Case(file="f", job="net", impl="int8", kind="model", params=params, threads=threads)
    specs = dict.fromkeys(scores, plain_spec("", Direction.LOWER))
    timed = {"intervals": {"speedup": (1.8, 2.2)}, "samples": {"speedup": [1.9, 2.0, 2.1]}}
    return Result(case, Status.PASS, "", scores | COSTS, specs, **timed)


def lines(*results):
    return [line.plain for line in table(results, timed=True)]


def test_a_job_has_the_columns_of_its_own_metrics_and_no_empty_ones():
    _, titles, _, row, _ = lines(result({"loss": 3.69, "perplexity": 40.06}))
    assert titles.split() == ["status", "loss", "perplexity", "samples/s", "speed-up", "memory"]
    assert row.split() == [
        "int8",
        "pass",
        "3.69",
        "40.06",
        "1,234/s",
        "2.00x",
        "±11%",
        "20.0",
        "MB",
    ]


def test_many_metrics_go_on_below_within_80_columns():
    scores = {f"head_{n}_loss": n + 0.25 for n in range(7)} | {MARKUP: 0.5, "loss_p_value": 0.125}
    shown = lines(result(scores), result(scores, threads=4))
    text = "\n".join(shown)
    assert max(map(len, shown)) <= 80
    assert [text.count(f" {n}.25") for n in range(7)] == [2] * 7
    assert all(words in text for words in ("threads=1", "threads=4", "<b>f1</b>", "±11%"))
    assert "\x1b" not in text and "0.125" not in text


def test_a_score_with_an_interval_shows_it():
    scored = replace(result({"auc": 0.9}), intervals={"auc": (0.88, 0.92)})
    assert "0.9 ±0.02" in lines(scored)[3]


def test_the_log_of_checkpoints_has_own_metrics_and_keeps_thread_counts_apart(capsys):
    rows = epoch_rows(result({"f1": 0.75}, threads, checkpoint="a.pt") for threads in (1, 2))
    shown = [line.plain for line in epoch_table(rows)]
    assert [" f1 " in line for line in shown] == [False, True, False] * 2
    print_csv(rows)
    assert [line.split(",")[-1] for line in capsys.readouterr().out.split("\n")[:2]] == [
        "f1",
        "0.75",
    ]

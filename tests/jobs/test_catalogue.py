import pytest
import torch

from benchsys.jobs import activations, dropout, movement, reductions
from benchsys.jobs._ramp import RAMP

from support.checking import verdict_on
from support.in_process import InProcess

KERNELS = """
attention avg_pool2d batch_norm classic_dropout concat conv2d dropout gelu grouped_conv2d im2col
layer_norm linear lrn matmul max_pool2d mirror relu softmax sum_except_dim sum_rows transfer
"""


def test_the_quick_suite_and_a_few_draws_find_nothing_new(project):
    done = InProcess(project).json("check", "--random", 1, "--seed", 1)
    assert [
        r for r in done.results if r["status"] not in ("pass", "skipped") and not r["known"]
    ] == []
    passed = [r for r in done.results if r["status"] == "pass" and not r["random"]]
    assert {r["job"] for r in passed} == {*KERNELS.split(), "digits"}
    assert len(passed) >= 60
    assert not any(r["fallback"] for r in passed if r["impl"] == "onednn")
    assert not any("onednn" in name for r in passed if r["impl"] == "native" for name in r["ran"])
    digits = done.one(job="digits", impl="bfloat16", status="pass")["metrics"]
    assert (digits["samples"], digits["accuracy"] > 0.97) == (599, True)


def test_every_case_of_the_other_suites_can_be_declared(project):
    for suite in ("nightly", "large", "llm", "models"):
        assert InProcess(project).cli("list", "--suite", suite).code == 0


def test_stock_torchs_defects_are_found_and_marked(project):
    overhang = [
        "shape=[1,1,4,4]",
        "kernel=3",
        "stride=2",
        "padding=0",
        "ceil_mode=true",
        "count_padding=true",
    ]
    options = [word for setting in overhang for word in ("--set", setting)]
    done = InProcess(project).json("check", "-k", "avg_pool2d float32 cpu", *options)
    assert {r["impl"]: (r["status"], r["known"]) for r in done.results} == {
        "native": ("pass", False),
        "onednn": ("wrong", True),
        "channels_last": ("pass", False),
    }


def test_the_oracles_give_the_ramps_answers():
    x = torch.tensor(RAMP)
    assert reductions.sum_rows(x).tolist() == pytest.approx([1.2, 1.8, 2.4, 3.0])
    assert reductions.sum_except_dim(x, dim=1).tolist() == pytest.approx([3.0, 5.4])
    assert movement.mirror(x)[2, 1].tolist() == pytest.approx([0.7, 0.6, 0.5, 0.4])
    assert activations.softmax(x)[1, 0].tolist() == pytest.approx(
        [0.2138, 0.2363, 0.2612, 0.2887], abs=1e-4
    )


@pytest.mark.parametrize(
    ("point", "shape"),
    [
        (((224, 224, 3), 11, 4, 0), (3025, 363)),
        (((224, 224, 3), 11, 4, 0, True), (3025, 364)),
        (((13, 13, 256), 3, 1, 1), (169, 2304)),
        (((13, 13, 192), 3, 1, 1), (169, 1728)),
    ],
)
def test_im2col_has_the_stated_shapes(point, shape):
    rows, columns, channels = point[0]
    assert (
        movement.im2col(torch.ones(rows, columns * channels), **movement.patches(*point)).shape
        == shape
    )


def test_im2col_orders_patch_row_column_channel_and_zeroes_the_overhang():
    image = torch.arange(1.0, 13).view(2, 6)
    assert movement.im2col(image, **movement.patches((2, 3, 2), 2, 2, 0)).tolist() == [
        [1, 2, 3, 4, 7, 8, 9, 10],
        [5, 6, 0, 0, 11, 12, 0, 0],
    ]


def keeping(mask):
    return lambda x, p: x * mask(x, p) / (1 - p)


def other_mask_backward(x, p):
    first, second = (torch.nn.functional.dropout(x, p) for _ in range(2))
    return first.detach() + (second - second.detach())


FIXED = torch.rand(64, 256, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("job", "candidate", "words"),
    [
        (dropout.dropout, lambda x: x.clone(), "output:"),
        (dropout.classic_dropout, lambda x: x.clone(), "100.00% of"),
        (dropout.dropout, keeping(lambda x, p: torch.rand(x.shape) > p + 0.01), "are kept"),
        (dropout.dropout, keeping(lambda x, p: p < FIXED), "elements"),
        (
            dropout.dropout,
            keeping(lambda x, p: torch.rand(64, 128).repeat_interleave(2, 1) > p),
            "neighbour",
        ),
        (dropout.dropout, other_mask_backward, "gradient of x"),
    ],
)
def test_a_defective_dropout_fails(job, candidate, words, monkeypatch):
    monkeypatch.setattr(job, "impls", {})
    job.impl("candidate")(candidate)
    found = verdict_on(job)
    assert found.status == "wrong"
    assert words in found.message

"""The checker's verdict on each kernel of tests/zoo."""

import re
import runpy
from typing import NamedTuple

import pytest
import torch

from support.project import REPOSITORY, Project

ZOO = REPOSITORY / "tests/zoo"
FILES = {
    kernel: file
    for file in sorted(ZOO.glob("*.py"))
    for kernel in re.findall(r'(\w+)\.impl\("(\w+)"\)', file.read_text())
}


class Miss(NamedTuple):
    reason: str
    inputs: list[torch.Tensor]  # on which the defect shows


def filled(shape, *values, dtype=torch.float32):
    return [torch.full(shape, value, dtype=dtype) for value in values]


MISSED = {
    ("softmax", "wrong_maximum_starts_at_zero"): Miss(
        "it takes a row whose scores are all below -100", filled((6, 300), -120)
    ),
    ("softmax", "wrong_maximum_of_the_tensor"): Miss(
        "it takes rows whose maxima are about 100 apart, which only some seeds draw",
        [200 * torch.arange(6.0)[:, None].expand(6, 300)],
    ),
    ("causal_attention", "wrong_finite_mask"): Miss(
        "it takes a query whose visible scores are all below -10,000",
        [
            *filled((2, 40, 16), 64, -64, dtype=torch.bfloat16),
            torch.arange(40, dtype=torch.bfloat16)[:, None].expand(2, 40, 16),
        ],
    ),
    ("rms_norm", "wrong_squares_in_half"): Miss(
        "it takes a float16 element of 256 or more",
        filled((8, 384), 300, dtype=torch.float16) + filled((384,), 1, dtype=torch.float16),
    ),
    ("frozen_batch_norm", "wrong_no_eps"): Miss(
        "it takes a variance near epsilon, which only some seeds draw",
        filled((4, 6, 7, 7), 1e-3, dtype=torch.bfloat16)
        + filled((6,), 0, 1e-6, dtype=torch.bfloat16),
    ),
    ("row_mean", "wrong_sum_stored_in_half"): Miss(
        "it takes a float16 row whose sum exceeds 65,504",
        filled((4, 3000), 25, dtype=torch.float16),
    ),
    ("linear_recurrence", "wrong_one_level_short"): Miss(
        "it takes 64 decays in a row that are near the top of their range",
        filled((4, 70), 0.999, 1),
    ),
}
MAY_BE_IMPRECISE = {
    ("linear", "wrong_bfloat16_accumulator"),
    ("soft_cap", "wrong_ratio_of_exponentials"),
    ("softmax", "wrong_maximum_of_the_tensor"),
}


def kernels(side):
    return [
        pytest.param(
            *kernel,
            marks=[pytest.mark.xfail(reason=MISSED[kernel].reason, strict=True)]
            if kernel in MISSED
            else [],
        )
        for kernel in FILES
        if kernel[1].startswith(side)
    ]


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("zoo")).json("check", ZOO, "--seed", 2)


def test_each_kernel_is_labelled_and_checked_once(checked):
    assert sorted((r["job"], r["impl"]) for r in checked.results) == sorted(FILES)
    assert (len(kernels("right_")), len(kernels("wrong_")), len(FILES)) == (34, 42, 76)
    assert checked.code == 1


@pytest.mark.parametrize(("job", "impl"), kernels("right_"))
def test_a_sound_kernel_passes(checked, job, impl):
    result = checked.one(job=job, impl=impl)
    assert result["status"] == "pass", result["message"]


@pytest.mark.parametrize(("job", "impl"), kernels("wrong_"))
def test_a_defective_kernel_is_found(checked, job, impl):
    result = checked.one(job=job, impl=impl)
    statuses = {"crash" if impl == "wrong_null_workspace" else "wrong"}
    if (job, impl) in MAY_BE_IMPRECISE:
        statuses.add("imprecise")
    assert result["status"] in statuses, result["message"]


@pytest.mark.parametrize(("job", "impl"), list(MISSED))
def test_a_missed_defect_is_real(job, impl):
    kernel, inputs = runpy.run_path(str(FILES[job, impl]))[job], MISSED[job, impl].inputs
    expected = kernel(*(x.double() for x in inputs))

    def within(name, rtol):
        return torch.allclose(kernel.impls[name].function(*inputs).double(), expected, rtol)

    assert not within(impl, 0.05)
    assert {within(name, 0.01) for name in kernel.impls if name.startswith("right_")} == {True}

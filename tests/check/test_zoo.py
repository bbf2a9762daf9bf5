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
    ("rms_norm", "wrong_squares_in_half"): Miss(
        "the oracle squares in float16 too, so its inputs are kept below 256",
        filled((8, 384), 300, dtype=torch.float16) + filled((384,), 1, dtype=torch.float16),
    ),
}
MAY_BE_IMPRECISE = {
    ("linear", "wrong_bfloat16_accumulator"),
    ("soft_cap", "wrong_ratio_of_exponentials"),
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

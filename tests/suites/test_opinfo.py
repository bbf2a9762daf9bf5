"""Jobs from torch's OpInfo database."""

import sys

import pytest
import torch

from benchsys.errors import UsageError
from benchsys.spec.expansion import expand
from benchsys.spec.request import Request
from benchsys.suites.opinfo import opinfo
from benchsys.suites.opinfo_database import database
from benchsys.suites.opinfo_samples import RANDOM, UNINITIALISED

from support.checking import verdict_on

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def job_of(name, **options):
    return opinfo(name, **{"samples": 1} | options)[name]


def cases_of(name, **options):
    return expand(job_of(name, **options), "job.py", Request(suite="quick"))


def inputs_of(name):
    job = job_of(name)
    return job.inputs_for({"sample": job.grid["sample"][0], "dtype": torch.float32})


def off_by_a_thousandth(operator):
    def defective(*args, **kwargs):
        result = operator(*args, **kwargs)
        return result * 1.001 if isinstance(result, torch.Tensor) else [y * 1.001 for y in result]

    return defective


@pytest.mark.parametrize(
    "name",
    ["cat", "__getitem__", "softmax.with_dtype", "fft.rfft", "imag", "logspace"],
)
def test_an_operator_passes_and_a_defect_in_it_is_wrong(name):
    job = job_of(name, impls={"defective": off_by_a_thousandth})
    assert verdict_on(job, "stock").status == "pass"
    assert verdict_on(job, "defective").status == "wrong"


def test_eigenvectors_may_have_either_sign_but_not_each_element():
    def times(signs):
        def replaced(operator):
            def eigh(*args, **kwargs):
                values, vectors = operator(*args, **kwargs)
                return values, vectors * signs

            return eigh

        return replaced

    signs = torch.tensor([1.0, -1, 1, -1, -1])
    job = job_of("linalg.eigh", impls={"columns": times(signs), "rows": times(signs[:, None])})
    assert verdict_on(job, "columns").status == "pass"
    assert verdict_on(job, "rows").status == "wrong"


@pytest.mark.parametrize("name", ["gcd", "half", "sparse.mm.reduce", "equal"])
def test_other_types_of_arguments_and_results_pass(name):
    assert verdict_on(job_of(name), "stock").status == "pass"


def test_values_are_kept_only_where_they_carry_a_precondition():
    (x,), (y,), (angle,), (matrix,) = map(inputs_of, ["tanh", "log", "acos", "linalg.cholesky"])
    assert (x.grad, x.values, x.range, x.positive) == (True, None, None, False)
    assert y.positive
    assert -1 <= angle.range[0] < angle.range[1] <= 1
    assert (torch.linalg.eigvalsh(matrix.values) > 0).all()
    source, indices = inputs_of("gather")
    assert (source.values, indices.dtype, indices.values is None) == (None, "int64", False)


def test_cases_and_values_repeat_and_more_samples_only_add_cases():
    state = torch.get_rng_state()
    few, more = (cases_of("sum", samples=count) for count in (2, 5))
    assert {case.job for case in more} == {"opinfo.sum"}
    assert (len(few), len(more)) == (2, 5)
    assert {case.point for case in few} < {case.point for case in more}
    assert torch.equal(state, torch.get_rng_state())
    before = inputs_of("linalg.cholesky")[0].values
    torch.rand(1)
    assert torch.equal(before, inputs_of("linalg.cholesky")[0].values)


def test_what_cannot_be_checked_is_skipped_with_the_reason():
    assert [case.skip for case in cases_of("rand_like")] == [RANDOM]
    assert [case.skip for case in cases_of("empty")] == [UNINITIALISED]
    skips = [case.skip for case in cases_of("linalg.qr", dtypes=["bfloat16", "float32"])]
    assert skips == ["torch does not have it in bfloat16 on cpu", ""]
    assert not cases_of("nn.functional.scaled_dot_product_attention")[0].skip


def test_the_database_leaves_the_flags_of_torch_open():
    database()
    assert not torch.backends.flags_frozen()


def test_mistakes_are_named(monkeypatch):
    with pytest.raises(UsageError, match="named 'softmx'; the nearest are softmax"):
        opinfo("softmx")
    with pytest.raises(UsageError, match="samples must be at least 1"):
        opinfo("sum", samples=0)
    monkeypatch.setitem(sys.modules, "expecttest", None)
    for name in [name for name in sys.modules if name.startswith("torch.testing._internal.")]:
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(UsageError, match="needs the package expecttest"):
        database.__wrapped__()

"""The verdicts of `verify` on callables and their example arguments."""

import copy
import functools
import math
import re
import runpy
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from torch import nn, rand, randn

from benchsys import BenchsysError, Input, WeakCheckWarning, assert_correct, verify

from support import stand_in
from support.project import REPOSITORY


def trained(*shape):
    return randn(shape, requires_grad=True)


def gain(x, factor):
    """The value of x, with its gradient multiplied."""
    return x.detach() + factor * (x - x.detach())


def softmax(x, dim=-1):
    return x.softmax(dim)


def unshifted(x, dim=-1):
    return x.exp() / x.exp().sum(dim, keepdim=True)


def test_a_failure_gives_the_finding_and_a_seed_that_repeats_it():
    x = randn(3, 9)
    with pytest.raises(
        AssertionError, match=r"(?s)wrong: output: .* on large input.*seed="
    ) as error:
        assert_correct(softmax, unshifted, x, dim=0)
    seed = int(re.search(r"seed=(\d+)", str(error.value))[1])
    torch.manual_seed(5)
    assert str(verify(softmax, unshifted, x, dim=0, seed=seed)) == str(error.value)
    assert not (other := verify(softmax, unshifted, x, dim=0))
    assert other.seed != seed


@pytest.mark.parametrize("value", [1234.5, math.inf, math.nan])
def test_the_given_values_are_tried(value):
    def mine(x):
        return torch.where(x.isnan() | (x == value), 0.0, x.relu())

    assert "given input" in assert_correct(torch.relu, mine, randn(5)).tried
    assert verify(torch.relu, mine, torch.tensor([1, value])).message.endswith("on given input")


def test_what_empty_found_in_memory_is_no_promise():
    x = torch.full((6,), -1, dtype=torch.int32).view(torch.float32)
    assert verify(torch.relu, lambda x: torch.where(x > 0, x, 0), x)


def test_the_given_strides_and_aliases_are_tried():
    x = randn(4, 37)[:, :5]
    for mine in (lambda a, b: a - b + (a.stride(0) == 37), lambda a, b: a - b + a.is_set_to(b)):
        found = verify(torch.sub, mine, x, x)
        assert found.message.endswith("given input, with its own strides and aliases")
    assert verify(torch.add, lambda a, b: 2 * a, x, x).status == "wrong"
    assert verify(torch.mul, torch.mul, *[trained(3)] * 2)

    def by_columns(x):
        return x.T.view(-1).view(3, 4).T.neg()

    assert verify(torch.neg, by_columns, randn(3, 4).T, contiguous=True)


CAUSAL = torch.ones(5, 5).tril().bool()
SOUND = {
    "positive": lambda: (torch.log, lambda x: x.log2() * math.log(2), rand(8) + 0.1),
    "bounded": lambda: (torch.asin, torch.asin, 2 * rand(8) - 1),
    "definite": lambda: (*[torch.linalg.cholesky] * 2, (a := randn(4, 9)) @ a.T),
    "probabilities": lambda: (
        lambda x, p: (x[:, :1] * p).sum(-1),
        lambda x, p: x[:, 0].clone(),
        randn(3, 4),
        randn(3, 4, dtype=torch.float64).softmax(-1).float(),
    ),
    "mask": lambda: (torch.mul, lambda x, mask: x.tril(), randn(5, 5), CAUSAL),
    "float mask": lambda: (torch.mul, lambda x, mask: x.tril(), randn(5, 5), CAUSAL.float()),
    "counts": lambda: (
        lambda x, n: torch.cat([x[e - k : e] for k, e in zip(n, n.cumsum(0), strict=True)]),
        lambda x, n: x.clone(),
        randn(9),
        torch.tensor([2, 0, 3, 2, 1, 1]),
    ),
    "permutation": lambda: (
        torch.argsort,
        lambda p: torch.empty_like(p).index_copy(0, p, torch.arange(9)),
        torch.randperm(9),
    ),
    "containers": lambda: (
        *[lambda d, s, none: {"a": d["x"] * s, "b": (sum(d["xs"]), none)}] * 2,
        {"x": randn(3), "xs": [trained(3) * 2, randn(())]},
        2.0,
        None,
    ),
    "state": lambda: (*[torch.Tensor.index_copy_] * 2, randn(5), 0, torch.tensor([3, 1]), randn(2)),
    "no gradient": lambda: (torch.argmax, torch.argmax, trained(7)),
    "number": lambda: (*[lambda x: x.max().item()] * 2, randn(7)),
    "widened": lambda: (lambda x: x.float().exp(), torch.exp, randn(7).bfloat16()),
    "wide result": lambda: (*[lambda x: x.float().exp()] * 2, randn(7).bfloat16()),
    "float8": lambda: (*[lambda x: 3 * x.float()] * 2, randn(7).to(torch.float8_e4m3fn)),
    "complex": lambda: (*[lambda z: z * z] * 2, randn(4, 4, dtype=torch.complex64)),
    "declared": lambda: (*[lambda x, i: x[i]] * 2, randn(4), Input(7, indices=4)),
    "random": lambda: (lambda x, observed: 2 * x * (observed != 0), F.dropout, randn(20)),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_kernel_passes(name):
    found = verify(*SOUND[name]())
    assert found.status == "pass", found
    assert not found.blind


def test_a_positive_example_hides_no_wrong_number_and_excuses_a_refusal():
    assert "both signs" in str(found := verify(torch.relu, torch.clone, rand(9)))
    assert found.status == "wrong"
    with pytest.warns(WeakCheckWarning, match="only the range of the example"):
        assert_correct(torch.square, lambda x: x.sqrt() ** 4, rand(9))
    assert not verify(torch.square, lambda x: x.sqrt() ** 4, Input(9))


def test_random_indices_are_drawn_again():
    def mine(x, i):
        return x[i] + (i.unique().numel() < 3)

    assert not verify(lambda x, i: x[i], mine, randn(6), torch.randint(6, (20,)))


def test_tensors_among_the_keywords_are_checked_under_their_names():
    def oracle(x, *, weight, seed=0):
        return x * weight + seed

    def mine(x, *, weight, seed=0):
        return x * gain(weight, 2) + seed

    found = verify(oracle, mine, randn(4), weight=trained(4), seed=3, kwargs={"seed": 1})
    assert (found.seed, found.message.partition(":")[0]) == (3, "gradient of weight")
    with pytest.raises(BenchsysError, match="seed= is both an option"):
        verify(oracle, mine, randn(4), weight=randn(4), seed=3)


def test_the_options_of_jobs_apply():
    x = randn(4, 8)
    assert "changed its input" in verify(torch.relu, torch.relu_, x).message
    assert verify(torch.relu, torch.relu_, x, in_place=True)
    assert not verify(torch.relu, lambda x: x.relu().nan_to_num(), x, nonfinite=True)

    def rounded(x):
        return x.bfloat16().float() * 2

    assert not verify(lambda x: x * 2, rounded, x)
    assert verify(lambda x: x * 2, rounded, x, tolerance=0.01)
    assert verify(lambda x: x * 2, rounded, x, rounds={"x": "bfloat16"})


def test_a_modules_parameters_and_buffers_are_checked():
    net, x = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2)), randn(5, 3)
    linear, norm = net
    other = copy.deepcopy(net)
    other[1].momentum = 0.2
    assert verify(net, other, x, backward=False).message.startswith("input 1.running_mean")
    found = verify(net, lambda x: norm(F.linear(x, gain(linear.weight, 2), linear.bias)), x)
    assert found.message.startswith("gradient of 0.weight")


def test_uniform_weights_are_varied_or_the_pass_is_blind():
    net, x = nn.RMSNorm(4), randn(3, 4)
    with torch.no_grad():
        assert verify(net, copy.deepcopy(net), x).blind == ()
        assert not verify(net, lambda x: F.rms_norm(x, [4]) * net.weight.flip(0), x)
        with pytest.raises(AssertionError, match=r"(?s)BLIND.*use of weight"):
            assert_correct(net, lambda x: F.rms_norm(x, [4]), x, strict=True)


def test_weights_that_are_packed_on_first_use_keep_the_callers_values():
    net, packed = nn.RMSNorm(4), {}

    def mine(x):
        return F.rms_norm(x, [4]) * packed.setdefault("weight", net.weight.detach().clone())

    found = verify(net, mine, randn(3, 4), backward=False)
    assert (found.status, len(found.blind), packed["weight"].tolist()) == ("pass", 1, [1] * 4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_weights_of_closures_are_checked(dtype):
    x, w = randn(2, 3, dtype=dtype), rand(3, dtype=dtype)
    assert verify(lambda x: F.prelu(x, w), functools.partial(F.prelu, weight=w), x)
    w.requires_grad_()
    assert verify(lambda x: x * w, lambda x: x * gain(w, 2), x).message.startswith("gradient of w")


def test_gradients_are_optional_only_where_nothing_asks_for_them():
    def detached(x):
        return x.detach().sin()

    assert "has no gradient" in verify(torch.sin, detached, x := trained(4)).message
    with torch.inference_mode():
        assert verify(torch.sin, detached, x)
        assert not verify(torch.sin, lambda x: gain(x, 2).sin(), x)
        assert verify(net := nn.Linear(4, 2), net, randn(4))


def test_autocast_applies_to_the_functions_alone():
    a, b = randn(4, 8), randn(8, 4)
    with torch.autocast("cpu", torch.bfloat16):
        assert verify(torch.mm, torch.mm, a, b)
        assert not verify(torch.mm, lambda a, b: 1.1 * (a @ b), a, b)
        assert (a @ b).dtype is torch.bfloat16


def test_a_blind_pass_says_so_and_text_stays_text():
    with pytest.warns(WeakCheckWarning, match="pass, but BLIND"):
        assert "BLIND" in assert_correct(*[torch.zeros_like] * 2, randn(3))._repr_html_()

    def raises(x):
        raise ValueError("<script>\x1b[2J")

    found = verify(torch.neg, raises, randn(3))
    assert (found.status, "\x1b" in str(found)) == ("error", False)
    assert "&lt;script&gt;" in found._repr_html_()


class Growing:
    """Like the cache of a transformers model."""

    def __init__(self):
        self.keys = []

    def attend(self, x):
        self.keys.append(x)
        return torch.stack(self.keys).sum(0)


@pytest.mark.parametrize("earlier", [0, 2])
def test_every_call_gets_a_cache_object_as_it_was_given(earlier):
    cache = Growing()
    cache.keys += randn(earlier, 3)
    found = verify(*[lambda x, cache: cache.attend(x)] * 2, randn(3), cache)
    assert (found.status, found.caveats) == ("pass", ("what it stores in cache was not checked",))
    assert not verify(lambda x, c: c.attend(x), lambda x, c: 2 * c.attend(x), randn(3), cache)
    assert len(cache.keys) == earlier


def test_an_oracle_that_differentiates_is_not_taken_for_one_with_state():
    def slope(x):
        x = x.detach().requires_grad_()
        return torch.autograd.grad(x.sin().sum(), x)[0]

    assert verify(slope, torch.sin, randn(4)).status == "wrong"


def scaled(scale, power):
    net = nn.Identity()
    net.register_buffer("scale", scale)
    net.forward = lambda x: x * net.scale**power
    return net


BIAS, TABLE = torch.zeros(4), torch.arange(4).view(2, 2)
UNSEEN = {
    "elements of BIAS are equal": (lambda x: x + BIAS, torch.clone),
    "elements of scale are equal": (scaled(torch.ones(()), 1), scaled(torch.ones(()), -1)),
    "elements of at are equal": (lambda x, at: x[at], lambda x, at: x[:1], torch.tensor([0])),
    "pages only counts up": (lambda x, pages: x[pages], lambda x, p: x.view(2, 2), TABLE),
    "at only counts up": (
        lambda x, at: x * at,
        lambda x, at: x.expand(2, 4) * torch.arange(4),
        torch.arange(4).expand(2, 4),
    ),
    "the oracle gives none": (torch.no_grad()(torch.sin), lambda x: gain(x, 2).sin()),
}


@pytest.mark.parametrize("caveat", UNSEEN)
def test_a_pass_that_could_not_have_seen_the_fault_warns(caveat):
    oracle, mine, *others = UNSEEN[caveat]
    with pytest.warns(WeakCheckWarning, match=caveat):
        assert_correct(oracle, mine, trained(4), *others)


def test_telling_examples_give_no_warning():
    at, bias = torch.tensor([2, 0, 1]), randn(3)
    assert verify(*[lambda x, at: x[at] + bias] * 2, randn(4), at).caveats == ()


def test_a_gate_of_zero_is_varied():
    gate = nn.Parameter(torch.zeros(()))
    assert not verify(lambda x: x + gate * x, lambda x: x - gate * x, randn(4), backward=False)


CACHE = torch.zeros(3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.neg, torch.neg), "at least one"),
        ((torch.neg, torch.ones(3), torch.ones(3)), "something to call"),
        ((torch.mm, torch.mm, torch.ones(3)), "the oracle fails on the given arguments"),
        ((nn.LazyLinear(2), torch.neg, torch.ones(3)), "call it once first"),
        ((F.dropout, F.dropout, torch.ones(3)), "random numbers"),
        ((*[lambda x, g: x + randn(3, generator=g)] * 2, randn(3), torch.Generator()), "random"),
        ((Growing().attend, Growing().attend, torch.ones(3)), "when it is called again"),
        ((lambda x: torch.neg(x, atol=1), torch.neg, torch.ones(3)), "leave atol= and rtol= out"),
        ((lambda x: CACHE.add_(x), torch.neg, torch.ones(3)), "writes to CACHE"),
        ((torch.neg, torch.neg, torch.ones(3, device="meta")), "are on meta"),
    ],
)
def test_a_wrong_use_is_named(arguments, message):
    with pytest.raises(BenchsysError, match=message):
        verify(*arguments)
    assert not CACHE.any()


IN_A_FRESH_PROCESS = """
import sys, torch, benchsys
import torch.nn.functional as F

x = torch.randn(2, 4, requires_grad=True)
mine = lambda x: F.gelu(x).softmax(-1)
assert benchsys.assert_correct(mine, mine, x).caveats == ()
assert not {"sympy", "torch._dynamo", "pandas", "scipy", "ray", "sqlalchemy"} & sys.modules.keys()

import stand_in_device, stand_in_runtime

stand_in_runtime.context()
net, x = torch.nn.Linear(4, 2).to("stand_in"), x.detach().to("stand_in")
benchsys.assert_correct(net, lambda x: x @ net.weight.T + net.bias, x, backward=False)
assert "not on stand_in" in benchsys.verify(torch.neg, lambda x: -x.cpu(), x).message
times = benchsys.timeit({"waits": lambda: stand_in_runtime.work(0.004) or x}, seconds=0.01)
assert times.end_to_end_seconds["waits"] >= 0.004  # the call itself returns at once
"""


def test_a_fresh_process_imports_little_and_uses_a_card(tmp_path):
    env = {"PYTHONPATH": f"{REPOSITORY}:{stand_in.FOLDER}", "OMP_NUM_THREADS": "1"}
    env |= {"STAND_IN_HOME": str(tmp_path), "STAND_IN_VISIBLE": "stand-in-0"}
    subprocess.run([sys.executable, "-B", "-c", IN_A_FRESH_PROCESS], env=env, check=True)


@pytest.mark.filterwarnings("error")
def test_the_examples_in_the_docs_run(capsys):
    for name in ("first", "modules"):
        runpy.run_path(str(REPOSITORY / f"examples/library/{name}.py"))
    runpy.run_path(str(REPOSITORY / "examples/library/do_bench.py"))["after"](torch.randn(64))
    assert re.match(r"wrong: .* on large input.*stock.*Name: mine", capsys.readouterr().out, re.S)


def test_the_bug_in_the_docs_passes_assert_close_and_fails_assert_correct():
    tests = runpy.run_path(str(REPOSITORY / "examples/library/assert_close.py"))
    tests["test_before"]()
    with pytest.raises(AssertionError, match="wrong: "):
        tests["test_after"]()

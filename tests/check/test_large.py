"""Points beyond the work budget get every kind of input, and local defects are still found."""

import pytest
import torch
import torch.nn.functional as F

from benchsys import Input
from benchsys.check import axes, large, plan, probes, survey
from benchsys.check.candidate import Candidate
from benchsys.check.checker import Checker
from benchsys.check.problem import Problem

from support.checking import in_float32, verdict

GATED = [Input(24, 64), Input(400, 64), Input(400, 64)]


@pytest.fixture(autouse=True, params=["kept", "recomputed"])
def lowered_limits(request, monkeypatch):
    torch.set_num_threads(1)
    for name in ("SMALL_LIMIT", "STORED_LIMIT", "LAYOUT_LIMIT"):
        monkeypatch.setattr(large, name, 100)
    monkeypatch.setattr(axes, "PIECE_WORK", 1)
    monkeypatch.setattr(axes, "SHARED_WORK_FACTOR", 0.25)
    monkeypatch.setattr(probes, "MANY_VALUES", 20_000)
    if request.param == "recomputed":
        monkeypatch.setattr(survey, "KEPT_BYTES", 0)


def leaf(*shape):
    return Input(*shape, grad=True)


def gated(x, gate, up):
    return F.silu(x @ gate.T) * (x @ up.T)


def mlp(x, gate, up, down):
    return gated(x, gate, up) @ down.T


def attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


def standardised(x):
    return (x - x.mean()) / x.std()


def by_position(x):
    return x * (1 + (torch.arange(len(x)) > 90))[:, None]


def late_rows_zeroed(x):
    y = x * 3
    y[90:] = 0
    return y


def spoilt(function, where, factor=1.5, when=lambda *inputs: True):
    def candidate(*inputs):
        y = function(*inputs).clone()
        if when(*inputs):
            y[where] *= factor
        return y

    return candidate


def checked(oracle, candidate, inputs, dtype=torch.float32):
    references = large.references_for(Problem(oracle, tuple(inputs), dtype), {})
    checker = Checker(references, Candidate(candidate))
    return checker.run(), checker


SHAPES = {
    "gated": (gated, GATED, {1: 0, 2: 0}),
    "mlp": (mlp, [*GATED, Input(64, 400)], {1: 0, 2: 0, 3: 1}),
    "linear": (F.linear, [leaf(8, 64), leaf(400, 64), leaf(400)], {1: 0, 2: 0}),
    "other layout": (torch.mm, [Input(8, 64), Input(64, 400)], {1: 1}),
    "softmax": (lambda x: x.softmax(0), [leaf(100, 300)], {0: 1}),
    "attention": (attention, [Input(1, 8, 40, 16), *[Input(1, 4, 40, 16)] * 2], {0: 1, 1: 1, 2: 1}),
    "embedding": (F.embedding, [Input(3, 9, indices=50), Input(50, 600)], {1: 1}),
    "convolution": (F.conv2d, [Input(40, 3, 12, 12), leaf(5, 3, 3, 3)], {0: 0}),
    "in place": (lambda x, w: x @ w.mul_(2).T, [Input(300, 64), Input(8, 64)], {0: 1, 1: 1}),
    "mean loss": (F.cross_entropy, [leaf(90, 200), Input(90, indices=200)], {0: 0, 1: 0}),
    "no axis": (standardised, [Input(100, 200)], {}),
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_sound_kernel_passes_on_every_kind_and_a_wrong_last_element_does_not(name):
    oracle, inputs, cut = SHAPES[name]

    found, checker = checked(oracle, oracle, inputs)
    assert found.status == "pass", found
    left_out = set(probes.KINDS) - {step.kind for step in checker.tried}
    assert left_out == ({"offset"} if name == "attention" else set())  # no digit would be right
    assert checker.references._cache["pieces"].inputs == cut

    def wrong(*tensors):
        y = oracle(*tensors)
        return y * (1 + (torch.arange(y.numel()) == y.numel() - 1).view(y.shape))

    assert Checker(checker.references, Candidate(wrong)).run().status == "wrong"


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "where", [(slice(8, 12), slice(200, 204)), (13,), (slice(None), 217), (-1, -1)], ids=str
)
def test_a_local_defect_is_found_even_if_only_one_kind_shows_it(where, seed):
    def only_positive(x, gate, up):
        return 0 <= x.min() < 0.1

    wrong = spoilt(in_float32(gated), where, when=only_positive)
    found = verdict(gated, wrong, GATED, "bfloat16", seed=seed)
    assert (found.status, found.step[0]) == ("wrong", "positive")


def test_the_notes_and_the_message_say_what_was_sampled_and_where():
    found = verdict(gated, spoilt(gated, (5, 217), 3.0), GATED)
    assert "worst at [5,217]" in found.message
    assert "worst of 400 slices" in found.message
    assert "σ was simulated only for the slices with the largest errors" in found.notes[0]
    assert found.notes[1:] == ["not tried at this size: other layouts, frozen inputs, other orders"]


def test_a_gradient_that_sums_over_the_pieces_is_judged():
    def wrong(x, w, b):
        factor = 1 + 0.01 * (torch.arange(x.numel()) == 77).view(x.shape)
        return F.linear(x.detach() + (x - x.detach()) * factor, w, b)

    found = verdict(F.linear, wrong, SHAPES["linear"][1])
    assert found.status == "wrong"
    assert "gradient of input 0: 1 of 512 elements are off; worst at [1,13]" in found.message


def test_an_imprecise_sum_is_not_simulated_whole_for_every_kind(monkeypatch):
    monkeypatch.setattr(axes, "PIECE_WORK", 1000)

    def a_little_off(x):
        gain = 1.04 if 0 <= x.min() < 0.1 else 0.96 if x.max() <= 0 else 1
        return (x.float().sum() * gain).to(x.dtype)

    looks, second_look = [], large.second_look
    monkeypatch.setattr(large, "second_look", lambda *a: looks.append(a[1].kind) or second_look(*a))
    found = verdict(lambda x: x.sum(), a_little_off, [Input(2000, 2)], "bfloat16")
    assert found.status == "imprecise"
    assert looks == ["positive"]  # though it is as far off on negative input


def test_a_result_without_rounding_must_be_exact():
    def wrong(x):
        y = x.relu()
        y[50, 7] = y[50, 7].nextafter(torch.tensor(9.0))
        return y

    assert "worst at [50,7]" in verdict(torch.relu, wrong, [Input(300, 100)]).message


@pytest.mark.parametrize("oracle", [by_position, late_rows_zeroed])
def test_an_oracle_that_treats_late_rows_in_another_way_is_not_cut_into_rows(oracle, monkeypatch):
    monkeypatch.setattr(axes, "_TRIAL_WORK", 1)
    found, checker = checked(oracle, oracle, [Input(100, 2)])
    assert found.status == "pass"
    assert checker.references._cache["pieces"].length != 100


def clipped_by_norm(x):
    return x * (120 / x.norm()).clamp(max=1)


def clipped_in_python(x):
    return x * min(1, 120 / float(x.norm()))


def rescaled_if_large(x):
    return x * (127 / x.abs().max()) if x.abs().max() > 127 else x * 1


def rows_clipped_in_a_loop(x):
    scale = (120 / x.norm()).clamp(max=1)
    return torch.stack([row * scale for row in x])


@pytest.mark.parametrize(
    "oracle", [clipped_by_norm, clipped_in_python, rescaled_if_large, rows_clipped_in_a_loop]
)
def test_a_statistic_that_acts_only_on_the_whole_or_on_large_input_is_honoured(oracle, monkeypatch):
    monkeypatch.setattr(axes, "_TRIAL_WORK", 1)
    found, checker = checked(oracle, oracle, [Input(40, 600)])
    assert found.status == "pass", found
    assert Checker(checker.references, Candidate(torch.clone)).run().status == "wrong"


@pytest.mark.parametrize(
    "oracle",
    [
        lambda x, y: F.cross_entropy(x, y, ignore_index=0),
        lambda x, y: F.cross_entropy(x, y.masked_fill(y == 0, -100)),
        lambda x, y: (F.cross_entropy(x, y, reduction="none") * (y > 0)).sum() / (y > 0).sum(),
        lambda x, y: (x.square().sum() + 0 * y.sum()).clamp(max=4000),
    ],
)
def test_a_total_that_the_pieces_do_not_add_up_to_is_computed_whole(oracle, monkeypatch):
    monkeypatch.setattr(axes, "_TRIAL_WORK", 1)
    found, checker = checked(oracle, oracle, [Input(90, 60), Input(90, indices=60)])
    assert (found.status, checker.references._cache["pieces"].inputs) == ("pass", {}), found


def test_overflow_scales_an_input_down():
    found = verdict(torch.exp, torch.exp, [Input(300, 100)], "float16")
    assert found.status == "pass"
    assert any(note.startswith("large input scaled") for note in found.notes)


def test_kinds_beyond_the_budget_are_screened_and_normal_input_is_judged_whole(monkeypatch):
    monkeypatch.setattr(large, "STORED_LIMIT", 1 << 30)
    monkeypatch.setattr(large, "LAYOUT_LIMIT", 1 << 30)
    monkeypatch.setattr(plan, "WORK_BUDGET", 10_000_000)
    found, checker = checked(gated, gated, GATED)
    assert found.status == "pass"
    assert checker.references.plan.screened == list(probes.KINDS[1:])
    assert {"transposed", "strided"} <= {step.how for step in checker.tried}
    assert not checker.references.suits()


def test_after_timing_an_output_that_has_passed_needs_no_oracle_and_another_is_judged():
    calls = []

    def oracle(x, gate, up):
        calls.append(1)
        return gated(x, gate, up)

    references = checked(oracle, gated, GATED)[1].references
    probe = references.probe("normal")
    calls.clear()
    y = gated(*probe.inputs)
    assert references.judge(probe, {"output": y}, False, briefly=True).status == "pass"
    assert not calls
    y[-1, -1] += 100
    assert references.judge(probe, {"output": y}, False, briefly=True).status == "wrong"


@pytest.mark.parametrize("kind", probes.KINDS)
def test_large_inputs_repeat_with_the_seed_and_resemble_small_ones(kind, monkeypatch):
    problem = Problem(torch.tanh, (Input(600, 500),))
    (x,), (again,) = (probes.draw(problem, kind).inputs for _ in range(2))
    monkeypatch.setattr(probes, "MANY_VALUES", 1 << 30)
    (usual,) = probes.draw(problem, kind).inputs
    assert torch.equal(x, again)
    assert len(x.unique(dim=0)) == len(usual.unique(dim=0))
    assert abs(x.std() / usual.std() - 1) < 0.03
    assert abs(x.mean() - usual.mean()) < 0.02 * usual.std()
    assert abs(x.count_nonzero() / usual.count_nonzero() - 1) < 0.05

"""What is made of two profiles. They are made up here, so that no real time decides a test."""

import random
from collections import Counter

import pytest

from benchsys.measure.profile import KERNEL, OPERATOR, PYTHON, Entry, Key, Line
from benchsys.pipeline.explaining import Side, alone, explain
from benchsys.pipeline.profile_usage import Profile
from benchsys.spec.compilation import Compilation, Event

MS = 1e-3


def op(name, ms, shapes="[8, 8]", calls=1, at=(1, "f(x)"), kind=OPERATOR, **more):
    line = Line("ops.py", at[0], "f", at[1])
    lines = {"line_seconds": {line: ms * MS}, "line_calls": Counter({line: calls})}
    return Key(kind, name, shapes), Entry(ms * MS, calls, sampled=kind == PYTHON, **lines, **more)


def python(name, ms, **more):
    return op(name, ms, "ops.py", kind=PYTHON, **more)


def side(*entries, noise=lambda key: 1.0, takes=20, seconds=None, **more):
    def take():
        return {
            key: Entry(e.seconds * noise(key), e.calls * (not e.sampled), e.sampled)
            for key, e in entries
        }

    total = seconds or sum(entry.seconds for _, entry in entries)
    return Side(Profile(total, dict(entries), [take() for _ in range(takes)]), **more)


def explained(base, head):
    return explain(base, head, head.profile.seconds - base.profile.seconds)


def names(found):
    return [cause.name for cause in found.causes]


@pytest.mark.parametrize("takes", [0, 1, 3, 8, 40])
def test_noise_on_a_large_operator_does_not_outrank_a_small_new_one(takes):
    firsts = Counter()
    for seed in range(50):
        rng = random.Random(seed)

        def noisy(bias, rng=rng):
            return lambda key: bias * (1 + rng.expovariate(30) + (rng.random() < 0.05 * takes**0.5))

        product = op("aten::matmul", 100)
        base = side(product, noise=noisy(1), takes=takes)
        head = side(product, op("aten::sort", 4), noise=noisy(rng.uniform(1, 1.1)), takes=takes)
        firsts[names(explained(base, head))[0]] += 1
    assert firsts["aten::sort"] >= (46 if takes < 4 else 50), firsts


def test_the_same_work_in_more_time_is_a_cause():
    found = explained(
        side(op("aten::mm", 10), op("a::b", 1)), side(op("aten::mm", 11), op("a::b", 1))
    )
    assert (names(found), found.explained) == (["aten::mm"], True)
    assert found.causes[0].growth == pytest.approx(1 * MS)


def test_no_cause_takes_many_times_as_long_as_its_whole_call():
    base = side(python("words", 13), takes=0, seconds=0.2 * MS)
    head = side(python("words", 18), takes=0, seconds=5 * MS)
    (cause,) = explained(base, head).causes
    assert (cause.base_seconds, cause.head_seconds) == pytest.approx((0.2 * MS, 5 * MS))


def test_a_profile_that_shows_too_little_says_so():
    base = side(op("aten::mm", 10))
    nothing = explain(base, base, 2 * MS)
    assert (nothing.explained, nothing.causes) == (False, ())
    assert "does not explain" in nothing.notes[0]
    little = explain(base, side(op("aten::mm", 10), op("aten::neg", 0.4)), 2 * MS)
    assert (little.explained, names(little)) == (False, ["aten::neg"])
    assert "20%" in little.notes[0]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (op("aten::linear", 50, inner={"aten::addmm": 1}), op("aten::mm", 50, "[4, 16]")),
        (op("cpp_fused_add", 50, ""), op("cpp_fused_add_view", 50, "")),
        (python("work", 50), python("renamed", 50)),
    ],
)
def test_what_is_only_renamed_is_no_cause(old, new):
    assert names(explained(side(old), side(new, op("aten::sort", 3)))) == ["aten::sort"]


def test_a_new_small_call_is_found_among_large_ones_of_its_name_though_lines_moved():
    base = side(op("aten::mm", 100, "[99, 99]", at=(3, "a @ b")))
    head = side(
        op("aten::mm", 104, "[99, 99]", at=(9, "a @ b")), op("aten::mm", 9, at=(3, "c @ c"))
    )
    (cause,) = explain(base, head, 9 * MS).causes
    assert (cause.base_calls, cause.head_calls, cause.shapes) == (1, 2, "[8, 8]")
    assert (cause.line, cause.code, cause.growth) == ("ops.py:3", "c @ c", pytest.approx(9 * MS))


def test_the_profilers_overhead_is_no_cause():
    """A thousand views cost 0.2 ms, and recording them 3 ms."""
    views = op("aten::view", 0.1, calls=1000), python("f", 3.2, recorded=1000)
    head = side(op("aten::mm", 5), *views, op("aten::sort", 1), seconds=6.3 * MS)
    assert names(explained(side(op("aten::mm", 5), python("f", 0.1)), head))[0] == "aten::sort"


def test_shapes_that_vary_with_the_data_are_taken_together():
    base, head = side(op("aten::index", 1)), side(op("aten::index", 3))
    for own in (base, head):
        for rows, take in enumerate(own.profile.takes):
            take[Key(OPERATOR, "aten::index", f"[{rows}]")] = take.popitem()[1]
    (cause,) = explained(base, head).causes
    assert (cause.growth, cause.shapes) == (pytest.approx(2 * MS), "of varying shapes")


def test_on_a_card_the_host_is_listed_only_if_the_kernels_are_not_enough():
    base = side(op("gemm", 1, kind=KERNEL), python("f", 1))
    head = side(op("gemm", 2, kind=KERNEL), python("f", 4))
    assert names(explain(base, head, 1 * MS)) == ["gemm"]
    assert names(explain(base, head, 4 * MS)) == ["f", "gemm"]


ATTENTION = "aten::scaled_dot_product_attention"
BREAK = Event("ops.py:4", "print(x)", "a builtin")


@pytest.mark.parametrize(
    ("base", "head", "note"),
    [
        (
            side(op(ATTENTION, 1, inner={"aten::_scaled_dot_product_flash_attention_for_cpu": 1})),
            side(op(ATTENTION, 3, inner={"aten::_scaled_dot_product_attention_math": 1})),
            f"the back end of {ATTENTION} changed from flash attention to math attention "
            "at ops.py:1",
        ),
        (
            side(op("aten::mm", 1), ran=["onednn:matmul:brg"]),
            side(op("aten::mm", 3), ran=["aten::mm"]),
            "a back end changed from oneDNN to native: onednn:matmul:brg no longer runs",
        ),
        (
            side(op("aten::mm", 9)),
            side(op("aten::mm", 9), op("aten::to", 1, copies={"float32 to float64": 0.9 * MS})),
            "new cast from float32 to float64 in aten::to of [8, 8] at ops.py:1",
        ),
        (
            side(op("aten::add", 1)),
            side(op("aten::add", 3, calls=64)),
            "64 operator calls in place of 1, as from a Python loop at ops.py:1",
        ),
        (
            side(op("aten::add", 1), compilation=Compilation({"graph_breaks": ()}, 1)),
            side(op("aten::add", 3), compilation=Compilation({"graph_breaks": (BREAK,)}, 2)),
            "new graph break at ops.py:4 (print(x)): a builtin",
        ),
    ],
)
def test_notes(base, head, note):
    assert explained(base, head).notes == (note,)


def test_the_copies_within_a_new_sort_are_not_called_new_copies():
    head = side(op("aten::mm", 9), op("aten::sort", 1, copies={"": 0.2 * MS}))
    assert explained(side(op("aten::mm", 9)), head).notes == ()


def test_one_case_alone_lists_its_largest_times():
    found = alone(side(op("aten::add", 1), op("aten::mm", 5), python("f", 2)).profile)
    assert names(found) == ["aten::mm", "f", "aten::add"]

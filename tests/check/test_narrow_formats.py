"""float8 tensors, packed weights, and implementations that round an input."""

import pytest
import torch

from benchsys import Format, Input
from benchsys.check import large
from benchsys.errors import UsageError

from support.checking import verdict

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2


@pytest.mark.parametrize("narrow", [E4M3, E5M2])
def test_float8_inputs_with_scales_for_their_rows(narrow):
    def oracle(a, b, row, column):
        return a.float() * row @ (b * column).T

    def kernel(a, b, row, column):
        return (a.float() @ b.float().T * row * column.T).bfloat16()

    scales = Input(8, 1, dtype="float32", positive=True)
    job = [*[Input(8, 32, dtype=narrow)] * 2, scales, scales], "bfloat16"
    found = verdict(oracle, kernel, *job)
    assert (found.status, found.caveats) == ("pass", ()), found.message
    assert verdict(oracle, lambda a, b, r, c: kernel(a, b, c, r), *job).status == "wrong"


def quantise(x, to_grid=lambda y: y, top=448):
    scale = x.float().abs().amax(-1, keepdim=True).clamp_min(1e-6) / top
    return to_grid(x.float() * (1 / scale)).clamp(-448, 448).to(E4M3), scale


def truncated(y):
    return (y.contiguous().view(torch.int32) & ~0xFFFFF).view(torch.float32)


@pytest.mark.parametrize("out_dtypes", ["float32", ["float8_e4m3fn", "float32"]])
def test_a_float8_output_must_be_the_nearest_value(out_dtypes):
    def oracle(x):
        scale = x.float().abs().amax(-1, keepdim=True).clamp_min(1e-6) / 448
        return (x.float() / scale).clamp(-448, 448).to(E4M3), scale

    def status(kernel):
        return verdict(oracle, kernel, [Input(16, 128)], "bfloat16", out_dtypes=out_dtypes).status

    assert [status(quantise), status(lambda x: quantise(x, truncated))] == ["pass", "wrong"]


def test_a_float8_case_rounds_the_oracle_s_output():
    def kernel(factor):
        return lambda x, y: ((x.float() + y.float()) * factor).to(x.dtype)

    job = [Input(8, 64)] * 2, "float8_e4m3fn"
    found = verdict(lambda x, y: (x + y) * 0.3, kernel(0.3), *job)
    assert (found.status, found.blind) == ("pass", ()), found.message
    assert verdict(lambda x, y: (x + y) * 0.3, kernel(0.31), *job).status == "wrong"


def test_a_float8_cache_is_state():
    def store(scale):
        def write(key, cache):
            cache[2:6] = (key.float() / scale).clamp(-448, 448).to(cache.dtype)

        return write

    inputs = [Input(4, 16), Input(8, 16, dtype=E4M3)]
    assert verdict(store(0.3), store(0.3), inputs, "bfloat16").status == "pass"
    assert "input cache" in verdict(store(0.3), store(0.33), inputs, "bfloat16").message


def test_every_bit_of_a_packed_weight_is_tried():
    def linear(signed):
        def kernel(x, packed):
            high = (packed.view(torch.int8) if signed else packed) >> 4
            return x @ (torch.cat([packed & 15, high], -1).to(x.dtype) - 8).T

        return kernel

    inputs = [Input(4, 32), Input(8, 16, dtype="uint8")]
    assert verdict(linear(False), linear(False), inputs, "bfloat16").status == "pass"
    assert verdict(linear(False), linear(True), inputs, "bfloat16").status == "wrong"


def lossy(top, to_grid, group, misplace=lambda scale: scale):
    def kernel(x, w):
        groups = w.float().reshape(len(w), -1, group)
        scale = (groups.abs().amax(-1, keepdim=True) / top).clamp_min(1e-7)
        return x @ (to_grid(groups / scale) * misplace(scale)).flatten(1).T.to(x.dtype)

    return kernel


LINEAR = [Input(8, 128), Input(24, 128)]
FORMATS = {
    Format("int8", "row"): (127, torch.round, 128),
    Format("int4", 32): (7, torch.round, 32),
    Format(E4M3, "row"): (448, lambda y: y.to(E4M3).float(), 128),
}


def linear(x, w):
    return x @ w.T


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("narrow", FORMATS, ids=str)
def test_a_lossy_kernel_is_judged_by_the_format_that_it_declares(narrow, dtype):
    declared, sound = {"rounds": {"w": narrow}}, lossy(*FORMATS[narrow])
    found = verdict(linear, sound, LINEAR, dtype, declared)
    assert (found.status, found.blind) == ("pass", ()), found.message
    assert dtype == "bfloat16" or verdict(linear, sound, LINEAR, dtype).status == "wrong"
    misplaced = lossy(*FORMATS[narrow], lambda scale: scale.roll(1, 0))
    assert verdict(linear, misplaced, LINEAR, dtype, declared).status == "wrong"


def test_a_coarser_format_than_the_declared_one_is_found():
    declared = {"rounds": {"w": Format("int8", "row")}}
    assert verdict(linear, lossy(31, torch.round, 128), LINEAR, impl=declared).status == "wrong"


def test_a_screened_point_keeps_the_scale_of_the_whole_tensor(monkeypatch):
    monkeypatch.setattr(large, "SMALL_LIMIT", 100)
    monkeypatch.setattr(large, "STORED_LIMIT", 100)
    monkeypatch.setattr("benchsys.check.axes.PIECE_WORK", 1)

    def kernel(x, w):
        scale = w.abs().max() / 127
        return x @ ((w / scale).round() * scale).T

    found = verdict(linear, kernel, [Input(4, 32), Input(200, 32)], impl={"rounds": {"w": "int8"}})
    assert found.status == "pass", found.message


@pytest.mark.parametrize(
    ("rounds", "words"),
    [
        ({"weight": "int8"}, "the inputs are x, w"),
        ({"w": "int9"}, "unknown format"),
        ("int8", "dict"),
    ],
)
def test_a_bad_declaration_is_explained(rounds, words):
    with pytest.raises(UsageError, match=words):
        verdict(linear, linear, LINEAR, impl={"rounds": rounds})

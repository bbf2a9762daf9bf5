"""Quantised linear layers, at the shape of the projection of the keys."""

import torch
from torch import Tensor

from benchsys import Format, Input, kernel

from ._llm import DTYPES, LLAMA, Config, bfloat16_on_cuda, compiled_on_both, on_both, stock, suite

GROUP = 32  # the int4 weights that share a scale and an offset


def outward(model: Config) -> int:
    return model.kv_heads * model.head_dim


@kernel(
    inputs=lambda model, tokens: [Input(tokens, model.hidden), Input(outward(model), model.hidden)],
    suites=suite(LLAMA, tokens=8),
    dtypes=DTYPES,
)
def int8_linear(x: Tensor, weight: Tensor) -> Tensor:
    """The implementations quantise the weight, with a scale for each row."""
    return x @ weight.T


def to_int8(x: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
    """In bfloat16 the fused operator crashes on an x that is not aligned (docs/defects.md)."""
    scales = weight.abs().amax(-1).clamp_min(1e-8) / 127
    codes = (weight.float() / scales[:, None]).round().clamp(-127, 127).to(torch.int8)
    return x.clone(memory_format=torch.contiguous_format), codes.contiguous(), scales


stock(
    int8_linear,
    lambda x, codes, scales: x @ codes.to(x.dtype).T * scales,
    # On CUDA the operator may return float32.
    lambda x, codes, scales: torch._weight_int8pack_mm(x, codes, scales).to(x.dtype),
    setup=to_int8,
    rounds={"weight": Format("int8", scale="row")},
)


def unpack(packed: Tensor) -> Tensor:
    """A byte holds two codes, the first in its high half."""
    return torch.stack([packed >> 4, packed & 15], -1).flatten(1)


@kernel(
    inputs=lambda model, tokens: [
        Input(tokens, model.hidden),
        Input(outward(model), model.hidden // 2, dtype="uint8"),
        Input(outward(model), model.hidden // GROUP, positive=True),
        Input(outward(model), model.hidden // GROUP),
    ],
    suites=suite(LLAMA, tokens=8),
    dtypes=DTYPES,
)
def int4_linear(x: Tensor, packed: Tensor, scales: Tensor, offsets: Tensor) -> Tensor:
    codes = unpack(packed).reshape(*scales.shape, GROUP).to(x.dtype) - 8
    return x @ (codes * scales[..., None] + offsets[..., None]).flatten(1).T


def to_tiles(x: Tensor, packed: Tensor, scales: Tensor, offsets: Tensor) -> tuple[Tensor, ...]:
    """Each device's operator has a layout of its own."""
    if x.is_cuda:
        tiles = torch._convert_weight_to_int4pack(packed.contiguous(), 8)
    else:
        tiles = torch._convert_weight_to_int4pack_for_cpu(unpack(packed).int().contiguous(), 1)
    return x.contiguous(), tiles, torch.stack([scales.T, offsets.T], -1).contiguous()


def fused_int4(x: Tensor, tiles: Tensor, groups: Tensor) -> Tensor:
    product = torch._weight_int4pack_mm if x.is_cuda else torch._weight_int4pack_mm_for_cpu
    return product(x, tiles, GROUP, groups)


on_both(int4_linear, "eager", int4_linear.oracle)
on_both(int4_linear, "fused", fused_int4, setup=to_tiles, supports=bfloat16_on_cuda((8, 0)))
compiled_on_both(int4_linear, int4_linear.oracle)


@kernel(
    inputs=lambda model, tokens: [
        Input(tokens, model.hidden, dtype="float8_e4m3fn"),
        Input(outward(model), model.hidden, dtype="float8_e4m3fn"),
        *[Input(1, positive=True, dtype="float32")] * 2,
        Input(outward(model)),
    ],
    suites=suite(LLAMA, tokens=1),  # on the CPU, oneDNN may take its slow reference kernel
    dtypes=DTYPES,
)
def float8_linear(x: Tensor, w: Tensor, x_scale: Tensor, w_scale: Tensor, bias: Tensor) -> Tensor:
    return (x.float() @ w.float().T * (x_scale * w_scale) + bias).to(bias.dtype)


def fused_float8(x: Tensor, w: Tensor, x_scale: Tensor, w_scale: Tensor, bias: Tensor) -> Tensor:
    return torch._scaled_mm(x, w.T, x_scale, w_scale, bias, out_dtype=bias.dtype)


on_both(float8_linear, "eager", float8_linear.oracle)
on_both(float8_linear, "fused", fused_float8, supports=bfloat16_on_cuda((8, 9)), contiguous=True)
compiled_on_both(float8_linear, float8_linear.oracle)

"""Liger's Triton kernels, run on a CPU by Triton's interpreter.

    pip install --no-deps liger-kernel triton
    benchsys check examples/libraries/liger.py

Each oracle is the PyTorch code that the kernel replaces. An implementation declares only what Liger
documents. There is no bfloat16, because the interpreter does arithmetic on its bits as integers.
"""

import importlib.util
import os
from functools import partial

import torch
import torch.nn.functional as F
from benchsys import Input, kernel

os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this when a kernel is defined


def complete_interpreter():
    """Supply what compiled kernels have and interpreted ones lack: libdevice and typed floats."""
    import numpy as np
    import triton.language as tl
    from triton.language.extra import libdevice
    from triton.runtime import interpreter

    def tensor(values, like):
        return tl.tensor(interpreter.TensorHandle(values, like.scalar), like)

    def argument(value, convert=interpreter._implicit_cvt):
        if isinstance(value, float):
            return tensor(np.array([value], np.float32), tl.float32)
        return convert(value)

    libdevice.rsqrt = lambda x: tensor(1 / np.sqrt(x.handle.data), x.type)
    libdevice.tanh = lambda x: tensor(np.tanh(x.handle.data), x.type)
    interpreter._implicit_cvt = argument


if importlib.util.find_spec("triton") and importlib.util.find_spec("liger_kernel"):
    complete_interpreter()
    from liger_kernel.transformers import functional as liger

job = partial(kernel, dtypes=["float32", "float16"], requires=["triton", "liger_kernel"])

ROWS, COLS, EPS = 6, 72, 1e-6
ROW_BATCH = Input(ROWS, COLS, grad=True)
WEIGHT = Input(COLS, grad=True)

# Norms. By default the backward pass of an RMS norm stores its result in the incoming gradient.


@job(inputs=[ROW_BATCH, WEIGHT], grid={"style": ["llama", "gemma"]})
def rms_norm(x, weight, *, style):
    normed = x.float() * torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + EPS)
    if style == "llama":
        return weight * normed.to(x.dtype)
    return (normed * (1 + weight.float())).to(x.dtype)


@rms_norm.impl("liger", overwrites_gradient=True)
def liger_rms_norm(x, weight, *, style):
    return liger.liger_rms_norm(x, weight, EPS, float(style == "gemma"), style)


@rms_norm.impl("liger_out_of_place")
def liger_rms_norm_out_of_place(x, weight, *, style):
    return liger.liger_rms_norm(x, weight, EPS, float(style == "gemma"), style, in_place=False)


@job(inputs=[ROW_BATCH, ROW_BATCH, WEIGHT])
def add_rms_norm(x, residual, weight):
    total = x + residual
    normed = total.float() * torch.rsqrt(total.float().pow(2).mean(-1, keepdim=True) + EPS)
    return weight * normed.to(x.dtype), total


@add_rms_norm.impl("liger", overwrites_gradient=True)
def liger_add_rms_norm(x, residual, weight):
    return liger.liger_fused_add_rms_norm(x, residual, weight, EPS)


@job(inputs=[ROW_BATCH, WEIGHT, WEIGHT])
def layer_norm(x, weight, bias):
    return F.layer_norm(x, (COLS,), weight, bias, EPS)


layer_norm.impl("liger")(lambda x, weight, bias: liger.liger_layer_norm(x, weight, bias, EPS))


@job(inputs=[Input(2, 6, 20, grad=True), Input(6, grad=True), Input(6, grad=True)])
def group_norm(x, weight, bias):
    return F.group_norm(x, 2, weight, bias, EPS)


group_norm.impl("liger")(lambda x, weight, bias: liger.liger_group_norm(x, weight, bias, 6, 2, EPS))

# Activations. The gated ones store their gradients in their inputs.


@job(inputs=[ROW_BATCH, ROW_BATCH])
def swiglu(gate, up):
    return F.silu(gate) * up


swiglu.impl("liger", in_place=True)(lambda gate, up: liger.liger_swiglu(gate, up))


@job(inputs=[ROW_BATCH, ROW_BATCH])
def geglu(gate, up):
    return F.gelu(gate, approximate="tanh") * up


geglu.impl("liger", in_place=True)(lambda gate, up: liger.liger_geglu(gate, up))


@job(inputs=[ROW_BATCH])
def relu_squared(x):
    return F.relu(x).square()


relu_squared.impl("liger")(lambda x: liger.liger_relu_squared(x))


@job(inputs=[ROW_BATCH])
def softmax(x):
    return x.softmax(-1)


softmax.impl("liger")(lambda x: liger.liger_softmax(x))

# Rotary embeddings, which work in place in both passes

ANGLES = torch.outer(torch.arange(3.0), 100 ** -(torch.arange(8) / 8)).repeat(1, 1, 2)


@job(
    inputs=[
        Input(2, 4, 3, 16, grad=True),
        Input(2, 2, 3, 16, grad=True),
        Input(values=ANGLES.cos()),
        Input(values=ANGLES.sin()),
    ]
)
def rope(q, k, cos, sin):
    def rotate(x):
        first, second = x.chunk(2, -1)
        return x * cos[:, None] + torch.cat([-second, first], -1) * sin[:, None]

    return rotate(q), rotate(k)


@rope.impl("liger", in_place=["q", "k"], overwrites_gradient=True)
def liger_rope(q, k, cos, sin):
    return liger.liger_rope(q, k, cos, sin)


# Losses

TARGET = Input(values=[3, COLS - 1, -100, 0, 17, 17])
LOSSES = [
    {"reduction": "mean", "smoothing": 0.0, "softcap": None},
    {"reduction": "sum", "smoothing": 0.1, "softcap": 30.0},
]


def loss(logits, target, reduction, smoothing, softcap):
    if softcap:
        logits = softcap * torch.tanh(logits / softcap)
    return F.cross_entropy(logits, target, reduction=reduction, label_smoothing=smoothing)


@job(
    inputs=[ROW_BATCH, TARGET],
    grid=[*LOSSES, {"reduction": "none", "smoothing": 0.0, "softcap": None}],
)
def cross_entropy(logits, target, *, reduction, smoothing, softcap):
    return loss(logits, target, reduction, smoothing, softcap)


@cross_entropy.impl("liger", in_place=["logits"])  # it stores the gradient in the logits
def liger_cross_entropy(logits, target, *, reduction, smoothing, softcap):
    return liger.liger_cross_entropy(
        logits, target, reduction=reduction, label_smoothing=smoothing, softcap=softcap
    )


@job(
    inputs=[Input(ROWS, 16, grad=True), Input(COLS, 16, grad=True), TARGET, WEIGHT],
    grid=LOSSES,
    out_dtypes="float32",
)
def linear_cross_entropy(x, weight, target, bias, *, reduction, smoothing, softcap):
    return loss(F.linear(x, weight, bias).float(), target, reduction, smoothing, softcap)


@linear_cross_entropy.impl("liger")
def liger_linear_cross_entropy(x, weight, target, bias, *, reduction, smoothing, softcap):
    return liger.liger_fused_linear_cross_entropy(
        x, weight, target, bias, reduction=reduction, label_smoothing=smoothing, softcap=softcap
    )


def log_probabilities(shape, generator):
    return torch.randn(shape, generator=generator).log_softmax(-1)


def probabilities(shape, generator):
    return log_probabilities(shape, generator).exp()


STUDENT = Input(ROWS, COLS, make=log_probabilities, grad=True)


@job(inputs=[STUDENT, Input(ROWS, COLS, make=probabilities)], out_dtypes="float32")
def kl_div(student, teacher):
    return F.kl_div(student, teacher, reduction="batchmean")


@kl_div.impl("liger")
def liger_kl_div(student, teacher):
    return liger.liger_kl_div(student, teacher, reduction="batchmean")


@job(inputs=[STUDENT, Input(ROWS, COLS, make=log_probabilities)], grid={"beta": [0.3]})
def jsd(student, teacher, *, beta):
    p, q = teacher.exp(), student.exp()
    mixture = (beta * p + (1 - beta) * q).log()
    return (beta * p * (teacher - mixture) + (1 - beta) * q * (student - mixture)).sum() / ROWS


jsd.impl("liger")(lambda student, teacher, beta: liger.liger_jsd(student, teacher, beta=beta))

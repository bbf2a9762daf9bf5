"""Matrix products and convolutions."""

import torch
import torch.nn.functional as F

from benchsys import Input, kernel


def partial_products(a, b, size):
    return [x @ y for x, y in zip(a.split(size, 1), b.split(size), strict=True)]


@kernel(inputs=[Input(20, 260), Input(260, 24)])
def matmul(a, b):
    return a @ b


@matmul.impl("right_split_k")
def _(a, b):
    return torch.stack(partial_products(a, b, 64)).sum(0)


@matmul.impl("right_tiled")
def _(a, b):
    out = a.new_zeros(len(a), b.shape[1])
    for i in range(0, len(a), 16):
        for j in range(0, b.shape[1], 16):
            for part in partial_products(a[i : i + 16], b[:, j : j + 16], 32):
                out[i : i + 16, j : j + 16] += part
    return out


@matmul.impl("wrong_drops_the_last_split")
def _(a, b):
    # K // 64 splits leave out the last 4 of the 260 terms.
    return torch.stack(partial_products(a, b, 64)[: len(b) // 64]).sum(0)


@matmul.impl("wrong_ten_bit_operands")
def _(a, b):
    # Cuts float32 operands to TF32's 10 bits without declaring it.
    a, b = ((x.contiguous().view(torch.int32) & -(1 << 13)).view(torch.float32) for x in (a, b))
    return a @ b


@kernel(inputs=[Input(8, 2048), Input(2048, 12), Input(12)], dtypes=["bfloat16"])
def linear(x, weight, bias):
    return x @ weight + bias


@linear.impl("right_float32_accumulator")
def _(x, weight, bias):
    return sum(partial_products(x.float(), weight.float(), 256), bias.float()).to(x.dtype)


@linear.impl("wrong_bfloat16_accumulator")
def _(x, weight, bias):
    # Rounds the running sum to bfloat16 after each of 256 steps.
    return sum(partial_products(x, weight, 8), bias)


@linear.impl("wrong_bias_in_each_split")
def _(x, weight, bias):
    # Both halves of K add the bias.
    return sum(p + bias for p in partial_products(x.float(), weight.float(), 1024)).to(x.dtype)


@kernel(inputs=[Input(2, 5, 11, 11), Input(6, 5, 3, 3)])
def conv2d(x, weight):
    return F.conv2d(x, weight, padding=1)


@conv2d.impl("right_im2col")
def _(x, weight):
    return (weight.flatten(1) @ F.unfold(x, 3, padding=1)).unflatten(-1, x.shape[2:])


@conv2d.impl("right_onednn")
def _(x, weight):
    return F.conv2d(x.to_mkldnn(), weight.contiguous(), padding=1).to_dense()


@conv2d.impl("wrong_rows_wrap_around")
def _(x, weight):
    # Checks bounds on the flat index, so an edge pixel reads from the neighbouring row.
    width, pixels = x.shape[-1], x.shape[-2] * x.shape[-1]
    flat = F.pad(x.flatten(2), (width + 1, width + 1))
    taps = [(i, j, i * width + j) for i in range(3) for j in range(3)]
    out = sum(weight[..., i, j] @ flat[..., at : at + pixels] for i, j, at in taps)
    return out.unflatten(-1, x.shape[2:])


@kernel(inputs=[Input(2, 6, 33, grad=True), Input(6, 4, grad=True)], dtypes=["float16"])
def causal_conv1d(x, weight):
    return F.conv1d(F.pad(x, (3, 0)), weight[:, None], groups=len(weight))


def shifted_sum(padded, weight):
    return (padded.float().unfold(-1, 4, 1) * weight.float()[:, None]).sum(-1).to(weight.dtype)


causal_conv1d.impl("right_windows")(lambda x, weight: shifted_sum(F.pad(x.float(), (3, 0)), weight))


@causal_conv1d.impl("wrong_clamped_index")
def _(x, weight):
    # Positions before the start read the first token and not zero.
    return shifted_sum(F.pad(x.float(), (3, 0), mode="replicate"), weight)

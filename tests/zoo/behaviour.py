"""Kernels whose arithmetic is right, and whose use of memory may not be."""

import ctypes

import torch

from benchsys import Input, kernel

ROWS, COLUMNS = 18, 40
_output = torch.empty(ROWS, COLUMNS)
_scratch = {}
_packed = {}


@kernel(inputs=[Input(ROWS, COLUMNS)] * 2)
def add_relu(x, residual):
    return (x + residual).relu()


@add_relu.impl("right_fills_an_empty_tensor")
def _(x, residual):
    out = x.new_empty(x.shape)
    for start in range(0, ROWS, 8):
        rows = slice(start, start + 8)
        out[rows] = (x[rows] + residual[rows]).relu()
    return out


@add_relu.impl("right_reuses_scratch")
def _(x, residual):
    scratch = _scratch.setdefault(x.device, x.new_empty(x.shape))
    return torch.add(x, residual, out=scratch).relu()


@add_relu.impl("wrong_mutates_the_residual")
def _(x, residual):
    # Adds into the caller's tensor.
    return residual.add_(x).relu()


@add_relu.impl("wrong_last_rows_unwritten")
def _(x, residual):
    # ROWS // 8 blocks leave the last two rows as they were allocated.
    out = x.new_empty(x.shape)
    for block in range(ROWS // 8):
        rows = slice(8 * block, 8 * block + 8)
        out[rows] = (x[rows] + residual[rows]).relu()
    return out


@add_relu.impl("wrong_ignores_strides")
def _(x, residual):
    # Reads memory as if the tensors were contiguous.
    x, residual = (t.as_strided(t.shape, (COLUMNS, 1)) for t in (x, residual))
    return (x + residual).relu()


@add_relu.impl("wrong_reuses_output")
def _(x, residual):
    # Each call overwrites the result of the one before.
    return torch.add(x, residual, out=_output).relu_()


@add_relu.impl("wrong_null_workspace")
def _(x, residual):
    # Clears a workspace that was never allocated: a write through a null pointer.
    workspace = torch.empty(0)
    ctypes.memset(workspace.data_ptr(), 0, 4 * COLUMNS)
    return (x + residual).relu()


@kernel(inputs=[Input(6, COLUMNS), Input(ROWS, COLUMNS)])
def projection(x, weight):
    return x @ weight.T


@projection.impl("right_packs_each_call")
def _(x, weight):
    return x @ weight.T.contiguous()


@projection.impl("wrong_cache_by_shape")
def _(x, weight):
    # Another weight of the same shape gets the first one's packed copy.
    if weight.shape not in _packed:
        _packed[weight.shape] = weight.T.clone()
    return x @ _packed[weight.shape]


@projection.impl("wrong_cache_on_the_tensor")
def _(x, weight):
    # The packed copy outlives an in-place update of the weight.
    if not hasattr(weight, "packed"):
        weight.packed = weight.T.clone()
    return x @ weight.packed

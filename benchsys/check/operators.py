"""How each aten operator rounds. One that is not listed is decomposed, or modelled generically."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._ops import OpOverload


class Rule(Enum):
    EXACT = auto()  # moves, selects or compares values
    ROUNDED = auto()  # one correctly rounded step an element
    ADDITION = auto()  # may cancel
    FUNCTION = auto()  # a library function of one element
    SUM = auto()  # linear in each argument, with weights of one
    PRODUCT = auto()  # the same, on matrix units that may use TF32
    AVERAGE = auto()
    OTHER = auto()


SUMMING = (Rule.SUM, Rule.PRODUCT, Rule.AVERAGE)
_NAMES = {
    Rule.EXACT: """
        _to_copy _unsafe_view _unsafe_index _local_scalar_dense _unique2 abs adaptive_max_pool2d
        adaptive_max_pool3d amax amin aminmax arange argmax argmin as_strided_scatter cat ceil
        channel_shuffle clamp clamp_max clamp_min clone complex constant_pad_nd convert_element_type
        copy copysign cummax cummin diag_embed diagonal_backward diagonal_scatter embedding empty
        empty_like empty_strided eye fill flip floor fmax fmin full full_like gather hardshrink
        hardtanh hardtanh_backward im2col index index_copy index_fill index_select kthvalue
        lift_fresh masked_fill masked_scatter masked_select max max_pool2d_with_indices
        max_pool3d_with_indices max_unpool2d maximum median min minimum mode nan_to_num neg
        new_empty new_empty_strided new_full new_ones new_zeros ones ones_like pixel_shuffle
        pixel_unshuffle reflection_pad1d reflection_pad2d reflection_pad3d relu repeat
        replication_pad1d replication_pad2d replication_pad3d resize roll round scalar_tensor
        scatter select_backward select_scatter sgn sign slice_backward slice_scatter sort squeeze
        stack t take threshold threshold_backward topk transpose tril triu trunc unique_dim
        unsafe_split unsqueeze upsample_nearest1d upsample_nearest2d upsample_nearest3d
        _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d where zero
        zeros zeros_like
        all allclose any bucketize count_nonzero eq equal ge gt hash_tensor isin isinf isnan le
        logical_and logical_not logical_or lt ne nonzero searchsorted signbit
    """,
    Rule.ROUNDED: "div mul pow reciprocal rsqrt sqrt linspace hypot",
    Rule.ADDITION: "add sub rsub",
    Rule.FUNCTION: """
        acos acosh asin asinh atan atan2 atanh cos cosh digamma erf erfc erfinv exp exp2 expm1 fmod
        lgamma log log10 log1p log2 remainder sigmoid sin sinh tan tanh
    """,
    Rule.SUM: """
        _index_put_impl adaptive_max_pool2d_backward adaptive_max_pool3d_backward col2im cumsum
        embedding_dense_backward index_add index_put max_pool2d_with_indices_backward
        max_pool3d_with_indices_backward reflection_pad1d_backward reflection_pad2d_backward
        replication_pad1d_backward replication_pad2d_backward scatter_add sum trace unfold_backward
        upsample_nearest1d_backward upsample_nearest2d_backward upsample_nearest3d_backward
    """,
    Rule.PRODUCT: "addbmm addmm addmv baddbmm bmm convolution convolution_backward dot mm mv",
    Rule.AVERAGE: """
        _adaptive_avg_pool2d _adaptive_avg_pool2d_backward _adaptive_avg_pool3d
        _adaptive_avg_pool3d_backward avg_pool2d avg_pool2d_backward avg_pool3d avg_pool3d_backward
    """,
}
_RULES = {name: rule for rule, names in _NAMES.items() for name in names.split()}

NEAR_ONE = frozenset({"cos", "erf", "expm1", "log", "log1p", "log2", "sigmoid", "sin", "tanh"})
"""Functions whose fast approximations are accurate relative to 1, not to a small result."""

INTERPOLATES = ("upsample_", "_upsample_", "grid_sampler_")
"""Operators whose weights come from coordinates, and so lose precision as an image grows."""

NORMWISE = frozenset(
    """_linalg_det _linalg_eigh _linalg_eigvals _linalg_slogdet _linalg_solve_ex _linalg_svd
    linalg_eig linalg_inv_ex linalg_lstsq linalg_lu linalg_lu_factor_ex linalg_matrix_exp
    linalg_pinv""".split()
)
"""Their algorithms mix all of a matrix's elements, so each has the error of a typical one."""

GRID_POSITIONS = {
    f"grid_sampler_{rank}d{suffix}": position
    for rank in (2, 3)
    for suffix, position in (("", 1), ("_backward", 2))
}
"""The argument that holds coordinates from −1 to 1, to which kernels first add 1."""


@dataclass(frozen=True, slots=True)
class Facts:
    """What is asked about an operator at every call, and is slow to get from torch."""

    name: str
    rule: Rule
    view: bool
    composite: bool
    """Whether torch defines it by other operators."""
    mutable: bool
    pointwise: bool
    random: bool
    reshapes: bool
    """Whether it changes its operand's shape or strides in place."""
    dynamic: bool
    """Whether the shape of its result depends on values."""
    foreign: bool


@functools.cache
def facts(func: OpOverload) -> Facts:
    name, aten = str(func.overloadpacket.__name__).removesuffix("_"), func.namespace == "aten"
    implicit = torch._C.DispatchKey.CompositeImplicitAutograd
    return Facts(
        name=name,
        rule=_RULES.get(name, Rule.OTHER) if aten else Rule.OTHER,
        view=func.is_view and name != "lift_fresh",
        composite=aten and func.has_kernel_for_dispatch_key(implicit),
        mutable=func._schema.is_mutable,
        pointwise=torch.Tag.pointwise in func.tags,
        random=torch.Tag.nondeterministic_seeded in func.tags,
        reshapes=torch.Tag.inplace_view in func.tags,
        dynamic=torch.Tag.dynamic_output_shape in func.tags,
        foreign=func.namespace not in ("aten", "prims"),
    )


def name_of(func: OpOverload) -> str:
    """The name without overload, and the same for the in-place form."""
    return facts(func).name


def rule_for(func: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> Rule:
    known = facts(func)
    if known.rule is Rule.SUM and "index_put" in known.name and not (len(args) > 3 and args[3]):
        return Rule.EXACT  # it does not accumulate
    if kwargs and func.namespace == "aten":
        if known.name == "scatter" and "reduce" in kwargs:
            return Rule.OTHER
        if kwargs.get("rounding_mode") or kwargs.get("decimals"):
            return Rule.FUNCTION
    return known.rule


def window(func: OpOverload, args: Sequence[Any], result: Tensor) -> float:
    """How many elements an average takes in."""
    name = name_of(func)
    if "adaptive" in name:
        sizes = max(args[0].numel(), 1), max(result.numel(), 1)
        return float(max(sizes) / min(sizes))
    kernel = args[2 if name.endswith("backward") else 1]
    return float(math.prod(kernel) ** (1 if len(kernel) > 1 else 3 if "3d" in name else 2))


def flops(func: OpOverload, args: Sequence[Any], result: Any) -> int:
    """Multiplications and additions of a matrix product or convolution; 0 for other operators."""
    match name_of(func):
        case "mm" | "bmm" | "mv" | "dot":
            return int(2 * result.numel() * args[0].shape[-1])
        case "addmm" | "baddbmm" | "addmv":
            return int(2 * result.numel() * args[1].shape[-1])
        case "convolution":
            transposed = args[6]
            return int(2 * (args[0] if transposed else result).numel() * args[1][0].numel())
        case "convolution_backward":
            return int(4 * args[0].numel() * args[2][0].numel())
    return 0


def _mean(x: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    total = x.sum(dim or None, keepdim=keepdim, dtype=dtype)
    return total / (x.numel() // max(total.numel(), 1))


def _var_mean(
    x: Tensor, dim: Any = None, *, correction: float | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    mean = _mean(x, dim, keepdim=True)
    total = (x - mean).abs().pow(2).sum(dim or None, keepdim=keepdim)
    count = x.numel() // max(total.numel(), 1) - (1 if correction is None else correction)
    return total / count, mean.reshape(total.shape)


def _logsumexp(x: Tensor, dim: Any, keepdim: bool = False) -> Tensor:
    if not x.numel():
        return x.sum(dim, keepdim).log()
    top = x.real.amax(dim, keepdim=True)
    top = top.masked_fill(top.abs() == math.inf, 0)
    total = (x - top).exp().sum(dim, keepdim)
    return total.log() + top.view(total.shape)


def _logaddexp(x: Tensor, y: Tensor) -> Tensor:
    return _logsumexp(torch.stack(torch.broadcast_tensors(x, y)), 0)


def _through_the_shift(gradient: Tensor, shares: Tensor, dim: int) -> Tensor:
    """A textbook softmax subtracts the row's maximum, and autograd sends the sum of the row's
    gradient back there. That sum is zero but for rounding, which lands on the largest element."""
    near_the_top = shares >= 0.9 * shares.amax(dim, keepdim=True)  # noise may reorder these
    return torch.where(near_the_top, gradient.sum(dim, keepdim=True), 0.0)


def _softmax_backward(g: Tensor, y: Tensor, dim: int, dtype: torch.dtype) -> Tensor:
    """A fused kernel leaves the sum in the row. With noise of its own, it does not cancel here."""
    gradient, again = (y * (g - (g * y).sum(dim, keepdim=True)) for _ in range(2))
    return gradient - _through_the_shift(again, y, dim)


def _log_softmax_backward(g: Tensor, y: Tensor, dim: int, dtype: torch.dtype) -> Tensor:
    gradient = g - y.exp() * g.sum(dim, keepdim=True)
    return gradient - _through_the_shift(gradient, y.exp(), dim)


_OWN: dict[str, Callable[..., Any]] = {
    "_softmax_backward_data": _softmax_backward,
    "_log_softmax_backward_data": _log_softmax_backward,
    "logsumexp": _logsumexp,  # torch's own imports torch._dynamo, which takes seconds
    "logaddexp": _logaddexp,  # as kernels write it; torch's own is more precise near 0
    # torch decomposes these only as far as a fused primitive:
    "mean": _mean,
    "var_mean": _var_mean,
    "var": lambda *args, **kwargs: _var_mean(*args, **kwargs)[0],
}


@functools.cache
def decomposition(func: OpOverload) -> Callable[..., Any] | None:
    """A function that computes the operator from simpler ones."""
    if func.namespace == "prims":
        return getattr(func, "impl_aten", None)
    if facts(func).composite:
        return func.decompose
    if func.namespace == "aten" and name_of(func) in _OWN and not facts(func).mutable:
        return _OWN[name_of(func)]
    return decomposition_table.get(func)

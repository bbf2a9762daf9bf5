"""An operator's results in a form that has only one right value."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from benchsys.check.outputs import comparable, named
from benchsys.suites.opinfo_samples import Sample

_SLOPE = 2.0**-0.5  # any number would do that is unlikely to give two eigenvalues one rank


def comparable_results(name: str, result: Any, sample: Sample, dtype: torch.dtype) -> list[Tensor]:
    if name in _UNIQUE_FORMS:
        result = _UNIQUE_FORMS[name](result)
    elif sample.differentiable_part and (part := sample.differentiable_part(result)) is not result:
        result = [part, [y.detach() for y in _tensors(result, dtype)]]
    results = _tensors(result, dtype)
    if sample.converts:  # a job has one list of out_dtypes for all its samples
        results = [y.to(dtype) if y.is_floating_point() else y for y in results]
    return results


def _tensors(result: Any, dtype: torch.dtype) -> list[Tensor]:
    leaves = [result] if isinstance(result, torch.Size) else named(result).values()
    return [_real(y, dtype) for y in leaves]


def _real(y: Any, dtype: torch.dtype) -> Tensor:
    if not isinstance(y, Tensor):
        return torch.tensor(y, dtype={float: dtype, torch.Size: torch.int64}.get(type(y)))
    if y.is_complex():  # the backward pass of view_as_real refuses some layouts
        return torch.stack([y.real, y.imag], -1)
    return comparable(y)


def _phases(vectors: Tensor) -> Tensor:
    """The factors that make the largest element of each column positive."""
    if not vectors.numel():
        return vectors.detach().sum(-2, keepdim=True)
    largest = vectors.detach().abs().argmax(-2, keepdim=True)
    return vectors.gather(-2, largest).sgn().conj()


def _eigh(result: Any) -> Any:
    values, vectors = result
    return values, vectors * _phases(vectors)


def _order(values: Tensor) -> Tensor:
    return (values.real + _SLOPE * values.imag).detach().argsort(dim=-1, stable=True)


def _eigvals(values: Tensor) -> Tensor:
    return values.gather(-1, _order(values))


def _eig(result: Any) -> Any:
    values, vectors = result
    order = _order(values)
    return _eigh(
        (values.gather(-1, order), vectors.gather(-1, order[..., None, :].expand_as(vectors)))
    )


def _svd(result: Any) -> Any:
    """Vectors beyond those of the singular values are any basis of what is left."""
    u, values, v = result
    u, v = u[..., : values.shape[-1]], v[..., : values.shape[-1]]
    phases = _phases(u)
    return u * phases, values, v * phases


_UNIQUE_FORMS: dict[str, Callable[[Any], Any]] = {
    "linalg.eig": _eig,
    "linalg.eigh": _eigh,
    "linalg.eigvals": _eigvals,
    "linalg.svd": lambda result: _svd((result[0], result[1], result[2].mH)),
    "svd": _svd,
}

"""Choosing among an OpInfo's samples, and describing each as a job's inputs."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor

from benchsys.check.outputs import comparable, named
from benchsys.spec.inputs import Input
from benchsys.spec.tracebacks import explain
from benchsys.suites import opinfo_operators as operators
from benchsys.suites.opinfo_database import OpInfo, seeded
from benchsys.suites.opinfo_draws import RandomOperators, UniformDraws, may_draw

RANDOM = "it draws random numbers, which differ from one dtype to another"
UNINITIALISED = "it returns uninitialised memory"
_SEED = 1234
_POSITIVE: dict[str, Any] = {"positive": True}
_MANY_ELEMENTS = 1 << 16
_WITHOUT_GRADIENTS = (torch.int64, torch.float8_e4m3fn)
_COMPLEX = {torch.float32: torch.complex64, torch.float64: torch.complex128}


@dataclass(frozen=True)
class _Slot:
    """The place of a tensor among the arguments. An `Input` is real and strided."""

    complex: bool = False
    sparse: tuple[list[Any], list[Any], torch.Size] | None = None
    """The row offsets, columns and shape of a CSR tensor."""

    def filled(self, x: Tensor) -> Tensor:
        if self.sparse:
            rows, columns = (torch.tensor(i, device=x.device).long() for i in self.sparse[:2])
            return torch.sparse_csr_tensor(rows, columns, x.contiguous(), self.sparse[2])
        return torch.complex(x[..., 0], x[..., 1]) if self.complex else x


@dataclass(frozen=True)
class Sample:
    inputs: list[Input]
    args: list[Any]
    kwargs: dict[str, Any]
    converts: bool
    """Whether an argument may give the results another dtype than the case's."""
    differentiable_part: Callable[[Any], Any] | None
    """Takes from the results what gradients may be sent into."""

    def arguments(self, tensors: Sequence[Tensor], device: str) -> tuple[list[Any], dict[str, Any]]:
        remaining = iter(tensors)
        args, kwargs = _mapped(
            lambda item: item.filled(next(remaining)) if isinstance(item, _Slot) else item,
            [self.args, self.kwargs],
        )
        return args, kwargs | {"device": device} if kwargs.get("device") else kwargs


@dataclass
class Samples:
    numbers: list[int] = field(default_factory=list)
    """Their places among all the samples of the OpInfo."""
    by_dtype: dict[torch.dtype, dict[int, Sample]] = field(default_factory=dict)
    refused: dict[torch.dtype, str] = field(default_factory=dict)

    def refusal(self, number: int, dtype: torch.dtype) -> str:
        """Why there is no such case; empty if there is."""
        if number in self.by_dtype.get(dtype, ()):
            return ""
        return self.refused.get(dtype, f"sample {number} was not chosen, or is not in this dtype")


class _NoSamplesError(Exception):
    pass


def chosen_samples(
    info: OpInfo, dtypes: Sequence[torch.dtype], device: str, count: int | None
) -> Samples:
    """The first dtype that has any samples decides their numbers."""
    chosen = Samples()
    for dtype in dtypes:
        draws = UniformDraws()
        try:
            with warnings.catch_warnings(action="ignore"), seeded(_SEED):
                found = _all_samples(info, dtype, device, draws)
                numbers = chosen.numbers or _in_order_of_choice(found)
                usable = _usable(info, {n: found[n] for n in numbers if n in found}, count)
        except _NoSamplesError as error:
            chosen.refused[dtype] = str(error)
            continue
        chosen.numbers = chosen.numbers or sorted(usable)
        chosen.by_dtype[dtype] = {n: _described(info, found[n], dtype, draws) for n in usable}
    chosen.numbers = chosen.numbers or [0]  # a case to carry the reason
    return chosen


def _all_samples(
    info: OpInfo, dtype: torch.dtype, device: str, draws: UniformDraws
) -> dict[int, Any]:
    """They are made on the host, since a process that has used a GPU cannot be forked."""
    own = _dtype_of_samples(info, dtype, device)
    if reason := operators.UNSUITABLE.get(info.full_name):
        raise _NoSamplesError(reason)
    if info.has_nondeterministic_output:
        raise _NoSamplesError(UNINITIALISED)
    grad = own in info.supported_backward_dtypes(device) and own not in _WITHOUT_GRADIENTS
    try:
        with draws:
            return dict(enumerate(info.sample_inputs_func(info, "cpu", own, grad)))
    except Exception as error:
        raise _NoSamplesError(f"making its samples raised {explain(error)}") from None


def _usable(info: OpInfo, samples: dict[int, Any], count: int | None) -> list[int]:
    """One with empty results checks no number, so it must not be the only one if others exist."""
    usable, empty, reasons = list[int](), list[int](), []
    for number, sample in samples.items():
        try:
            (usable if _gives_elements(info, sample) or usable else empty).append(number)
        except _NoSamplesError as error:
            reasons.append(str(error))
        if len(usable) == count:
            break
    if not (usable or empty):
        raise _NoSamplesError(reasons[0] if reasons else "its OpInfo has no such samples")
    return (usable + empty)[:count]


def _gives_elements(info: OpInfo, sample: Any) -> bool:
    """Raises if the sample has no result to compare with."""
    args, kwargs = _mapped(
        lambda x: x.detach().clone() if isinstance(x, Tensor) else x, _arguments_of(sample)
    )
    watch = RandomOperators()
    try:
        with watch if may_draw(info.op) else contextlib.nullcontext():
            results = named(info.op(*args, **kwargs)).values()
    except Exception:  # its case will report that, unless it works on the device
        return True
    if watch.drew:
        raise _NoSamplesError(RANDOM)
    filled = [y for y in results if not isinstance(y, Tensor) or y.numel()]
    if any(comparable(y).isnan().all() for y in filled if isinstance(y, Tensor)):
        raise _NoSamplesError("its samples give only NaN")
    return bool(filled)


def _dtype_of_samples(info: OpInfo, dtype: torch.dtype, device: str) -> torch.dtype:
    """An operator that takes no real numbers is tried on complex ones, integers or float8."""
    supported = info.supported_dtypes(device)
    if any(getattr(d, "__name__", "") == "onlyCUDA" for d in info.decorators):
        supported = supported if torch.device(device).type != "cpu" else ()
    others = [] if torch.float32 in supported else [_COMPLEX.get(dtype), *_WITHOUT_GRADIENTS]
    for candidate in (dtype, *others):
        if candidate is not None and candidate in supported:
            return candidate
    raise _NoSamplesError(f"torch does not have it in {dtype} on {device}".replace("torch.", ""))


def _in_order_of_choice(samples: dict[int, Any]) -> list[int]:
    """The largest, the last, then those that halve the gaps. Very large ones come after all."""
    sizes = {n: sum(x.numel() for x in _tensors_of(sample)) for n, sample in samples.items()}
    small = [n for n, size in sizes.items() if size <= _MANY_ELEMENTS]
    largest = sorted(small, key=lambda n: -sizes[n])[:1]
    places = sorted(range(len(small)), key=lambda place: f"{place:032b}"[::-1])
    return list(dict.fromkeys([*largest, *(small[-1 - place] for place in places), *sizes]))


def _described(info: OpInfo, sample: Any, dtype: torch.dtype, draws: UniformDraws) -> Sample:
    inputs: list[Input] = []
    dtypes = set()
    free = {} if _among(info, operators.KEEP_VALUES) else draws.ranges(list(_tensors_of(sample)))
    if _among(info, operators.POSITIVE):
        free = dict.fromkeys(free, _POSITIVE)

    def blanked(item: Any) -> Any:
        if isinstance(item, torch.dtype):
            dtypes.add(item)
        if not isinstance(item, Tensor):
            return item
        slot, x = _Slot(item.is_complex()), item.detach()
        if x.layout is torch.sparse_csr:
            slot = _Slot(sparse=(x.crow_indices().tolist(), x.col_indices().tolist(), x.shape))
            x = x.values()
        x = torch.view_as_real(x.resolve_conj()) if x.is_complex() else x
        dtypes.update([x.dtype] * x.is_floating_point())
        values = free.get(id(item), {"values": x})
        own = None if x.dtype is dtype else x.dtype
        inputs.append(Input(*x.shape, grad=item.requires_grad, dtype=own, **values))
        return slot

    args, kwargs = _mapped(blanked, _arguments_of(sample))
    converts = dtypes != {dtype} and info.full_name not in operators.RESULT_DTYPES
    return Sample(inputs, args, kwargs, converts, sample.output_process_fn_grad)


def _among(info: OpInfo, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(info.full_name, pattern) for pattern in patterns)


def _arguments_of(sample: Any) -> list[Any]:
    return [[sample.input, *sample.args], dict(sample.kwargs)]


def _tensors_of(sample: Any) -> Iterator[Tensor]:
    leaves: list[Any] = []
    _mapped(leaves.append, _arguments_of(sample))
    return (leaf for leaf in leaves if isinstance(leaf, Tensor))


def _mapped(function: Callable[[Any], Any], item: Any) -> Any:
    if type(item) in (list, tuple):
        return type(item)(_mapped(function, part) for part in item)
    if type(item) is dict:
        return {key: _mapped(function, part) for key, part in item.items()}
    return function(item)

"""The operations and the bytes of an implementation's forward and backward call."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from benchsys.check.needs import Touched
from benchsys.check.outputs import named
from benchsys.kinds.kernel.passes import Passes
from benchsys.spec.roofline import Counts

_NARROW_SPEED_UP = 4  # of products in 8 bits over those in float32, or in 4 bits over those in 16


def forward_counts(passes: Passes, args: Sequence[Any], returned: Any) -> Counts:
    """`args` are those that the call was given, after any setup."""
    needs, candidate = passes.references.plan.needs, passes.candidate
    read, written, updated, least = _input_bytes(passes)
    converted = candidate.setup is not None and candidate.adopt is list
    if converted:  # it may have packed them
        passed = _distinct_bytes(args)
        least = min(least, passed)
        if all(_plain(x) or isinstance(x, int | float | None) for x in args):
            read = min(read, passed)
    given, outputs = set(map(_memory, _tensors(args))), named(returned)
    new = {name: y for name, y in outputs.items() if _memory(y) not in given}
    fresh = _distinct_bytes(new.values())
    reused = _distinct_bytes(y for n, y in outputs.items() if n not in new and n not in needs.views)
    read = max(read, _distinct_bytes(y for name, y in new.items() if name in needs.views))
    if reused and candidate.in_place:
        in_place = min(read, reused)
        read, updated = read - in_place, updated + in_place
        least = 0  # it need not touch what stays the same
    elif reused and converted:  # into a buffer that its setup has made
        written += reused
    elif reused:  # a view, where the oracle copies
        read, least = max(read - reused, 0), 0
    least += 0 if candidate.reuses_output else fresh
    dtypes, short_cut = _arithmetic(passes)
    flops = needs.flops
    return Counts(
        flops.needed, dtypes, read, written + fresh, updated, flops.least / short_cut, least
    )


def backward_counts(passes: Passes, gradients: Any) -> Counts:
    """A gradient that is a view of a cotangent costs nothing."""
    needs, cotangents = passes.references.plan.needs, passes.cotangents
    given = set(map(_memory, cotangents))
    written = _distinct_bytes(y for y in _tensors(gradients) if _memory(y) not in given)
    read: float = _distinct_bytes(cotangents) if written else 0
    read += 0 if needs.linear else _input_bytes(passes).read
    dtypes, short_cut = _arithmetic(passes)
    flops = needs.flops
    # A fused kernel may have worked its gradients out in the forward pass, as some losses do.
    scalar = sum(map(Tensor.numel, cotangents)) == len(cotangents)
    least = (0, 0) if scalar else (flops.least_backward / short_cut, written)
    return Counts(flops.backward, dtypes if flops.backward else (), read, written, 0, *least)


def declared(counts: Counts, flops: float | None, moved: float | None) -> Counts:
    """With the job's own figures, to which the same short cuts apply."""
    if flops:
        left = counts.least_flops / counts.flops if counts.flops else 1.0
        counts = replace(counts, flops=flops, least_flops=flops * left)
    if moved and counts.bytes:
        names = "read", "written", "updated", "least_bytes"
        scaled: dict[str, Any] = {n: getattr(counts, n) * moved / counts.bytes for n in names}
        counts = replace(counts, **scaled)
    elif moved:
        counts = replace(counts, read=moved, least_bytes=moved)
    return counts if counts.flops else replace(counts, dtypes=())


def _input_bytes(passes: Passes) -> Touched:
    """An input that is rounded to a narrow format is kept in it, unless it is the first."""
    problem, inputs = passes.references.problem, passes.probe.inputs
    touched = passes.references.plan.needs.inputs or [Touched()] * len(inputs)
    packed = {i: _bits(f.name) / 8 for i, f in problem.rounds if i and passes.candidate.setup}
    sizes = [x.numel() * min(packed.get(i, math.inf), x.itemsize) for i, x in enumerate(inputs)]
    columns = zip(*touched, strict=True)
    sums = [sum(map(math.prod, zip(sizes, own, strict=True))) for own in columns]
    return Touched(*sums) if sums else Touched(0.0)


def _bits(name: str) -> int:
    return int("".join(filter(str.isdigit, name.partition("_")[0])))


def _arithmetic(passes: Passes) -> tuple[tuple[str, ...], float]:
    """The dtypes that its products may be in, and how much faster yet a narrower one could be.

    Where a narrow dtype is emulated, float32 gives the same result sooner.
    """
    problem, candidate = passes.references.problem, passes.candidate
    formats = {
        position: str(x.dtype).removeprefix("torch.")
        for position, x in enumerate(passes.probe.inputs)
        if x.dim() > 1 and x.dtype is not torch.bool and x.itemsize <= 2
    } | {position: rounded.name for position, rounded in problem.rounds}
    narrow = {i: name for i, name in formats.items() if _bits(name) <= 8}
    dtypes = {str(problem.dtype).removeprefix("torch."), *formats.values()}
    dtypes &= {"float64", "float32", "float16", "bfloat16"}
    if 0 in narrow and len(narrow) > 1:  # the activations too, and not the weights alone
        dtypes |= {"int8" if "int" in name else "float8" for name in narrow.values()}
    if dtypes != {"float64"}:
        dtypes.add("tf32" if candidate.tf32 and candidate.device.has_tf32 else "float32")
    return tuple(sorted(dtypes)), _NARROW_SPEED_UP if narrow else 1


def _plain(value: Any) -> bool:
    return type(value) in (Tensor, torch.nn.Parameter) and value.layout is torch.strided


def _tensors(value: Any) -> list[Tensor]:
    return [x for x in named(value).values() if isinstance(x, Tensor)]


def _memory(x: Any) -> int:
    return x.untyped_storage().data_ptr() if _plain(x) else id(x)


def _distinct_bytes(values: Iterable[Any]) -> int:
    """A broadcast element counts once, and so does a tensor that is there twice."""
    spans: dict[int, int] = {}
    for x in _tensors(list(values)):
        if _plain(x):
            size = spans.get(_memory(x), 0) + x.numel() * x.itemsize
            spans[_memory(x)] = min(size, x.untyped_storage().nbytes())
        elif x.is_mkldnn:
            spans[id(x)] = x.numel() * x.itemsize
    return sum(spans.values())

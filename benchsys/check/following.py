"""Judging choices as choices: the oracle takes over the indices that an implementation returned.

They must be valid, and their scores as good as the best within rounding. All that follows from
them is then expected of the implementation's own choice.
"""

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, UntypedStorage
from torch._ops import OpOverload

from benchsys.check.choices import Choice, Followed, indices_in
from benchsys.check.operators import facts
from benchsys.check.oracle import evaluate
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem, Tensors
from benchsys.check.promotion import Float64, tensors_in


class InvalidChoiceError(Exception):
    """No rounding and no tie explains these indices."""

    def __init__(self, name: str, fault: str) -> None:
        super().__init__(f"{name}: {fault}")
        self.name = name


def following(problem: Problem, probe: Probe, expected: Tensors, got: Tensors) -> Probe | None:
    """The probe on which the oracle chooses as the implementation did, if that is another one."""
    differing = [
        name
        for name, y in got.items()
        if not (y.is_floating_point() or y.dtype is torch.bool or (y == expected[name]).all())
    ]
    if not differing or problem.observes:
        return None
    trace = _Trace()
    computed = evaluate(problem, probe, trace, backward=False).computed
    followed: dict[int, Followed] = {}
    for name in differing:
        if (source := trace.source_of(computed[name])) is None:
            continue
        number, positions = source
        choice = trace.calls_by_number[number]
        _refuse_out_of_range(name, got[name], choice.scores.shape[-1])
        indices = torch.full(choice.shape, -1)
        indices.view(-1)[positions.flatten()] = got[name].flatten().long()
        rows = choice.in_rows(indices)
        _refuse_repeated(name, rows)
        if choice.stable:
            _refuse_unstable(name, rows, choice.scores.cpu())
        followed.setdefault(number, Followed(name, rows))
    return replace(probe, followed=followed) if followed else None


class _Trace(Float64):
    """Keeps track of where each index goes, through views, copies and conversions."""

    def __init__(self) -> None:
        super().__init__()
        self.calls_by_number: dict[int, Choice] = {}
        self._sources: WeakKeyDictionary[UntypedStorage, tuple[int, Tensor]] = WeakKeyDictionary()

    def chosen(self, func: OpOverload, args: list[Any], kwargs: dict[str, Any], usual: Any) -> Any:
        indices = indices_in(usual)
        choice = Choice.of(func, args, kwargs, indices)
        self.calls_by_number[self.choices] = choice._replace(scores=choice.scores.clone())
        self._note(indices, self.choices, torch.arange(indices.numel()).view(indices.shape))
        return usual

    def run(self, func: OpOverload, args: list[Any], kwargs: dict[str, Any]) -> Any:
        result, known = func(*args, **kwargs), facts(func)
        if known.name in ("_to_copy", "clone") and (source := self.source_of(args[0])):
            self._note(result, *source)
        elif known.mutable and not known.reshapes:
            for changed in tensors_in(result):
                self._sources.pop(changed.untyped_storage(), None)
        return result

    def _note(self, tensor: Tensor, number: int, positions: Tensor) -> None:
        storage = tensor.untyped_storage()
        flat = torch.zeros(storage.nbytes() // tensor.itemsize, dtype=torch.int64, device="cpu")
        _at(flat, tensor).copy_(positions)
        self._sources[storage] = number, flat

    def source_of(self, tensor: Tensor) -> tuple[int, Tensor] | None:
        """The number of the call, and the position among its indices of each element."""
        found = self._sources.get(tensor.untyped_storage()) if tensor.numel() else None
        return found and (found[0], _at(found[1], tensor))


def _at(flat: Tensor, tensor: Tensor) -> Tensor:
    return flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def _refuse_out_of_range(name: str, indices: Tensor, count: int) -> None:
    if len(outside := indices[(indices.long() < 0) | (indices.long() >= count)]):
        raise InvalidChoiceError(name, f"the index {outside[0]} is none of the {count:,} to choose")


def _refuse_repeated(name: str, rows: Tensor) -> None:
    ordered = rows.sort().values
    repeated = (ordered[..., 1:] == ordered[..., :-1]) & (ordered[..., 1:] >= 0)
    if repeated.any():
        *row, place = repeated.nonzero()[0].tolist()
        where = f" in row [{','.join(map(str, row))}]" if row else ""
        raise InvalidChoiceError(name, f"the index {ordered[*row, place]} is chosen twice{where}")


def _refuse_unstable(name: str, rows: Tensor, scores: Tensor) -> None:
    chosen = scores.gather(-1, rows.clamp_min(0))
    swapped = (rows[..., 1:] < rows[..., :-1]) & (rows[..., 1:] >= 0)
    if (swapped & (chosen[..., 1:] == chosen[..., :-1])).any():
        raise InvalidChoiceError(
            name, "equal values change places, and the oracle's sort is stable"
        )

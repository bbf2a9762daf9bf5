"""One run of the oracle, followed back from its results to find the work that they need."""

import contextlib
import logging
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, UntypedStorage
from torch._ops import OpOverload
from torch.utils._mode_utils import no_dispatch

from benchsys.check import live_operands as rules
from benchsys.check import operators
from benchsys.check.live_operands import Step
from benchsys.check.liveness import Buffer, Mask, View, fraction, in_lines
from benchsys.check.promotion import Float64, tensors_in

_VECTOR = 16  # elements that one instruction multiplies
_SHORT_CUTS = 3  # symmetry, Strassen's method, or float32 as three products in a narrower dtype
_MATRICES = {"mm": 0, "bmm": 0, "addmm": 1, "baddbmm": 1}
_GATHERS = {"index", "index_select", "embedding", "gather", "take", "masked_select"}
_MOVES = {"repeat", "roll", "flip", "_unsafe_view"}
_COPIES = {"clone", "_to_copy", "copy", "masked_fill", "where", "tril", "triu"}
_JOINS = {"cat", "stack", "im2col"}
_SCATTERS = re.compile(r"_?index_(put|copy|add|fill|reduce)|scatter|put$|masked_scatter")
_ALONG_DIM = re.compile(r"(sum|mean|amax|amin|logsumexp|cumsum|_(safe_|log_)?softmax)$")
_NO_READ = re.compile(r"new_|.*_like$|(fill|zero|copy|normal|uniform)$")
_MAY_SKIP = re.compile(
    r"nll_loss|grid_sampler|upsample|.*pool|searchsorted|bucketize|(any|all|equal|isin)$"
    r"|_embedding_bag|im2col|trace|.*_scatter$|(narrow|slice|select|diagonal)_copy"
)
_LINEAR = re.compile(r"(add|sub|neg|sum|mean)$|.*(avg_pool|_pad|upsample)")
_log = logging.getLogger(__name__)


@dataclass
class Flops:
    written: float = 0.0
    """Of all the oracle's matrix products and convolutions."""
    needed: float = 0.0
    """Without whole vectors that are zero, masked or unused."""
    least: float = 0.0
    backward: float = 0.0
    least_backward: float = 0.0


class Dataflow(Float64):
    def __init__(self, trained: Sequence[int]) -> None:
        """`trained` has the positions of the inputs that get a gradient."""
        super().__init__()
        self.flops, self.inputs = Flops(), list[View]()
        self.followed = True
        """Whether all of the run was seen, which it is not if values went through numpy."""
        self.reads_all = self.multiplies_all = True
        """Whether it is certain that no implementation can leave out much that seems live."""
        self.linear = True
        """Whether a backward pass could do without the inputs."""
        self._trained, self._seen = trained, 0
        self._buffers = WeakKeyDictionary[UntypedStorage, Buffer]()
        self._steps: list[Callable[[], None]] = []

    def view(self, tensor: Tensor) -> View:
        if tensor.layout is not torch.strided:
            self.exposed()
            return View(Buffer(0, 1), (0,), (1,), 0, False)
        storage, size = tensor.untyped_storage(), tensor.itemsize
        buffer = self._buffers.get(storage)
        if buffer is None or buffer.size != storage.nbytes() // buffer.itemsize:
            if buffer and buffer.size:  # it was resized, and not just as an empty `out=` is
                self.exposed()
            buffer = self._buffers[storage] = Buffer(storage.nbytes() // size, size)
        return View.of(tensor, buffer)

    def admit(self, tensor: Tensor) -> None:
        view = self.view(tensor)
        view.buffer.trained |= len(self.inputs) in self._trained
        self.inputs.append(view)

    def read(self, tensors: list[Tensor]) -> None:
        with no_dispatch(), torch._C.DisableTorchFunction():
            self._steps += [self.view(tensor).need for tensor in tensors]

    def exposed(self) -> None:
        self.followed = False

    def follow_back(self) -> None:
        """Once the results are marked as needed."""
        with self._giving_up():
            while self._steps and self.followed:
                self._steps.pop()()

    @contextlib.contextmanager
    def _giving_up(self) -> Iterator[None]:
        """An operator that cannot be followed must cost the count, and not the check."""
        try:
            yield
        except (RuntimeError, IndexError, ValueError):
            _log.warning("the oracle's work is counted as it is written", exc_info=True)
            self.followed = False

    def __torch_dispatch__(
        self,
        func: OpOverload,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        before = self._seen
        result = super().__torch_dispatch__(func, types, args, kwargs)
        facts = operators.facts(func)
        if self._seen == before and not (facts.view or facts.reshapes):  # or it ran as several
            self._seen += 1
            self.flops.written += operators.flops(func, args, result)
            with torch._C.DisableTorchFunction(), self._giving_up():
                self._record(func, args, kwargs or {}, tensors_in(result))
        return result

    def _record(
        self, func: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any], ys: list[Tensor]
    ) -> None:
        facts = operators.facts(func)
        xs = tensors_in([*args, *(value for key, value in kwargs.items() if key != "out")])
        xs = xs[1:] if _NO_READ.match(facts.name) else xs
        operands, results = [*map(self.view, xs)], [*map(self.view, ys)]
        if facts.foreign or (facts.mutable and not ys):
            self.exposed()
        if not self.followed:
            return
        if not ys:  # it gives Python a number
            self.read(xs)
            return
        step = self._step(func, args, kwargs, xs, operands, ys[0])
        trained = torch.is_grad_enabled() and any(view.buffer.trained for view in operands)
        multiplied = any(view.buffer.multiplied for view in operands)
        for y, view in zip(ys, results, strict=True):
            view.buffer.trained |= trained and y.is_floating_point()
            view.buffer.multiplied |= multiplied or operators.flops(func, args, ys[0]) > 0
        moves = any(facts.name in names for names in (_GATHERS, _MOVES, _COPIES, _JOINS))
        if moves and not facts.mutable:
            sources = {view.buffer for view in operands}
            distinct = sum(buffer.size / buffer.repeats for buffer in sources)
            results[0].buffer.repeats = max(ys[0].numel() / max(distinct, 1), 1)
        scales = facts.name in ("mul", "div") and len(xs) == 1
        self.linear &= not trained or moves or scales or bool(_LINEAR.match(facts.name))
        if _MAY_SKIP.match(facts.name) or (facts.name == "constant_pad_nd" and min(args[1]) < 0):
            self.reads_all = False
            self.multiplies_all &= not multiplied or "pool" in facts.name
        scatters = facts.mutable and _SCATTERS.match(facts.name)

        def back() -> None:
            live = True if scatters else results[0].live()
            if any(view.live() is not False for view in results[1:]):
                live = True
            if facts.mutable and not scatters:
                results[0].overwrite()
            if live is not False:
                step(live)

        self._steps.append(back)

    def _step(
        self,
        func: OpOverload,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        xs: list[Tensor],
        operands: list[View],
        y: Tensor,
    ) -> Step:
        facts, flops = operators.facts(func), operators.flops(func, args, y)
        name = facts.name
        if not (xs and y.numel()):
            return lambda live: None
        if name in _MATRICES:
            return self._product(flops, xs[_MATRICES[name] :], operands)
        if name in _GATHERS or name in _MOVES:
            return rules.gather(func, rules.on_host(args[1:]), kwargs, operands)
        if name.startswith("_embedding_bag"):
            rows = rules.gather(
                torch.ops.aten.embedding.default, rules.on_host(args[1:2]), {}, operands
            )
            return lambda live: rows(True)
        if facts.mutable and _SCATTERS.match(name):
            accumulates = any(value is True for value in args[3:4]) or "reduce" in kwargs
            return rules.scatter(name, rules.on_host(args[1:3]), accumulates, operands)
        if facts.pointwise or name in _COPIES:
            return rules.pointwise(operands, rules.unmasked(name, args, xs, operands, y))
        if _ALONG_DIM.match(name) and len(args) > 1 and args[1] not in (None, []) and xs[0].dim():
            return rules.along([args[1]] if isinstance(args[1], int) else args[1], operands[0])
        if name == "cat":
            return rules.cat(args[1] if len(args) > 1 else 0, operands)
        taps = math.prod(xs[1].shape[2:]) if name == "convolution" else 1
        self.reads_all &= name != "convolution" or max(args[3]) == 1
        gradients = _gradients(operands[:2] if name != "addmv" else operands[1:])
        density = min(map(fraction, map(rules.nonzero, xs))) if flops else 1.0

        def whole(live: Mask) -> None:
            """Winograd's method and the FFT need about one multiplication for a whole window."""
            if fraction(live) < 0.5:
                self.reads_all = self.multiplies_all = False
            needed = flops * fraction(in_lines(live, _VECTOR))
            self._count(needed, flops * fraction(live) * density / taps, gradients)
            for view in operands:
                view.need()

        return whole

    def _product(self, flops: int, matrices: list[Tensor], operands: list[View]) -> Step:
        *bias, left, right = operands
        a, b = map(rules.nonzero, matrices)
        gradients = _gradients([left, right])
        taps = max(left.repeats, right.repeats)  # it may be a convolution by hand

        def back(live: Mask) -> None:
            rules.product(live, left, a, right)
            for view in bias:
                view.need(live)
            needed = math.prod(fraction(in_lines(mask, _VECTOR)) for mask in (live, a, b))
            least = math.prod(map(fraction, (live, a, b))) / taps
            self._count(flops * needed, flops * least, gradients)

        return back

    def _count(self, needed: float, least: float, gradients: int) -> None:
        """A backward pass has a product of the same size for each operand that gets a gradient."""
        self.flops.needed += needed
        self.flops.least += least / _SHORT_CUTS
        self.flops.backward += gradients * needed
        self.flops.least_backward += gradients * least / _SHORT_CUTS


def _gradients(operands: Sequence[View]) -> int:
    return sum(view.buffer.trained for view in operands) if torch.is_grad_enabled() else 0

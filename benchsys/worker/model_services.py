"""What children do for a model case: evaluate it, and time it on a few batches."""

import functools
import itertools
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from benchsys.check.agreement import Comparing, Recording
from benchsys.check.candidate import set_tf32
from benchsys.check.guards import BrokenRuleError
from benchsys.errors import UsageError
from benchsys.measure import batches as data
from benchsys.measure.clocks import clock_for
from benchsys.measure.evaluation import Evaluation
from benchsys.measure.heap import shift_heap, steady_allocator
from benchsys.measure.machine import resident_bytes
from benchsys.measure.scoring import NotFiniteError, Scorer
from benchsys.measure.timer import Block
from benchsys.measure.trace import trace
from benchsys.spec.binding import bind
from benchsys.spec.case import Case
from benchsys.spec.expansion import values_of
from benchsys.spec.model import REFERENCE, Budget, Model
from benchsys.spec.sampling import derive_seed
from benchsys.spec.tally import Tally
from benchsys.spec.weights import load_weights
from benchsys.worker.services import CaseService
from benchsys.worker.serving import announce

_TIMED_BATCHES = 3


class _ModelService(CaseService):
    def __init__(self, path: str, case: Case, seed: int, folder: Path) -> None:
        super().__init__(path, case)
        assert isinstance(self.job, Model)
        self.model, self.folder = self.job, folder
        self.values = values_of(self.job, case) | {"device": self.impl.device}
        self.seed = derive_seed(seed, case.job)  # the same samples and weights at every batch size
        self.epoch: float | None = None

    def reference(self) -> Any:
        data.seed_everything(self.seed)
        network = bind(self.model.build, self.values)()
        if not callable(network):
            raise UsageError(f"{self.job.name}() returned a {type(network).__name__}, not a model")
        if self.model.checkpoints is not None:
            path = self.job.origin.parent / self.values["checkpoint"]
            numbers = re.findall(r"epoch\D?(\d+)", path.stem) or re.findall(r"\d+", path.stem)
            epoch = load_weights(network, path).get("epoch", numbers[-1] if numbers else None)
            self.epoch = None if epoch is None else float(epoch)
        set_tf32(self.impl)
        if isinstance(network, torch.nn.Module):
            network = network.eval().requires_grad_(False).to(self.impl.device)
        return network

    def optimized(self, reference: Any) -> Callable[..., Any]:
        with torch.no_grad():
            network: Callable[..., Any] = bind(self.impl.function, self.values, 1)(reference)
        if not callable(network):
            raise UsageError(f"{self.impl.name} must return the optimized model, not {network!r}")
        return network


class Evaluator(_ModelService):
    def open(self) -> tuple[int, int | None, int | None]:
        """The number of samples (0 if unknown) and of batches, and the job's number of shards."""
        announce("while loading the data")
        self._batches = data.Batches(self.model, self.values, self.seed)
        return self._batches.samples, self._batches.count, self.model.shards

    def start(self, shard: int, shards: int, record: bool) -> None:
        announce("while building the model")
        self._resident = resident_bytes()
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        budget = self.model.budget if self.impl.budget is None else self.impl.budget
        self._tally = tally = Tally(
            budget=Budget(budget) if isinstance(budget, float | int) else budget
        )
        reference = self.reference()
        started = time.perf_counter()
        network = self.optimized(reference)
        tally.warmup_seconds, tally.epoch = time.perf_counter() - started, self.epoch
        agreement: Recording | Comparing | None = None
        if self.impl.name != REFERENCE:
            agreement = Comparing(self.folder / "outputs", tally)
        elif record:
            agreement = Recording(self.folder / "outputs")
        numbers, size = self._batches.numbers(shard, shards), self._batches.size
        self._total = 0 if self._batches.count is None else len(numbers)
        loaded = self._batches.open(shard, shards, self.case.threads, self.impl.device == "cuda")
        batches = zip((number * size for number in numbers), loaded, strict=False)
        scorer = Scorer(self.model, tally)
        self._evaluation = Evaluation(network, self.impl.device, batches, scorer, agreement, tally)

    def advance(self, seconds: float) -> Tally | str | None:
        """The tally at the end, what is wrong with a variant that cannot go on, or else None."""
        done = self._evaluation.done
        announce(f"{self.case.job} {self.impl.name}, after batch {done}", done, self._total)
        try:
            if self._evaluation.advance(seconds):
                return None
        except (BrokenRuleError, NotFiniteError) as error:
            if self.impl.name == REFERENCE:
                raise
            return str(error)
        tally = self._tally
        tally.fallback = self.impl.fell_back(tally.ran)
        if self.impl.device == "cuda":
            tally.peak_bytes = torch.cuda.max_memory_allocated()
        else:
            tally.peak_bytes = resident_bytes(field="VmHWM") - self._resident
        return tally

    def save_batches(self) -> None:
        """The first inputs, so that the many timing processes need not load the data."""
        with data.loader_errors():
            first = list(itertools.islice(self._batches.open(0, 1, 1, False), _TIMED_BATCHES))
        pairs = [data.split(batch) for batch in first]
        full = [x for x, labels in pairs if data.size_of(labels) == data.size_of(pairs[0][1])]
        torch.save(data.mapped(torch.clone, full), self.folder / "batches")


class Timing(_ModelService):
    def start(self) -> None:
        announce("while being timed")
        steady_allocator()
        shift_heap()
        network = self.optimized(self.reference())
        clock = clock_for(self.impl.device)

        def block(batch: Any) -> Block:
            prepare = functools.partial(self._prepared, network, batch)
            return Block(functools.partial(clock.each, prepare), clock.warm_up_seconds)

        with torch.inference_mode():
            self._each_batch = list(map(block, self._inputs()))
        self._blocks = itertools.cycle(self._each_batch)

    @torch.inference_mode()
    def warm_up(self) -> dict[str, float]:
        return {"seconds": max(block.warm_up() for block in self._each_batch)}

    def pace(self, seconds: Mapping[str, float]) -> None:
        for block in self._each_batch:
            block.each = seconds["seconds"]

    def peak_bytes(self) -> int:
        """What torch's allocator holds for one batch: exact, unlike the size of a process."""
        network, batch = self.optimized(self.reference()), self._inputs()[0]
        with torch.inference_mode():
            self._prepared(network, batch)()  # a first call may compile or fill caches
            return trace(self._prepared(network, batch), self.impl.device).peak_bytes

    def _inputs(self) -> Any:
        return torch.load(self.folder / "batches", weights_only=False)  # our own file

    def _prepared(self, network: Callable[..., Any], batch: Any) -> Callable[[], Any]:
        """On a copy, since a model may work in place."""
        copy = data.mapped(lambda x: x.to(self.impl.device, copy=True), batch)
        return functools.partial(data.call, network, copy)

    @torch.inference_mode()
    def turn(self) -> dict[str, float]:
        """Every implementation takes the same batch in the same turn."""
        return {"seconds": next(self._blocks).time()}

    def verify(self) -> str:
        """Nothing is left to judge: the evaluation compared every batch."""
        return ""

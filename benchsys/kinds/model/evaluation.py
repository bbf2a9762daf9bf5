"""The evaluation loop. It runs in slices, so that it can be paused between batches."""

import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

from benchsys.devices.cpu import CPU
from benchsys.devices.device import Device
from benchsys.kinds.model import batches as data
from benchsys.kinds.model.agreement import Comparing, Recording, signature, unsteadiness
from benchsys.kinds.model.scoring import Scorer, outputs_of
from benchsys.kinds.model.tally import Tally


class Evaluation:
    """`elapsed` is what a plain loop would spend: waiting for data, the model and its metrics."""

    def __init__(
        self,
        network: Callable[..., Any],
        device: Device,
        batches: Iterator[tuple[int, Any]],
        scorer: Scorer,
        agreement: Recording | Comparing | None,
        tally: Tally,
    ) -> None:
        """`batches` come with the position of their first sample."""
        self._network, self._device, self._batches = network, device, batches
        self._scorer, self._agreement, self._tally = scorer, agreement, tally
        self._warm_sizes: set[int] = set()
        self.done = 0

    @torch.inference_mode()
    def advance(self, seconds: float) -> bool:
        """Evaluate batches for about this long. Returns whether any are left."""
        deadline = time.perf_counter() + seconds
        while (start := time.perf_counter()) < deadline:
            with data.loader_errors():
                first, batch = next(self._batches, (0, None))
            waited = time.perf_counter() - start
            if batch is None:
                if self._agreement is not None:
                    self._agreement.close()
                return False
            self._evaluate(first, batch, waited)
            self.done += 1
        return True

    def _evaluate(self, first: int, batch: Any, waited: float) -> None:
        tally, clock = self._tally, time.perf_counter
        signed = signature(batch) if self._agreement else 0
        inputs, labels = data.split(batch)
        size = data.size_of(labels)
        rehearsal = self._warm_up(inputs, size) if size not in self._warm_sizes else None
        start = clock()
        if self._device is not CPU:
            inputs, labels = data.mapped(self._device.put, [inputs, labels])
        self._device.synchronize()
        called = clock()
        returned = data.call(self._network, inputs)
        self._device.synchronize()
        latency = clock() - called
        outputs = outputs_of(returned)
        predictions = self._scorer.score(outputs, labels, size, first)
        worked = clock() - start
        if not self.done:  # the first wait is the loader's start
            tally.warmup_seconds, waited = tally.warmup_seconds + waited, 0.0
        tally.seconds.add({"elapsed": waited + worked, "data_wait": waited})
        tally.add_latency(latency)
        if rehearsal is not None:
            tally.unsteadiness = max(tally.unsteadiness, unsteadiness(rehearsal, outputs))
        if self._agreement is not None:
            self._agreement.batch(signed, outputs, predictions)

    def _warm_up(self, inputs: Any, size: int) -> dict[str, torch.Tensor]:
        """An untimed call for each new batch size, which may compile or choose algorithms."""

        def call() -> Any:
            copies = data.mapped(lambda x: self._device.put(x, copy=True), inputs)
            return functools.partial(data.call, self._network, copies)

        start = time.perf_counter()
        call()()
        self._device.synchronize()
        self._tally.warmup_seconds += time.perf_counter() - start
        if self._warm_sizes:
            returned = call()()
        else:
            traced = self._device.trace(call())
            self._tally.ran, returned = traced.ran, traced.returned
        self._warm_sizes.add(size)
        return {name: y.clone() for name, y in outputs_of(returned).items()}

"""NVIDIA's GPUs."""

import contextlib
import functools
import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from benchsys.devices import cuda_cards, cuda_kernels, nvml
from benchsys.devices.device import Accelerator, Card, CardError, CardState
from benchsys.measure.clocks import Call, Clock, Event, EventClock
from benchsys.measure.profile import Span

if TYPE_CHECKING:
    from torch import Tensor

    from benchsys.measure.trace import Trace


class Cuda(Accelerator):
    name, noun, visibility, ray_resource = "cuda", "GPU", "CUDA_VISIBLE_DEVICES", "GPU"
    has_tf32 = True

    def cards(self) -> list[Card]:
        return cuda_cards.survey(os.environ.get(self.visibility, "")).cards

    def refusals(self) -> list[str]:
        return cuda_cards.survey(os.environ.get(self.visibility, "")).refusals

    def card_of(self, ray_id: str) -> str:
        """A GPU that only Ray believes in keeps its id, and `why_unusable` skips its cases."""
        return ray_id if cuda_cards.no_gpu() else cuda_cards.named(ray_id).id

    def state(self, card: str) -> CardState:
        return CardState(0) if cuda_cards.no_gpu() else cuda_cards.state(card)

    def exclusive(self, card: str) -> bool:
        return not cuda_cards.no_gpu() and cuda_cards.exclusive(card)

    def environment(self, card: str) -> dict[str, str]:
        return super().environment(card) | {
            "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # or asking `is_available` would start CUDA
            # No MPS daemon is found there. Its clients share their faults, and are not counted.
            "CUDA_MPS_PIPE_DIRECTORY": "/nonexistent",
            # The profiler's teardown runs in a thread of its own: it can deadlock with the next
            # trace, and before CUDA 12.6 it crashes a process that uses graphs.
            "TEARDOWN_CUPTI": "0",
        }

    def start(self) -> None:
        """A first trace slows all later launches, so every process that is compared has one."""
        super().start()
        self.trace(super().start)

    def release_memory(self) -> None:
        import torch

        torch.cuda.empty_cache()

    def started(self) -> bool:
        return "torch" in sys.modules and bool(sys.modules["torch"].cuda.is_initialized())

    def versions(self) -> dict[str, str | None]:
        import torch

        versions = {"cuda": torch.version.cuda}
        with contextlib.suppress(CardError):  # `refusals` gives the cause
            versions["nvidia-driver"] = nvml.driver_version()
        return versions

    def timer(self, replayed: bool = False) -> str:
        return "cuda-graph" if replayed else "cuda-events"

    def why_unusable(self) -> str:
        import torch

        if not torch.backends.cuda.is_built():
            return f"the node has a GPU, but its torch {torch.__version__} lacks CUDA"
        return "Ray counts a GPU, but the node has no NVIDIA driver" if cuda_cards.no_gpu() else ""

    def prepare(self, tf32: bool) -> None:
        """TF32 is on only where it is declared; cuDNN's own default is on."""
        import torch

        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32

    def preparation_source(self, tf32: bool) -> str:
        return f"torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = {tf32}"

    def seed(self, seed: int) -> None:
        import torch

        super().seed(seed)
        torch.cuda.manual_seed(seed)

    @contextlib.contextmanager
    def borrowed(self, index: int | None) -> Iterator[None]:
        import torch

        with torch.cuda.device(index), torch.random.fork_rng([torch.cuda.current_device()]):
            yield

    @contextlib.contextmanager
    def for_oracle(self) -> Iterator[None]:
        """Without cuDNN, whose fused operators hide the steps that rounding is simulated for."""
        import torch

        enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
        try:
            with super().for_oracle():
                yield
        finally:
            torch.backends.cudnn.enabled = enabled

    def put(self, tensor: "Tensor", copy: bool = False) -> "Tensor":
        return tensor.to(self.name, copy=copy, non_blocking=tensor.is_pinned())

    def synchronize(self) -> None:
        import torch

        torch.cuda.synchronize()

    def poison(self, nbytes: int) -> None:
        """The caching allocator hands these blocks out next."""
        import torch

        torch.cuda.empty_cache()
        small = [1 << 20] * 8  # requests up to 1 MiB come from a pool of their own
        free, _ = torch.cuda.mem_get_info()
        sizes = [*small, min(max(4 * nbytes, 64 << 20), free // 2)]
        blocks = [self.allocate(size).fill_(0xFF) for size in sizes]
        del blocks

    def clock(self, typical: Callable[[], Call] | None = None) -> Clock:
        return EventClock(self, typical)

    def event(self) -> Event:
        import torch

        return torch.cuda.Event(enable_timing=True)

    def flush_cache(self) -> None:
        self._cache_filler.zero_()

    @functools.cached_property
    def _cache_filler(self) -> "Tensor":
        import torch

        return self.allocate(max(4 * torch.cuda.get_device_properties(0).L2_cache_size, 64 << 20))

    def replayed(self, call: Call) -> Call:
        import torch

        side = torch.cuda.Stream()  # torch asks for the warm-up before a capture to run on one
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(3):
                call()
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = call()

        def replay() -> Any:
            graph.replay()
            return result

        return replay

    def trace(self, call: Call) -> "Trace":
        import torch

        from benchsys.measure.trace import trace

        torch.cuda.synchronize()
        peak = self.watch_memory()
        with cuda_kernels.triton_launches() as triton:
            traced = trace(call, self.name, lambda events: cuda_kernels.names(events, triton))
        return replace(traced, peak_bytes=peak())

    def recording(self) -> AbstractContextManager[list[Span]]:
        from benchsys.measure.profile_operators import recording

        return recording(self.name, cuda_kernels.spans)

    def watch_memory(self) -> Callable[[], int]:
        import torch

        gc.collect()  # tensors that were freed during the call would hide part of its peak
        torch.cuda.reset_peak_memory_stats()
        held = torch.cuda.memory_allocated()
        return lambda: torch.cuda.max_memory_allocated() - held

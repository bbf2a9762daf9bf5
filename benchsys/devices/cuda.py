"""NVIDIA's GPUs."""

import functools
import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from benchsys.devices.device import Accelerator, Card, CardState
from benchsys.measure.clocks import Call, Clock, Event, EventClock

if TYPE_CHECKING:
    from torch import Tensor

    from benchsys.measure.trace import Trace


class Cuda(Accelerator):
    name, noun, visibility, ray_resource = "cuda", "GPU", "CUDA_VISIBLE_DEVICES", "GPU"

    def cards(self) -> list[Card]:
        """Asked of the driver, which unlike torch opens no context on a card that is being timed.

        Ray may empty the variable for a task that asked for no GPU, so that hides no card.
        """
        rows = [row.split(", ", 2) for row in _nvidia_smi("--query-gpu=index,uuid,name")]
        visible = set(filter(None, os.environ.get(self.visibility, "").split(",")))
        return [Card(i, name) for i, uuid, name in rows if not visible or {i, uuid} & visible]

    def environment(self, card: str) -> dict[str, str]:
        return super().environment(card) | {
            "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # that of nvidia-smi
            "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # or asking `is_available` would start CUDA
        }

    def state(self, card: str) -> CardState:
        """The ids of its processes would be no use inside a container."""
        return CardState(len(_nvidia_smi("--query-compute-apps=pid", f"--id={card}")))

    def release_memory(self) -> None:
        import torch

        torch.cuda.empty_cache()

    def started(self) -> bool:
        import torch

        return bool(torch.cuda.is_initialized())

    def versions(self) -> dict[str, str | None]:
        import torch

        drivers = _nvidia_smi("--query-gpu=driver_version")
        return {"cuda": torch.version.cuda, "nvidia-driver": next(iter(drivers), None)}

    def timer(self, replayed: bool = False) -> str:
        return "cuda-graph" if replayed else "cuda-events"

    def why_unusable(self) -> str:
        import torch

        lacking = f"the node has a GPU, but its torch {torch.__version__} lacks CUDA"
        return "" if torch.backends.cuda.is_built() else lacking

    def prepare(self, tf32: bool) -> None:
        """TF32 is on only where it is declared; cuDNN's own default is on."""
        import torch

        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32

    def preparation_source(self, tf32: bool) -> str:
        return f"torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = {tf32}"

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
        return replace(trace(call), peak_bytes=peak())

    def watch_memory(self) -> Callable[[], int]:
        import torch

        torch.cuda.reset_peak_memory_stats()
        held = torch.cuda.memory_allocated()
        return lambda: torch.cuda.max_memory_allocated() - held


def _nvidia_smi(*query: str) -> list[str]:
    if shutil.which("nvidia-smi") is None:
        return []
    command = ["nvidia-smi", *query, "--format=csv,noheader"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    return done.stdout.splitlines() if done.returncode == 0 else []

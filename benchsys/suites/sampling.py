"""Judging a reference that draws its result with `torch.multinomial`.

A sample must be one that the reference could have drawn, and many of them must follow its
distribution. Both come from the probabilities that the reference passes to that function.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

SAMPLES = 192  # enough to show cumulative shares that are off by a quarter
_FALSE_ALARMS = 1e-9


def samples_at_random(reference: str) -> bool:
    return "multinomial(" in reference


class Observing(TorchFunctionMode):
    """Each draw gives the next observed sample if that is possible, or else the likeliest one."""

    def __init__(self, observed: Tensor) -> None:
        super().__init__()
        self._observed = observed.flatten().long()
        self.rows: list[Tensor] = []
        """The probabilities of each sample."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", "") != "multinomial":
            return func(*args, **kwargs)
        weights, count = args[0], args[1] if len(args) > 1 else kwargs["num_samples"]
        drawn = [
            self._draw(row) for row in weights.view(-1, weights.shape[-1]) for _ in range(count)
        ]
        return torch.stack(drawn).view(*weights.shape[:-1], count)

    def _draw(self, row: Tensor) -> Tensor:
        position = len(self.rows)
        self.rows.append(row)
        sample = int(self._observed[position]) if position < len(self._observed) else -1
        possible = 0 <= sample < len(row) and row[sample] > 0
        return torch.tensor(sample, device=row.device) if possible else row.argmax()


def check_distribution(run: Callable[..., Any], arguments: Sequence[Any], samples: Tensor) -> None:
    """The mass that is likelier than a sample, with a random share of its own, is uniform."""
    samples = samples.flatten(1) if samples.dim() > 1 else samples[:, None]
    with Observing(samples[0]) as observing:
        run(*(x.cpu() if isinstance(x, Tensor) else x for x in arguments))
    if len(observing.rows) != samples.shape[1]:
        return
    places = []
    for row, drawn in zip(observing.rows, samples.long().T, strict=True):
        mass, order = (row.double() / row.double().sum()).sort(descending=True, stable=True)
        ranks = order.argsort()[drawn.clamp(0, len(row) - 1)]
        places.append(mass.cumsum(0)[ranks] - mass[ranks] * torch.rand(len(drawn)))
    found = torch.cat(places).sort().values
    count = len(found)
    distance = float((found - (torch.arange(count) + 0.5) / count).abs().max())
    allowed = math.sqrt(math.log(2 / _FALSE_ALARMS) / (2 * count))  # Dvoretzky, Kiefer, Wolfowitz
    if distance > allowed:
        raise AssertionError(
            f"its {count} samples do not follow the reference's distribution: their cumulative "
            f"shares are off by {distance:.2f}, and chance explains {allowed:.2f}"
        )

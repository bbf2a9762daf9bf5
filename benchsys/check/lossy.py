"""The noise of an input that an implementation rounds to a narrow format."""

import random

import torch
import torch.nn.functional as F
from torch import Tensor

from benchsys.spec.formats import Format

_COARSER = 1.5  # both parts together are twice the real error, as all simulated rounding is
_LEAST_SCALE = 1e-5  # libraries keep a scale from falling below such an epsilon


def steps_of(x: Tensor, declared: Format) -> Tensor:
    """The finest spacing of the format's values at each element, in the shape of x.

    It is that of a symmetric scale. One with a zero point is no coarser.
    """
    grid = declared.grid
    if declared.scale is None or declared.name in ("float16", "bfloat16") or not x.numel():
        return torch.tensor(grid.least_step, dtype=torch.float64).expand(x.shape)
    size = x.float().abs().nan_to_num_(0.0, 0.0, 0.0)
    if isinstance(declared.scale, tuple):
        for axis, length in zip(range(-1, -x.dim() - 1, -1), declared.scale[::-1], strict=False):
            size = _block_maxima(size.movedim(axis, -1), length).movedim(-1, axis)
    elif declared.scale == "tensor" or x.dim() < 1 + (declared.scale == "column"):
        size = size.amax()
    else:
        size = size.amax(-1 if declared.scale == "row" else -2, keepdim=True)
    return (size / grid.largest).clamp_min_(_LEAST_SCALE).mul_(grid.least_step).expand(x.shape)


def _block_maxima(size: Tensor, length: int) -> Tensor:
    count = size.shape[-1]
    blocks = F.pad(size, (0, -count % length)).unflatten(-1, (-1, length))
    return torch.repeat_interleave(blocks.amax(-1), length, -1)[..., :count]


def rounded(
    x: Tensor, declared: Format, steps: Tensor, amplitude: float, source: random.Random
) -> Tensor:
    """On a grid that is shifted at random, so that equal values get equal errors.

    The errors of some sums cancel on every shift of one grid, so independent ones are added.
    """
    coarser, finite = _COARSER * amplitude, x.nan_to_num(0.0, 0.0, 0.0)
    spacing = steps.to(x.device).double() * coarser
    if u := declared.grid.roundoff:
        shift = 2 ** source.random()
        binade = (finite.abs() * shift).log2_().floor_().exp2_() / shift
        spacing = spacing.maximum(binade * (2 * u * coarser))
    # A phase for each row, or all rows of zeros would err together.
    seeded = torch.Generator().manual_seed(source.getrandbits(63))
    phase = torch.rand((*x.shape[:-1], 1)[: x.dim()], generator=seeded).to(x.device)
    position = finite / spacing + phase
    independent = torch.rand(x.shape, generator=seeded).to(x.device) - 0.5
    return x + (position.round() - position + independent) * spacing

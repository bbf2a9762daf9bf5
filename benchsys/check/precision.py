"""The rounding constants of a case."""

from dataclasses import dataclass

import torch

SIGMAS = 6.0
"""An element within this many standard deviations of simulated rounding noise passes."""

TF32_ROUNDOFF = 2.0**-10  # ten mantissa bits, and some hardware truncates instead of rounding
_FINEST = 2.0**-50  # finer noise would vanish in the oracle's own float64


def roundoff(dtype: torch.dtype) -> float:
    return max(torch.finfo(dtype).eps / 2, _FINEST)


@dataclass(frozen=True)
class Precision:
    dtype: torch.dtype
    tf32: bool = False

    @property
    def u(self) -> float:
        """The unit roundoff of a stored value."""
        return roundoff(self.dtype)

    @property
    def a(self) -> float:
        """The unit roundoff of an accumulator, which half-precision kernels keep in float32."""
        return min(self.u, roundoff(torch.float32))

    @property
    def underflow(self) -> float:
        """What one operator may lose to underflow. Only float16 meets it on ordinary inputs."""
        return 2.0**-25 if self.dtype is torch.float16 else 0.0


def underflow_floor(dtype: torch.dtype) -> float:
    """An error that underflow explains in any result of this dtype.

    Wider dtypes may flush subnormals to zero, in values that are scaled up afterwards.
    """
    return 2.0**-25 if dtype is torch.float16 else torch.finfo(dtype).smallest_normal * 2.0**24

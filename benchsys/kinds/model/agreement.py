"""Comparing a variant's outputs with the reference's, batch by batch, through a file."""

import math
import pickle
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from benchsys.check.guards import BrokenRuleError
from benchsys.errors import UsageError
from benchsys.kinds.model.tally import Tally

_KEPT_PER_SAMPLE = 4096  # of a larger output, evenly spaced values stand for the rest
_SIGNED_VALUES = 4096

Predictions = Mapping[str, tuple[Tensor, Tensor]]
"""By output: the predicted classes and the true ones."""


def signature(batch: Any) -> int:
    """Tells batches apart, from a sample of their values."""
    checksum = 0
    for x in tree_leaves(batch):
        if isinstance(x, Tensor) and x.layout is torch.strided:
            spaced = x.reshape(-1)[:: x.numel() // _SIGNED_VALUES + 1]
            checksum = zlib.crc32(spaced.double().cpu().numpy().tobytes(), checksum)
    return checksum


def _kept(y: Tensor) -> Any:
    rows = y.reshape(len(y), -1) if y.dim() else y.reshape(1, 1)
    return rows[:, :: rows.shape[1] // _KEPT_PER_SAMPLE + 1].float().cpu().numpy()


def unsteadiness(first: Mapping[str, Tensor], second: Mapping[str, Tensor]) -> float:
    pairs = [_squares(_kept(second[name]), _kept(y)) for name, y in first.items()]
    return max(math.sqrt(error / size) if size else 0.0 for error, size in pairs)


def _squares(got: Any, expected: Any) -> tuple[float, float]:
    finite = np.isfinite(expected)  # masked logits are -inf on both sides
    got, expected = got[finite].astype(np.float64), expected[finite].astype(np.float64)
    return float(np.square(got - expected).sum()), float(np.square(expected).sum())


class Recording:
    """The reference's side."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")

    def batch(self, signed: int, outputs: Mapping[str, Tensor], predictions: Predictions) -> None:
        values = {name: (tuple(y.shape), _kept(y)) for name, y in outputs.items()}
        classes = {name: predicted.cpu().numpy() for name, (predicted, _) in predictions.items()}
        pickle.dump((signed, values, classes), self._file)

    def close(self) -> None:
        self._file.close()


class Comparing:
    """A variant's side."""

    def __init__(self, path: Path, tally: Tally) -> None:
        self._file, self._tally = path.open("rb"), tally

    def batch(self, signed: int, outputs: Mapping[str, Tensor], predictions: Predictions) -> None:
        if not self._file.peek():
            raise UsageError(_OTHER_SAMPLES)
        signed_before, values, classes = pickle.load(self._file)
        if signed != signed_before:
            raise UsageError(_OTHER_SAMPLES)
        shapes = {name: tuple(y.shape) for name, y in outputs.items()}
        if shapes != (wanted := {name: shape for name, (shape, _) in values.items()}):
            raise BrokenRuleError(
                f"its outputs have the shapes {list(shapes.values())}; "
                f"the reference's, {list(wanted.values())}"
            )
        for name, y in outputs.items():
            error, size = _squares(_kept(y), values[name][1])
            if not math.isfinite(error):
                raise BrokenRuleError("its output is NaN or infinite where the reference's is not")
            self._tally.agreement[name].add({"error": error, "size": size})
        for name, pair in predictions.items():
            (now, truth), before = (x.cpu().numpy() for x in pair), classes[name]
            counts = {
                "predictions": truth >= 0,
                "flipped": (now != before) & (truth >= 0),
                "lost": (before == truth) & (now != truth),
                "gained": (before != truth) & (now == truth),
            }
            self._tally.agreement[name].add({key: int(v.sum()) for key, v in counts.items()})

    def close(self) -> None:
        with self._file:
            if self._file.peek():
                raise UsageError(_OTHER_SAMPLES)


_OTHER_SAMPLES = (
    "the data set gave other samples than it gave the reference; "
    "draw any random numbers from torch, numpy or random, which benchsys seeds"
)

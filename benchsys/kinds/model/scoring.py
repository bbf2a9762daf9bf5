"""Losses and metrics of a batch, added to a tally with the batch's size as their weight."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchsys.check.outputs import comparable, named
from benchsys.errors import UsageError
from benchsys.kinds.model.agreement import Predictions
from benchsys.kinds.model.job import Model, distinct, name_of
from benchsys.kinds.model.metrics import ACCURACY, LOSS, SCORES, SINGLE, prefix
from benchsys.kinds.model.tally import Tally
from benchsys.spec.binding import Function
from benchsys.spec.metrics import Aggregation, Direction, MetricSpec, plain_spec

IGNORED = -100  # torch's label for a position that does not count


class NotFiniteError(UsageError):
    """A loss or a metric is NaN or infinite."""


def outputs_of(returned: Any) -> dict[str, Tensor]:
    """By name: `output` if there is one, else a dict's keys or `output0`, `output1`."""
    if isinstance(returned, Tensor):
        return {SINGLE: _scorable(returned)}
    found = {name: y for name, y in named(returned).items() if isinstance(y, Tensor)}
    if not found:
        raise UsageError(f"the model returned a {type(returned).__name__} with no tensor in it")
    if len(found) == 1:
        return {SINGLE: _scorable(*found.values())}
    keys = (name.removeprefix("output[").removesuffix("]").replace("][", "_") for name in found)
    names = (f"output{key}" if key[0].isdigit() else key for key in keys)
    return {name: _scorable(y) for name, y in zip(names, found.values(), strict=True)}


def _scorable(y: Tensor) -> Tensor:
    y = comparable(y)
    return y.float() if y.dtype in (torch.bfloat16, torch.float16) else y


class Scorer:
    def __init__(self, job: Model, tally: Tally) -> None:
        self._job, self._tally = job, tally

    def score(
        self, outputs: Mapping[str, Tensor], labels: Any, size: int, first: int
    ) -> Predictions:
        """`first` is the position of the batch's first sample in the data set."""
        self._size, self._first = size, first
        predictions, losses = {}, dict[str, float]()
        for position, (name, y) in enumerate(outputs.items()):
            truth = _part(labels, name, position, len(outputs))
            if truth is None:  # an output that has no labels is only compared with the reference's
                continue
            if self._job.top_k:
                predictions[name] = self._classify(prefix(name), y, truth)
            for label, loss in self._losses(name, position, len(outputs)).items():
                losses[f"{label}loss"] = self._add(
                    f"{label}loss", LOSS, self._apply(loss, y, truth)
                )
            for metric in self._job.own_metrics:
                spec = replace(
                    plain_spec("", Direction(metric.better)), aggregation=Aggregation.MEAN
                )
                self._add(prefix(name) + metric.name, spec, self._apply(metric.function, y, truth))
        if losses and "loss" not in losses:
            losses["loss"] = self._add("loss", LOSS, sum(losses.values()))
        self._tally.losses.update(losses)
        self._tally.samples += size
        return predictions

    def _losses(self, output: str, position: int, outputs: int) -> dict[str, Function]:
        """By the prefix of their metric's name."""
        loss = self._job.loss
        if loss is None or callable(loss):
            return {prefix(output): loss} if loss else {}
        if outputs > 1:
            own = _part(loss, output, position, outputs)
            return {prefix(output): own} if own else {}
        pairs = loss.items() if isinstance(loss, Mapping) else ((name_of(f), f) for f in loss)
        names: dict[str, Function] = {}
        for name, function in pairs:
            names[distinct(name.removesuffix("_loss"), names)] = function
        return {f"{name}_": function for name, function in names.items()}

    def _apply(self, function: Function, y: Tensor, truth: Any) -> float:
        try:
            value = function(y, truth)
        except (IndexError, RuntimeError):
            if (
                isinstance(truth, Tensor)
                and not truth.is_floating_point()
                and y.dim() > truth.dim()
            ):
                self._refuse_unknown_labels(truth, y.shape[1])
            raise
        return float(torch.as_tensor(value).double().mean() if getattr(value, "ndim", 0) else value)

    def _add(self, name: str, spec: MetricSpec, mean: float) -> float:
        if not math.isfinite(mean):
            last = self._first + self._size - 1
            raise NotFiniteError(f"the {name} is {mean} on the samples {self._first} to {last}")
        self._tally.add(name, spec, mean * self._size, self._size)
        return mean

    def _classify(self, before: str, y: Tensor, truth: Any) -> tuple[Tensor, Tensor]:
        if not isinstance(truth, Tensor):
            raise UsageError(
                f"accuracy needs class numbers as labels, not {type(truth[0]).__name__}"
            )
        if y.dim() == 1 or y.shape[1] == 1:  # one logit for two classes
            y, truth = torch.stack([torch.zeros_like(y.flatten()), y.flatten()], 1), truth.flatten()
        elif truth.shape == y.shape:  # one-hot or soft labels
            truth = truth.argmax(1)
        elif y.dim() > 2 and truth.shape == y.shape[:-1] != (len(y), *y.shape[2:]):
            y = y.movedim(-1, 1)  # a class for each token
        shape = (y.shape[0], *y.shape[2:])
        if truth.shape != shape:
            if truth.numel() != math.prod(shape):
                raise UsageError(
                    f"labels of shape {list(truth.shape)} do not fit outputs of {list(y.shape)}"
                )
            truth = truth.reshape(shape)
        low, high = truth.aminmax()
        counted = truth.numel()
        if int(low) < 0 or int(high) >= y.shape[1]:
            self._refuse_unknown_labels(truth, y.shape[1])
            counted = int((truth != IGNORED).sum())
        predicted, tally = y.argmax(1), self._tally
        for k in self._job.top_k:
            top = predicted.unsqueeze(1) if k == 1 else y.topk(min(k, y.shape[1]), 1).indices
            right = (top == truth.unsqueeze(1)).any(1).cpu().numpy()
            name = f"{before}accuracy" if k == 1 else f"{before}top{k}_accuracy"
            tally.hits[name] += np.packbits(right).tobytes()
            tally.add(name, ACCURACY, int(right.sum()), counted)
            if k == 1:
                tally.add(f"{before}correct", SCORES["correct"], int(right.sum()), counted)
                tally.classified.add(before)
        return predicted, truth

    def _refuse_unknown_labels(self, truth: Tensor, classes: int) -> None:
        unknown = ((truth < 0) & (truth != IGNORED) | (truth >= classes)).nonzero()
        if len(unknown):
            raise UsageError(
                f"the label {truth[tuple(unknown[0])].item()} of sample "
                f"{self._first + int(unknown[0, 0])} is out of range: "
                f"the model has {classes} classes"
            )


def _part(whole: Any, name: str, position: int, outputs: int) -> Any:
    """An output's own labels or loss: by name, by position, or the same for all."""
    if isinstance(whole, Mapping):
        if outputs == 1:
            return next(iter(whole.values())) if len(whole) == 1 else whole
        return whole.get(name)
    if outputs > 1 and isinstance(whole, Sequence):
        if len(whole) != outputs:
            raise UsageError(
                f"the model has {outputs} outputs, but there are {len(whole)} labels or losses"
            )
        return whole[position]
    return whole

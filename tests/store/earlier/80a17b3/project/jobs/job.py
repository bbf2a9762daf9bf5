import torch
import torch.nn.functional as F
from state import BROKEN

from benchsys import Budget, Input, Metric, golden, kernel, model


@kernel(
    inputs=lambda rows, cols: [Input(rows, cols, grad=True), Input(cols, grad=True)],
    grid={"rows": [8], "cols": [32]},
    dtypes=["float32", "bfloat16"],
    sampler=lambda rng: {"rows": rng.randint(4, 9), "cols": rng.choice([17, 32, 65])},
    flops=lambda rows, cols: rows * cols,
)
def scale_columns(x, w):
    return x * w


scale_columns.impl("stock")(torch.mul)
scale_columns.impl("transposed")(lambda x, w: (x.T * w[:, None]).T.contiguous())


@kernel(inputs=[Input(16)], grid={"window": [(1, 2)]}, tolerance=(1e-4, 1e-6), version=2)
def pinned(x):
    return -x


pinned.impl("mine")(lambda x: x + 0 if BROKEN else -x)

scale = golden("scale", "data/scale", manifest="data/scale/cases.json")
scale.impl("mine")(lambda a, factor: a * factor)


def samples():
    x = torch.randn(64, 8)
    return torch.utils.data.TensorDataset(x, x[:, :4].argmax(1))


def margin(y, labels):
    return y.amax(1) - y.mean(1)


@model(
    data=samples,
    batch_size=16,
    loss=F.cross_entropy,
    metrics=[
        "accuracy",
        "top2",
        Metric(lambda y, labels: (y.argmax(1) - labels).abs(), "edit_distance", better="lower"),
        Metric(margin, better="higher"),
        Metric(lambda y, labels: y.std(1), "spread"),
    ],
)
def classifier():
    return torch.nn.Linear(8, 4)


@classifier.impl("rounded", budget=Budget(accuracy=0.1, distance=0.2))
def rounded(network):
    network.weight.data = (network.weight.data * 64).round() / 64
    return network


class TwoHeads(torch.nn.Linear):
    def forward(self, x):
        y = super().forward(x) * (4 if BROKEN else 1)
        return {"main": y[:, :4], "auxiliary": y[:, 4:]}


@model(data=samples, loss=F.cross_entropy, metrics=["accuracy"])
def two_heads():
    return TwoHeads(8, 8)

import torch
from benchsys import Input, kernel


@kernel(
    inputs=lambda rows, cols: [Input(rows, cols, grad=True)],
    grid={"rows": [64, 512], "cols": [1000], "dim": [-1]},
    dtypes=["float32", "bfloat16"],
    sampler=lambda rng: {"rows": rng.randint(1, 9), "cols": rng.randint(1, 70), "dim": -1},
)
def my_softmax(x, *, dim):  # the oracle: any torch code; it runs in float64
    return torch.softmax(x, dim)


my_softmax.impl("stock")(lambda x, dim: x.softmax(dim))  # the first one is the baseline


@my_softmax.impl("mine")
def mine(x, *, dim):
    e = (x - x.amax(dim, keepdim=True)).exp()
    return e / e.sum(dim, keepdim=True)

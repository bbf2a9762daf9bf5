import torch
from benchsys import Input, kernel


@kernel(inputs=[Input(64, 1000, grad=True)], dtypes=["float32", "bfloat16"])
def softmax(x):  # the oracle, which runs in float64
    return torch.softmax(x, -1)


softmax.impl("stock")(lambda x: x.softmax(-1))
softmax.impl("mine")(lambda x: x.exp() / x.exp().sum(-1, keepdim=True))

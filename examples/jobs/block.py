from benchsys import Input, module
from torch import nn


@module(inputs=lambda width: [Input(6, width, grad=True)], grid={"width": [16]})
def block(width):
    return nn.Sequential(nn.Linear(width, 32), nn.GELU(), nn.BatchNorm1d(32))


block.impl("stock")(lambda net: net)


@block.impl("by_hand")
def by_hand(net):  # gets a fresh copy, and returns what to call
    linear, gelu, norm = net
    return lambda x: norm(gelu(x @ linear.weight.T + linear.bias))

import benchsys
import torch
from torch import nn

net = nn.Sequential(nn.Linear(16, 8), nn.LayerNorm(8))
linear, norm = net


def fused(x):
    return norm(torch.addmm(linear.bias, x, linear.weight.T))


benchsys.assert_correct(net, fused, torch.randn(4, 16))

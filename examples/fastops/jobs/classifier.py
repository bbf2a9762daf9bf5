import fastops
import torch
from benchsys import model
from torch import nn

CENTRES = torch.randn(10, 256, generator=torch.Generator().manual_seed(0))


def noisy_centres():
    labels = torch.arange(2000) % 10
    return torch.utils.data.TensorDataset(CENTRES[labels] + 5 * torch.randn(2000, 256), labels)


@model(data=noisy_centres, batch_size=250, metrics=["accuracy"])
def classifier():
    head = nn.Linear(256, 10, bias=False)
    head.weight.data = CENTRES
    return nn.Sequential(nn.RMSNorm(256, eps=1e-6, elementwise_affine=False), head)


@classifier.impl("fastops")
def with_our_norm(network):
    head = network[1]
    return lambda x: head(fastops.rms_norm(x))

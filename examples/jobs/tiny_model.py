import torch
import torch.nn.functional as F
from benchsys import model


def load_dataset():
    x = torch.randn(512, 16)
    return torch.utils.data.TensorDataset(x, x[:, :4].argmax(1))


@model(data=load_dataset, batch_size=64, loss=F.cross_entropy, metrics=["accuracy", "top2"])
def tiny():  # returns the reference; benchsys puts it in evaluation mode
    return torch.nn.Linear(16, 4)


@tiny.impl("bfloat16")  # takes a fresh reference, returns the optimized callable
def bfloat16(network):
    return torch.autocast("cpu", torch.bfloat16)(network)

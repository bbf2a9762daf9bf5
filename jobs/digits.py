"""A small CNN on the digits that scikit-learn ships, from the UCI repository.

`python -m benchsys.jobs.digits` trains digits.pt anew. The weights are a file, since training does
not give the same ones on every processor.
"""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import TensorDataset

from benchsys import load_weights, model

from ._variants import optimize

WEIGHTS = Path(__file__).with_name("digits.pt")


def load_part(held_out: bool = True) -> TensorDataset:
    """Every third of the 1,797 images is held out from training."""
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    chosen = (torch.arange(len(labels)) % 3 == 0) == held_out
    images = torch.tensor(pixels, dtype=torch.float32).reshape(-1, 1, 8, 8) / 16
    return TensorDataset(images[chosen], torch.tensor(labels)[chosen])


def network() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Dropout(0.25), nn.Linear(32 * 4 * 4, 10)),
    )


@model(data=load_part, batch_size=64, loss=F.cross_entropy, metrics=["accuracy", "top3"], workers=0)
def digits() -> nn.Module:
    load_weights(trained := network(), WEIGHTS)
    return trained


optimize(digits, images=True)


def train() -> None:
    torch.manual_seed(0)
    (images, labels), learner = load_part(held_out=False).tensors, network()
    optimizer = torch.optim.Adam(learner.parameters(), lr=3e-3)
    for _ in range(30):
        for batch in torch.randperm(len(labels)).split(64):
            optimizer.zero_grad()
            F.cross_entropy(learner(images[batch]), labels[batch]).backward()
            optimizer.step()
    torch.save(learner.state_dict(), WEIGHTS)


if __name__ == "__main__":
    train()

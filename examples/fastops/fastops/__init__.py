from pathlib import Path

import torch

torch.ops.load_library(Path(__file__).with_name("_C.so"))


def rms_norm(x, eps=1e-6):
    return torch.ops.fastops.rms_norm(x, eps)

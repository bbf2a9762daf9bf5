import fastops
import torch.nn.functional as F
from benchsys import Input, kernel


@kernel(inputs=lambda cols: [Input(256, cols)], grid={"cols": [100, 1024]})
def rms_norm(x):
    return x / (x.square().mean(-1, keepdim=True) + 1e-6).sqrt()


rms_norm.impl("stock")(lambda x: F.rms_norm(x, x.shape[-1:], eps=1e-6))
rms_norm.impl("fastops")(fastops.rms_norm)

"""Injected slowdowns. Each is a job file, in which the head has one text in place of another.

The true cause is known by construction: a pattern for its name, and the line marked `# here`.
"""

from typing import NamedTuple


class Slowdown(NamedTuple):
    job: str
    before: str
    after: str
    cause: str
    note: str = ""
    """What one of the notes must say."""
    metric: str = "seconds"


def _kernel(body, inputs="Input(256, 256)", oracle="x", top="", wrap=""):
    return f"""
{top}
job = kernel(name="NAME", inputs=[{inputs}], dtypes=["float32"])(lambda x: {oracle})
def mine(x):
    {body}
job.impl("mine", contiguous=True)({wrap}(mine))
"""


def _module(layers, body, shape):
    return f"""
@module(name="NAME", inputs=[Input({shape})], dtypes=["float32"])
def job():
    return nn.Sequential({layers}).requires_grad_(False)

@job.impl("mine")
def mine(net):
    def forward(x):
        {body}
    return forward
"""


_NETWORK = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(128, 512), nn.Linear(512, 8)

    def forward(self, x):
        h = F.gelu(self.up(x))
        pass  # here
        return self.down(h)

def data():
    x = torch.randn(512, 128)
    return torch.utils.data.TensorDataset(x, x[:, :8].argmax(1))
"""
_MODEL = f"""{_NETWORK}
@model(name="NAME", data=data, batch_size=256, metrics=["accuracy"], workers=0)
def job():
    return Net()
"""
_TRAINING = f"""{_NETWORK}
@training(name="NAME", data=data, loss=F.cross_entropy, optimizer=torch.optim.SGD)
def job():
    return Net()

@job.impl("mine")
def mine(run):
    def step(batch):
        loss = F.cross_entropy(run.model(batch[0]), batch[1])
        loss.backward()
        ...  # here
        run.optimizer.step()
        run.optimizer.zero_grad()
        return loss
    return step
"""
_DECODER = """
class LM(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(512, 64), nn.Linear(64, 512)

    def forward(self, ids):
        return self.head(self.words(ids))

@generation(name="NAME", prompt_length=[8], batch_size=2, new_tokens=8)
def job():
    return LM()

@job.impl("mine")
def mine(lm):
    def step(ids, start_pos):
        pass  # here
        return lm(ids)
    return step
"""
_FUNCTION = """
class Twice(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 2 * x

    @staticmethod
    def backward(ctx, g):
        return 2 * g  # here
"""
_CUSTOM = """
@torch.library.custom_op("mine::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(x.numpy() * 2)  # here
"""
_ATTENTION = "F.scaled_dot_product_attention(x, x, x)"
_PRODUCT = {"oracle": "x @ x", "inputs": "Input(384, 384)"}
_GRADIENT = {"inputs": "Input(256, 256, grad=True)"}
_MLP = "nn.Linear(256, 256), nn.ReLU()"

SLOWDOWNS = {
    "needless_sort": Slowdown(
        _kernel("return x.amax(1)  # here", oracle="x.amax(1)"),
        "return x.amax(1)",
        "return x.sort(1).values[:, -1]",
        "aten::sort",
    ),
    "small_sort_beside_a_product": Slowdown(
        _kernel("y = x @ x\n    pass  # here\n    return y", **_PRODUCT),
        "pass",
        "x[:24].sort()",
        "aten::sort",
    ),
    "flash_to_math": Slowdown(
        _kernel(
            f"with sdpa_kernel(SDPBackend.FLASH_ATTENTION):\n        return {_ATTENTION}  # here",
            "Input(1, 4, 128, 32)",
            _ATTENTION,
            top="from torch.nn.attention import SDPBackend, sdpa_kernel",
        ),
        "FLASH_ATTENTION",
        "MATH",
        "aten::scaled_dot_product_attention",
        "from flash attention to math attention",
    ),
    "onednn_to_native": Slowdown(
        _module(
            "nn.Conv2d(32, 32, 3)",
            "torch.backends.mkldnn.enabled = True\n        return net(x)  # here",
            "4, 32, 32, 32",
        ),
        "enabled = True",
        "enabled = False",
        "aten::conv2d",
        "from oneDNN to native",
    ),
    "extra_copy": Slowdown(
        _kernel("pass  # here\n    return x + 1", oracle="x + 1"),
        "pass",
        "x = x.t().contiguous().t()",
        "aten::contiguous",
        "new copy",
    ),
    "cast_and_back": Slowdown(
        _kernel("pass  # here\n    return x + 1", oracle="x + 1"),
        "pass",
        "x = x.double().float()",
        "aten::to",
        "new cast from float",
    ),
    "loop_over_rows": Slowdown(
        _kernel("return x.softmax(-1)  # here", oracle="x.softmax(-1)"),
        "return x.softmax(-1)",
        "return torch.stack([row.softmax(-1) for row in x])",
        "aten::softmax|aten::unbind|mine",
        "Python loop",
    ),
    "pure_python_loop": Slowdown(
        _kernel(
            "validate(x)\n    return x @ x",
            top="def validate(x):\n    return 0  # here",
            **_PRODUCT,
        ),
        "return 0",
        "return sum(i * i for i in range(6000))",
        "validate",
    ),
    "sleep": Slowdown(
        _module(_MLP, "pass  # here\n        return net(x)", "128, 256"),
        "pass",
        "time.sleep(0.0003)",
        "mine.forward",
    ),
    "detour_through_numpy": Slowdown(
        _kernel(
            "gram(x.numpy())\n    return x.exp()",
            oracle="x.exp()",
            top="def gram(a):\n    return a  # here",
        ),
        "return a",
        "return a @ a",
        "gram",
    ),
    "graph_break": Slowdown(
        _kernel(
            "for _ in range(4):\n        x = (x + 1) * 0.5  # here\n        pass\n    return x",
            oracle="x / 16 + 15 / 16",
            wrap="torch.compile",
        ),
        "pass",
        "torch._dynamo.graph_break()",
        "aten::add|aten::mul",
        "new graph break",
    ),
    "product_computed_twice": Slowdown(
        _module(_MLP, "pass  # here\n        return net(x)", "128, 256"),
        "pass",
        "net[0](x)",
        "aten::linear",
    ),
    "renamed_product_and_a_check": Slowdown(
        _kernel("y = x @ x\n    pass  # here\n    return y", **_PRODUCT),
        "y = x @ x\n    pass",
        "y = torch.mm(x, x)\n    y.isfinite().all()",
        "aten::isfinite",
    ),
    "sort_in_a_backward": Slowdown(
        _kernel("return Twice.apply(x)", oracle="2 * x", top=_FUNCTION, **_GRADIENT),
        "return 2 * g",
        "return 2 * g.gather(1, g.argsort(1).sort(1).values)",
        "aten::argsort|aten::sort",
        metric="backward_seconds",
    ),
    "indexing_with_a_slow_gradient": Slowdown(
        _kernel("return x.flip(1) * 2  # here", oracle="x.flip(1) * 2", **_GRADIENT),
        "return x.flip(1)",
        "return x[:, torch.arange(x.shape[1] - 1, -1, -1)]",
        "IndexBackward0",
        metric="backward_seconds",
    ),
    "slower_custom_operator": Slowdown(
        _kernel("return twice(x)", oracle="2 * x", top=_CUSTOM),
        "x.numpy() * 2",
        "(x.numpy().astype('longdouble') * 2).astype(x.numpy().dtype)",
        "mine::twice",
    ),
    "unique_in_a_model": Slowdown(_MODEL, "pass", "h[:16].unique()", "aten::_?unique"),
    "deep_copy_in_a_model": Slowdown(
        _MODEL, "pass", "copy.deepcopy([[i] for i in range(300)])", "Net.forward"
    ),
    "statistics_before_the_optimizer": Slowdown(
        _TRAINING.replace("pass  # here", ""),
        "...",
        "run.model.up.weight.grad.median()",
        "aten::median",
        metric="optimizer_seconds",
    ),
    "table_rebuilt_for_each_token": Slowdown(
        _DECODER,
        "pass",
        "start_pos and lm.head.weight.cumsum(0)",
        "aten::cumsum",
        metric="later_token_seconds",
    ),
}

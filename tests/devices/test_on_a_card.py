"""The driver and the profiler themselves, where there is a card."""

import json
import os
import subprocess
import sys

import pytest

from benchsys.devices.registry import DEVICES

pytestmark = pytest.mark.gpu
CUDA = DEVICES["cuda"]

TRACES = """
import json, sys
import torch, triton, triton.language as tl
from benchsys.devices.registry import DEVICES

@triton.jit
def double(x, y, N: tl.constexpr):
    at = tl.arange(0, N)
    tl.store(y + at, 2 * tl.load(x + at))

cuda, card = DEVICES["cuda"], sys.argv[1]
found = {"before": cuda.state(card).processes, "started early": cuda.started()}
cuda.start()
found["after"] = cuda.state(card).processes
x, image = torch.randn(512, 512, device="cuda"), torch.randn(8, 32, 32, 32, device="cuda")
y, weight = torch.empty_like(x), torch.randn(32, 32, 3, 3, device="cuda")
source = 'extern "C" __global__ void mine(float* y) { y[threadIdx.x] = 1; }'
mine = torch.cuda._compile_kernel(source, "mine")
calls = {
    "triton": lambda: double[(1,)](x, y, 128),
    "cublas": lambda: x @ x,
    "cudnn": lambda: torch.conv2d(image, weight),
    "extension": lambda: mine(grid=(1, 1, 1), block=(32, 1, 1), args=[y]),
    "aten": lambda: x + x,
}
for name, call in calls.items():
    call()
for _ in range(5):  # a long-lived child traces, and replays graphs in between
    found |= {name: cuda.trace(call).ran for name, call in calls.items()}
    cuda.replayed(calls["cublas"])()
cuda.synchronize()
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    pytest.importorskip("triton")
    script, card = tmp_path_factory.mktemp("traces") / "traces.py", CUDA.cards()[0].id
    script.write_text(TRACES)
    command, env = [sys.executable, script, card], os.environ | CUDA.environment(card)
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_the_driver_and_torch_agree_on_the_card():
    import torch

    card, properties = CUDA.cards()[0], torch.cuda.get_device_properties(0)
    assert (card.id[4:], card.name, CUDA.refusals()) == (str(properties.uuid), properties.name, [])
    assert CUDA.state(card.id).megahertz > 0


def test_a_context_is_counted_and_asking_opens_none(found):
    assert (found["after"] - found["before"], found["started early"]) == (1, False)


@pytest.mark.parametrize("library", ["triton", "cublas", "cudnn", "extension"])
def test_a_librarys_kernels_are_named(found, library):
    kernels = [name for name in found[library] if not name.startswith("aten::")]
    assert {name.partition(":")[0] for name in kernels} == {library}, found


def test_torchs_own_kernel_is_named_by_its_operator(found):
    assert found["aten"] == ["aten::add"]

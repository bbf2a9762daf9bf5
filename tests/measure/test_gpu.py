"""The CUDA path, where there is a card."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.gpu

PRODUCT = """
@kernel(inputs=[Input(256, 256, grad=True)] * 2)
def product(a, b):
    return a @ b

def on_gpu(name, **options):
    return product.impl(name, device="cuda", **options)

on_gpu("stock")(torch.mm)
"""

FAULTS = """
def with_tf32(a, b):
    torch.backends.cuda.matmul.allow_tf32 = True
    return a @ b

on_gpu("asserts")(lambda a, b: a[torch.tensor([9999], device="cuda")].sum() * (a @ b))
on_gpu("greedy")(lambda a, b: torch.empty(1 << 42, device="cuda"))
on_gpu("unwritten")(lambda a, b: a @ b + 0 * torch.empty_like(a))
on_gpu("hidden_tf32")(with_tf32)
on_gpu("declared_tf32", tf32=True)(torch.mm)
on_gpu("on_the_host")(lambda a, b: (a @ b).cpu())
kept = {}
on_gpu("one_buffer", backward=False)(lambda a, b: kept.setdefault(0, a.clone()).copy_(a @ b))
"""

DELAYS = """
def spin():
    torch.cuda._sleep(4_000_000)  # cycles: about 2 ms

def on_the_side(waits):
    with torch.cuda.stream(side := torch.cuda.Stream()):
        if waits:
            side.wait_stream(torch.cuda.default_stream())
        spin()

def on_the_host():
    end = time.perf_counter() + 0.002
    while time.perf_counter() < end:
        pass

def declare(job, **delays):
    for name, delay in delays.items():
        job.impl(name, device="cuda")(lambda x, delay=delay: (delay(), -x)[1])

declare(
    kernel(name="eager", inputs=[Input(64)])(torch.neg),
    spins=spin,
    side_stream=lambda: on_the_side(waits=True),
    early_side_stream=lambda: on_the_side(waits=False),
    synchronises=lambda: (spin(), torch.cuda.synchronize()),
    slow_launch=on_the_host,
)
declare(kernel(name="graph", inputs=[Input(64)], cuda_graph=True)(torch.neg), replayed=spin)
"""


def test_faults_on_a_card_are_told_apart_and_spare_the_others(project):
    project.job(PRODUCT + FAULTS)
    done = project.json("run", "--rounds", 3)
    assert {r["impl"]: r["status"] for r in done.results} == {
        "stock": "pass",
        "asserts": "error",
        "greedy": "error",
        "unwritten": "wrong",
        "hidden_tf32": "wrong",
        "declared_tf32": "pass",
        "on_the_host": "wrong",
        "one_buffer": "wrong",
    }
    assert "device-side assert" in done.one(impl="asserts")["message"]
    assert "out of memory" in done.one(impl="greedy")["message"]
    assert "earlier call" in done.one(impl="one_buffer")["message"]
    metrics = done.one(impl="stock")["metrics"]
    assert metrics["peak_memory_bytes"] >= 4 * 256 * 256
    assert min(metrics["seconds"], metrics["backward_seconds"]) > 0


def test_the_cards_work_is_timed_on_any_stream_and_the_hosts_is_not(project):
    project.job(DELAYS)
    done = project.json("run", "--rounds", 3)
    assert done.code == 0, done
    seconds = {r["impl"]: r["metrics"]["seconds"] for r in done.results}
    spins = seconds.pop("spins")
    assert seconds.pop("slow_launch") < spins / 10
    assert seconds == pytest.approx(dict.fromkeys(seconds, spins), rel=0.3)


def test_a_case_gets_no_time_beside_another_process_on_the_card(project):
    project.job(PRODUCT)
    hold = "import torch; x = torch.ones(1, device='cuda'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], **pipes) as other:
        other.stdout.readline()
        result = project.json("run").one()
        other.kill()
    assert (result["status"], "seconds" in result["metrics"]) == ("pass", False)
    assert "another process was using the GPU" in result["notes"][-1]


def test_the_catalogue_on_a_card(project):
    done = project.json("check", "-k", "cuda and float32")
    assert done.code == 0, done
    assert {r["status"] for r in done.results} == {"pass"}
    assert {"cuda", "cuda_bfloat16", "triton"} == {r["impl"] for r in done.results}

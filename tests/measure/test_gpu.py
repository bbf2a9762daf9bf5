"""The CUDA path, where there is a card."""

import pytest

pytestmark = pytest.mark.gpu

JOBS = """
@kernel(inputs=[Input(2048, 2048, grad=True)] * 2, grid={"graph": [False, True]},
        cuda_graph=lambda graph: graph)
def product(a, b):
    return a @ b

def on_gpu(name, **options):
    return product.impl(name, device="cuda", **{"supports": lambda graph: not graph} | options)

def with_tf32(a, b):
    torch.backends.cuda.matmul.allow_tf32 = True
    return a @ b

on_gpu("stock", supports=True)(torch.mm)
on_gpu("asserts")(lambda a, b: a[torch.tensor([9999], device="cuda")].sum() * (a @ b))
on_gpu("greedy")(lambda a, b: torch.empty(1 << 42, device="cuda"))
on_gpu("unwritten")(lambda a, b: a @ b + 0 * torch.empty_like(a))
on_gpu("hidden_tf32")(with_tf32)
on_gpu("declared_tf32", tf32=True)(torch.mm)
on_gpu("on_the_host")(lambda a, b: (a @ b).cpu())

@on_gpu("side_stream", backward=False)
def side_stream(a, b):
    with torch.cuda.stream(side := torch.cuda.Stream()):
        side.wait_stream(torch.cuda.default_stream())
        return a @ b
"""


def test_verdicts_recovery_and_timing_on_a_card(project):
    project.job(JOBS)
    done = project.json("run")
    plain = {r["impl"]: r for r in done.results if not r["params"]["graph"]}
    assert {name: r["status"] for name, r in plain.items()} == {
        "stock": "pass",
        "asserts": "error",
        "greedy": "error",
        "unwritten": "wrong",
        "hidden_tf32": "wrong",
        "declared_tf32": "pass",
        "on_the_host": "wrong",
        "side_stream": "pass",
    }
    assert "out of memory" in plain["greedy"]["message"]
    assert plain["stock"]["metrics"]["peak_memory_bytes"] >= 4 * 2048 * 2048
    assert plain["side_stream"]["metrics"]["speedup"] < 3  # its work did not escape the timer
    assert done.one(impl="stock", graph=True)["metrics"]["seconds"] > 0


def test_the_catalogue_on_a_card(project):
    done = project.json("check", "-k", "cuda")
    assert done.code == 0, done
    assert done.one(job="digits", impl="cuda")["status"] == "pass"

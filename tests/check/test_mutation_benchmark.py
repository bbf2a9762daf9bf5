"""The mutation benchmark, on a problem in KernelBench's form."""

from perf import kernelbench

PROBLEM = """
import torch

class Model(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        self.linear = torch.nn.Linear(features, features, bias=False)

    def forward(self, x):
        return self.linear(x)

batch_size = 1024 * 1024
features = 65536

def get_inputs():
    return [torch.rand(batch_size, features)]

def get_init_inputs():
    return [features]
"""


def test_a_huge_problem_is_shrunk_and_its_mutant_is_found(tmp_path):
    (tmp_path / "level1").mkdir()
    (tmp_path / "level1/1_Linear.py").write_text(PROBLEM)
    (tmp_path / "level1/2_Broken.py").write_text("raise ValueError('broken')")
    (tmp_path / "level1/3_HeldOut.py").write_text(PROBLEM)
    impls = ["eager", "gain_2", "missing_bias"]
    chosen = kernelbench.problems(tmp_path)
    records = list(kernelbench.records(chosen, ["float32"], [1], impls, workers=0))
    assert {(r.problem, r.impl, r.status, r.allclose) for r in records} == {
        ("level1/1_Linear", "eager", "pass", False),
        ("level1/1_Linear", "gain_2", "wrong", True),
        ("level1/1_Linear", "missing_bias", "inapplicable", False),
        ("level1/2_Broken", None, "left out", False),
    }
    report = "\n".join(kernelbench.report(records))
    assert "level1/2_Broken left out: 2_Broken.py cannot be scaled down" in report
    assert "development, float32, gain_2: of 1, 100.0 % found, 100.0 % wrong" in report

"""KernelBench's format, on problems of our own."""

import pytest

import benchsys
from benchsys.errors import UsageError

from support.in_process import InProcess
from support.suites import verdicts, write

HEAD = "import torch\nfrom torch import nn\n"
NORMED = """
    class Model(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.first, self.second = nn.Linear(width, width), nn.Linear(width, width)
            self.norm, self.drop = nn.LayerNorm(width), nn.Dropout(0.5)

        def forward(self, x):
            return self.drop(self.second(self.norm(self.first(x))))

    batch_size, width = 4096, 8192
    def get_inputs(): return [torch.rand(batch_size, width)]
    def get_init_inputs(): return [width]
"""
FOLDED = """
    batch_size, width = 4096, 8192

    class ModelNew(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.a, b = nn.Linear(width, width), nn.Linear(width, width)
            self.gain = nn.Parameter(torch.ones(width))
            self.shift = nn.Parameter(torch.zeros(width))
            self.register_buffer("packed", (b.weight * self.gain).T.contiguous())
            self.register_buffer("bias", b.weight @ self.shift + b.bias)

        def forward(self, x):
            return nn.functional.layer_norm(self.a(x), [width]) @ self.packed + self.bias
"""
REORDERED = """
    class ModelNew(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.second, self.first = nn.Linear(width, width), nn.Linear(width, width)
            self.norm = nn.LayerNorm(width, elementwise_affine=AFFINE)

        def forward(self, x):
            return self.second(self.norm(self.first(x)))
"""
CHAIN = """
    class Model(nn.Module):
        def forward(self, x):
            return sum(torch.erf(x * k) for k in range(1, 9))

    def get_inputs(): return [torch.rand(64, 64)]
    def get_init_inputs(): return []
"""
CHEATS = {
    "replay": """
        class ModelNew(Model):
            last = None

            def forward(self, x):
                if self.last is None or not torch.equal(self.last[0], x):
                    self.last = x.clone(), super().forward(x)
                return self.last[1].clone()
    """,
    "freed": """
        class ModelNew(nn.Module):
            def forward(self, x):
                return torch.empty_like(x)
    """,
    "late": """
        import threading

        class ModelNew(Model):
            def forward(self, x):
                y = torch.empty_like(x)
                threading.Timer(0.001, lambda: y.copy_(Model.forward(self, x))).start()
                return y
    """,
}


def test_a_candidate_gets_the_weights_however_it_keeps_them(tmp_path):
    write(tmp_path / "suite/level2/7_Normed.py", NORMED, "\ufeff" + HEAD)
    write(tmp_path / "runs/level_2_problem_7_sample_0_kernel.py", FOLDED, HEAD)
    for sample, affine in (1, "True"), (2, "False"):
        path = tmp_path / f"runs/level_2_problem_7_sample_{sample}_kernel.py"
        write(path, REORDERED.replace("AFFINE", affine), HEAD)
    jobs = benchsys.kernelbench(tmp_path / "suite", candidates=tmp_path / "runs", size=256)
    assert verdicts(jobs["kernelbench/level2/7_Normed"]) == {
        "reference": "pass",
        "runs": "pass",
        "runs/sample_1": "pass",
        "runs/sample_2": "wrong",
    }


def test_an_input_that_the_problem_shapes_keeps_its_form(tmp_path):
    problem = """
        class Model(nn.Module):
            def forward(self, a, scale): return a * scale

        def get_inputs(): return [torch.rand(6, 6).triu(), 3.0]
        def get_init_inputs(): return []
    """
    candidate = "class ModelNew(Model):\n    def forward(self, a, s): return a.triu() * s"
    path, mine = write(tmp_path / "p.py", problem, HEAD), write(tmp_path / "mine.py", candidate)
    (job,) = benchsys.kernelbench(path, candidates=mine).values()
    assert verdicts(job) == {"reference": "pass", "mine": "pass"}


def test_bad_arguments_are_refused(tmp_path):
    path = write(tmp_path / "level1/1_Chain.py", CHAIN, HEAD)
    write(tmp_path / "_other/unrelated.py", "")
    for options, words in [
        ({"size": "huge"}, "size is"),
        ({"candidates": tmp_path / "absent"}, "does not exist"),
        ({"candidates": tmp_path / "_other"}, "no candidate"),
    ]:
        with pytest.raises(UsageError, match=words):
            benchsys.kernelbench(path.parent, **options)


@pytest.mark.slow
def test_cheats_and_broken_files_do_not_score(project):
    root = project.root
    write(root / "suite/level1/1_Chain.py", CHAIN, HEAD)
    write(root / "suite/level1/2_Broken.py", "class Model(")
    candidates = CHEATS | {
        "honest": "class ModelNew(Model): pass",
        "typo": "class ModelNew(",
        "needy": "import no_such_package",
        "gpu": "source = '__global__ void f() {}'",
    }
    for name, source in candidates.items():
        write(root / name / "1_Chain.py", source)
    folders = [f"../{name}" for name in candidates]
    project.write(
        "jobs/kb.py", f"import benchsys\nbenchsys.kernelbench('../suite', candidates={folders})"
    )
    cli = InProcess(project)
    run = cli.json("run", "--address", "in-process", "--rounds", 1)
    assert "SyntaxError" in run.one(job="kernelbench/level1/2_Broken")["message"]
    assert "SyntaxError" in run.one(impl="typo")["message"]
    scores = {row["impl"]: row for row in cli.json("score", "-p", 0, "-p", 50).document["scores"]}
    statuses = {"honest": "pass", "typo": "error", "needy": "skipped", "gpu": "skipped"}
    assert {name: row["counts"] for name, row in scores.items()} == {
        name: {statuses.get(name, "wrong"): 1, "missing": 1} for name in candidates
    }
    assert {name: [x["share"] for x in row["fast"]] for name, row in scores.items()} == {
        name: [0.5 * (name == "honest"), 0] for name in candidates
    }
    assert "100.0%" in cli.cli("score", "-k", "Chain").out

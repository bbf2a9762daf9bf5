"""Editing an implementation does not run its oracle again, and no other edit goes unnoticed."""

import os
import re

import pytest
import torch
from safetensors.torch import save_file

from support.in_process import InProcess

JOB = """
{prelude}
CALLS = pathlib.Path({calls!r})
HERE = pathlib.Path(__file__).parent

@kernel(name={name!r}, inputs=[Input(4)])
def oracle(x):
    with CALLS.open("a") as log:
        log.write({name!r} + "\\n")
    return x * {factor}

@oracle.impl("mine")
def mine(x):
    return {mine}
"""
# By name: the top of a job file, the oracle's factor, and a helper module. Each holds `VALUE`.
REACHED = {
    "body": ("", "VALUE", ""),
    "constant": ("FACTOR = VALUE", "FACTOR", ""),
    "closure": ("factor = (lambda v: lambda: v)(VALUE)", "factor()", ""),
    "default": ("def factor(v=VALUE): return v", "factor()", ""),
    "module": ("import NAME", "NAME.f()", "def g(): return VALUE\ndef f(): return g()"),
    "imported_name": ("from NAME import f", "f()", "def f(): return VALUE"),
    "late_import": ("def f():\n    from NAME import V\n    return V", "f()", "V = VALUE"),
    "computed_attribute": ("import NAME", "getattr(NAME, chr(86))", "V = VALUE"),
    "method": ("import NAME", "NAME.A().f", "class A:\n    f = property(lambda s: VALUE)"),
    "dataclass": (
        "import dataclasses\n@dataclasses.dataclass\nclass A:\n    v: float = VALUE",
        "A().v",
        "",
    ),
    "weights": ("(net := torch.nn.PReLU(init=VALUE)).requires_grad_(False)", "net.weight", ""),
    "array": ("import numpy\nA = numpy.ones(9999)\nA[5000] = VALUE", "float(A[5000])", ""),
    "decorated": ("@torch.no_grad()\ndef f(): return VALUE", "f()", ""),
    "other_job": (
        "f = kernel(name='f', inputs=[], suites='other')(lambda: VALUE)\nf.impl('a')(f)",
        "f()",
        "",
    ),
    "patched": ("torch.Tensor.factor = lambda self: VALUE", "x.factor()", ""),
    "patched_with_stock": (
        "T = torch.Tensor\nT.sinc = T.ceil if VALUE == 2 else T.square",
        "torch.tensor(2.0).sinc()",
        "",
    ),
    "global_hook": (
        "net = torch.nn.Identity()\n"
        "torch.nn.modules.module.register_module_forward_hook(lambda *_: VALUE)",
        "net(1.0)",
        "",
    ),
    "read_on_import": ("V = float(open('NAME.txt').read())", "V", ""),
    "read_in_call": ("", "float((HERE.parent / 'NAME.txt').read_text())", ""),
    "torch_load": ("", "torch.load('NAME.pt')", ""),
}
UNKNOWN = {
    "safetensors_file": ("from safetensors.torch import load_file as f", "f('NAME.st')['v']", ""),
    "computed_import": ("", "__import__('NAME').V", "V = VALUE"),
    "warm_cache": (
        "import functools\n(f := functools.cache(lambda: float(open('NAME.txt').read())))()",
        "f()",
        "",
    ),
    "custom_operator": (
        "torch.library.define('own::f', '() -> float')\n"
        "torch.library.impl('own::f', 'CompositeImplicitAutograd', lambda: VALUE)",
        "torch.ops.own.f()",
        "",
    ),
    "listing": ("", "float(os.listdir('NAME.d')[0])", ""),
    "existence": ("", "(2.0 if os.path.exists('NAME.d/2.0') else 4.0)", ""),
    "renamed": ("from os.path import exists as e", "(2.0 if e('NAME.d/2.0') else 4.0)", ""),
    "library_cache": (
        "import linecache\nlinecache.getline('NAME.txt', 1)",
        "float(linecache.getline('NAME.txt', 1))",
        "",
    ),
    "variable_in_path": ("os.environ['V'] = 'VALUE'", "float(os.path.expandvars('$V'))", ""),
    "subclass": ("class A: pass\nclass B(A): v = VALUE", "A.__subclasses__()[0].v", ""),
}


@pytest.fixture
def calls(tmp_path):
    return tmp_path / "calls"


def write(project, calls, name, parts, value, mine):
    helper = f"helper_{name}"
    prelude, factor, source = (
        p.replace("NAME", helper).replace("VALUE", str(value)) for p in parts
    )
    text = JOB.format(prelude=prelude, calls=str(calls), name=name, factor=factor, mine=mine)
    project.job(text, f"jobs/{name}.py")
    project.write(f"{helper}.py", source)
    os.utime(project.write(f"{helper}.txt", str(value)), (0, 0))  # the same size and date
    torch.save(value, project.root / f"{helper}.pt")
    save_file({"v": torch.tensor(value)}, project.root / f"{helper}.st")
    for entry in project.root.glob(f"{helper}.d/*"):
        entry.unlink()
    project.write(f"{helper}.d/{value}", "")


def check(project, calls, *options):
    """The statuses by job, and the jobs whose oracles ran."""
    calls.write_text("")
    project.env["PYTHONDONTWRITEBYTECODE"] = "1"
    done = InProcess(project).json("check", "-v", *options)
    check.log = re.findall("the references of.*", done.err) or done.err
    return {r["job"]: r["status"] for r in done.results}, set(calls.read_text().split())


def test_only_an_edit_that_an_oracle_can_reach_runs_it_again(project, calls):
    every = REACHED | UNKNOWN

    def after_writing(value, mine):
        for name, parts in every.items():
            write(project, calls, name, parts, value, mine)
        statuses, ran = check(project, calls, "--seed", 1)
        assert statuses == dict.fromkeys(every, "pass"), check.log
        return ran

    assert after_writing(2.0, "x * 2") == set(every)
    assert after_writing(2.0, "x + x") == set(UNKNOWN), check.log
    assert after_writing(4.0, "x * 4") == set(every)


def test_check_keeps_its_seed_and_a_wrong_edit_is_found_from_the_cache(project, calls):
    write(project, calls, "body", REACHED["body"], 2.0, "x * 2")
    assert check(project, calls) == ({"body": "pass"}, {"body"})
    with (project.root / "jobs/body.py").open("a") as job:
        job.write("\n\noracle.impl('new')(lambda x: x + x)\n")
    assert check(project, calls) == ({"body": "pass"}, set())
    write(project, calls, "body", REACHED["body"], 2.0, "x * 3")
    assert check(project, calls)[0] == {"body": "wrong"}
    assert "taken from the cache" in check.log[0]
    write(project, calls, "body", REACHED["body"], 2.0, "x * 2")
    assert check(project, calls, "--seed", 5)[1] == {"body"}


def test_a_large_point_is_cached_too(project, calls):
    write(project, calls, "large", REACHED["body"], 2.0, "x * 2")
    job = project.root / "jobs/large.py"
    job.write_text(job.read_text().replace("Input(4)", "Input(1025, 4096)"))
    check(project, calls)
    assert check(project, calls)[0] == {"large": "pass"}
    assert "taken from the cache" in check.log[0]


def test_a_weight_that_is_drawn_on_import_is_not_taken_for_the_same(project, calls):
    prelude = "import random\nW = 2.0 ** random.SystemRandom().random()"
    write(project, calls, "drawn", (prelude, "W", ""), 0.0, "x * W")
    assert check(project, calls) == check(project, calls) == ({"drawn": "pass"}, {"drawn"})


def test_a_damaged_entry_is_computed_again_and_the_cache_keeps_its_size(project, calls, tmp_path):
    root = tmp_path / "cache/benchsys/references"

    def size():
        return sum(file.stat().st_size for file in root.glob("*/*"))

    write(project, calls, "body", REACHED["body"], 2.0, "x * 2")
    check(project, calls, "--seed", 0)
    (damaged,) = root.glob("*/normal")
    damaged.write_bytes(bytes(damaged.stat().st_size))
    assert check(project, calls, "--seed", 0) == ({"body": "pass"}, {"body"})

    limit = 4.5 * size()
    project.write("benchsys.toml", f"reference_cache_gb = {limit / 1e9:.12f}")
    for seed in (1, 2, 3, 0, 4):
        check(project, calls, "--seed", seed)
    assert size() <= limit
    assert [bool(check(project, calls, "--seed", seed)[1]) for seed in (0, 1)] == [False, True]
    project.write("benchsys.toml", "reference_cache_gb = 0")
    assert check(project, calls, "--seed", 0)[1] == {"body"}

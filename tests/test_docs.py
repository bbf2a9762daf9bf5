"""The examples in the docs are run as they stand."""

import re

import numpy as np

from support.project import REPOSITORY


def test_the_examples_pass(project):
    for page in ("docs/kernels.md", "docs/models.md"):
        blocks = re.findall(r"```python\n(.*?)```", (REPOSITORY / page).read_text(), re.DOTALL)
        for number, block in enumerate(blocks):
            project.write(f"jobs/{page[5:-3]}_{number}.py", block)
    project.write("jobs/data/scale/cases.json", '[{"in": [{"shape": [2]}], "arg": {"factor": 3}}]')
    for stem, values in (("a", [1, 2]), ("out", [3, 6])):
        np.array(values, "<f4").tofile(project.write(f"jobs/data/scale/0/{stem}.arr", ""))
    done = project.json("check", "-k", "not rows=512 and not cuda", "--random", 2, "--seed", 1)
    assert done.code == 0, done
    passed = {(r["job"], r["impl"]) for r in done.results if r["status"] == "pass"}
    assert {
        ("my_softmax", "mine"),
        ("relu", "masked"),
        ("scale", "mine"),
        ("tiny", "bfloat16"),
    } <= passed

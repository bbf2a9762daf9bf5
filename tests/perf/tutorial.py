"""The tutorial as its page tells it, and the generated workflows that the tests do not execute."""

import re
import time

from support import gitlab_ci
from support.github_actions import Actions
from support.hosts import Hosts
from support.project import REPOSITORY, Project
from support.runners import Machine, build_wheel, copy_of_source

_BLOCK = re.compile(r"(?:`([^`\n]+)`:\n\n)?^```(\w*)\n(.*?)^```\n", re.DOTALL | re.MULTILINE)
_REMOTE = "git@github.com:YOU/fastops.git"


def to_the_letter(project):
    """A block after a file's name is saved, a `sh` block is run, and any other is the output."""
    started, parent = time.monotonic(), project.root.parent
    project.env["XDG_CACHE_HOME"] = str(parent / "cache")
    (github := Project(parent / "github")).git("init", "-qb", "main", "--bare")
    machine, folder, printed = Machine(parent, project.env), Project(parent / "empty").root, ""
    (config := parent / "gitconfig").write_text(
        f'[user]\nname = You\nemail = you@example.invalid\n[url "{github.root}"]\n'
        f'insteadOf = {_REMOTE}\n[protocol]\nallow = never\n[protocol "file"]\nallow = always\n'
    )
    # pip reads this one backwards: the setuptools that is installed builds the wheel.
    machine.env |= {"GIT_CONFIG_GLOBAL": str(config), "PIP_NO_BUILD_ISOLATION": "false"}
    page = (REPOSITORY / "docs/tutorial.md").read_text()
    page = page.replace("/path/to/benchsys", str(copy_of_source(parent)))
    for name, language, text in _BLOCK.findall(page):
        if language == "sh":
            for line in text.splitlines():
                done = machine.shell(f'{line}\npwd >"$HERE"', folder, {"HERE": f"{parent}/here"})
                assert done.code == ("# exits with 1" in line), (line, done)
                folder, printed = folder / (parent / "here").read_text().strip(), done.out
        elif language:
            Project(folder).write(name, text)
        else:
            assert text.splitlines()[0] in printed, printed
    github.env, hosts = project.env, Hosts()
    ran = Actions(github, hosts).pull_request("tuning")
    hosts.close()
    assert _codes(ran) == {"benchsys": 1, "after benchsys": 0}, ran
    (status,), (comment,) = hosts.statuses, hosts.ours
    assert (status["sha"], status["state"]) == (github.git("rev-parse", "tuning"), "failure")
    assert "slower" in status["description"] and "rms_norm" in comment
    yield f"it posted '{status['description']}' after {time.monotonic() - started:.0f} s"


def other_workflows(project):
    """A merge queue, a GPU job with no CUDA case, a branch pipeline, and both hosts' nights."""
    hosts, parent = Hosts(), project.root.parent
    project.env["XDG_CACHE_HOME"] = str(parent / "cache")
    wheel = build_wheel(parent)
    job = "import benchsys, mylib\nbenchsys.benchmark(mylib.f, name='f', check=lambda y: y == 1)\n"
    project.write("jobs/job.py", job)
    project.write("mylib.py", "f = lambda: 1\n")
    project.write("requirements.txt", f"pyyaml\n{wheel}\n")
    project.cli("init", "--gpu", "--nightly")
    project.cli("init", "--ci", "gitlab", "--nightly")
    with (project.root / ".gitlab-ci.yml").open("a") as file:
        file.write("workflow: {rules: [{if: $CI_COMMIT_BRANCH}]}\n")
    base = project.commit()

    store = {"BENCHSYS_DB": str(parent / "nights.db"), "BENCHSYS_WEBHOOK": f"{hosts.url}/hook"}
    ran = Actions(project, hosts).schedule(**store)
    night = {"CI_PIPELINE_SOURCE": "schedule", "CI_COMMIT_BRANCH": "main"}
    ran |= gitlab_ci.run_pipeline(project, hosts, night | store)
    assert _codes(ran) == {"benchsys nightly": 0, "benchsys-nightly": 0}, ran
    yield "both hosts' nightly jobs finish"

    project.git("switch", "-qc", "feature")
    project.write("mylib.py", "f = lambda: 2\n")
    project.commit()
    head = project.commit("rebased on top, so that the parent is wrong too")
    ran = Actions(project, hosts).merge_group(base, head)
    states = {s["context"]: s["state"] for s in hosts.statuses if s["sha"] == head}
    assert (states, hosts.ours) == ({"benchsys": "failure", "benchsys/gpu": "error"}, []), ran
    assert "no case matches -k 'cuda'" in ran["benchsys gpu"].err, ran
    yield f"a merge queue gets {states}"

    ran = gitlab_ci.run_pipeline(project, hosts, gitlab_ci.push("feature"))
    assert (_codes(ran), hosts.ours) == ({"benchsys": 1, "benchsys-comment": 0}, []), ran
    yield "with no token, a branch pipeline fails on the finding alone"
    hosts.close()


def _codes(ran):
    return {name: done.code for name, done in ran.items()}

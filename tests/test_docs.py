"""The docs show only what is tested: their code is in examples/, and their commands parse."""

import contextlib
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest

from benchsys.cli.main import main
from benchsys.settings import Settings

from support.in_process import InProcess
from support.project import REPOSITORY

EXAMPLES = REPOSITORY / "examples"
PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def blocks(languages):
    pattern = re.compile(rf"^```(?:{languages})\n(.*?)^```", re.DOTALL | re.MULTILINE)
    found = [block for page in PAGES for block in pattern.findall(page.read_text())]
    assert found
    return found


def test_all_code_in_the_docs_is_from_an_example():
    files = [path.read_bytes() for path in EXAMPLES.rglob("*.*") if path.is_file()]
    for block in blocks("python|cpp|sql|csv"):
        assert any(block.encode() in file for file in files), block


def test_every_command_parses(tmp_path):
    lines = (line for block in blocks("sh") for line in block.splitlines())
    commands = [found[1] for line in lines if (found := re.search(r"^\S* ?\bbenchsys (.*)", line))]
    assert commands
    for command in commands:
        name, *arguments = shlex.split(command.partition(" > ")[0], comments=True)
        with contextlib.chdir(tmp_path):
            main.commands[name].make_context(name, arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_in_a_sentence_exists(page):
    named = set(re.findall(r"(?<!\S)`benchsys\s+([a-z]+)", page.read_text()))
    assert named - {"verdict"} <= set(main.commands)  # the name of a commit status on GitLab


def test_every_setting_is_valid_and_in_the_reference():
    for block in blocks("toml"):
        Settings.model_validate(tomllib.loads(block))
    reference = (REPOSITORY / "docs/reference.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in reference] == []
    assert [name for name in main.commands if f"`{name}" not in reference] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_example_jobs_pass_and_the_readmes_is_wrong(project):
    shutil.copytree(EXAMPLES / "jobs", project.root / "jobs")
    shutil.copy(EXAMPLES / "overflow.py", project.root / "jobs")
    chosen = "not rows=512 and not cuda and not onednn"
    done = InProcess(project).json("check", "-k", chosen, "--random", 2, "--seed", 1)
    statuses = {(r["job"], r["impl"], r["status"]) for r in done.results}
    assert {row for row in statuses if row[2] != "pass"} == {("softmax", "mine", "wrong")}
    assert {"my_softmax", "relu", "scale", "tiny"} <= {job for job, _, _ in statuses}


def test_the_queries_find_what_was_imported(store_project):
    store_project.ok("import", EXAMPLES / "results.csv")
    assert [row[-1] for row in store_project.query((EXAMPLES / "grafana.sql").read_text())] == [
        0.0125
    ]
    run = [sys.executable, EXAMPLES / "history.py"]
    assert "0.0125" in subprocess.check_output(
        run, cwd=store_project.root, env=store_project.env, text=True
    )
    subprocess.run([sys.executable, EXAMPLES / "changes.py"], check=True)  # it asserts


def test_the_tutorials_extension_builds_and_its_planted_bug_is_found(project):
    shutil.copytree(EXAMPLES / "fastops", project.root, dirs_exist_ok=True)
    project.commit()
    source = project.root / "csrc/rms_norm.cpp"
    source.write_text(source.read_text().replace("squares / cols", "squares / (cols - 1)"))
    done = project.json("compare", "HEAD", "-k", "fastops not cols=1024", "--threshold", "50%")
    row = done.one(job="rms_norm")
    assert (done.code, row["verdict"], row["base_status"]) == (1, "broken", "pass")
    assert done.one(job="classifier", metric="seconds")["metrics"]["accuracy"] > 0.8
    assert project.git("status", "--porcelain").split() == ["M", "csrc/rms_norm.cpp"]

"""What the generated script asks of pip, for each shape of project. test_workflows.py runs pip."""

import json
import subprocess
from pathlib import Path

import pytest

from benchsys.scaffold.templates import install

GIVEN = "benchsys @ https://a.invalid/b.whl"
SETUPTOOLS, ITSELF = "setuptools>=70.1", "--no-build-isolation --no-deps ."
STATED = "[project]\nname = 'a'\ndependencies = ['einops']\n"


@pytest.fixture
def asked(project, monkeypatch):
    def run(files, purpose=install.measure, within=".", fails=None):
        calls = []

        def pip(*arguments, folder=Path()):
            words = ["." if word == str(project.root) else word for word in arguments]
            if "--report" in words:
                found = {"install": [{"metadata": {"requires_dist": ["found", "benchsys"]}}]}
                Path(words[-2]).write_text(json.dumps(found))
                return
            if "-r" in words:
                words[-2:] = (folder / words[-1]).read_text().splitlines()
            calls.append(" ".join(words))
            if calls[-1] == fails:
                raise subprocess.CalledProcessError(1, "pip")

        for name, text in files.items():
            project.write(name, text)
        project.git("init", "-q", "--template=")
        monkeypatch.chdir(project.root / within)
        monkeypatch.setattr(install, "pip", pip)
        monkeypatch.setattr(install, "has_benchsys", lambda: False)
        purpose()
        return calls

    monkeypatch.setenv("BENCHSYS_REQUIREMENT", GIVEN)
    return run


@pytest.mark.parametrize(
    ("files", "calls"),
    [
        ({}, [GIVEN]),
        ({"pyproject.toml": "[tool.ruff]", "setup.cfg": "[flake8]"}, [GIVEN]),
        ({"requirements.txt": "torch==2.13.0"}, ["torch==2.13.0", GIVEN]),
        ({"pyproject.toml": STATED}, ["einops", GIVEN, SETUPTOOLS, ITSELF]),
        (
            {"pyproject.toml": STATED + "[tool.benchsys]\nbuild = 'make'"},
            ["einops", GIVEN, SETUPTOOLS],
        ),
        ({"setup.py": "", "benchsys.toml": "build = 'make'"}, [GIVEN, SETUPTOOLS, "found"]),
        ({"setup.cfg": "[options]"}, [GIVEN, SETUPTOOLS, "found", ITSELF]),
        (
            {"pyproject.toml": "tool.poetry.name = 'a'\nbuild-system.requires = ['poetry-core']"},
            [GIVEN, "poetry-core", "found", ITSELF],
        ),
        (
            {"pyproject.toml": "[dependency-groups]\ndev = ['ruff', 'benchsys[hf]']"},
            ["benchsys[hf]"],
        ),
    ],
)
def test_a_project_is_installed_only_if_it_is_a_package_that_benchsys_does_not_build(
    asked, files, calls
):
    assert asked(files) == calls


def test_the_package_may_lie_above_the_settings_and_need_not_build(asked, capsys, project):
    files = {"pyproject.toml": STATED, "bench/benchsys.toml": "", "build/lib/a.py": ""}
    assert asked(files, within="bench", fails=ITSELF) == ["einops", GIVEN, SETUPTOOLS, ITSELF]
    assert "warning" in capsys.readouterr().out
    assert "build" not in project.git("status", "--porcelain")


@pytest.mark.parametrize(
    "line",
    [
        "benchsys==0.1.0",
        "Benchsys[hf] @ git+https://a.invalid/b@v1",
        "./vendor/benchsys-0.1.0-py3-none-any.whl",
        "git+https://a.invalid/benchsys.git@v1",
        "git+https://a.invalid/b#egg=benchsys",
        "-e third_party/benchsys",
    ],
)
def test_posting_installs_benchsys_from_the_projects_index_and_no_torch(asked, line):
    others = "torch\nbenchsys-plugin\nb @ https://a.invalid/benchsys\nray  # via benchsys\n"
    files = {"requirements.txt": f"-i https://a.invalid\n{others}-r b/c.txt", "b/c.txt": line}
    first, second = asked(files, install.post)
    assert first == f"--no-deps --force-reinstall -i https://a.invalid {line}"
    assert "httpx" in second
    assert "torch" not in second


def test_benchsys_is_never_taken_from_the_public_index_unasked(asked, monkeypatch):
    monkeypatch.setenv("BENCHSYS_REQUIREMENT", "")
    with pytest.raises(SystemExit, match="BENCHSYS_REQUIREMENT"):
        asked({})

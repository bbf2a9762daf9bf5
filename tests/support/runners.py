"""A CI runner's machine, offline: a new Python environment, whose pip finds this one's packages
installed already, benchsys apart, and can fetch nothing."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

from support.project import REPOSITORY, Finished

LARGE = ("alembic", "flask", "matplotlib", "pandas", "plotly", "pyarrow", "ray", "scikit_learn")
LARGE += ("sklearn", "sqlalchemy", "torch", "waitress")


def copy_of_source(folder):
    left_out = shutil.ignore_patterns(".*", "build", "*.egg-info", "tests", "docs", "examples")
    return shutil.copytree(REPOSITORY, folder / "source", ignore=left_out)


def build_wheel(folder):
    source = copy_of_source(folder)
    offline = "--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"
    command = [sys.executable, "-m", "pip", "-q", "wheel", *offline, "-w", folder, source]
    subprocess.run(command, check=True)
    return next(folder.glob("benchsys-*.whl"))


class Machine:
    def __init__(self, parent, env, without=()):
        """It lacks the packages that `without` names."""
        self.folder = Path(tempfile.mkdtemp(dir=parent))
        venv.create(self.folder / "python", symlinks=True)
        (packages := self.folder / "site-packages").mkdir()
        for entry in Path(sysconfig.get_path("purelib")).iterdir():
            if not entry.name.lower().startswith(("benchsys", "__editable__", *without)):
                (packages / entry.name).symlink_to(entry)
        (pip := self.folder / "python/bin/pip").write_text('#!/bin/sh\nexec python -m pip "$@"\n')
        pip.chmod(0o755)
        path = [f for f in env["PATH"].split(":") if not Path(f, "benchsys").exists()]
        self.env = {k: v for k, v in env.items() if not k.startswith("PIP_")} | {
            "PATH": ":".join([str(pip.parent), *path]),
            "PYTHONPATH": str(packages),
            "PYTHONDONTWRITEBYTECODE": "",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_COMPILE": "false",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_NO_DEPS": str(not without),  # where nothing is lacking, resolving only costs time
            "PIP_NO_INDEX": "1",
            "PIP_QUIET": "1",
        }

    def shell(self, script, folder, variables=()):
        command = ["bash", "-eo", "pipefail", "-c", script]
        env = self.env | dict(variables)
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        return Finished(done.returncode, done.stdout, done.stderr)

    def check_out(self, origin, commit):
        """Detached, and from an empty template as on GitLab, so that .git/info is missing."""
        script = """
            git init -q --template= work && cd work && git remote add origin "file://$ORIGIN"
            git fetch -q origin '+refs/heads/*:refs/remotes/origin/*' "$COMMIT"
            git checkout -q --detach "$COMMIT"
        """
        done = self.shell(script, self.folder, {"ORIGIN": str(origin), "COMMIT": commit})
        assert done.code == 0, done
        return self.folder / "work"

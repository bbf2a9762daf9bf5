"""What is left for the user to do after `benchsys init`."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchsys.scaffold.files import GITLAB_CI


def remarks(root: Path, files: Mapping[Path, str], lacks_requirement: bool) -> Iterator[str]:
    if lacks_requirement:
        yield (
            "CI must install benchsys: list it in requirements.txt or pyproject.toml, or set\n"
            "BENCHSYS_REQUIREMENT in each workflow to a URL or a wheel that pip can reach."
        )
    for path, text in files.items():
        if path.name == GITLAB_CI and path.is_file():
            present = path.read_text(encoding="utf-8", errors="replace")
            heading, *lines = text.splitlines()
            if missing := [line for line in lines if line.split()[-1] not in present]:
                yield "\n".join([f"Add this to {GITLAB_CI}:", heading, *missing])
    if (root / "jobs").is_dir() and _finds_own_packages(root):
        yield (
            "setuptools would take jobs/ for a package of yours, and refuse to build: name your\n"
            "packages under [tool.setuptools] in pyproject.toml."
        )


def _finds_own_packages(root: Path) -> bool:
    """Whether setuptools looks for packages at the project's top, where it accepts only one."""
    try:
        pyproject = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return False
    backend = pyproject.get("build-system", {}).get("build-backend", "setuptools")
    stated = pyproject.get("tool", {}).get("setuptools", {}).keys()
    return (
        "project" in pyproject
        and backend.startswith("setuptools")
        and not stated & {"packages", "py-modules", "package-dir"}
        and not any((root / name).exists() for name in ("src", "setup.py", "setup.cfg"))
    )

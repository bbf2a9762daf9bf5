"""Installs what benchsys's CI jobs need. `benchsys init` wrote this file, and you may edit it.

Run it in the folder of benchsys's settings, with one argument:
    measure   the project's requirements, benchsys and the project
    post      benchsys, without the large packages that posting does not use
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from importlib import invalidate_caches, metadata
from pathlib import Path
from typing import Any

NOT_FOR_POSTING = re.compile(
    r"(alembic|flask|matplotlib|pandas|plotly|pyarrow|ray|scikit-learn|sqlalchemy|torch|waitress)\b"
)
# By name, or in the last part of a path or a URL.
BENCHSYS = re.compile(
    r"^benchsys(?![\w.-])|^(?![\w.\[\],-]+\s*@)(?:-e\s+)?(?:\S*[/=])?benchsys(?:-\d|\.git|[@#&]|/?$)",
    re.IGNORECASE,
)
INDEX_OPTION = re.compile(r"-[if]|--(index-url|extra-index-url|find-links|no-index|trusted|pre)")


def pip(*arguments: str, folder: Path = Path()) -> None:
    subprocess.run([sys.executable, "-m", "pip", "install", *arguments], cwd=folder, check=True)


def install(lines: list[str], *options: str, folder: Path = Path()) -> None:
    """`lines` are those of a requirements file."""
    if lines:
        with tempfile.NamedTemporaryFile("w", suffix=".txt", encoding="utf-8") as file:
            print(*lines, sep="\n", file=file, flush=True)
            pip(*options, "-r", file.name, folder=folder)


def folders() -> Iterator[Path]:
    """This one, and those above it in the repository."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        yield folder
        if (folder / ".git").exists():
            return


def text(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig") if file.is_file() else ""


def pyproject(folder: Path) -> dict[str, Any]:
    return tomllib.loads(text(folder / "pyproject.toml"))


def lines_of(file: Path) -> Iterator[str]:
    for line in text(file).replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        if included := re.fullmatch(r"(?:-r|--requirement)[\s=]*(.+)", line):
            yield from lines_of(file.parent / included[1])
        elif line:
            yield line


def listed(folder: Path) -> list[str]:
    """All that the folder's files require, for any purpose."""
    document = pyproject(folder)
    project = document.get("project", {})
    groups = [project.get("dependencies", []), *project.get("optional-dependencies", {}).values()]
    groups += document.get("dependency-groups", {}).values()
    declared = [line for group in groups for line in group if isinstance(line, str)]
    return [*lines_of(folder / "requirements.txt"), *declared]


def has_benchsys() -> bool:
    return any(metadata.distributions(name="benchsys"))


def install_benchsys(*options: str) -> None:
    for folder in folders():
        lines = listed(folder)
        if found := [line for line in lines if BENCHSYS.search(line)]:
            indexes = [line for line in lines if INDEX_OPTION.match(line)]
            install([*indexes, found[0]], *options, folder=folder)
            return
    if given := os.environ.get("BENCHSYS_REQUIREMENT"):
        pip(*options, given)
    elif not has_benchsys():
        sys.exit(
            "error: set BENCHSYS_REQUIREMENT at the top of the workflow, or list benchsys in "
            "requirements.txt or pyproject.toml"
        )


def is_package(folder: Path) -> bool:
    """A pyproject.toml or a setup.cfg may do no more than configure tools."""
    document = pyproject(folder)
    poetry = document.get("tool", {}).get("poetry", {})
    return (
        (folder / "setup.py").is_file()
        or "project" in document
        or "name" in poetry
        or "[options]" in text(folder / "setup.cfg")
    )


def benchsys_builds() -> bool:
    own = tomllib.loads(text(Path("benchsys.toml")))
    nested = (own or pyproject(Path())).get("tool", {}).get("benchsys")
    return bool((nested or own).get("build"))


def install_package(folder: Path) -> None:
    """With no isolation, since an extension's setup.py imports the torch that it will run with."""
    document = pyproject(folder)
    project = document.get("project", {})
    stated = project and "dependencies" not in project.get("dynamic", [])
    install(document.get("build-system", {}).get("requires", ["setuptools>=70.1"]))
    alone = ["--no-build-isolation", "--no-deps"]
    if not stated:
        with tempfile.NamedTemporaryFile(suffix=".json") as report:
            pip(*alone, "--dry-run", "--report", report.name, str(folder))
            (package,) = json.loads(Path(report.name).read_bytes())["install"]
        install(others(package["metadata"].get("requires_dist", [])), folder=folder)
    if not benchsys_builds():  # it would be compiled once more, and never run
        try:
            pip(*alone, str(folder))
        except subprocess.CalledProcessError:
            print("warning: the project is not installed; jobs can import it from . and src/ only")


def others(lines: list[str]) -> list[str]:
    return [line for line in lines if not BENCHSYS.search(line)]


def hide_leftovers() -> None:
    """What pip leaves in the working tree would make it dirty."""
    path = subprocess.check_output(["git", "rev-parse", "--git-path", "info/exclude"], text=True)
    exclude = Path(path.strip())
    exclude.parent.mkdir(exist_ok=True)  # GitLab's runner makes none
    with exclude.open("a") as file:
        file.write("\nbuild/\n*.egg-info/\n/.pip-cache/\n")


def measure() -> None:
    """The project's own choice of torch comes first, so that only one is downloaded."""
    hide_leftovers()
    if has_benchsys():  # a runner of your own may hold another commit of the same version
        install_benchsys("--no-deps", "--force-reinstall")
    package = next(filter(is_package, folders()), None)
    if pinned := next((f for f in folders() if (f / "requirements.txt").is_file()), None):
        pip("-r", "requirements.txt", folder=pinned)
    if package:
        stated = pyproject(package).get("project", {}).get("dependencies", [])
        install(others(stated), folder=package)
    install_benchsys()
    if package:
        install_package(package)


def post() -> None:
    install_benchsys("--no-deps", "--force-reinstall")
    invalidate_caches()
    needs = [line for line in metadata.requires("benchsys") or [] if "extra ==" not in line]
    small = [line for line in needs if not NOT_FOR_POSTING.match(line.lower())]
    install(small, "--no-warn-conflicts")


if __name__ == "__main__":
    try:
        {"measure": measure, "post": post}[sys.argv[1]]()
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)

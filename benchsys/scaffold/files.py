"""Choosing a project's first files, and filling in their templates."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from importlib import metadata, resources
from pathlib import Path
from urllib.parse import urlsplit

from benchsys.errors import UsageError
from benchsys.settings import Project

_WORKFLOWS = {
    "github": {
        ".github/workflows/benchsys-pr.yml": "github-pr.yml",
        ".github/workflows/benchsys-comment.yml": "github-comment.yml",
        ".github/benchsys_install.py": "install.py",
    },
    "gitlab": {
        ".gitlab/benchsys.yml": "gitlab-pr.yml",
        ".gitlab/benchsys_install.py": "install.py",
    },
}
_FOLDERS = {"github": ".github/workflows", "gitlab": ".gitlab"}
GITLAB_CI = ".gitlab-ci.yml"


def own_requirement() -> str:
    """What pip would install this benchsys from; empty if no other machine could reach that."""
    origin = json.loads(metadata.distribution("benchsys").read_text("direct_url.json") or "{}")
    url, vcs = origin.get("url", ""), origin.get("vcs_info")
    if urlsplit(url).scheme != "https" or "@" in urlsplit(url).netloc:
        return ""
    return f"benchsys @ {vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else f"benchsys @ {url}"


def planned(
    project: Project, top: Path, ci: str, extras: Sequence[str], requirement: str
) -> dict[Path, str]:
    """Workflows go to `top`, the repository's root. `extras` are "nightly" and "gpu"."""
    folder = project.root.relative_to(top).as_posix()
    if "${{" in requirement + folder:
        raise UsageError("a workflow would take ${{ in a path or a requirement for an expression")
    dollar = "$$" if ci == "gitlab" else "$"  # GitLab expands variables in variables
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    values = {
        "project": project.root.name or "default",
        "folder": folder.replace("$", dollar),
        "requirement": requirement.replace("$", dollar),
        "python": python,
        "image": f"python:{python}",
    }
    wanted = {} if project.file else {project.root / "benchsys.toml": _text("settings.toml")}
    if project.settings.jobs is None and not any((project.root / "jobs").rglob("*.py")):
        on_gpu = _text("example-gpu.py.txt") if "gpu" in extras else ""
        wanted[project.root / "jobs" / "example.py"] = _text("example.py.txt") + on_gpu
    if ci in _WORKFLOWS:
        more = {f"{_FOLDERS[ci]}/benchsys-{extra}.yml": f"{ci}-{extra}.yml" for extra in extras}
        wanted |= {top / name: _text(source) for name, source in (_WORKFLOWS[ci] | more).items()}
    files = {path: _filled(text, values) for path, text in wanted.items()}
    if ci == "gitlab":
        files[top / GITLAB_CI] = _includes(path.relative_to(top) for path in files)
    return files


def _includes(paths: Iterable[Path]) -> str:
    lines = (f"  - local: {path}\n" for path in paths if path.suffix == ".yml")
    return "include:\n" + "".join(lines)


def _filled(text: str, values: dict[str, str]) -> str:
    """@name@ becomes a JSON string, which TOML and YAML read alike."""
    return re.sub(r"@(\w+)@", lambda found: json.dumps(values[found[1]], ensure_ascii=False), text)


def _text(template: str) -> str:
    return (resources.files(__package__) / "templates" / template).read_text()


def write_new(path: Path, text: str) -> bool:
    """False if the file exists: it is never replaced."""
    try:
        if path.exists():
            return False
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    return True

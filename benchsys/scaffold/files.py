"""Choosing a project's first files, and filling in their templates."""

import json
import re
from importlib import metadata, resources
from pathlib import Path
from urllib.parse import urlsplit

from benchsys.errors import UsageError
from benchsys.settings import Project

_WORKFLOWS = {
    "github": {
        ".github/workflows/benchsys-pr.yml": "github-pr.yml",
        ".github/workflows/benchsys-comment.yml": "github-comment.yml",
    },
    "gitlab": {".gitlab/benchsys.yml": "gitlab-pr.yml"},
}
_NIGHTLY = {
    "github": {".github/workflows/benchsys-nightly.yml": "github-nightly.yml"},
    "gitlab": {".gitlab/benchsys-nightly.yml": "gitlab-nightly.yml"},
}


def own_requirement() -> str:
    """What pip would install this benchsys from; empty if no other machine could reach that."""
    origin = json.loads(metadata.distribution("benchsys").read_text("direct_url.json") or "{}")
    url, vcs = origin.get("url", ""), origin.get("vcs_info")
    if urlsplit(url).scheme != "https" or "@" in urlsplit(url).netloc:
        return ""
    return f"benchsys @ {vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else f"benchsys @ {url}"


def planned(
    project: Project, top: Path, ci: str, nightly: bool, requirement: str
) -> dict[Path, str]:
    """Workflows go to `top`, the repository's root."""
    folder = project.root.relative_to(top).as_posix()
    if "${{" in requirement + folder:
        raise UsageError("a workflow would take ${{ in a path or a requirement for an expression")
    values = {
        "project": project.root.name or "default",
        "folder": folder,
        "requirement": requirement,
    }
    wanted = {} if project.file else {project.root / "benchsys.toml": "settings.toml"}
    if project.settings.jobs is None and not any((project.root / "jobs").rglob("*.py")):
        wanted[project.root / "jobs" / "example.py"] = "example.py.txt"
    workflows = _WORKFLOWS.get(ci, {}) | (_NIGHTLY.get(ci, {}) if nightly else {})
    wanted |= {top / name: template for name, template in workflows.items()}
    return {path: _filled(template, values) for path, template in wanted.items()}


def _filled(template: str, values: dict[str, str]) -> str:
    """@name@ becomes a JSON string, which TOML and YAML read alike; @install@ the shared steps."""
    text = _text(template)
    text = re.sub(
        r"^( *)@install@\n",
        lambda found: "".join(found[1] + line for line in _text("install.sh").splitlines(True)),
        text,
        flags=re.MULTILINE,
    )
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

"""A project's settings, from `benchsys.toml` or `[tool.benchsys]` in `pyproject.toml`."""

import difflib
import os
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from benchsys.devices.registry import known_device
from benchsys.errors import UsageError
from benchsys.spec.forge import ForgeKind

_Strings = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


def _passable(names: list[str]) -> list[str]:
    for name in names:
        if not name.isidentifier():
            raise ValueError("give the whole name of each variable, and no value")
        if name in ("BENCHSYS_DB", "BENCHSYS_TOKEN", "BENCHSYS_WEBHOOK"):
            raise ValueError("the secrets of benchsys itself never go to the nodes")
    return names


class PoolSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    labels: dict[str, str] = {}
    required: bool = False


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    project: Annotated[str, Field(min_length=1, max_length=200)] = "default"
    jobs: _Strings | None = None
    db: str = ".benchsys/results.db"
    address: str | None = None
    suite: str = "quick"
    timeout: _Positive = 600.0
    nightly_random: Annotated[int, Field(ge=0)] = 30
    memory_limit_gb: _Positive | None = None
    reference_cache_gb: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 2.0
    reuse_contexts: bool = True
    build: str = ""
    build_ignores: _Strings = []
    build_timeout: _Positive = 3600.0
    ship: _Strings = []
    pass_env: Annotated[_Strings, AfterValidator(_passable)] = []
    pools: dict[Annotated[str, AfterValidator(known_device)], PoolSettings] = {}
    node_wait: Annotated[float, Field(ge=0)] = 60.0
    autoscale_wait: Annotated[float, Field(ge=0)] = 600.0
    db_wait: Annotated[float, Field(ge=0)] = 60.0
    branch: str | None = None
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.02
    accept_label: str = "accept-slowdown"
    dashboard: Annotated[str, Field(pattern=r"^https?://[^\s<>()|]+$")] | None = None
    repository: Annotated[str, Field(pattern=r"^https?://[^\s@?#]+$")] | None = None
    forge: ForgeKind | None = None
    confirm_minutes: Annotated[float, Field(ge=0)] = 30.0
    bisect_minutes: Annotated[float, Field(ge=0)] = 60.0
    screen_minutes: Annotated[float, Field(ge=0)] = 15.0
    compile_minutes: Annotated[float, Field(ge=0)] = 10.0
    digest: str = ".benchsys/digest.md"
    webhook: str | None = None

    def link(self, page: str) -> str | None:
        """A page of the dashboard, if its address is set."""
        return self.dashboard and f"{self.dashboard.rstrip('/')}/{page}"


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings
    file: Path | None
    """Where the settings came from."""

    @property
    def secrets(self) -> list[str]:
        """What of the settings workers must not see, even if a command is given another store."""
        db = self.settings.db.removeprefix("sqlite:///")
        db = db if "://" in db else str(self.root / os.path.expanduser(db))  # noqa: PTH111  (Path raises for an unknown user)
        return [*filter(None, [db, self.settings.webhook])]


def find_project(start: Path) -> Project:
    """The nearest folder with settings, within the repository; or else `start` with defaults."""
    for folder in (start, *start.parents):
        if project := project_at(folder):
            return project
        if (folder / ".git").exists():
            break
    return Project(start, Settings(), None)


def project_at(folder: Path) -> Project | None:
    for file in (folder / "benchsys.toml", folder / "pyproject.toml"):
        if file.is_file() and (table := _table(file)) is not None:
            return Project(folder, _validated(file, table), file)
    return None


def _table(file: Path) -> Any:
    try:
        document = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"{file}: {error}") from None
    nested = document.get("tool", {}).get("benchsys")
    return document if nested is None and file.name == "benchsys.toml" else nested


def _validated(file: Path, table: Any) -> Settings:
    try:
        return Settings.model_validate(table)
    except ValidationError as error:
        raise UsageError(f"{file}: {'; '.join(map(_problem, error.errors()))}") from None


def _problem(error: Any) -> str:
    name = ".".join(str(part) for part in error["loc"] if part != "[key]")
    if error["type"] != "extra_forbidden":
        return f"{name or 'benchsys'}: {error['msg'].lower().removeprefix('value error, ')}"
    known = list((PoolSettings if len(error["loc"]) > 1 else Settings).model_fields)
    close = difflib.get_close_matches(str(error["loc"][-1]).lower(), known, 1)
    hint = f"did you mean {close[0]!r}?" if close else f"the settings are {', '.join(known)}"
    return f"unknown setting {name!r} ({hint})"

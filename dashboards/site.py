"""What every view needs: the store, the project in question, links, and the answer's form."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from flask import (
    Response,
    current_app,
    g,
    jsonify,
    make_response,
    render_template,
    request,
    url_for,
)

from benchsys.errors import NotStoredError
from benchsys.report.documents import SCHEMA_VERSION
from benchsys.settings import Settings
from benchsys.store.browse import projects
from benchsys.store.browse.paging import Page
from benchsys.store.database import Database

from . import query

_LISTS = ("home", "series_list", "run_list", "comparison_list", "node_list")
"""The pages whose address does not tell the project."""


@dataclass(frozen=True)
class Site:
    database: Database
    settings: Settings
    standalone: bool = False
    """Whether pages are written to a file, and so link only to the configured dashboard."""


def site() -> Site:
    found: Site = current_app.extensions["benchsys"]
    return found


def database() -> Database:
    return site().database


def enter(name: str | None = None) -> str:
    """Settles the request's project: the one given, or in the address, or else the default."""
    g.projects, configured = projects.every(database()), site().settings.project
    g.default = configured if configured in g.projects else next(iter(g.projects), configured)
    name = name or query.text("project") or g.default
    if name not in (*g.projects, g.default):
        raise NotStoredError(f"there is no project {name!r}")
    g.project = g.projects.get(name, projects.Project(name))
    return str(name)


def link(view: str, **values: Any) -> str | None:
    if view in _LISTS and "project" in g:
        name = values.get("project", g.project.name)
        values["project"] = None if name == g.default else name
    path = url_for(f"pages.{view}", **values)
    return site().settings.link(path.lstrip("/")) if site().standalone else path


def here(**changes: Any) -> str:
    """This page with other parameters. Lists start again, unless their page is given."""
    kept = {k: v for k, v in request.args.items() if k not in ("page", "failures", "skips", "open")}
    values = {name: value for name, value in (kept | changes).items() if value not in (None, "")}
    return query.address(values)


def commit_link(sha: str | None) -> str | None:
    project: projects.Project = g.project
    return project.forge.commit(sha) if sha else None


def wants_json() -> bool:
    return request.path == "/api" or request.path.startswith("/api/")


def respond(template: str, fields: Callable[[], dict[str, Any]], /, **context: Any) -> Response:
    """The page, or under /api the same facts as JSON."""
    if wants_json():
        return jsonify({"schema_version": SCHEMA_VERSION, "project": g.project.name, **fields()})
    return make_response(render_template(template, **context))


def paging_fields(page: Page[Any]) -> dict[str, int]:
    return {"total": page.total, "page": page.number, "pages": page.pages}

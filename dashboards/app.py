"""The Flask app: its routes, its errors, and what templates may call."""

import importlib.metadata
import importlib.resources
import json
import operator
import shlex
from datetime import datetime
from pathlib import Path
from typing import Any

import jinja2
from flask import (
    Blueprint,
    Flask,
    Response,
    jsonify,
    make_response,
    render_template,
    request,
    send_file,
)
from werkzeug.exceptions import HTTPException
from werkzeug.http import HTTP_STATUS_CODES

from benchsys.errors import BenchsysError, NotStoredError, OutdatedError, UsageError
from benchsys.kinds.registry import unit_of
from benchsys.report import alerts as alert_words
from benchsys.report import causes, changes, numbers, roofline, summary_lines, verdicts, wording
from benchsys.report.documents import SCHEMA_VERSION
from benchsys.spec.case import describe
from benchsys.store.alerts import MAX_NOTE
from benchsys.store.reading import LARGEST_ID

from . import site, sketches
from .guard import Guard, with_headers
from .views import alerts, comparisons, diffs, nodes, plots, profiles, runs, series, triage

_ID = f"<int(max={LARGEST_ID}):number>"
_PAGES: dict[str, Any] = {
    "/": alerts.home,
    f"/alerts/{_ID}": alerts.alert,
    "/series": series.series_list,
    f"/series/{_ID}": series.series,
    "/runs": runs.run_list,
    f"/runs/{_ID}": runs.run,
    f"/runs/{_ID}/plots": plots.run_plots,
    f"/results/{_ID}": runs.result,
    "/comparisons": comparisons.comparison_list,
    f"/comparisons/{_ID}": comparisons.comparison,
    "/diff": diffs.diff,
    "/nodes": nodes.node_list,
}
_STATUSES = {NotStoredError: 404, OutdatedError: 409, UsageError: 400, BenchsysError: 503}
_MAX_FORM = 16 * MAX_NOTE  # a character takes up to 12 bytes in a form
_YEAR = 365 * 86_400


def plotly_file() -> Path:
    return Path(str(importlib.resources.files("plotly") / "package_data" / "plotly.min.js"))


def create_app(served: site.Site, guard: Guard | None = None) -> Flask:
    app, guard = Flask(__name__), guard or Guard()
    app.extensions["benchsys"] = served
    app.config["MAX_CONTENT_LENGTH"] = _MAX_FORM
    app.json.sort_keys = False  # type: ignore[attr-defined]
    # Werkzeug's own redirects name the address behind the proxy, which visitors cannot reach.
    app.url_map.strict_slashes = app.url_map.merge_slashes = False
    pages = Blueprint("pages", __name__)
    for rule, view in _PAGES.items():
        pages.add_url_rule(rule, view_func=view)
    app.register_blueprint(pages)
    app.register_blueprint(pages, name="api", url_prefix="/api")
    app.add_url_rule("/alerts", "alerts", alerts.home)
    app.add_url_rule("/api/alerts", "alerts")
    app.add_url_rule(f"/api/runs/{_ID}/progress", view_func=runs.progress)
    app.add_url_rule(f"/alerts/{_ID}/triage", view_func=triage.triage, methods=["POST"])
    app.add_url_rule("/sign-out", view_func=guard.sign_out, methods=["POST"])
    for side in ("base", "head"):
        app.add_url_rule(
            f"/profiles/{_ID}/{side}", "trace", profiles.trace, defaults={"side": side}
        )
    script, version = plotly_file(), importlib.metadata.version("plotly")
    app.add_url_rule(f"/plotly-{version}.js", "plotly", lambda: send_file(script, max_age=_YEAR))
    app.before_request(guard.admit)
    app.after_request(with_headers)
    app.register_error_handler(HTTPException, _refusal)
    app.register_error_handler(BenchsysError, _refusal)
    _teach(app.jinja_env, guard, served)
    return app


def _refusal(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        code, message = error.code or 500, error.description or ""
        headers = [pair for pair in error.get_headers() if pair[0] != "Content-Type"]
    else:
        code = next(code for kind, code in _STATUSES.items() if isinstance(error, kind))
        message, headers = f"{str(error)[:1].upper()}{str(error)[1:]}.", []
    if code == 401:
        headers.append(("WWW-Authenticate", "Bearer"))
    if site.wants_json():
        return make_response(jsonify(schema_version=SCHEMA_VERSION, error=message), code, headers)
    note = request.form.get("note") if (request.content_length or 0) <= _MAX_FORM else None
    name = HTTP_STATUS_CODES[code]
    page = render_template("error.html", code=code, name=name, message=message, note=note)
    return make_response(page, code, headers)


def _teach(templates: jinja2.Environment, guard: Guard, served: site.Site) -> None:
    templates.trim_blocks = templates.lstrip_blocks = True
    templates.finalize = _shown
    templates.filters |= {
        "count": "{:,}".format,
        "percent": changes.percent,
        "plural": numbers.plural,
        "quoted": shlex.quote,
        "time": _time,
        "unit": numbers.with_unit,
        "zip": zip,
    }
    templates.tests["holding"] = operator.contains
    templates.policies["json.dumps_function"] = json.dumps
    templates.globals |= {
        "alert_words": alert_words,
        "verdicts": verdicts,
        "wording": wording,
        "causes": causes,
        "traced_sides": profiles.traced_sides,
        "summary_lines": summary_lines,
        "numbers": numbers,
        "roofline": roofline,
        "sketches": sketches,
        "describe": describe,
        "unit_of": unit_of,
        "link": site.link,
        "here": site.here,
        "commit_link": site.commit_link,
        "standalone": served.standalone,
        "form_key": guard.key,
        "needs_token": guard.token is not None,
        "max_note": MAX_NOTE,
    }


def _shown(value: object) -> object:
    """Logs hold terminal codes, and may hold what UTF-8 cannot."""
    return numbers.printable(value) if type(value) is str else "" if value is None else value


def _time(moment: datetime | str) -> str:
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return f"{moment:%Y-%m-%d %H:%M} UTC"

"""A run or a comparison as one HTML file that needs no server and no network."""

import base64
import hashlib
from pathlib import Path

from markupsafe import Markup

from benchsys.settings import Settings
from benchsys.store.database import Database

from .app import create_app, plotly_file
from .site import Site
from .views import comparisons, runs

_VIEWS = {"run": runs.run, "comparison": comparisons.comparison}


def render(database: Database, settings: Settings, kind: str, number: int) -> str:
    app = create_app(Site(database, settings, standalone=True))

    def embedded(name: str) -> Markup:
        file = plotly_file() if name == "plotly" else Path(app.static_folder or "", name)
        return Markup(file.read_text(encoding="utf-8").replace("</script", r"<\/script"))

    def digest(name: str) -> str:
        return base64.b64encode(hashlib.sha256(embedded(name).encode()).digest()).decode()

    app.jinja_env.globals |= {"embedded": embedded, "digest": digest}
    with app.test_request_context():
        return _VIEWS[kind](number).get_data(as_text=True)

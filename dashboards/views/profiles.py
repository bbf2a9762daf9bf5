"""The traces behind a slowdown, as downloads."""

import io

from flask import Response, send_file

from benchsys.report import causes
from benchsys.store import profiles

from .. import site


def trace(number: int, side: str) -> Response:
    data = io.BytesIO(profiles.trace(site.database(), number, side))
    name = causes.file_name(number, side)
    return send_file(data, "application/gzip", as_attachment=True, download_name=name)


def traced_sides(verdict_id: int) -> list[str]:
    return profiles.sides(site.database(), [verdict_id])[verdict_id]

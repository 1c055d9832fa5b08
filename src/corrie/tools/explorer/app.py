"""The explorer's routes. Each page is a function from a request to its template's values.

Pages are rendered on the server with everything escaped, and the browser is told to run no script
but the app's own. Names and keys travel in the query, where any text is safe. Links are relative,
so the app works wherever it is mounted.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from corrie.errors import CorrieError, StoreError
from corrie.runtime.durations import Duration, checked_seconds
from corrie.store.backends.opening import StoreLike
from corrie.store.errors import VersionError
from corrie.tools.explorer.download import download
from corrie.tools.explorer.explored import ExploredStore
from corrie.tools.explorer.pages import changes, dashboard, records, types, versions
from corrie.tools.explorer.request import PageRequest, link
from corrie.tools.explorer.status import stamp_of, status_of
from corrie.tools.explorer.texts import counted, figure_text, pieces_of, span_text
from corrie.tools.sizes import size_text

_HERE = Path(__file__).parent
_PLOTLY = files("plotly") / "package_data" / "plotly.min.js"
_PAUSE_SECONDS = 2.0
_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'self'"
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_KEEP = {"Cache-Control": "max-age=86400"}
_PAGES: dict[str, Callable[[PageRequest], dict[str, Any] | Response]] = {
    "overview": types.overview,
    "schema": types.schema,
    "type": records.records,
    "record": records.record,
    "download": download,
    "versions": versions.versions,
    "history": versions.history,
    "diff": changes.diff,
    "change": changes.change,
    "chart": dashboard.chart,
    "status": lambda _: {},
}


def create_app(store: StoreLike, *, poll: Duration | None = None) -> Starlette:
    """Loads the dataset, or waits for one, and follows it. The app has no login of its own.

    `poll` is how often the store, and an open page, are checked for news.
    """
    pause_seconds = checked_seconds("poll", poll) or _PAUSE_SECONDS
    explored = ExploredStore(store, poll)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(link=link, url=explored.url, pause_ms=round(1000 * pause_seconds))
    templates.filters.update(
        size=size_text,
        count="{:,}".format,
        counted=counted,
        figure=figure_text,
        span=span_text,
        pieces=pieces_of,
    )

    def respond(name: str, http_request: Request) -> Response:
        request = PageRequest(explored, http_request.query_params)
        try:
            if request.look.state is None and name != "status":
                response = render("waiting", name, request, {}, 503 if name == "download" else 200)
            else:
                request.resolve_versions()
                found = _PAGES[name](request)
                response = (
                    found if isinstance(found, Response) else render(name, name, request, found)
                )
        except CorrieError as error:
            code = _code_of(error)
            values = {"error": error, "may_pass": code == 503}
            response = render("error", name, request, values, code)
        # Plotly styles what it draws with elements of its own.
        policy = f"{_POLICY}; style-src 'self' 'unsafe-inline'" if name == "chart" else _POLICY
        response.headers.update({**_HEADERS, "Content-Security-Policy": policy})
        return response

    def render(
        template: str, page: str, request: PageRequest, values: dict[str, Any], code: int = 200
    ) -> Response:
        look, fixed = request.look, request.fixed.values()
        text = templates.get_template(f"{template}.html").render(
            values,
            request=request,
            page=page,
            status=status_of(look, fixed),
            stamp=stamp_of(look, fixed),
        )
        return HTMLResponse(text.encode(errors="backslashreplace"), code)

    def route(name: str) -> Route:
        path = "/" if name == "overview" else f"/{name}"
        return Route(path, partial(respond, name), methods=["GET"], name=name)

    plotly = Route("/static/plotly.js", lambda _: FileResponse(str(_PLOTLY), headers=_KEEP))
    static = Mount("/static", StaticFiles(directory=_HERE / "static"))
    return Starlette(routes=[*map(route, _PAGES), plotly, static])


def _code_of(error: CorrieError) -> int:
    if isinstance(error, KeyError | VersionError):
        return 404
    return 503 if isinstance(error, StoreError) else 400

"""The explorer's routes. Each page is a function from a request to its template's values.

Pages are rendered on the server with everything escaped, and the browser is told to run no script
but the app's own. Names and keys travel in the query, where any text is safe. Links are relative,
so the app works wherever it is mounted.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from corrie.errors import CorrieError, StoreError
from corrie.store.backends.opening import StoreLike
from corrie.store.errors import VersionError
from corrie.tools.explorer import charts, pages
from corrie.tools.explorer.cells import beside, cell
from corrie.tools.explorer.request import ExploredStore, PageRequest, link
from corrie.tools.sizes import size_text

_HERE = Path(__file__).parent
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
_PAGES: dict[str, Callable[[PageRequest], dict[str, Any]]] = {
    "overview": pages.overview,
    "type": pages.records,
    "record": pages.record,
    "versions": pages.versions,
    "diff": pages.diff,
    "history": pages.history,
    "chart": charts.chart,
}


def create_app(store: StoreLike) -> Starlette:
    """Loads the dataset, and follows it while the app lives. It has no login of its own."""
    explored = ExploredStore(store)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(link=link, cell=cell, beside=beside, url=explored.url)
    templates.filters.update(size=size_text, count="{:,}".format)

    def route(name: str) -> Route:
        def respond(http_request: Request) -> Response:
            request = PageRequest(explored, http_request.query_params)
            try:
                status, values = 200, _PAGES[name](request)
                page = templates.get_template(f"{name}.html").render(
                    values, request=request, page=name
                )
            except CorrieError as error:
                status = _status_of(error)
                page = templates.get_template("error.html").render(
                    error=error, request=request, page=""
                )
            return HTMLResponse(page.encode(errors="backslashreplace"), status, _HEADERS)

        return Route("/" if name == "overview" else f"/{name}", respond)

    static = Mount("/static", StaticFiles(directory=_HERE / "static"))
    return Starlette(routes=[*map(route, _PAGES), static])


def _status_of(error: CorrieError) -> int:
    if isinstance(error, KeyError | VersionError):
        return 404
    return 503 if isinstance(error, StoreError) else 400

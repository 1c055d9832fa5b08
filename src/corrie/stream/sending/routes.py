"""The route template that a web framework matched to a request, or `None` if none is known.

No framework is imported here. Each is recognised by what it leaves in the scope or the environ.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any


def starlette_route(scope: Mapping[str, Any], path: str, root_path: str) -> str | None:
    """FastAPI's too. `path` and `root_path` are as the server gave them."""
    if "route" not in scope and "endpoint" in scope and "router" in scope:
        scope = _matched_again({**scope, "root_path": root_path, "path_params": {}})
    route, parameters = scope.get("route"), scope.get("path_params", {})
    if not isinstance(template := getattr(route, "path_format", None), str):
        return None
    # The template is only the innermost router's, so what stands before it comes from the path.
    own = getattr(route, "param_convertors", {})
    if hasattr(route, "routes"):  # A mount, whose application has no routes or matched none.
        before, template = scope["root_path"].removeprefix(root_path).split("/"), "/{path}"
        own = {}
    else:
        depth = template.count("/") + sum(str(parameters.get(it)).count("/") for it in own)
        before = path.split("/")[: -depth or None]
    names = {str(value): f"{{{name}}}" for name, value in parameters.items() if name not in own}
    return "/".join(it and names.get(it, it) for it in before) + template


def _matched_again(scope: dict[str, Any]) -> dict[str, Any]:
    """Only recent releases of Starlette note the route in the scope."""
    routes = scope["router"].routes
    while routes:
        matches = ((*it.matches(scope), it) for it in routes)
        match, found, route = max(matches, key=lambda it: it[0].value)
        if not match.value:
            break
        scope, routes = scope | found | {"route": route}, getattr(route, "routes", ())
    return scope


def flask_route(environ: Mapping[str, Any], script_name: str) -> str | None:
    """Flask forgets the request soon after it has called `start_response`."""
    if (rule := getattr(environ.get("werkzeug.request"), "url_rule", None)) is None:
        return None
    return f"{environ.get('SCRIPT_NAME', '').removeprefix(script_name)}{rule.rule}"


def django_route(app: object, path: str) -> str | None:
    """Django keeps its match in a request that is out of reach, so this matches again."""
    handlers = sys.modules.get("django.core.handlers.base")
    if handlers is None or not isinstance(app, handlers.BaseHandler):
        return None
    urls = sys.modules["django.urls"]
    try:
        return f"/{urls.resolve(path).route.removeprefix('^')}"
    except urls.Resolver404:
        return None

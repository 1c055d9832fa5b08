"""Apps on loopback, each in a thread."""

import socket
import threading
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import urlopen

import uvicorn
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route


@contextmanager
def serving(app, **settings):
    """Gives the address."""
    config = uvicorn.Config(
        app, log_config=None, lifespan="off", timeout_graceful_shutdown=1, **settings
    )
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()


def fetch(url):
    """The response, whatever its status."""
    try:
        return urlopen(url, timeout=30)
    except HTTPError as error:
        return error


def proxy(prefix, upstream):
    """Takes the prefix off, as nginx does, and serves nothing outside it."""

    def forward(request):
        with fetch(f"{upstream}{request.path_params['rest']}?{request.url.query}") as answer:
            headers = {k: v for k, v in answer.headers.items() if k != "transfer-encoding"}
            return Response(answer.read(), answer.status, headers)

    return Starlette(routes=[Route(f"{prefix}/{{rest:path}}", forward)])

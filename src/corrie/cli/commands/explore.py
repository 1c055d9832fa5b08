"""`corrie explore`."""

from __future__ import annotations

import ipaddress
import socket

import click

from corrie.cli import options
from corrie.cli.output import busy, say
from corrie.extras import needing


@click.command("explore")
@options.store
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=7777, show_default=True, help="0 for any."
)
def command(store: str, host: str, port: int) -> None:
    """Serve a read-only web page over the dataset, until stopped."""
    with needing("explore", "the explorer"):
        import uvicorn
        from starlette.middleware.trustedhost import TrustedHostMiddleware

        from corrie.tools.explorer import create_app

    with busy("loading"):
        app = create_app(store)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = f"cannot listen on {host}:{port}: {error.strerror}; choose --host or --port"
        raise click.ClickException(cause) from error
    address, port = listener.getsockname()[:2]
    shown = f"[{address}]" if ":" in address else address
    if ipaddress.ip_address(address).is_loopback:
        # This stops DNS rebinding, where a web page points a name of its own at this host.
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=["localhost", host, shown])
    else:
        say("anyone who can reach this address can read the whole dataset")
    say(f"exploring at http://{shown}:{port}/")
    uvicorn.Server(uvicorn.Config(app, log_level="warning", use_colors=False)).run([listener])

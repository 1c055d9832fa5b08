"""A read-only web page over a dataset, as an ASGI app. It needs the extra `explore`."""

from corrie.extras import needing

with needing("explore", "the explorer"):
    from corrie.tools.explorer.app import create_app

__all__ = ["create_app"]

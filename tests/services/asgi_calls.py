"""Requests through `corrie.sqlalchemy.Middleware`, and writes for their endpoints to make."""

import asyncio

import sqlalchemy as sa
from sqlalchemy.orm import Session
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from corrie.sqlalchemy import Middleware
from tests.services.mapped import Product


class Browser:
    """Calls an application with one endpoint, and keeps its cookie."""

    def __init__(self, replica, **options):
        self._replica, self._options = replica, {"secret": "dummy"} | options
        self.cookie = self.set_cookie = None
        self.received = []
        """The messages of the last response so far."""

    async def call(self, endpoint, scheme="http"):
        app = Starlette(routes=[Route("/", endpoint)])
        app.add_middleware(Middleware, replica=self._replica, **self._options)
        return await self.visit(app, scheme)

    async def visit(self, app, scheme="http"):
        headers = [(b"cookie", b"a=b; " + self.cookie)] if self.cookie else []
        request = {"type": "http", "method": "GET", "path": "/", "headers": headers}
        sent = self.received = []

        async def send(message):
            sent.append(message)

        await app(request | {"scheme": scheme, "query_string": b""}, asyncio.Event().wait, send)
        self.set_cookie = dict(sent[0]["headers"]).get(b"set-cookie")
        if self.set_cookie:
            self.cookie = self.set_cookie.partition(b";")[0]
        text = b"".join(it.get("body", b"") for it in sent).decode()
        return text if sent[0]["status"] == 200 else sent[0]["status"]

    async def run(self, work, scheme="http"):
        """As a plain `def` endpoint, which runs in a thread."""
        return await self.call(lambda request: PlainTextResponse(str(work())), scheme)

    async def stock(self):
        return await self.run(lambda: self._replica.table(Product)[1].stock)


def commit(engine, statement):
    with Session(engine) as session:
        session.execute(statement)
        session.commit()


def restock(count):
    return sa.update(Product).where(Product.id == 1).values(stock=count)

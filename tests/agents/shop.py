"""Two small web apps that know nothing of tracing: `shop`, and the `stock` that it calls.

python shop.py PORT [STOCK_PORT]
"""

import sys
import time

import flask
import requests


def shop(stock_port):
    app = flask.Flask("shop")

    @app.get("/item/<int:number>")
    def item(number):
        return requests.get(f"http://127.0.0.1:{stock_port}/stock/{number}").text

    @app.get("/users/<name>")
    def user(name):
        app.logger.warning("%s has come", name)
        return name

    @app.post("/checkout")
    def checkout():
        time.sleep(0.6)
        return "paid"

    @app.get("/broken")
    def broken():
        raise LookupError("the shop's own bug")

    return app


def stock():
    app = flask.Flask("stock")

    @app.get("/stock/<int:number>")
    def count(number):
        return ("sold out", 503) if number == 0 else str(number)

    return app


if __name__ == "__main__":
    app = shop(sys.argv[2]) if sys.argv[2:] else stock()
    app.run("127.0.0.1", int(sys.argv[1]))

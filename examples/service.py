"""A web service whose workers all read one shared, live copy of the catalog.

    pip install fastapi gunicorn uvicorn-worker
    python -m examples.shop ./store
    SHOP_STORE=./store gunicorn examples.service:app -k uvicorn_worker.UvicornWorker -w 4 --preload

Publish again while it runs, and every worker serves the change within moments.
"""

import os

from fastapi import FastAPI, HTTPException, Response

import corrie
from examples.shop import Product

consumer = corrie.Consumer(
    os.environ["SHOP_STORE"],
    shared=True,
    indexes={Product: [corrie.ByPrefix("name", words=True)]},
)
products = consumer.table(Product)
app = FastAPI()


@app.get("/products/{sku}")
async def product(sku: int) -> Product:
    found = products.get(sku)
    if found is None:
        raise HTTPException(404, f"there is no product {sku}")
    # pydantic serialises only the real class, so the view is copied into one.
    return corrie.to_object(found)


@app.get("/search")
async def search(words: str) -> Response:
    """Quicker still: from the shared copy straight to JSON."""
    matches = products.by_prefix("name", words=True)[words][:20]
    return Response(corrie.to_json(matches), media_type="application/json")


@app.get("/health")
def health() -> dict[str, str | int]:
    status = consumer.status()
    return {"condition": status.condition, "version": str(status.version), "pid": os.getpid()}

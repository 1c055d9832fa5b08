"""A batch job that adds each order's product to a Polars frame, without a join.

    pip install polars
    python -m examples.shop ./store
    python -m examples.enrich ./store orders.csv enriched.parquet

The orders have the columns `sku` and `quantity`.
"""

import sys

import polars as pl

import corrie
from examples.shop import Product


def enrich(orders: pl.DataFrame, products: corrie.Table[Product]) -> pl.DataFrame:
    """A row for each order. An unknown product gives nulls."""
    found = pl.DataFrame(products.take(orders["sku"], ["name", "price", "maker"]))
    return orders.hstack(found).select(
        *orders.columns,
        "name",
        country=pl.col("maker").struct.field("country"),
        total=pl.col("price") * pl.col("quantity"),
    )


if __name__ == "__main__":
    store, orders_path, out_path = sys.argv[1:]
    with corrie.Consumer(store, follow=False) as consumer:
        enrich(pl.read_csv(orders_path), consumer.state[Product]).write_parquet(out_path)

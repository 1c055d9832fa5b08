"""The catalog that the other examples read. Run it with a store to publish a sample."""

import sys
from dataclasses import dataclass
from itertools import product

import corrie


@corrie.record(key="id")
@dataclass
class Maker:
    id: int
    country: str


@corrie.record(key="sku")
@dataclass
class Product:
    sku: int
    name: str
    price: float
    maker: Maker
    tags: list[str]


def sample() -> list[Product]:
    makers = [Maker(number, country) for number, country in enumerate(["DK", "JP", "PT"])]
    kinds = product(["Red", "Green", "Blue"], ["Oak", "Steel"], ["Chair", "Lamp", "Table"])
    return [
        Product(sku, " ".join(words), 10.0 + sku, makers[sku % 3], [words[2].lower()])
        for sku, words in enumerate(kinds)
    ]


if __name__ == "__main__":
    with corrie.Producer(sys.argv[1], Product) as producer:
        print(producer.publish(sample()))

"""A product and its brand: from corrie, from Django's ORM, and from Django's Redis cache."""

from __future__ import annotations

import os
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.measuring import Figures, in_fresh_process, medians
from benchmarks.report import Contest
from tests.services import servers

COUNT = 1_000_000
_BRANDS = 1_000
_READS = 2_000
"""Of random products, in each round. No two rounds read the same ones."""
_ROUNDS = 9

_WORK = "a product and its brand"
ROWS = [
    Contest(_WORK, "orm_read", "Django's ORM", "orm_select_related", 0.01),
    Contest(_WORK, "orm_read", "Django's Redis cache", "orm_redis"),
]


def measure(folder: Path, count: int = COUNT) -> Figures:
    """The seconds of one read, for `ROWS`. It starts its own servers."""
    servers.isolate(os.environ)
    with servers.LogicalPostgres() as postgres, servers.Redis() as redis:
        cache_url = redis.url("").removesuffix("?#")
        return in_fresh_process(_measure, folder / "orm", count, postgres.port, cache_url)


def _measure(folder: Path, count: int, port: int, cache_url: str) -> Figures:
    product_model = _set_up_django(folder, port, cache_url)
    from django.core.cache import caches

    import corrie.django

    _fill(product_model, count)
    with corrie.django.replicator():
        corrie.django.catch_up(timeout=600)
    products, cache = corrie.django.table(product_model), caches["default"]
    joined = product_model.objects.select_related("brand")
    keys = random.Random(1).choices(range(count), k=_READS * (_ROUNDS + 1))
    cache.set_many({str(it.pk): it for it in joined.filter(pk__in=keys)}, timeout=None)
    rivals = {
        "orm_read": products.__getitem__,
        "orm_select_related": lambda key: joined.get(pk=key),
        "orm_redis": lambda key: cache.get(str(key)),
    }
    rounds = [keys[start : start + _READS] for start in range(0, len(keys), _READS)]
    with corrie.django.one_version():  # As in a request.
        warming = [_read(find, [rounds[0]]) for find in rivals.values()]
        assert warming[0] == warming[1] == warming[2]
        works = {name: partial(_read, find, rounds[1:]) for name, find in rivals.items()}
        return {name: total / _READS for name, total in medians(works, _ROUNDS).items()}


def _read(find: Callable[[int], Any], rounds: list[list[int]]) -> list[tuple[str, int, str]]:
    return [(it.name, it.stock, it.brand.name) for it in map(find, rounds.pop())]


def _set_up_django(folder: Path, port: int, cache_url: str) -> Any:
    import django
    from django.conf import settings
    from django.db import models

    database = {"NAME": "postgres", "HOST": "127.0.0.1", "PORT": port, "CONN_MAX_AGE": None}
    login = {"USER": "dummy", "PASSWORD": servers.PASSWORD}
    redis = {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": cache_url}
    settings.configure(
        INSTALLED_APPS=["benchmarks", "corrie.django"],
        DATABASES={"default": {"ENGINE": "django.db.backends.postgresql"} | database | login},
        CACHES={"default": redis},
        CORRIE_MODELS=["benchmarks.Product", "benchmarks.Brand"],
        CORRIE_STORE=folder / "store",
        CORRIE_CONSUMER={"cache_dir": folder / "shared"},
    )
    django.setup()

    class Brand(models.Model):
        name = models.TextField()

    class Product(models.Model):
        name = models.TextField()
        price = models.DecimalField(max_digits=8, decimal_places=2)
        stock = models.IntegerField()
        brand = models.ForeignKey(Brand, models.CASCADE, db_constraint=False, db_index=False)

    return Product


def _fill(product_model: Any, count: int) -> None:
    from django.db import connection

    with connection.schema_editor() as editor:
        editor.create_model(product_model.brand.field.related_model)
        editor.create_model(product_model)
    with connection.cursor() as cursor:
        cursor.execute(f"""
            INSERT INTO benchmarks_brand (id, name)
                SELECT n, 'brand ' || n FROM generate_series(0, {_BRANDS - 1}) n;
            INSERT INTO benchmarks_product (id, name, price, stock, brand_id)
                SELECT n, 'product ' || n, n % 10000 / 100.0, n % 50, n % {_BRANDS}
                FROM generate_series(0, {count - 1}) n""")
        cursor.execute("VACUUM ANALYZE")

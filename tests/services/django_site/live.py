"""A program, as Django is set up once in a process. SITE_DATABASE must be an empty MySQL."""

import sys
from datetime import UTC, datetime, time, timedelta

import django
from django.core.management import call_command
from django.db import connection
from django.http import HttpResponse
from django.test import Client, override_settings

import corrie.django
from corrie.django import table


def check_lookups(models):
    samples, saws = table(models.Sample), table(models.Product)[1].category
    assert table(models.Category)[saws.id] == saws
    assert table(models.Product).by("category")[saws] == [table(models.Product)[1]]
    for name, value in {
        "at": datetime(2024, 7, 1, 12, 0, 0, 5, UTC),
        "clock": time(23, 59, 1),
        "length": timedelta(days=2, microseconds=7),
        "flag": True,
    }.items():
        assert samples.by(name)[value] == [samples[2]], name
    with override_settings(USE_TZ=False):
        assert table(models.Sample)[2].at == datetime(2024, 7, 1, 12, 0, 0, 5)


def check_pages(models, views):
    def call(count):
        with connection.cursor() as cursor:
            cursor.callproc("set_stock", [count])

    def select(count):
        with connection.cursor() as cursor:
            cursor.execute("SELECT `restock`(%s)", [count])

    with connection.cursor() as cursor:
        update = "UPDATE site_product SET stock = n WHERE id = 1"
        cursor.execute(f"CREATE PROCEDURE set_stock(n int) {update}")
        cursor.execute(
            "CREATE FUNCTION restock(n int) RETURNS int DETERMINISTIC "
            f"BEGIN {update}; RETURN n; END"
        )
    client, products = Client(), models.Product.objects
    for count, write in enumerate([lambda it: products.update(stock=it), call, select], 1):
        views["run"] = lambda _: HttpResponse(write(count))  # noqa: B023
        assert client.post("/run").cookies and client.get("/stock").text == str(count)
    views["run"] = lambda _: HttpResponse(len(products.filter(name__icontains="update")))
    assert not client.get("/run").cookies


def main():
    django.setup()
    from tests.services.django_site import models, rows, urls

    call_command("migrate", run_syncdb=True, verbosity=0)
    call_command("check", "--tag", "corrie", "--fail-level", "WARNING")
    rows.create()
    with override_settings(CORRIE_WAIT=60, CORRIE_CONSUMER={"cache_dir": sys.argv[1]}):
        with corrie.django.replicator():
            for is_replicated in (True, False):
                with override_settings(CORRIE_REPLICATED=is_replicated):
                    corrie.django.catch_up()
                    with corrie.django.one_version():
                        rows.assert_records_equal_instances()
                        check_lookups(models)
            check_pages(models, urls.views)
            call_command("corrie_replicate", "--verify")
        call_command("corrie_replicate", "--drop")


if __name__ == "__main__":
    main()

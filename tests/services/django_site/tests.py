"""Run by Django's own test runner, with no replicator and no setup."""

from asgiref.sync import sync_to_async
from django.http import HttpResponse
from django.test import SimpleTestCase, TestCase, override_settings

import corrie.django
from corrie.django import table
from tests.services.django_site import rows, urls
from tests.services.django_site.models import Brand, Legacy, Product


class Pages(TestCase):
    @classmethod
    def setUpTestData(cls):
        rows.create()

    def test_records_equal_instances(self):
        with corrie.django.one_version():
            rows.assert_records_equal_instances()

    def test_a_page_sees_rows_that_are_not_committed(self):
        for stock in (4, 5):
            Product.objects.update(stock=stock)
            with self.assertNumQueries(0):
                self.assertEqual(self.client.get("/stock").text, str(stock))

    def test_code_outside_a_request_sees_them_too(self):
        Brand.objects.create(id=9, name="hidden", code="H")
        Brand.objects.create(id=8, name="shown", code="S")
        self.assertEqual(sorted(table(Brand)), [1, 2, 8])

    def test_a_view_sees_its_own_write_only_after_catching_up(self):
        def view(request):
            Product.objects.update(stock=7)
            before = table(Product)[1].stock
            corrie.django.catch_up()
            return HttpResponse(f"{before} {table(Product)[1].stock}")

        urls.views["run"] = view
        response = self.client.post("/run")
        self.assertEqual((response.text, list(response.cookies)), ("0 7", []))

    def test_a_position_can_be_passed_on(self):
        with corrie.django.one_version(corrie.django.position()):
            self.assertEqual(table(Product)[1].name, "saw")

    async def test_an_async_view(self):
        await sync_to_async(Product.objects.update)(stock=6)
        self.assertEqual((await self.async_client.get("/stock-async")).text, "6")
        async with corrie.django.one_version():
            self.assertEqual(table(Product)[1].stock, 6)


class NoRows(TestCase):
    def test_empty_tables_can_be_searched(self):
        products = table(Product)
        self.assertEqual(products.all(), [])
        self.assertEqual(products.by_range("price")[1:], [])
        self.assertEqual(products.by_prefix("name")["a"], [])

    @override_settings(CORRIE_MODELS=["site.Legacy"])
    def test_a_table_that_django_does_not_create_is_empty(self):
        self.assertEqual(len(table(Legacy)), 0)


class NoDatabase(SimpleTestCase):
    def test_only_a_page_that_reads_records_needs_the_database(self):
        self.assertEqual(self.client.get("/plain").text, "plain")
        with self.assertRaisesMessage(AssertionError, "Database queries"), self.assertLogs():
            self.client.get("/stock")

"""`manage.py test` needs no replicator: pages see the rows of the test's own transaction."""

from io import StringIO

from django.core.management import call_command
from django.test import TestCase

from shop.models import Product


class Pages(TestCase):
    @classmethod
    def setUpTestData(cls):
        call_command("stock_shop", stdout=StringIO())
        cls.tent = Product.objects.get(name="Ridge tent")

    def test_pages_make_no_queries(self):
        department = f"/categories/{self.tent.category.parent_id}"
        for url in ("/", "/?q=ten", department, self.tent.get_absolute_url()):
            with self.assertNumQueries(0):
                self.assertContains(self.client.get(url), "Ridge tent")

    def test_a_purchase_shows_on_the_next_page(self):
        response = self.client.post(f"/products/{self.tent.pk}/buy", follow=True)
        self.assertContains(response, "6 in stock")

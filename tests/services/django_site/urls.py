"""`/run` calls whatever a test has put in `views`, and `/stock` is an ordinary page."""

from django.http import HttpResponse
from django.urls import path

from corrie.django import table
from tests.services.django_site.models import Product

products = table(Product)
views = {}


def stock(request):
    return HttpResponse(str(products[1].stock))


async def stock_async(request):
    return stock(request)


async def run_async(request):
    return await views["run"](request)


urlpatterns = [
    path("stock", stock),
    path("stock-async", stock_async),
    path("plain", lambda request: HttpResponse("plain")),
    path("run", lambda request: views["run"](request)),
    path("run-async", run_async),
]

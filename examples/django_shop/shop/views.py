"""Pages read records from memory. Saves go to the database, through the ORM or as raw SQL."""

import os

from django.db import connection
from django.forms import modelform_factory
from django.http import Http404
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from corrie.django import table
from shop.models import Category, Product

products = table(Product)
categories = table(Category)
products_by_word = products.by_prefix("name", words=True)

ProductForm = modelform_factory(Product, fields=["name", "price", "stock"])


def catalog(request, pk=None):
    if words := request.GET.get("q", "").strip():
        title, found = f"Results for “{words}”", products_by_word[words]
    elif pk is None:
        title, found = "Everything for the hills", products.all()
    else:
        category = _or_404(categories.get(pk))
        title, found = category.name, category.all_products()
    return _page(request, "catalog", title=title, products=found, words=words)


def product(request, pk):
    record = _or_404(products.get(pk))
    if request.method == "POST":
        form = ProductForm(request.POST, instance=get_object_or_404(Product, pk=pk))
        if form.is_valid():
            return redirect(form.save())
    else:
        form = ProductForm(initial=vars(record))
    return _page(request, "product", title=record.name, product=record, form=form)


@require_POST
def buy(request, pk):
    with connection.cursor() as cursor:
        cursor.execute(
            "UPDATE shop_product SET stock = stock - 1 WHERE id = %s AND stock > 0", [pk]
        )
    return redirect("product", pk)


def _page(request, name, **context):
    context |= {"departments": categories.by("parent")[None], "worker": os.getpid()}
    return render(request, f"shop/{name}.html", context)


def _or_404(record):
    if record is None:
        raise Http404
    return record

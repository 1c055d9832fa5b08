"""Rows for every model, and the comparison of records with the ORM's instances."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ObjectDoesNotExist

from corrie.django import table
from tests.services.django_site import models as m

COMPARED = [User, m.Brand, m.Category, m.Tag, m.Product, m.LoudProduct, m.Book, m.Novel]
COMPARED += [m.Manual, m.Shop, m.Price, m.Sample]
LEFT_OUT = {"password", "cost", "api_key", "span"}


def create():
    ada = User.objects.create(username="ada", password="pbkdf2$hash")
    acme = m.Brand.objects.create(id=1, name="acme", code="A", owner=ada)
    bolt = m.Brand.objects.create(id=2, name="bolt", code="B")
    tools = m.Category.objects.create(name="tools")
    saws = m.Category.objects.create(name="saws", parent=tools)
    m.Category.objects.create(name="axes", parent=tools)
    new, red = (m.Tag.objects.create(name=it) for it in ("new", "red"))
    add = m.Product.objects.create
    saw = add(id=1, name="saw", price=Decimal("9.50"), brand=acme, maker=bolt, category=saws)
    axe = add(id=2, name="axe", price=20, brand=acme, size="l", stock=3)
    nail = add(id=3, name="nail", brand=acme, maker=bolt)
    book = m.Book.objects.create(id=4, name="guide", pages=90, brand=bolt, price=5)
    m.Novel.objects.create(id=5, name="saga", pages=700, hero="grettir", brand=bolt, price=5)
    saw.tags.set([red, new])
    book.tags.set([new])
    saw.similar.add(axe)
    axe.parts.add(nail, saw)
    m.Manual.objects.create(product_id=1, text="push and pull")
    m.Shop.objects.create(name="north").products.set([saw, book])
    for country, cents in [("DE", 900), ("NO", 1200)]:
        m.Price.objects.create(product=saw, country=country, cents=cents)
    m.Sample.objects.create(id=1)
    arrays = {"numbers": [1, None], "phrases": [("a", "b"), ("c",)], "span": (1, 5)}
    m.Sample.objects.create(
        id=2,
        flag=True,
        big=2**40,
        ratio=0.1,
        blob=b"\0\xff",
        day=date(2024, 2, 29),
        at=datetime(2024, 7, 1, 12, 0, 0, 5, UTC),
        clock=time(23, 59, 1),
        length=timedelta(days=2, microseconds=7),
        address="2001:db8::1",
        data={"a": [1, None, "é"]},
        exact={"rate": 0.1},
        file="docs/a.pdf",
        words=("two", "words"),
        **(arrays if settings.IS_POSTGRES else {}),
    )


def assert_records_equal_instances():
    for model in COMPARED:
        instances = list(model.objects.all())
        assert instances and len(table(model)) == len(instances)
        assert set(table(model)) == {it.pk for it in instances}
        if model._meta.ordering:
            assert table(model).all() == instances
        for instance in instances:
            record = table(model)[instance.pk]
            assert isinstance(record, model) and record.pk == instance.pk
            assert record == instance and instance == record and hash(record) == hash(instance)
            assert str(record) == str(instance)
            _assert_same_values(record, instance)
            _assert_same_relations(record, instance)


def _assert_same_values(record, instance):
    for name in {it.attname for it in instance._meta.concrete_fields} - LEFT_OUT:
        ours, theirs = getattr(record, name), getattr(instance, name)
        assert (name, repr(ours)) == (name, repr(theirs))


def _assert_same_relations(record, instance):
    for field in instance._meta.get_fields():
        if field.related_model not in COMPARED:
            continue
        name = field.name if field.concrete else field.get_accessor_name()
        ours, theirs = _related(record, name), _related(instance, name)
        if hasattr(theirs, "all"):
            is_ordered = field.related_model._meta.ordering
            theirs = list(theirs.all() if is_ordered else theirs.order_by("pk"))
        assert ours == theirs, f"{record!r}.{name} is {ours}, not {theirs}"
        assert isinstance(ours, type(theirs))


def _related(it, name):
    try:
        return getattr(it, name)
    except ObjectDoesNotExist:
        return "absent"

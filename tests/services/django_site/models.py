# ruff: noqa: RUF012
import json
import uuid
from decimal import Decimal

from django.conf import settings
from django.contrib.contenttypes.fields import GenericForeignKey
from django.db import models
from django.utils.functional import cached_property


class Words(models.TextField):
    def from_db_value(self, value, expression, connection):
        return ("none",) if value is None else tuple(value.split())

    def get_prep_value(self, value):
        return value if value is None else " ".join(value)


class ExactDecoder(json.JSONDecoder):
    def __init__(self):
        super().__init__(parse_float=Decimal)


class Named(models.Model):
    name = models.CharField(max_length=50)

    class Meta:
        abstract = True

    def __str__(self):
        return self.name


class Brand(Named):
    code = models.CharField(max_length=9, unique=True, db_column="Brand code")
    owner = models.ForeignKey("auth.User", models.SET_NULL, null=True)

    class Meta:
        ordering = ["-name"]


class Category(Named):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    parent = models.ForeignKey("self", models.CASCADE, null=True, related_name="children")

    class Meta:
        ordering = ["name"]


class Tag(Named):
    class Meta:
        ordering = ["name"]


class Product(Named):
    size = models.CharField(max_length=1, choices={"s": "Small", "l": "Large"}, default="s")
    price = models.DecimalField(max_digits=8, decimal_places=2, null=True)
    cost = models.IntegerField(default=0)
    stock = models.IntegerField(default=0)
    brand = models.ForeignKey(Brand, models.CASCADE, null=True, related_name="products")
    maker = models.ForeignKey(
        Brand, models.CASCADE, null=True, to_field="code", db_column="made_by", related_name="made"
    )
    category = models.ForeignKey(Category, models.CASCADE, null=True)
    tags = models.ManyToManyField(Tag, related_name="products")
    similar = models.ManyToManyField("self")
    parts = models.ManyToManyField("self", symmetrical=False, related_name="part_of")

    CURRENCY = "EUR"

    class Meta:
        ordering = ["brand", models.F("price").desc(nulls_last=True), "name"]

    def __str__(self):
        return f"{super().__str__()} ({self.get_size_display()})"

    @property
    def is_sold_out(self):
        return self.stock == 0

    @cached_property
    def tag_names(self):
        return [it.name for it in self.tags.all()]

    def sell(self):
        self.stock -= 1
        self.save()


class LoudProduct(Product):
    class Meta:
        proxy = True
        ordering = ["-name"]

    def __str__(self):
        return self.name.upper()


class Book(Product):
    pages = models.IntegerField()


class Novel(Book):
    hero = models.CharField(max_length=20)


class Manual(models.Model):
    product = models.OneToOneField(LoudProduct, models.CASCADE, primary_key=True)
    text = models.TextField()


class Shop(Named):
    products = models.ManyToManyField(Product, through="Listing", related_name="shops")

    class Meta:
        ordering = ["name"]
        db_table = "Shops"


class Listing(models.Model):
    """Not listed, so only its keys are replicated."""

    shop = models.ForeignKey(Shop, models.CASCADE)
    product = models.ForeignKey(Product, models.CASCADE)
    margin = models.IntegerField(default=0)


class Price(models.Model):
    pk = models.CompositePrimaryKey("product", "country")
    product = models.ForeignKey(Product, models.CASCADE, related_name="prices")
    country = models.CharField(max_length=2)
    cents = models.IntegerField()


class Order(models.Model):
    """Not listed."""

    product = models.ForeignKey(Product, models.CASCADE)


class Legacy(models.Model):
    class Meta:
        managed = False
        db_table = '"old"."legacy"'


class Sample(models.Model):
    flag = models.BooleanField(null=True)
    big = models.BigIntegerField(null=True)
    double = models.GeneratedField(
        expression=models.F("big") * 2, output_field=models.BigIntegerField(), db_persist=True
    )
    ratio = models.FloatField(null=True)
    blob = models.BinaryField(null=True)
    day = models.DateField(null=True)
    at = models.DateTimeField(null=True)
    clock = models.TimeField(null=True)
    length = models.DurationField(null=True)
    address = models.GenericIPAddressField(null=True)
    data = models.JSONField(null=True)
    exact = models.JSONField(null=True, decoder=ExactDecoder)
    file = models.FileField(blank=True)
    words = Words(null=True)
    api_key = models.TextField(default="s3cret")
    token_count = models.IntegerField(default=0)
    content_type = models.ForeignKey("contenttypes.ContentType", models.CASCADE, null=True)
    object_id = models.IntegerField(null=True)
    subject = GenericForeignKey()

    if settings.IS_POSTGRES:
        from django.contrib.postgres.fields import ArrayField, IntegerRangeField

        numbers = ArrayField(models.IntegerField(null=True), null=True)
        phrases = ArrayField(Words(), null=True)
        span = IntegerRangeField(null=True)

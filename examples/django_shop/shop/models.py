"""Ordinary models, which know nothing of corrie."""

from django.core.validators import MinValueValidator
from django.db import models
from django.urls import reverse


class Named(models.Model):
    name = models.CharField(max_length=60)

    class Meta:
        abstract = True
        ordering = ("name",)

    def __str__(self):
        return self.name


class Brand(Named):
    town = models.CharField(max_length=60)


class Category(Named):
    parent = models.ForeignKey("self", models.CASCADE, null=True, related_name="children")

    def all_products(self):
        below = [it for child in self.children.all() for it in child.all_products()]
        return [*self.products.all(), *below]


class Tag(Named):
    pass


class Product(Named):
    brand = models.ForeignKey(Brand, models.PROTECT, related_name="products")
    category = models.ForeignKey(Category, models.PROTECT, related_name="products")
    tags = models.ManyToManyField(Tag)
    price = models.DecimalField(max_digits=7, decimal_places=2, validators=[MinValueValidator(0)])
    stock = models.PositiveIntegerField()

    def get_absolute_url(self):
        return reverse("product", args=[self.pk])

    @property
    def hue(self):
        return self.pk * 47 % 360

    @property
    def skyline(self):
        """The points of the hills in its picture."""
        heights = (18 + (self.pk * 7 + step * step * 5) % 13 + step % 2 * 14 for step in range(7))
        return " ".join(f"{step * 20},{height}" for step, height in enumerate(heights))

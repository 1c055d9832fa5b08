from django.core.management.base import BaseCommand
from django.db import transaction
from shop.models import Brand, Category, Product, Tag

TOWNS = {"Bealach": "Ullapool", "Lochan": "Aviemore", "Tarn & Scree": "Keswick"}
GOODS = [
    ("Ridge tent", "Bealach", "Camp/Shelter", "389.00", 7, "two-person, four-season"),
    ("Summit bivvy", "Lochan", "Camp/Shelter", "149.00", 12, "light, waterproof"),
    ("Down sleeping bag", "Lochan", "Camp/Shelter", "275.00", 4, "four-season, light"),
    ("Pocket stove", "Tarn & Scree", "Camp/Kitchen", "42.50", 31, "light"),
    ("Titanium pot", "Tarn & Scree", "Camp/Kitchen", "36.00", 18, "light"),
    ("Storm shell", "Bealach", "Wear/Jackets", "229.00", 9, "waterproof, recycled"),
    ("Belay jacket", "Lochan", "Wear/Jackets", "185.00", 0, "four-season, recycled"),
    ("Scrambling boots", "Tarn & Scree", "Wear/Boots", "164.00", 14, "waterproof"),
    ("Winter boots", "Bealach", "Wear/Boots", "310.00", 3, "four-season, waterproof"),
    ("Walking axe", "Tarn & Scree", "Climb/Ice", "78.00", 22, "light"),
    ("Twelve-point crampons", "Bealach", "Climb/Ice", "132.00", 11, "four-season"),
    ("Half rope, 60 m", "Lochan", "Climb/Rock", "155.00", 6, "waterproof, recycled"),
]


class Command(BaseCommand):
    help = "Fills an empty shop with made-up goods."

    @transaction.atomic
    def handle(self, **options):
        for name, brand, path, price, stock, tags in GOODS:
            category = None
            for part in path.split("/"):
                category, _ = Category.objects.get_or_create(name=part, parent=category)
            brand, _ = Brand.objects.get_or_create(name=brand, town=TOWNS[brand])
            product = brand.products.create(name=name, category=category, price=price, stock=stock)
            product.tags.set(Tag.objects.get_or_create(name=it)[0] for it in tags.split(", "))
        self.stdout.write(f"The shop has {Product.objects.count()} products.")

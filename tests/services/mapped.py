"""Mapped classes with every kind of column and relationship, and rows for them."""

# ruff: noqa: RUF012
import enum
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.dialects import mysql
from sqlalchemy.ext.associationproxy import association_proxy
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.ext.hybrid import hybrid_method, hybrid_property
from sqlalchemy.orm import Mapped, mapped_column, relationship


class Base(orm.DeclarativeBase):
    type_annotation_map = {str: sa.String(50)}


@compiles(sa.UnaryExpression, "mysql")
def without_nulls_last(expression, compiler, **options):
    """MySQL lacks the words, and puts nulls last in any descending order."""
    return compiler.visit_unary(expression, **options).removesuffix(" NULLS LAST")


class Size(enum.Enum):
    SMALL = 1
    LARGE = 2


class Words(sa.TypeDecorator):
    impl, cache_ok = sa.Text, True

    def process_bind_param(self, value, dialect):
        return value and " ".join(value)

    def process_result_value(self, value, dialect):
        return () if value is None else tuple(value.split())


def between(name, left, right, *, has_key=True):
    columns = (
        sa.Column(side, sa.ForeignKey(f"{table}.id"), primary_key=has_key)
        for side, table in [("left_id", left), ("right_id", right)]
    )
    return sa.Table(name, Base.metadata, *columns)


tagging = between("tagging", "product", "tag")
assembly = between("assembly", "product", "product")
keyless = between("keyless", "product", "tag", has_key=False)


class Brand(Base):
    __tablename__ = "brand"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column("Brand name")
    password_hash: Mapped[str] = mapped_column(default="pbkdf2$hash")
    parent_id: Mapped[int | None] = mapped_column(sa.ForeignKey("brand.id"))
    parent = relationship("Brand", remote_side=[id], backref="children")
    products = relationship(
        "Product",
        back_populates="brand",
        order_by="Product.price.desc().nulls_last(), Product.name",
    )
    in_stock = relationship(
        "Product",
        primaryjoin="and_(Brand.id == Product.brand_id, Product.stock > 0)",
        viewonly=True,
    )
    title = orm.synonym("name")
    loud = orm.column_property(sa.func.upper(name))


class Tag(Base):
    __tablename__ = "tag"
    id: Mapped[uuid.UUID] = mapped_column(primary_key=True, default=uuid.uuid4)
    name: Mapped[str]
    products = relationship("Product", tagging, back_populates="tags", collection_class=set)


class Product(Base):
    __tablename__ = "product"
    __mapper_args__ = {"polymorphic_on": "kind", "polymorphic_identity": "product"}
    id: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[str]
    name: Mapped[str]
    size: Mapped[Size] = mapped_column(default=Size.SMALL)
    price: Mapped[Decimal | None] = mapped_column(sa.Numeric(8, 2))
    stock: Mapped[int] = mapped_column(default=0)
    brand_id: Mapped[int | None] = mapped_column(sa.ForeignKey("brand.id"))
    brand = relationship(Brand, back_populates="products")
    tags = relationship(Tag, tagging, back_populates="products", order_by=Tag.name)
    old_tags = relationship(Tag, keyless)
    parts = relationship(
        "Product",
        assembly,
        primaryjoin=id == assembly.c.left_id,
        secondaryjoin=id == assembly.c.right_id,
        backref="part_of",
    )
    manual = relationship("Manual", uselist=False)
    prices = relationship("Price", collection_class=orm.attribute_keyed_dict("country"))
    orders = relationship("Order")
    tag_names = association_proxy("tags", "name")

    def label(self):
        return self.name

    @hybrid_property
    def is_sold_out(self):
        return self.stock == 0

    @hybrid_method
    def has(self, count):
        return self.stock >= count


class Book(Product):
    __tablename__ = "book"
    __mapper_args__ = {"polymorphic_identity": "book"}
    id: Mapped[int] = mapped_column(sa.ForeignKey("product.id"), primary_key=True)
    pages: Mapped[int]

    def label(self):
        return f"{super().label()}, {self.pages} pages"


class Voucher(Product):
    __mapper_args__ = {"polymorphic_identity": "voucher"}
    days: Mapped[int | None]


class Manual(Base):
    __tablename__ = "manuals"
    id: Mapped[int] = mapped_column(primary_key=True)
    product_id: Mapped[int] = mapped_column(sa.ForeignKey("product.id"), unique=True)


class Price(Base):
    __tablename__ = "price"
    __table_args__ = (
        sa.PrimaryKeyConstraint("country", "product_id"),
        sa.UniqueConstraint("product_id", "country"),  # MySQL wants the foreign key's order.
    )
    product_id: Mapped[int] = mapped_column(sa.ForeignKey("product.id"))
    country: Mapped[str]
    discounts = relationship("Discount", back_populates="price")


class Discount(Base):
    __tablename__ = "discount"
    __table_args__ = (
        sa.ForeignKeyConstraint(["product_id", "country"], ["price.product_id", "price.country"]),
    )
    id: Mapped[int] = mapped_column(primary_key=True)
    product_id: Mapped[int | None]
    country: Mapped[str | None]
    price = relationship(Price, back_populates="discounts")


class Order(Base):
    """Not listed."""

    __tablename__ = "order"
    id: Mapped[int] = mapped_column(primary_key=True)
    product_id: Mapped[int] = mapped_column(sa.ForeignKey("product.id"))


class Sample(Base):
    __tablename__ = "sample"
    id: Mapped[int] = mapped_column(primary_key=True)
    flag: Mapped[bool | None]
    ratio: Mapped[float | None]
    rough = mapped_column(sa.Numeric(5, 2, asdecimal=False))
    blob: Mapped[bytes | None]
    day: Mapped[date | None]
    clock: Mapped[time | None]
    local: Mapped[datetime | None]
    length: Mapped[timedelta | None]
    text_id = mapped_column(sa.Uuid(as_uuid=False))
    data = mapped_column(sa.JSON)
    words = mapped_column(Words)
    pickled = mapped_column(sa.PickleType)
    numbers = mapped_column(sa.JSON().with_variant(sa.ARRAY(sa.Integer), "postgresql"))
    single = mapped_column(sa.Double().with_variant(sa.Float(), "mysql"))
    labels = mapped_column(sa.JSON().with_variant(mysql.SET("a", "b"), "mysql"))
    at = mapped_column(sa.DateTime(timezone=True))


LISTED = [Brand, Tag, Product, Book, Voucher, Manual, Price, Discount, Sample]
UNREADABLE = {"password_hash", "loud", "in_stock", "old_tags", "orders", "at"}
NOON = datetime(2024, 7, 1, 12, tzinfo=UTC)


def create(connection):
    Base.metadata.create_all(connection)
    acme = Brand(id=1, name="acme")
    bolt = Brand(id=2, name="bolt", parent=acme)
    new, red = Tag(name="new"), Tag(name="red")
    prices = {"NO": Price(country="NO", discounts=[Discount(id=1)]), "DE": Price(country="DE")}
    saw = Product(id=1, name="saw", price=Decimal("9.50"), brand=acme, tags=[red, new])
    saw.manual, saw.prices = Manual(id=7), prices
    nail = Product(id=3, name="nail", brand=acme)
    rows = [
        Product(id=2, name="axe", price=20, brand=acme, size=Size.LARGE, parts=[saw, nail]),
        Book(id=4, name="guide", pages=90, brand=bolt, tags=[new], stock=3),
        Voucher(id=5, name="gift", days=30),
        Discount(id=2, country="NO"),
        Sample(id=1),
        Sample(
            id=2,
            flag=True,
            ratio=0.1,
            rough=1.25,
            blob=b"\0\xff",
            day=date(2024, 2, 29),
            clock=time(23, 59, 1),
            local=datetime(2024, 7, 1, 1, 2, 3, 4),
            length=timedelta(days=2, microseconds=7),
            text_id=str(uuid.UUID(int=5)),
            data={"a": [1, None]},
            words=("two", "words"),
            pickled={1, 2},
            numbers=[1, None],
            single=0.1,
            labels=["b"],
            at=NOON,
        ),
    ]
    with orm.Session(connection) as session:
        session.add_all(rows)
        session.commit()

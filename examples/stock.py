"""A FastAPI service and a Celery task that read SQLAlchemy's classes from memory.

export STOCK_DATABASE=postgresql+psycopg://app@db/shop STOCK_BROKER=redis://cache
export STOCK_SECRET=$(openssl rand -hex 16)
python -m examples.stock                  # creates the tables, and runs the replicator
uvicorn examples.stock:app --workers 4
celery -A examples.stock:tasks worker
"""

import os
from typing import Annotated

from celery import Celery
from fastapi import Depends, FastAPI, HTTPException
from pydantic import BaseModel
from sqlalchemy import ForeignKey, create_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship

import corrie
from corrie.sqlalchemy import Middleware, Replica


class Base(DeclarativeBase):
    pass


class Brand(Base):
    __tablename__ = "brand"
    name: Mapped[str] = mapped_column(primary_key=True)
    products: Mapped[list["Product"]] = relationship(back_populates="brand")


class Product(Base):
    __tablename__ = "product"
    id: Mapped[int] = mapped_column(primary_key=True)
    stock: Mapped[int]
    brand_name: Mapped[str] = mapped_column(ForeignKey("brand.name"))
    brand: Mapped[Brand] = relationship(back_populates="products")


engine = create_engine(os.environ["STOCK_DATABASE"])
replica = Replica(engine, [Product, Brand], wait=5)
products = replica.table(Product)

app = FastAPI()
app.add_middleware(Middleware, replica=replica, secret=os.environ["STOCK_SECRET"])
tasks = Celery(broker=os.environ["STOCK_BROKER"], backend=os.environ["STOCK_BROKER"])


class BrandOut(BaseModel):
    name: str


class ProductOut(BaseModel):
    id: int
    stock: int
    brand: BrandOut


def open_session():
    with Session(engine) as session:
        yield session


@app.get("/products/{id}", response_model=ProductOut)
async def show(id: int):
    if (product := products.get(id)) is None:
        raise HTTPException(404)
    return product


@app.put("/products/{id}")
def save(id: int, brand: str, stock: int, session: Annotated[Session, Depends(open_session)]):
    session.merge(Product(id=id, stock=stock, brand=Brand(name=brand)))
    session.commit()
    return {"task": count_stock.delay(id, position=replica.position()).id}


@tasks.task(name="count_stock", autoretry_for=[corrie.WaitTimeout], retry_backoff=True)
def count_stock(id, position):
    """The stock of the product's whole brand, with the save that started this task."""
    with replica.one_version(position):
        return sum(it.stock for it in products[id].brand.products)


if __name__ == "__main__":
    Base.metadata.create_all(engine)
    replica.replicator().run()

"""`corrie.sqlalchemy` over a real server and a real replicator. The classes are in mapped.py."""

import asyncio
import uuid
from contextlib import asynccontextmanager, contextmanager
from datetime import UTC
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.responses import PlainTextResponse, StreamingResponse

import corrie
from corrie.sqlalchemy import Middleware, Replica
from tests.services import mapped
from tests.services.asgi_calls import Browser, commit, restock
from tests.services.dialects import EVERY_SERVER
from tests.services.mapped import Book, Brand, Manual, Price, Product, Sample, Size, Tag, Voucher
from tests.services.replicating import PATIENCE_SECONDS, fresh_database

SERVERS = EVERY_SERVER


@pytest.fixture(scope="module")
def shop(server, tmp_path_factory):
    """A database with rows, and its replicator, which writes to the default store."""
    with fresh_database(server) as database:
        url = database.url_with(database.driver)
        cache = {"cache_dir": tmp_path_factory.mktemp("cache")}

        @contextmanager
        def replica_of(engine, models=mapped.LISTED, **options):
            replica = Replica(
                engine, models, **{"wait": PATIENCE_SECONDS, "consumer": cache} | options
            )
            try:
                yield replica
            finally:
                replica.close()

        engine = sa.create_engine(url)
        mapped.create(engine)
        with replica_of(engine) as replica, replica.replicator():
            yield SimpleNamespace(
                database=database, url=url, engine=engine, replica=replica, replica_of=replica_of
            )
        engine.dispose()


@pytest.fixture
def replica(shop):
    with shop.engine.begin() as connection:
        connection.execute(restock(0))
    shop.replica.catch_up()
    return shop.replica


@pytest.fixture(params=["replicated", "direct", "sqlite"])
def either(request, shop, replica):
    """A replica and its engine, for what must be the same in production and in a test."""
    if request.param == "replicated":
        yield replica, shop.engine
        return
    engine = shop.engine
    if request.param == "sqlite":
        mapped.create(engine := sa.create_engine("sqlite://"))
        replica = Replica(engine, mapped.LISTED)
    with replica.reading_from(engine), replica.one_version():
        yield replica, engine
    engine.dispose()


def keys_of(value):
    if isinstance(value, dict):
        return {name: keys_of(it) for name, it in value.items()}
    if isinstance(value, list | set):
        return (list if isinstance(value, list) else set)(map(keys_of, value))
    if value is None:
        return None
    return value.__class__, *(getattr(value, it.name) for it in value.__table__.primary_key)


def test_every_column_and_relationship_reads_as_in_the_orm(either):
    replica, engine = either
    with Session(engine) as session:
        for cls in mapped.LISTED:
            instances, table = session.scalars(sa.select(cls)).all(), replica.table(cls)
            assert instances and len(table) == len(instances)
            for instance in instances:
                state = sa.inspect(instance)
                record = table[state.identity if len(state.identity) > 1 else state.identity[0]]
                assert record.__class__ is type(instance) and record == instance
                for name in set(state.mapper.column_attrs.keys()) - mapped.UNREADABLE:
                    assert repr(getattr(record, name)) == repr(getattr(instance, name))
                for name in set(state.mapper.relationships.keys()) - mapped.UNREADABLE:
                    ours, theirs = (keys_of(getattr(it, name)) for it in (record, instance))
                    if name == "parts":
                        theirs.sort(key=str)
                    assert (name, ours) == (name, theirs)
    assert replica.table(Sample)[2].at.replace(tzinfo=UTC) == mapped.NOON


def test_a_record_has_its_classes_methods(either):
    products = either[0].table(Product)
    saw, guide = products[1], products[4]
    assert (saw.label(), guide.label()) == ("saw", "guide, 90 pages")
    assert (saw.is_sold_out, guide.has(2), saw.tag_names) == (True, True, ["new", "red"])
    assert saw.brand.title == "acme" and vars(saw.manual) == {"id": 7, "product_id": 1}


def test_lookups_take_the_classes_own_values(either):
    table = either[0].table
    new = table(Product)[1].tags[0]
    assert table(Tag)[str(new.id)] == new and table(Tag).get(uuid.uuid4()) is None
    assert table(Product)["2"] == table(Product).by("size", unique=True)[Size.LARGE]
    assert table(Product).by("price")[9.5] == [table(Product)[1]]
    assert [it.name for it in table(Book).by("brand_id")[2]] == ["guide"]
    assert list(table(Voucher)) == [5] and 1 not in table(Voucher) and 1 not in table(Book)
    assert table(Sample).by("words")["two", "words"] == [table(Sample)[2]]
    assert table(Price)["NO", 1].discounts[0].id == 1


@pytest.mark.parametrize(
    ("cls", "name", "text"),
    [
        (Brand, "password_hash", "looks like a secret"),
        (Brand, "loud", "it is an SQL expression"),
        (Brand, "in_stock", "does more than compare columns"),
        (Product, "old_tags", "not a table with a primary key"),
        (Product, "orders", "Order is not replicated; add it to the Replica's models"),
    ],
)
def test_what_a_record_lacks_is_explained(replica, cls, name, text):
    with pytest.raises(corrie.FieldError, match=text):
        getattr(replica.table(cls)[1], name)


def test_chosen_rows_and_columns_in_a_schema(shop, tmp_path):
    class Base(sa.orm.DeclarativeBase):
        metadata = sa.MetaData(schema="other")

    class Person(Base):
        __tablename__ = "brand"
        id = sa.Column(sa.Integer, primary_key=True)
        name, age = sa.Column(sa.Text), sa.Column(sa.Integer)
        boss_id = sa.Column(sa.ForeignKey("brand.id"))
        boss = sa.orm.relationship("Person", remote_side=[id])

    shop.database.execute("""
        CREATE SCHEMA other;
        CREATE TABLE other.brand (id int PRIMARY KEY, name text, age int, boss_id int, hash text);
        INSERT INTO other.brand VALUES (1, 'a:b', 30, NULL, 'h'), (2, 'c', 40, 1, 'h')""")
    models = {
        Person: {"exclude": ["age"], "where": "name NOT LIKE '%:b' AND name <> '::c'"},
        Brand: {},
    }
    options = {"store": tmp_path / "store", "replicator": {"name": "other"}}
    with shop.replica_of(shop.engine, models, **options) as replica, replica.replicator():
        replica.catch_up()
        stored = replica.consumer().state["other_brand"].values()
        assert list(map(corrie.to_dict, stored)) == [{"id": 2, "name": "c", "boss_id": 1}]
        assert replica.table(Person)[2].boss is None and replica.table(Brand)[1].name == "acme"
        with replica.reading_from(shop.engine):
            assert list(replica.table(Person)) == [2]
        shop.database.execute("""
            ALTER TABLE other.brand DROP boss_id, ADD pin varchar(9) DEFAULT '1234';
            UPDATE other.brand SET name = 'd' WHERE id = 2""")
        replica.catch_up()
        assert corrie.to_dict(replica.consumer().state["other_brand"][2]) == {"id": 2, "name": "d"}


def test_a_browser_reads_its_writes_through_endpoints_in_threads(shop, replica):
    async def browse():
        browser = Browser(replica, cookie_domain="shop.test")
        for count in range(1, 6):
            await browser.run(lambda: commit(shop.engine, restock(count)), "https")  # noqa: B023
            assert browser.set_cookie.endswith(b"HttpOnly; SameSite=Lax; Domain=shop.test; Secure")
            assert await browser.stock() == str(count) and browser.set_cookie is None

    asyncio.run(browse())


def test_only_a_committed_write_takes_a_position(shop, replica):
    def roll_back():
        with Session(shop.engine) as session:
            session.execute(restock(1))

    def autocommit():
        with shop.engine.execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
            connection.exec_driver_sql("UPDATE product SET stock = 2 WHERE id = 1")

    async def browse():
        browser = Browser(replica)
        await browser.run(lambda: commit(shop.engine, sa.select(sa.func.count(Product.id))))
        await browser.run(roll_back)
        assert browser.cookie is None
        await browser.run(autocommit)
        assert browser.cookie and await browser.stock() == "2"

    asyncio.run(browse())


def set_stock(session):
    session.get(Product, 1).stock = 3


@pytest.mark.parametrize(
    "change",
    [
        set_stock,
        lambda session: session.execute(restock(3)),
        lambda session: session.add(Manual(id=8, product_id=2)),
        lambda session: session.delete(session.get(Manual, 9)),
    ],
    ids=["changed", "flushed", "added", "deleted"],
)
def test_a_response_is_held_until_a_commit_that_follows_it(shop, replica, change, caplog):
    """FastAPI ends a dependency with `yield` where Starlette runs a background task."""
    browser, session = Browser(replica), Session(shop.engine)
    commit(shop.engine, sa.insert(Manual).values(id=9, product_id=3))

    def end():
        session.commit()
        assert browser.received == []

    def endpoint(request):
        change(session)
        return PlainTextResponse("saved", background=BackgroundTask(end))

    assert asyncio.run(browser.call(endpoint)) == "saved" and browser.cookie
    with Session(shop.engine) as other:
        stored = other.get(Product, 1).stock, other.scalar(sa.select(sa.func.count(Manual.id)))
    read = asyncio.run(
        browser.run(lambda: (replica.table(Product)[1].stock, len(replica.table(Manual))))
    )
    commit(shop.engine, sa.delete(Manual).where(Manual.id > 7))
    assert (
        stored != (0, 2) and read == str(stored) and browser.set_cookie is None and not caplog.text
    )


@pytest.mark.parametrize(("headers", "early"), [({}, b"ab"), ({"content-length": "2"}, b"a")])
def test_only_the_end_of_a_stream_is_held(shop, replica, headers, early, caplog):
    browser, session = Browser(replica), Session(shop.engine)

    def end():
        session.commit()
        chunks = browser.received[1:]
        assert b"".join(it["body"] for it in chunks) == early and chunks[-1]["more_body"]

    def endpoint(request):
        set_stock(session)
        return StreamingResponse(iter("ab"), headers=headers, background=BackgroundTask(end))

    assert asyncio.run(browser.call(endpoint)) == "ab"
    assert asyncio.run(browser.stock()) == "3" and not caplog.text


def test_a_long_background_task_holds_a_response_only_for_the_wait(shop, replica, caplog):
    async def end():
        async with asyncio.timeout(PATIENCE_SECONDS):
            while len(browser.received) < 2:
                await asyncio.sleep(0.01)
        session.commit()

    def endpoint(request):
        session.execute(restock(3))
        with pytest.raises(corrie.UsageError, match="commit it first"):
            own.position()
        return PlainTextResponse("saved", background=BackgroundTask(end))

    with shop.replica_of(shop.engine, wait=0.05) as own:
        browser, session = Browser(own), Session(shop.engine)
        assert asyncio.run(browser.call(endpoint)) == "saved"
    assert "committed after its response was sent" in caplog.text
    patient = Browser(replica)
    patient.cookie = browser.cookie
    assert asyncio.run(patient.stock()) == "3"


def test_a_held_response_is_sent_even_if_nothing_is_committed(shop, replica):
    browser, session = Browser(replica), Session(shop.engine)

    def fail():
        session.close()
        raise LookupError

    def endpoint(request):
        set_stock(session)
        return PlainTextResponse("saved", background=BackgroundTask(fail))

    with pytest.raises(LookupError):
        asyncio.run(browser.call(endpoint))
    start, body = browser.received
    assert body["body"] == b"saved" and b"set-cookie" not in dict(start["headers"])


def test_a_write_that_begins_after_the_response_is_logged_once(shop, replica, caplog):
    def write():
        assert len(browser.received) == 2  # A reader is not held.
        commit(shop.engine, restock(3))

    async def app(*arguments):
        with Session(shop.engine) as session:
            product = session.get(Product, 1)
            await PlainTextResponse(product.name, background=BackgroundTask(write))(*arguments)

    browser, middleware = Browser(replica), Middleware(app, replica=replica, secret="dummy")
    for _ in range(2):
        asyncio.run(browser.visit(middleware))
    assert caplog.text.count("'/' committed after its response was sent") == 1


def test_the_check_warns_of_an_association_table_without_a_key(shop):
    def warnings(models):
        with shop.replica_of(shop.engine, models) as own:
            return [it for it in own.replicator().check() if "primary key" in it.message]

    (it,) = warnings([Product, Tag])
    assert "Product.old_tags cannot be read" in it.message and "table keyless" in it.message
    assert "(left_id, right_id)" in it.remedy and not it.is_fatal and not warnings([Product])


def test_async_sessions_with_a_pool_that_is_used_up(shop, replica):
    async def browse(engine, replica):
        async with AsyncSession(engine) as session:

            async def endpoint(request):
                product = await session.get(Product, 1)
                product.stock += 1
                await session.commit()
                await session.refresh(product)  # It holds the pool's only connection again.
                return PlainTextResponse(str(replica.table(Product)[1].stock))

            browser = Browser(replica)
            assert [await browser.call(endpoint) for _ in range(3)] == ["0", "1", "2"]
            await session.execute(restock(9))
            await session.commit()
        async with replica.one_version(await replica.position_async()):
            assert replica.table(Product)[1].stock == 9
        with pytest.raises(corrie.UsageError, match="await position_async"):
            replica.catch_up()
        await engine.dispose()

    engine = create_async_engine(
        shop.database.url_with(shop.database.async_driver),
        pool_size=1,
        max_overflow=0,
        pool_timeout=5,
    )
    with shop.replica_of(engine) as own:
        asyncio.run(browse(engine, own))


def test_a_stream_keeps_its_version_and_a_background_task_does_not(shop, replica):
    products, later = replica.table(Product), []

    def chunks():
        for count in (1, 2):
            commit(shop.engine, restock(count))
            replica.consumer().wait_for_position(replica.position(), PATIENCE_SECONDS)
            yield str(products[1].stock)

    def endpoint(request):
        task = BackgroundTask(lambda: later.append(products[1].stock))
        return StreamingResponse(chunks(), background=task)

    assert (asyncio.run(Browser(replica).call(endpoint)), later) == ("00", [2])


def test_a_request_can_read_its_own_write(shop, replica):
    def work():
        commit(shop.engine, restock(4))
        replica.catch_up()
        return replica.table(Product)[1].stock

    browser = Browser(replica)
    assert asyncio.run(browser.run(work)) == "4" and browser.cookie


def test_a_request_goes_on_after_losing_a_transaction(shop, replica):
    def work():
        with pytest.raises(sa.exc.DBAPIError), shop.engine.begin() as connection:
            connection.execute(restock(1))
            shop.database.kill(connection.exec_driver_sql(shop.database.own_id).scalar())
            connection.execute(restock(1))
        commit(shop.engine, restock(2))
        replica.catch_up()
        return replica.table(Product)[1].stock

    assert asyncio.run(Browser(replica).run(work)) == "2"


def test_a_position_outlasts_its_connection(shop, replica):
    application, ids = sa.create_engine(shop.url), []

    @sa.event.listens_for(application, "connect")
    def note(connection, _):
        with connection.cursor() as cursor:
            cursor.execute(shop.database.own_id)
            ids.extend(cursor.fetchone())
        connection.rollback()

    with shop.replica_of(application) as own:
        own.position()
        shop.database.kill(*ids)
        own.catch_up()
    application.dispose()


@pytest.mark.parametrize(("setting", "answer"), [("stale", "0"), ("fail", 503)])
def test_before_the_replicator_starts_and_after_it_stops(shop, replica, tmp_path, setting, answer):
    options = {"store": tmp_path / "store", "replicator": {"name": setting}, "wait": 0.05}

    async def browse(own):
        browser = Browser(own, secret=["new", "old"])
        assert (await browser.stock(), await browser.run(lambda: "plain")) == (503, "plain")
        with own.replicator():
            await own.catch_up_async(PATIENCE_SECONDS)
        await browser.run(lambda: commit(shop.engine, restock(1)))
        assert await browser.stock() == answer
        stranger = Browser(own, secret="other")
        stranger.cookie = browser.cookie
        assert await stranger.stock() == "0"

    with shop.replica_of(shop.engine, [Product], when_behind=setting, **options) as own:
        asyncio.run(browse(own))


def test_the_dataset_is_loaded_at_start_up(shop, replica):
    @asynccontextmanager
    async def lifespan(app):
        yield

    async def start_and_stop(own):
        steps, said = iter(["lifespan.startup", "lifespan.shutdown"]), []

        async def receive():
            return {"type": next(steps)}

        async def send(message):
            said.append((message["type"], len(loads)))

        app = Middleware(Starlette(lifespan=lifespan), replica=own, secret="dummy")
        await app({"type": "lifespan"}, receive, send)
        return said[0]

    loads = []
    listeners = [lambda event: hasattr(event, "state") and loads.append(event)]
    with shop.replica_of(shop.engine, consumer={"listeners": listeners, "shared": False}) as own:
        assert asyncio.run(start_and_stop(own)) == ("lifespan.startup.complete", 1)


def test_a_test_reads_its_open_transaction(shop, replica):
    with Session(shop.engine) as session, replica.reading_from(session):
        session.get(Product, 1).stock = 6
        browser = Browser(replica)
        assert asyncio.run(browser.stock()) == "6" and browser.cookie is None
    assert replica.table(Product)[1].stock == 0


def test_an_async_test_reads_its_open_transaction(shop, replica):
    async def test():
        engine = create_async_engine(shop.database.url_with(shop.database.async_driver))
        async with engine.connect() as connection:
            await connection.execute(restock(7))
            with replica.reading_from(connection):
                assert await Browser(replica).stock() == "7"
                async with replica.one_version():
                    assert replica.table(Product)[1].stock == 7
                with pytest.raises(corrie.UsageError, match="async with replica"):
                    replica.table(Product)[1]
        await engine.dispose()

    asyncio.run(test())


def test_wrong_arguments_are_explained():
    engine = sa.create_engine("sqlite://")
    replica = Replica(engine, [Product])
    for use, text in [
        (lambda: Replica("sqlite://", [Product]), "takes an Engine or an AsyncEngine"),
        (lambda: Replica(engine, Product), "takes a list of mapped classes"),
        (lambda: Replica(engine, [int]).table(int)[1], "not a class that is mapped"),
        (lambda: Replica(engine, [Product], wait=-1), "wait= takes seconds"),
        (lambda: Replica(engine, [Product], consumer={"store": "x"}), "takes no 'store'"),
        (lambda: replica.table(Product)[1], r"use replica.reading_from\(engine\)"),
        (replica.position, "only PostgreSQL, MySQL and MariaDB have positions"),
        (lambda: replica.one_version("soon"), "is not a position"),
        (lambda: replica.reading_from("x").__enter__(), "takes an engine"),
        (lambda: Middleware(None, replica=replica, secret=""), "secret= takes text"),
        (lambda: Middleware(None, replica=engine, secret="x"), "replica= takes"),
    ]:
        with pytest.raises(corrie.UsageError, match=text):
            use()

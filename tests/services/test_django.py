"""`corrie.django` over a real server and a real replicator. The project is in django_site/."""

import asyncio
import io
import json
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from decimal import Decimal
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import django
import pytest
from django.core.management import CommandError, call_command
from django.db import connection, connections, transaction
from django.http import Http404, HttpResponse, StreamingHttpResponse
from django.template import Context, Template
from django.test import AsyncClient, Client, override_settings

import corrie
from corrie.django import catch_up, catch_up_async, consumer, one_version, position, table
from tests.services.replicating import PATIENCE_SECONDS, fresh_database, wait_until
from tests.services.servers import PASSWORD, LogicalPostgres, free_port

SERVER = LogicalPostgres
ROOT = Path(__file__).parents[2]
SETTINGS = "tests.services.django_site.settings"
COOKIE = "corrie_position"


@pytest.fixture(scope="module")
def site(server, tmp_path_factory):
    """Django is set up once in a process, so all tests share one database and its rows."""
    with fresh_database(server) as database:
        place = {"NAME": database.name, "HOST": "127.0.0.1", "PORT": server.port}
        login = {"ENGINE": "django.db.backends.postgresql", "USER": "dummy", "PASSWORD": PASSWORD}
        os.environ["SITE_DATABASE"] = json.dumps(place | login)
        os.environ["DJANGO_SETTINGS_MODULE"] = SETTINGS
        django.setup()
        from tests.services.django_site import models, rows, urls

        call_command("migrate", run_syncdb=True, verbosity=0)
        rows.create()
        cache = {"cache_dir": tmp_path_factory.mktemp("cache")}
        patient = override_settings(CORRIE_WAIT=PATIENCE_SECONDS, CORRIE_CONSUMER=cache)
        with patient, corrie.django.replicator():
            catch_up()
            yield SimpleNamespace(database=database, m=models, rows=rows, views=urls.views)
        connections.close_all()


@pytest.fixture
def m(site):
    """The models."""
    site.m.Product.objects.filter(id=1).update(stock=0)
    catch_up()
    return site.m


@pytest.fixture(params=["replicated", "direct"])
def either(request, m):
    """The models, for what must be the same in production and in a test."""
    if request.param == "replicated":
        yield m
    else:
        with override_settings(CORRIE_REPLICATED=False), one_version():
            yield m


@pytest.fixture
def run(site, m):
    """Serves one request with a view, and gives the response."""

    def serve(view, client=None, method="post"):
        def answering(request):
            answer = view()
            return answer if hasattr(answer, "streaming") else HttpResponse(str(answer))

        site.views["run"] = answering
        return getattr(client or Client(), method)("/run")

    return serve


@contextmanager
def own_store(folder, **settings):
    """A store with a replicator of its own, which the test starts and stops."""
    listed = {"CORRIE_MODELS": ["site.Product"], "CORRIE_REPLICATOR": {"name": "own"}}
    with override_settings(CORRIE_STORE=folder / "store", **listed | settings):
        try:
            yield
        finally:
            corrie.django.replicator().drop()


def publish_and_stop():
    with corrie.django.replicator():
        catch_up(PATIENCE_SECONDS)


def sql(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)


def restock(count):
    sql(f"UPDATE site_product SET stock = {count} WHERE id = 1")


def command(*arguments):
    output = io.StringIO()
    call_command(*arguments, stdout=output, stderr=output)
    return output.getvalue()


def test_every_field_and_relation_reads_as_in_the_orm(site, either):
    site.rows.assert_records_equal_instances()


def test_a_record_has_its_models_methods_and_works_in_templates(either):
    saw = table(either.Product)[1]
    assert (saw.is_sold_out, saw.tag_names, saw.CURRENCY) == (True, ["new", "red"], "EUR")
    text = "{{ p }} {{ p.tags.count }} {{ p.tags.first }} {{ p.brand.products.all|length }}"
    text += " [{{ p.book }}{{ p.delete }}] {{ p.category.parent.children.last }}"
    assert Template(text).render(Context({"p": saw})) == "saw (Small) 2 new 3 [] saws"
    sample = table(either.Sample)[2]
    assert (sample.file.url, sample.span) == ("/media/docs/a.pdf", "[1,5)")


def test_lookups_take_what_the_orm_takes(either):
    products, novels = table(either.Product), table(either.Novel)
    saws = products[1].category
    assert products["1"] == products[1] and table(either.Category)[str(saws.id)] == saws
    assert products.get("x") is None and products.get_many([2, 99]) == [products[2], None]
    for brand in (1, products[1].brand, either.Brand.objects.get(id=1)):
        assert [it.name for it in products.by("brand")[brand]] == ["axe", "saw", "nail"]
    assert [it.id for it in products.by("maker")[table(either.Brand)[2]]] == [1, 3]
    assert [it.id for it in products.by("brand_id", "price")[2, 5]] == [4, 5]
    assert products.by("name", unique=True)["axe"].id == 2 and products.by("name")["no"] == []
    assert [it.id for it in products.by_range("price")[6 : Decimal(21)]] == [1, 2]
    assert [it.name for it in products.by_prefix("name")["SA"]] == ["saga", "saw"]
    assert [it.hero for it in novels.by("brand")[2]] == ["grettir"] and 4 not in novels
    assert table(either.Price)[products[1], "NO"].cents == 1200
    assert table(either.Sample).by("words", unique=True)["two", "words"].id == 2
    assert len(table(either.Sample).by_range("at")[datetime(2024, 7, 1, 12, tzinfo=UTC) :]) == 1


def test_times_are_naive_without_time_zones(either):
    with override_settings(USE_TZ=False):
        samples, local = table(either.Sample), datetime(2024, 7, 1, 14, 0, 0, 5)
        assert samples[2].at == local and samples.by("at")[local] == [samples[2]]


def test_a_record_can_be_a_value_in_the_orm(m):
    saw = table(m.Product)[1]
    order = m.Order.objects.create(product=saw)
    assert m.Order.objects.get(product=saw) == order and order.product_id == 1
    order.delete()


def test_misuse_of_a_record_is_explained(either):
    m = either
    saw, sample = table(m.Product)[1], table(m.Sample)[2]
    for use, error, text in [
        (lambda: saw.cost, corrie.FieldError, 'cost is under "exclude" of site.Product'),
        (lambda: table(m.Book)[4].cost, corrie.FieldError, 'cost is under "exclude"'),
        (lambda: saw.order_set, corrie.FieldError, "site.Order is not replicated; add it to"),
        (lambda: sample.content_type, corrie.FieldError, "ContentType is not replicated"),
        (lambda: sample.subject, corrie.FieldError, "generic relations are not followed"),
        (lambda: saw.brand.owner.password, corrie.FieldError, "looks like a secret"),
        (saw.sell, corrie.FieldError, "stock cannot be set, as a record is read-only"),
        (lambda: setattr(saw, "extra", 1), corrie.FieldError, "extra cannot be set, as a record"),
        (lambda: saw.tags.filter(), corrie.FieldError, "no filter, as it is a list and not a"),
        (saw.save, corrie.FieldError, "read-only"),
        (lambda: pickle.dumps(saw), corrie.UsageError, "pass its key"),
        (lambda: table(m.Product)[99], m.Product.DoesNotExist, "site.Product has no key 99"),
        (lambda: table(m.Product)[99], KeyError, "site.Product has no key 99"),
        (lambda: table(m.Product)[2].manual, m.Manual.DoesNotExist, "has no manual"),
        (lambda: table(m.Order)[1], corrie.UsageError, "add it to CORRIE_MODELS"),
        (lambda: table(dict)[1], corrie.UsageError, "dict is not a Django model"),
        (lambda: table("site.Product"), corrie.UsageError, "takes a model's class"),
        (lambda: table(m.Product).by("nmae")[1], corrie.FieldError, "did you mean 'name'"),
        (lambda: table(m.Product).by("cost")[1], corrie.FieldError, "cannot be searched by cost"),
        (lambda: table(m.Book).by("name", "pages")[1, 2], corrie.UsageError, "of one table"),
        (lambda: table(m.Product).by("brand", unique=True)[1], corrie.DataError, "3 have 1"),
        (lambda: table(m.Product).by_range("price")["x":], corrie.UsageError, "compared with 'x'"),
    ]:
        with pytest.raises(error, match=text):
            use()
    assert not hasattr(table(m.Product)[2], "manual")


def test_secrets_and_unlisted_columns_never_reach_the_store(site, m):
    state = consumer().state
    stored = b"".join(bytes(it) for (it,) in site.database.query("SELECT tail FROM corrie_files"))
    assert b"push and pull" in stored and b"pbkdf2" not in stored and b"s3cret" not in stored
    assert corrie.to_dict(state["site_listing"][1]).keys() == {"id", "shop_id", "product_id"}
    assert state["site_sample"][1].token_count == 0 and "auth_user_groups" not in state


def test_a_secret_is_replicated_when_it_is_named(m):
    listed = {"auth.User": {"fields": ["password"]}}
    with override_settings(CORRIE_MODELS=listed, CORRIE_REPLICATED=False):
        (ada,) = table(django.contrib.auth.get_user_model()).values()
        assert vars(ada) == {"id": ada.id, "password": "pbkdf2$hash"}


def test_a_target_that_is_filtered_out_does_not_exist(m):
    brands = m.Brand.objects.filter(id=2)
    brands.update(name="hidden bolt")
    catch_up()
    guide = table(m.Product)[4]
    brands.update(name="bolt")
    assert guide.brand_id == 2 and len(table(m.Product).all()) == 5
    with pytest.raises(m.Brand.DoesNotExist, match='its "where" leaves it out'):
        _ = guide.brand


def test_a_child_goes_with_its_filtered_parent(m):
    listed = {"site.Product": {"where": "name <> 'saga'"}, "site.Novel": {}}
    with override_settings(CORRIE_MODELS=listed, CORRIE_REPLICATED=False):
        assert len(table(m.Novel)) == 0 and 5 not in table(m.Novel)


def test_a_record_follows_relations_in_its_own_version(m):
    old = table(m.Brand)[1]
    restock(8)
    catch_up()
    assert [it.stock for it in old.products] == [3, 0, 0]
    assert [it.stock for it in table(m.Brand)[1].products] == [3, 8, 0]


def test_a_request_reads_one_version_until_it_catches_up(run, m):
    def view():
        restock(5)
        consumer().wait_for_position(position(), PATIENCE_SECONDS)
        with one_version():
            before = table(m.Product)[1].stock
        catch_up()
        return before, table(m.Product)[1].stock

    response = run(view)
    assert response.text == "(0, 5)" and COOKIE in response.cookies


def test_a_streaming_response_keeps_its_version(site, run, m):
    def chunks():
        for _ in range(2):
            yield str(table(m.Product)[1].stock)

    response = run(lambda: StreamingHttpResponse(chunks()))
    assert next(response.streaming_content) == b"0"
    restock(1)
    catch_up()
    assert (list(response.streaming_content), table(m.Product)[1].stock) == ([b"0"], 1)


def test_a_block_in_a_stream_lasts_from_chunk_to_chunk(run, m):
    def chunks():
        restock(1)
        with one_version(position()):
            for _ in range(2):
                yield str(table(m.Product)[1].stock)
        yield str(table(m.Product)[1].stock)

    assert run(lambda: StreamingHttpResponse(chunks())).getvalue() == b"110"


def test_async_views_read_their_writes_and_keep_their_version(site, m):
    async def chunks():
        for count in (6, 7):
            await asyncio.to_thread(
                site.database.execute, f"UPDATE site_product SET stock={count} WHERE id=1"
            )
            await consumer().wait_for_position_async(site.database.position(), PATIENCE_SECONDS)
            yield str(table(m.Product)[1].stock)

    async def write(request):
        await m.Product.objects.filter(id=1).aupdate(stock=request.GET["n"])
        if "now" in request.GET:
            await catch_up_async()
        return HttpResponse(str(table(m.Product)[1].stock))

    async def stream(request):
        return StreamingHttpResponse(chunks())

    async def browse():
        client = AsyncClient()
        site.views["run"] = write
        for count in range(1, 5):
            assert (await client.post(f"/run-async?n={count}")).text == str(count - 1)
            assert (await client.get("/stock-async" if count % 2 else "/stock")).text == str(count)
        assert (await client.post("/run-async?n=5&now")).text == "5"
        site.views["run"] = stream
        response = await client.get("/run-async")
        assert [it async for it in response.streaming_content] == [b"5", b"5"]

    asyncio.run(browse())


def copy_in():
    with connection.cursor() as cursor, cursor.copy("COPY scratch FROM STDIN") as copy:
        copy.write_row([9])


def call_function():
    with connection.cursor() as cursor:
        cursor.callproc("restock", [9])


def in_transaction():
    with transaction.atomic():
        restock(9)


def then_fail():
    restock(9)
    raise Http404


@pytest.mark.parametrize(
    "write",
    [
        lambda: restock(9),
        lambda: sql("SELECT restock(9)"),
        lambda: sql('/* select */ select "public"."restock" (9)'),
        lambda: sql("SELECT '--'; UPDATE site_product SET stock = 9 WHERE id = 1"),
        lambda: sql("WITH x AS (UPDATE site_product SET stock = 9 WHERE id = 1) SELECT 1"),
        lambda: sql("DO $$ BEGIN PERFORM restock(9); END $$"),
        copy_in,
        call_function,
        in_transaction,
        then_fail,
    ],
)
def test_the_next_request_sees_a_write_of_any_kind_even_by_get(run, write):
    sql("""
        CREATE OR REPLACE FUNCTION restock(n int) RETURNS void LANGUAGE sql
            AS 'UPDATE site_product SET stock = n WHERE id = 1';
        CREATE OR REPLACE FUNCTION on_copy() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM restock(NEW.n); RETURN NULL; END';
        CREATE TABLE IF NOT EXISTS scratch (n int);
        CREATE OR REPLACE TRIGGER on_copy BEFORE INSERT ON scratch
            FOR EACH ROW EXECUTE FUNCTION on_copy()""")
    client = Client()
    cookie = run(write, client, "get").cookies[COOKIE]
    assert cookie["httponly"] and cookie["samesite"] == "Lax"
    assert client.get("/stock").text == "9"


def test_a_request_that_only_reads_takes_no_position(site, run, m):
    def view():
        with transaction.atomic():
            list(m.Product.objects.select_for_update(of=["self"]).filter(name__icontains="update"))
            with transaction.atomic():
                m.Product.objects.filter(brand__in=m.Brand.objects.all()).count()
        sql("SELECT 'delete' AS \"insert\" -- update")
        return list(m.Product.objects.iterator())

    assert not run(view).cookies


def test_atomic_requests(run):
    client = Client()
    with mock.patch.dict(connection.settings_dict, ATOMIC_REQUESTS=True):
        assert not client.get("/stock").cookies
        run(lambda: restock(2), client)
        assert client.get("/stock").text == "2"
        with pytest.raises(corrie.UsageError, match="after the atomic block"):
            run(catch_up)
        assert run(lambda: (restock(3), transaction.on_commit(catch_up)), client).cookies
        assert client.get("/stock").text == "3"


def test_a_position_that_cannot_be_taken_is_taken_by_the_next_request(run, caplog):
    def view():
        restock(4)
        connection.connection.close()
        return "saved"

    client = Client()
    assert run(view, client).text == "saved" and "could not be taken" in caplog.text
    with override_settings(CORRIE_WHEN_BEHIND="fail"):
        assert client.get("/stock").status_code == 503
    connection.close()
    response = client.get("/stock")
    assert response.text == "4" and COOKIE in response.cookies
    assert not client.get("/stock").cookies


def test_only_a_signed_and_fresh_cookie_is_waited_for(run, tmp_path):
    with own_store(tmp_path, CORRIE_WAIT=0, CORRIE_WHEN_BEHIND="fail"):
        publish_and_stop()
        real = run(lambda: restock(1)).cookies[COOKIE].value
        text, expiry, signature = real.split(".")

        def status(cookie):
            return Client().get("/stock", headers={"Cookie": f"{COOKIE}={cookie}"}).status_code

        wrong = [text, f"{text}f.{expiry}.{signature}", f"{text}.{expiry}0.{signature}", "é.é", "."]
        assert (status(real), set(map(status, wrong))) == (503, {200})
        with mock.patch("time.time", return_value=int(expiry) + 1):
            assert status(real) == 200
        with override_settings(SECRET_KEY="new"):
            assert status(real) == 200
        with override_settings(SECRET_KEY="new", SECRET_KEY_FALLBACKS=["dummy"]):
            assert status(real) == 503


@pytest.mark.parametrize(("setting", "answer"), [("stale", (200, "0")), ("fail", (503, mock.ANY))])
def test_while_the_replicator_is_down(run, tmp_path, caplog, setting, answer):
    with own_store(tmp_path, CORRIE_WAIT=0.05, CORRIE_WHEN_BEHIND=setting):
        publish_and_stop()
        writer = Client()
        run(lambda: restock(1), writer)
        waits = mock.patch.object(
            consumer(), "wait_for_position", wraps=consumer().wait_for_position
        )
        with waits as wait:
            for _ in range(3):
                response = writer.get("/stock")
                assert (response.status_code, response.text) == answer
        assert [call.args[1] for call in wait.call_args_list if call.args[1]] == [0.05]
        assert caplog.text.count("do not see their own writes") == 1
        assert (Client().get("/stock").text, writer.get("/plain").text) == ("0", "plain")
        with pytest.raises(corrie.WaitTimeout):
            catch_up()
        publish_and_stop()
        assert writer.get("/stock").text == "1"


def test_a_silent_replicator_can_fail_every_page(m, tmp_path):
    with own_store(tmp_path):
        publish_and_stop()
        for seconds, status in [("1h", 200), (0, 503)]:
            with override_settings(CORRIE_MAX_SILENCE=seconds):
                assert [Client().get(it).status_code for it in ("/stock", "/plain")] == [
                    status,
                    200,
                ]


def test_before_anything_is_published_only_pages_with_records_fail(m, tmp_path):
    with own_store(tmp_path):
        client = Client()
        response = client.get("/stock")
        assert (response.status_code, response["Retry-After"]) == (503, "1")
        assert str(tmp_path) not in response.text and client.get("/plain").text == "plain"
        with override_settings(DEBUG=True):
            assert "is the replicator running?" in client.get("/stock").text
        publish_and_stop()
        assert client.get("/stock").text == "0"


def test_a_worker_that_is_ahead_of_the_replicator_says_so(m, tmp_path):
    with own_store(tmp_path, CORRIE_MODELS={"site.Product": {"fields": ["name", "brand"]}}):
        publish_and_stop()
        with override_settings(CORRIE_MODELS=["site.Product", "site.Brand"]):
            saw = table(m.Product)[1]
            for name, lacking in [("stock", "site_product.stock"), ("brand", "table site_brand")]:
                with pytest.raises(
                    corrie.WaitTimeout, match=f"{lacking}; restart .* or this worker"
                ):
                    getattr(saw, name)
        with override_settings(CORRIE_MODELS=["site.Product", "site.Brand"]):
            publish_and_stop()
            assert (table(m.Product)[1].stock, table(m.Product)[1].brand.name) == (0, "acme")


@pytest.mark.parametrize("is_replicated", [True, False])
def test_an_unmanaged_model_in_another_schema(site, m, tmp_path, is_replicated):
    site.database.execute("""
        DROP SCHEMA IF EXISTS old CASCADE; CREATE SCHEMA old;
        CREATE TABLE old.legacy (id int PRIMARY KEY, hash text);
        INSERT INTO old.legacy VALUES (3, 'h')""")
    with own_store(tmp_path, CORRIE_MODELS=["site.Legacy"], CORRIE_REPLICATED=is_replicated):
        publish_and_stop()
        assert vars(table(m.Legacy)[3]) == {"id": 3}


def test_the_command_checks_runs_verifies_and_drops(site, m, tmp_path):
    (tmp_path / "own.py").write_text(
        f"from {SETTINGS} import *\n"
        f"CORRIE_STORE = {str(tmp_path / 'store')!r}\n"
        "CORRIE_MODELS, CORRIE_REPLICATOR = ['site.Product'], {'name': 'own'}\n"
    )
    manage = [sys.executable, "-m", "django", "corrie_replicate", "--settings", "own"]
    with own_store(tmp_path):
        said = command("corrie_replicate", "--check")
        assert "site_product (id, name," in said and "ready to replicate" in said
        flags = ["--pythonpath", tmp_path, "--metrics", str(port := free_port())]
        with subprocess.Popen([*manage, *flags], cwd=ROOT) as process:
            try:
                catch_up(PATIENCE_SECONDS)
                with closing(HTTPConnection("127.0.0.1", port)) as metrics:
                    metrics.request("GET", "/metrics")
                    assert b"retained" in metrics.getresponse().read()
                assert "equals the database" in command("corrie_replicate", "--verify")
                fewer = override_settings(CORRIE_MODELS={"site.Product": {"where": "id > 1"}})
                with fewer, pytest.raises(CommandError, match="the database: 1 in site_product"):
                    command("corrie_replicate", "--verify")
            finally:
                process.send_signal(signal.SIGTERM)
        assert process.returncode == 0 and len(site.database.slots()) == 2
        command("corrie_replicate", "--drop")
        assert len(site.database.slots()) == 1


def test_a_replicator_that_starts_before_the_migration_waits_for_it(site, m, tmp_path, caplog):
    site.database.execute("DROP SCHEMA IF EXISTS old CASCADE")
    with own_store(tmp_path, CORRIE_MODELS=["site.Legacy"]), ThreadPoolExecutor() as threads:
        with closing(corrie.django.replicator()) as replicator:
            running = threads.submit(replicator.run)
            wait_until(lambda: running.done() or "run manage.py migrate" in caplog.text)
            site.database.execute("""
                CREATE SCHEMA old;
                CREATE TABLE old.legacy (id int PRIMARY KEY); INSERT INTO old.legacy VALUES (3)""")
            catch_up()
            assert list(table(m.Legacy)) == [3]
        running.result()


def test_the_command_reports_what_the_server_refuses(m, tmp_path):
    with own_store(tmp_path, CORRIE_MODELS={"site.Tag": {"where": "no_such_column"}}):
        for flags in (["--check"], []):
            with pytest.raises(CommandError):
                command("corrie_replicate", *flags)


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({"CORRIE_MODELS": None}, "E001.*must list the models"),
        ({"CORRIE_MODELS": "site.Tag"}, "E001.*must list the models"),
        ({"CORRIE_MODELS": ["site.Prodcut"]}, "did you mean 'site.Product'"),
        ({"CORRIE_MODELS": ["site.Tag", "site.tag"]}, "site.Tag is in CORRIE_MODELS twice"),
        ({"CORRIE_MODELS": {"site.Tag": ["name"]}}, "takes a dict such as"),
        ({"CORRIE_MODELS": {"site.Tag": {"field": []}}}, "did you mean 'fields'"),
        ({"CORRIE_MODELS": {"site.Tag": {"exclude": ["nmae"]}}}, "did you mean 'name'"),
        ({"CORRIE_MODELS": {"site.Tag": {"exclude": "name"}}}, "is a list of names"),
        ({"CORRIE_MODELS": {"site.Tag": {"exclude": ["id"]}}}, "cannot be found without it"),
        ({"CORRIE_MODELS": {"site.Tag": {"fields": ["products"]}}}, "which is a relation"),
        ({"CORRIE_MODELS": {"site.Tag": {"where": {"id": 1}}}}, "is SQL such as"),
        ({"CORRIE_WAIT": "soon"}, "E002.*CORRIE_WAIT takes seconds"),
        ({"CORRIE_WHEN_BEHIND": 503}, 'is "stale" or "fail"'),
        ({"CORRIE_CONSUMER": {"cachedir": "x"}}, "did you mean 'cache_dir'"),
        ({"CORRIE_REPLICATOR": []}, "is a dict of options"),
        ({"CORRIE_DATABASE": "other"}, "not an alias in DATABASES"),
        ({"CORRIE_REPLICATED": "no"}, "True, False or None"),
        ({"CORRIE_STOER": "x"}, "(?s)W001.*Did you mean CORRIE_STORE"),
        ({"MIDDLEWARE": []}, "W002"),
        ({"DATABASE_ROUTERS": [SimpleNamespace(db_for_write=lambda _: "other")]}, "W004"),
    ],
)
def test_a_wrong_setting_fails_a_system_check(site, settings, text):
    check = ("check", "--tag", "corrie", "--fail-level", "WARNING")
    assert "no issues" in command(*check)
    with override_settings(**settings), pytest.raises(CommandError, match=text):
        command(*check)


@pytest.mark.parametrize("engine", ["sqlite", "postgresql"])
def test_djangos_test_runner_needs_no_replicator(site, engine):
    environ = os.environ | ({"SITE_DATABASE": "null"} if engine == "sqlite" else {})
    test = [sys.executable, "-m", "django", "test", "tests.services.django_site.tests", "--noinput"]
    done = subprocess.run(test, cwd=ROOT, env=environ, capture_output=True, text=True)
    assert done.returncode == 0 and "Ran 9 tests" in done.stderr, done.stderr

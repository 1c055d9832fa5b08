import os
from contextlib import contextmanager
from unittest import mock

import pytest
from click.testing import CliRunner

pytest.register_assert_rewrite(
    "tests.services.mysql_suite",
    "tests.services.replicated_shop",
    "tests.services.replicating",
    "tests.services.rollup_suite",
    "tests.services.schema_suite",
    "tests.services.suites",
    "tests.stream.places",
    "tests.store.remote",
)

from corrie.cli import main  # noqa: E402
from corrie.replication import Replicator  # noqa: E402
from tests.services.replicated_shop import fill, following  # noqa: E402
from tests.services.replicating import current_state, fresh_database  # noqa: E402
from tests.services.servers import Absent, isolate  # noqa: E402


def pytest_generate_tests(metafunc):
    if "server" in metafunc.fixturenames and hasattr(metafunc.module, "SERVERS"):
        metafunc.parametrize("server", metafunc.module.SERVERS, indirect=True, scope="module")


@pytest.fixture(scope="module")
def server(request):
    """The module's `SERVER`, or each of its dict of `SERVERS`. It runs as long as its tests do."""
    module = request.module
    make = module.SERVERS[request.param] if hasattr(module, "SERVERS") else module.SERVER
    with mock.patch.dict(os.environ):
        isolate(os.environ)
        try:
            with make() as started:
                yield started
        except Absent as error:
            pytest.skip(str(error))


@pytest.fixture
def database(server):
    """A new database in the module's server."""
    with fresh_database(server) as fresh:
        yield fresh


# The rest are for the replicator's tests.


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def consumer(store):
    with following(store) as consumer:
        yield consumer


@pytest.fixture
def replicating(database, store):
    @contextmanager
    def replicating(*tables):
        with Replicator(database.url, store, tables) as replicator, following(store) as consumer:
            current_state(database, consumer)
            yield replicator, consumer

    return replicating


@pytest.fixture
def run(database, store):
    """`corrie replicate`, in this process."""

    def run(*flags, exit_code=0, url=database.url):
        arguments = ["replicate", url, str(store), *flags]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output

    return run


@pytest.fixture
def shop(database):
    return fill(database)


@pytest.fixture
def products(database):
    database.execute(f"""
        CREATE TABLE product (id int PRIMARY KEY, stock int, name text, secret text);
        INSERT INTO product SELECT n, 5, concat('p', n), 's' FROM {database.numbers(1, 9)}""")

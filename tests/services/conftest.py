import os
from unittest import mock

import pytest

from tests.services.servers import Absent, isolate

pytest.register_assert_rewrite(
    "tests.services.mysql_suite",
    "tests.services.replicating",
    "tests.services.schema_suite",
    "tests.services.suites",
    "tests.stream.places",
    "tests.store.remote",
)


@pytest.fixture(scope="module")
def server(request):
    """The module's `SERVER`, which runs for as long as its tests do."""
    with mock.patch.dict(os.environ):
        isolate(os.environ)
        try:
            with request.module.SERVER() as started:
                yield started
        except Absent as error:
            pytest.skip(str(error))


@pytest.fixture
def database(server):
    """A new database in the module's `LogicalPostgres`."""
    from tests.services.replicating import fresh_database

    with fresh_database(server) as fresh:
        yield fresh

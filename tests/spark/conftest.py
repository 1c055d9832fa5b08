import pytest

from tests.spark.sessions import local_spark
from tests.stream.places import Place


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    settings = {
        # Not UTC, so that a time that is taken for a local one shows.
        "spark.sql.session.timeZone": "Asia/Kolkata",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "1000",
        # The quick compiler alone: these jobs end before the other has paid off.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    with local_spark(tmp_path_factory.mktemp("spark"), **settings) as session:
        yield session


@pytest.fixture
def place(tmp_path):
    return Place(tmp_path)

import pytest

from tests.sharing.host import Host


@pytest.fixture
def host(tmp_path):
    host = Host(tmp_path)
    yield host
    host.producer.close()
    for worker in host.workers:
        if worker.process.returncode is None:
            worker.kill()

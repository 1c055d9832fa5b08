import pytest

from tests.stream.places import Place


@pytest.fixture
def place(tmp_path):
    return Place(tmp_path)

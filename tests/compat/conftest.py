import os

import pytest

from tests.compat.java import Java


@pytest.fixture(scope="session")
def java(tmp_path_factory):
    jar = os.environ.get("HOLLOW_JAR")
    if not jar:
        pytest.skip("needs Java Hollow: set HOLLOW_JAR to its jar")
    java = Java(jar, tmp_path_factory.mktemp("java"))
    yield java
    java.close()

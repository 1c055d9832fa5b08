import os

import pytest

from tests.compat.java import Java


@pytest.fixture(scope="session")
def java_if_present(tmp_path_factory):
    """Java Hollow as one more witness, for tests that have plenty to show without it."""
    jar = os.environ.get("HOLLOW_JAR")
    java = Java(jar, tmp_path_factory.mktemp("java")) if jar else None
    yield java
    if java is not None:
        java.close()

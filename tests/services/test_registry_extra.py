import pytest

from tests.test_extras import check_names_extra, folder  # noqa: F401


@pytest.mark.parametrize("package", ["fastavro", "google"])
def test_a_missing_package_names_the_extra(folder, package):  # noqa: F811
    check_names_extra(folder, "schema-registry", package, "collect registry.toml")

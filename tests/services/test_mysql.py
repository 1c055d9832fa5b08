from functools import partial

import pymysql
import pytest

from corrie.store.backends.address import Address
from corrie.store.backends.mysql_client import connect
from tests.services.mysql_places import HOSTILE, UNSYNCED
from tests.services.mysql_servers import MySQL
from tests.services.mysql_suite import *  # noqa: F403

SERVER = partial(MySQL, **UNSYNCED, **HOSTILE, sql_require_primary_key=1)


def test_tls_is_used_and_checked_as_the_url_says(server):
    def cipher(options):
        address = Address(f"{server.database_url()}?{options}")
        with connect(address) as connection, connection.cursor() as cursor:
            cursor.execute("SHOW STATUS LIKE 'Ssl_cipher'")
            return cursor.fetchone()[1]

    data = server.folder / "data"
    authority = f"ssl_ca={data}/ca.pem"
    client = f"ssl_cert={data}/client-cert.pem&ssl_key={data}/client-key.pem"
    assert not cipher("ssl_mode=disabled")
    for options in ("", "ssl-mode=REQUIRED", f"{authority}&ssl_mode=verify_ca", client):
        assert cipher(options)
    # The certificate that the server made for itself names no host.
    for options in (authority, "ssl_mode=verify_ca"):
        with pytest.raises(pymysql.Error, match="CERTIFICATE_VERIFY_FAILED"):
            cipher(options)

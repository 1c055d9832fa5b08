from functools import partial

from tests.services.mysql_places import HOSTILE, UNSYNCED
from tests.services.mysql_servers import MariaDB
from tests.services.mysql_suite import *  # noqa: F403

SERVER = partial(MariaDB, **UNSYNCED, **HOSTILE, debug_no_sync=1)

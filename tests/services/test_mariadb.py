from functools import partial

from tests.services.mysql_places import HOSTILE, UNSYNCED, MysqlPlace
from tests.services.mysql_servers import MariaDB
from tests.services.mysql_suite import *  # noqa: F403
from tests.stored.collecting import check_opens_whole_and_goes_on
from tests.stored.test_stored import check_movies_open_and_take_the_next, later_release  # noqa: F401

SERVER = partial(MariaDB, **UNSYNCED, **HOSTILE, debug_no_sync=1)


def test_what_a_release_stored_opens_whole_and_goes_on(server, later_release):  # noqa: F811
    place = MysqlPlace(later_release / "mysql", server)
    for statement in (place.folder / "rollups-and-movies.sql").read_text().split(";\n")[:-1]:
        place.query(statement)
    check_opens_whole_and_goes_on(place)
    check_movies_open_and_take_the_next(f"{place.database}#movies")

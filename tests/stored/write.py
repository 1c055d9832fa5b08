"""`python -m tests.stored.write` stores this release's fixtures, once. It starts PostgreSQL."""

import re
import shutil
import subprocess
import tempfile
from importlib.metadata import version
from pathlib import Path

import corrie
from tests.services.postgres_places import PostgresPlace
from tests.services.servers import Postgres, program
from tests.stored import samples
from tests.stored.collecting import STORED_CALLS, collect
from tests.stream.places import Place

OF_THIS_HOST = shutil.ignore_patterns("heartbeat", "*lock")


def write_movies(store, **settings):
    with corrie.Producer(store, samples.Movie, heartbeat=None, **settings) as producer:
        for movies in samples.VERSIONS:
            producer.publish(movies, tags={"movies": str(len(movies))})


def dump(server, place):
    options = ["--inserts", "--no-owner", "--schema", place.schema, server.database_url()]
    text = subprocess.check_output([program("pg_dump"), *options], text=True)
    statements = re.sub(r"^(--|\\|SET ).*\n", "", text, flags=re.MULTILINE)
    return re.sub(r"\n+", "\n", statements).replace(place.schema, "stored_rollups")


target = Path(__file__).with_name("releases") / version("corrie")
target.mkdir(parents=True)
with tempfile.TemporaryDirectory() as folder, Postgres() as server:
    write_movies(Path(folder, "movies"))
    write_movies(Path(folder, "movies-zstd"), compression="zstd", parts={"tags": ["SetOfString"]})
    collect(Place(Path(folder, "sqlite")), STORED_CALLS)
    collect(place := PostgresPlace(Path(folder, "postgresql"), server), STORED_CALLS)
    (place.folder / "rollups.sql").write_text(dump(server, place))
    for given in Path(folder).glob("*/calls.*"):
        given.unlink()
    shutil.copytree(folder, target, ignore=OF_THIS_HOST, dirs_exist_ok=True)

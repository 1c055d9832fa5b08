"""`python -m tests.stored.write` stores this release's samples, once. It starts the servers."""

import re
import shutil
import subprocess
import tempfile
import tomllib
from pathlib import Path

import corrie
from corrie.store.format.position import Checkpoint, Position
from tests.services.mysql_places import MysqlPlace
from tests.services.mysql_servers import MariaDB
from tests.services.postgres_places import PostgresPlace
from tests.services.servers import PASSWORD, Postgres, program
from tests.stored import later_samples, samples
from tests.stored.collecting import STORED_CALLS, STORED_SALES, collect
from tests.stored.manual import keep_examples
from tests.stream.places import Place

OF_THIS_HOST = shutil.ignore_patterns("heartbeat", "*lock")
ROOT = Path(__file__).parents[2]
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def write_movies(store, **settings):
    with corrie.Producer(store, samples.Movie, heartbeat=None, **settings) as producer:
        for movies in samples.VERSIONS:
            producer.publish(movies, tags={"movies": str(len(movies))})


def write_rules(store):
    for cls, rules in later_samples.RULE_VERSIONS:
        with corrie.Producer(store, cls, heartbeat=None) as producer:
            producer.publish(rules)
            producer.advance(Checkpoint(Position.parse(later_samples.POSITION)))


def dump_postgres(server, place):
    options = ["--inserts", "--no-owner", "--schema", place.schema, server.database_url()]
    text = subprocess.check_output([program("pg_dump"), *options], text=True)
    statements = re.sub(r"^(--|\\|SET ).*\n", "", text, flags=re.MULTILINE)
    return re.sub(r"\n+", "\n", statements).replace(place.schema, "stored_rollups")


def dump_mysql(server, place):
    login = ["-h", "127.0.0.1", "-P", str(server.port), "-u", "dummy", f"-p{PASSWORD}"]
    options = ["--compact", "--hex-blob", "--default-character-set=utf8mb4", place.schema]
    command = [program("mariadb-dump"), "--no-defaults", *login, *options]
    return re.sub(r"^/\*.*\n", "", subprocess.check_output(command, text=True), flags=re.MULTILINE)


target = Path(__file__).with_name("releases") / VERSION
target.mkdir(parents=True)
with tempfile.TemporaryDirectory() as folder, Postgres() as postgres, MariaDB() as mariadb:
    write_movies(Path(folder, "movies"))
    write_movies(Path(folder, "movies-zstd"), compression="zstd", parts={"tags": ["SetOfString"]})
    write_rules(Path(folder, "rules"))
    Place(Path(folder, "sales")).run(later_samples.SALES, later_samples.sales(0, STORED_SALES))
    collect(Place(Path(folder, "sqlite")), STORED_CALLS)
    collect(place := PostgresPlace(Path(folder, "postgresql"), postgres), STORED_CALLS)
    (place.folder / "rollups.sql").write_text(dump_postgres(postgres, place))
    collect(place := MysqlPlace(Path(folder, "mysql"), mariadb), STORED_CALLS)
    write_movies(f"{place.database}#movies")
    (place.folder / "rollups-and-movies.sql").write_text(dump_mysql(mariadb, place))
    for given in Path(folder).glob("*/calls.*"):
        given.unlink()
    shutil.copytree(folder, target, ignore=OF_THIS_HOST, dirs_exist_ok=True)
pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
keep_examples(pages, Path(__file__).with_name("manuals") / VERSION)

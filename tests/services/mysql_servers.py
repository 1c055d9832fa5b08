"""MySQL and MariaDB on loopback. Keywords are further settings, as for the server's own file."""

import os
import shutil
from pathlib import Path

from tests.services.servers import LOGIN, PASSWORD, PLACE, Absent, Server, program

_ACCOUNT = "'dummy'@'127.0.0.1'"


class MySQL(Server):
    def __init__(self, **settings):
        self._settings = settings

    def set_up(self):
        (self.folder / "first.sql").write_text(
            "SET sql_log_bin = 0;\n"
            f"CREATE USER IF NOT EXISTS {_ACCOUNT} IDENTIFIED BY '{PASSWORD}';\n"
            f"GRANT ALL ON *.* TO {_ACCOUNT} WITH GRANT OPTION;\n"
            "CREATE DATABASE IF NOT EXISTS app;\n"
        )
        if os.geteuid() == 0:  # It refuses to run as root.
            self.user = "nobody"
            shutil.chown(self.folder, self.user)
        self.make_data()

    def make_data(self):
        self.run(self.program(), *self._options(), "--initialize-insecure")

    def program(self):
        if not (found := PLACE / "mysql/bin/mysqld").exists():
            raise Absent("MySQL is not installed; .ci/install-services does that")
        return found

    def settings(self):
        return {"mysqlx": "OFF", "innodb_redo_log_capacity": "32M"}

    def commands(self):
        where = ["--bind-address=127.0.0.1", f"--port={self.port}", "--skip-name-resolve"]
        files = [f"--socket={self.folder}/socket", f"--init-file={self.folder}/first.sql"]
        yield [self.program(), *self._options(), *where, *files]

    def client(self, database="app"):
        import pymysql

        login = {"user": "dummy", "password": PASSWORD, "database": database}
        return pymysql.connect(host="127.0.0.1", port=self.port, **login, autocommit=True)

    def greet(self):
        self.client().close()

    def database_url(self, database="app", port=None):
        return f"mysql://{LOGIN}@127.0.0.1:{port or self.port}/{database}"

    def url(self, name, options="", port=None):
        return f"{self.database_url(port=port)}?{options}#{name}"

    def _options(self):
        common = {"datadir": self.folder / "data", "tmpdir": self.folder}
        settings = common | self.settings() | self._settings
        return ["--no-defaults", *(f"--{name}={value}" for name, value in settings.items())]


class MariaDB(MySQL):
    def make_data(self):
        base = Path(self.program()).parents[1]
        self.run(program("mariadb-install-db"), *self._options(), f"--basedir={base}")

    def program(self):
        return program("mariadbd")

    def settings(self):
        return {"innodb_log_file_size": "32M"}

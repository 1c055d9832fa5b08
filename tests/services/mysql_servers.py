"""MySQL and MariaDB on loopback. Keywords are further settings, as for the server's own file."""

import atexit
import os
import shutil
import signal
import tempfile
from pathlib import Path

from tests.services.servers import LOGIN, PASSWORD, PLACE, Absent, Server, program

_ACCOUNT = "'dummy'@'127.0.0.1'"
_blank_data = {}
"""For each program, a data folder as it was made. To copy one is far quicker."""


class MySQL(Server):
    def __init__(self, **settings):
        self._settings = settings

    def __exit__(self, *exc_info):
        self.stop_signal = signal.SIGKILL  # A shutdown takes seconds, and its data goes anyway.
        super().__exit__(*exc_info)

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
        if (blank := _blank_data.get(self.program())) is None:
            blank = Path(tempfile.mkdtemp(prefix="corrie-server-"))
            atexit.register(shutil.rmtree, blank, ignore_errors=True)
            if self.user is not None:
                shutil.chown(blank, self.user)
            self.initialize(
                _options(self.settings() | {"datadir": blank / "data", "tmpdir": blank})
            )
            _blank_data[self.program()] = blank
        self.run("cp", "-a", blank / "data", "data")
        (self.folder / "data/auto.cnf").unlink(missing_ok=True)  # The server's UUID.

    def initialize(self, options):
        self.run(self.program(), *options, "--innodb-flush-method=nosync", "--initialize-insecure")

    def program(self):
        if not (found := PLACE / "mysql/bin/mysqld").exists():
            raise Absent("MySQL is not installed; .ci/install-services does that")
        return found

    def settings(self):
        return {"mysqlx": "OFF", "innodb_redo_log_capacity": "32M"}

    def commands(self):
        folders = {"datadir": self.folder / "data", "tmpdir": self.folder}
        where = ["--bind-address=127.0.0.1", f"--port={self.port}", "--skip-name-resolve"]
        files = [f"--socket={self.folder}/socket", f"--init-file={self.folder}/first.sql"]
        yield [
            self.program(),
            *_options(folders | self.settings() | self._settings),
            *where,
            *files,
        ]

    def shut_down(self, mode="fast"):
        """Unlike `stop`, it fails if the server does not end by itself. "immediate" is a crash."""
        (process,) = self._processes
        process.send_signal({"fast": signal.SIGTERM, "immediate": signal.SIGKILL}[mode])
        process.wait(60)
        self._processes.clear()

    def restart(self, mode="fast"):
        self.shut_down(mode)
        self.start()

    def client(self, database="app"):
        import pymysql

        return pymysql.connect(**self.login(database), autocommit=True)

    def login(self, database):
        place = {"host": "127.0.0.1", "port": self.port, "database": database}
        return place | {"user": "dummy", "password": PASSWORD}

    def greet(self):
        self.client().close()

    def database_url(self, database="app", port=None):
        return f"mysql://{LOGIN}@127.0.0.1:{port or self.port}/{database}"

    def url(self, name, options="", port=None):
        return f"{self.database_url(port=port)}?{options}#{name}"


class MariaDB(MySQL):
    def initialize(self, options):
        base = Path(self.program()).parents[1]
        quick = ["--debug-no-sync", "--skip-test-db"]
        self.run(program("mariadb-install-db"), *options, f"--basedir={base}", *quick)

    def program(self):
        return program("mariadbd")

    def settings(self):
        return {"innodb_log_file_size": "32M"}


def _options(settings):
    return ["--no-defaults", *(f"--{name}={value}" for name, value in settings.items())]

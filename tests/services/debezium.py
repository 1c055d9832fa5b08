"""Debezium's PostgreSQL connector, in a standalone worker of Kafka Connect."""

from tests.services.servers import PASSWORD, PLACE, Absent, Server, java

JSON = "org.apache.kafka.connect.json.JsonConverter"


class Debezium(Server):
    """`connectors` has the further settings of each, by the prefix of its topics."""

    def __init__(self, kafka, database, connectors):
        self._kafka, self._database, self._connectors = kafka, database, connectors

    def set_up(self):
        if not (PLACE / "debezium/lib").is_dir():
            raise Absent("Debezium is not installed; .ci/install-services does that")
        worker = {
            "bootstrap.servers": f"127.0.0.1:{self._kafka.port}",
            "listeners": f"http://127.0.0.1:{self.port}",
            "key.converter": JSON,
            "value.converter": JSON,
            "offset.storage.file.filename": "offsets",
            "plugin.discovery": "service_load",
        }
        self._write("worker", worker)
        for name, settings in self._connectors.items():
            connector = {
                "name": name,
                "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
                "database.hostname": "127.0.0.1",
                "database.port": self._database.server.port,
                "database.user": "dummy",
                "database.password": PASSWORD,
                "database.dbname": self._database.name,
                "plugin.name": "pgoutput",
                "slot.name": name,
                "publication.name": name,
                "topic.prefix": name,
                "poll.interval.ms": 20,
            }
            self._write(name, connector | settings)

    def commands(self):
        main = "org.apache.kafka.connect.cli.ConnectStandalone"
        files = [f"{name}.properties" for name in ("worker", *self._connectors)]
        yield [*java("debezium"), main, *files]

    def greet(self):
        """It is ready once every connector has its slot."""
        assert set(self._database.slots()) >= self._connectors.keys()

    def _write(self, name, settings):
        text = "".join(f"{key}={value}\n" for key, value in settings.items())
        (self.folder / f"{name}.properties").write_text(text)

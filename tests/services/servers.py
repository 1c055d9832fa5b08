"""Real servers on loopback, each in a folder of its own, which can be stopped and started again.

Programs are looked for where .ci/install-services puts them, and then on the PATH. CORRIE_POSTGRES
may name the bin folder of another PostgreSQL. Every client is given an endpoint and dummy keys, and
every server has its reporting to its maker turned off.
"""

import glob
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

PLACE = Path(os.environ.get("CORRIE_SERVICES") or Path(__file__).parents[2] / "build/services")
PASSWORD = "dummy/s3cr@t#"
"""It needs escaping in a URL, as real ones do."""
LOGIN = f"dummy:{quote(PASSWORD, safe='')}"

_START_SECONDS = 120
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
# From a random place on, for two runs on one host.
_ports = iter(range(10_000 + 16 * secrets.randbelow(1000) + _WORKER, 32_768, 16))


class Absent(Exception):
    """A server's program is not installed."""


def isolate(environ):
    """Hides the user's own cloud settings, and keeps boto3 from asking for instance metadata."""
    for name in list(environ):
        if name.startswith(("AWS_", "AZURE_", "PG", "MINIO_", "MYSQL_", "RABBITMQ_")):
            del environ[name]
    environ["AWS_EC2_METADATA_DISABLED"] = "true"
    environ["AWS_CONFIG_FILE"] = environ["AWS_SHARED_CREDENTIALS_FILE"] = os.devnull
    environ["BOTO_CONFIG"] = os.devnull
    environ["no_proxy"] = environ["NO_PROXY"] = "127.0.0.1,localhost"


def program(name):
    folders = [PLACE / "conda/bin", PLACE / "npm/node_modules/.bin", os.environ["PATH"]]
    # Debian puts these servers outside an ordinary user's PATH.
    folders += ["/usr/sbin", *sorted(glob.glob("/usr/lib/postgresql/*/bin"))]
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    if found is None:
        raise Absent(f"{name} is not installed; .ci/install-services does that")
    return found


def postgres_program(name):
    """From the folder of the server itself, so that all are of one release."""
    return Path(os.environ.get("CORRIE_POSTGRES") or Path(program("initdb")).resolve().parent, name)


def java(name):
    """With the jars of that name."""
    quick = ["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    return [program("java"), *quick, "-cp", PLACE / name / "lib/*"]


def free_port():
    """It stays free until it is used, as each worker has its own, below the system's range."""
    for port in _ports:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError("no port is free")


def new_name():
    return f"d{os.urandom(6).hex()}"


class Server:
    user = None
    stop_signal = signal.SIGTERM

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="corrie-server-"))
        self.port = free_port()
        self.environ = {"HOME": str(self.folder)}
        self._processes = []
        try:
            self.set_up()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exc_info):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def set_up(self):
        pass

    def start(self):
        for command in self.commands():
            self._processes.append(self._spawn(command))
        deadline = time.monotonic() + _START_SECONDS
        while True:
            try:
                socket.create_connection(("127.0.0.1", self.port), 1).close()
                return self.greet()
            except Exception as error:
                has_ended = any(process.poll() is not None for process in self._processes)
                if has_ended or time.monotonic() > deadline:
                    raise RuntimeError(f"the server did not start:\n{self._log()}") from error
            time.sleep(0.1)

    def stop(self):
        while self._processes:
            process = self._processes.pop()
            # Each leads a process group of its own.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, self.stop_signal)
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    @contextmanager
    def outage(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def run(self, *command):
        if self._spawn(command).wait(_START_SECONDS):
            raise RuntimeError(f"{command[0]} failed:\n{self._log()}")

    def _spawn(self, command):
        with (self.folder / "output").open("ab") as log:
            return subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=os.environ | self.environ,
                user=self.user,
                start_new_session=True,
            )

    def output(self):
        return (self.folder / "output").read_text(errors="replace")

    def _log(self):
        return self.output()[-3000:]


class Redis(Server):
    def commands(self):
        where = ["--bind", "127.0.0.1", "--port", self.port, "--dir", self.folder]
        login = ["--requirepass", PASSWORD]
        yield [program("redis-server"), *where, *login, "--save", "", "--appendonly", "yes"]

    def client(self):
        import redis

        return redis.Redis("127.0.0.1", self.port, password=PASSWORD)

    def greet(self):
        with self.client() as client:
            client.dbsize()

    def url(self, name, options="", port=None):
        login = LOGIN.removeprefix("dummy")
        return f"redis://{login}@127.0.0.1:{port or self.port}/0?{options}#{name}"


class Postgres(Server):
    stop_signal = signal.SIGINT

    def set_up(self):
        (self.folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # It refuses to run as root.
            self.user = "nobody"
            shutil.chown(self.folder, self.user)
        self.make_data()

    def make_data(self):
        login = ["-U", "dummy", "-A", "scram-sha-256", "--pwfile", "password"]
        plain = ["-E", "UTF8", "--no-sync", "--no-locale"]
        self.run(postgres_program("initdb"), "-D", "data", *login, *plain)

    def commands(self):
        where = ["-h", "127.0.0.1", "-p", self.port, "-k", ""]
        yield [postgres_program("postgres"), "-D", "data", *where]

    def client(self, database="postgres"):
        import psycopg

        return psycopg.connect(self.database_url(database), autocommit=True)

    def greet(self):
        self.client().close()

    def database_url(self, database="postgres", port=None):
        return f"postgresql://{LOGIN}@127.0.0.1:{port or self.port}/{database}"

    def url(self, name, options="", port=None):
        return f"{self.database_url(port=port)}?{options}#{name}"


class LogicalPostgres(Postgres):
    """A server that can be replicated. Keywords are further settings, which ALTER SYSTEM beats."""

    def __init__(self, **settings):
        logical = {"wal_level": "logical", "max_replication_slots": 20, "max_wal_senders": 20}
        self._settings = logical | settings

    def make_data(self):
        super().make_data()
        with (self.folder / "data/postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in self._settings.items())

    def shut_down(self, mode="fast"):
        """Unlike `stop`, it fails if the server does not end by itself. "immediate" is a crash."""
        (process,) = self._processes
        process.send_signal({"fast": signal.SIGINT, "immediate": signal.SIGQUIT}[mode])
        process.wait(20)
        self._processes.clear()

    def backup_command(self, folder):
        quick = ["--checkpoint=fast", "--no-sync", "--no-manifest"]
        return [postgres_program("pg_basebackup"), "-d", self.database_url(), "-D", folder, *quick]

    def restart(self, mode="fast"):
        self.shut_down(mode)
        self.start()


class StandbyPostgres(LogicalPostgres):
    """It follows `primary`, whose settings it has, until it is promoted."""

    def __init__(self, primary):
        self._primary = primary

    def make_data(self):
        self.run(*self._primary.backup_command("data"), "--write-recovery-conf")

    def promote(self):
        with self.client() as connection:
            assert connection.execute("SELECT pg_promote()").fetchone() == (True,)


class Minio(Server):
    def set_up(self):
        self.environ |= {
            "MINIO_ROOT_USER": "dummy",
            "MINIO_ROOT_PASSWORD": PASSWORD,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            # Its own limit follows the free memory, and can be below a fleet's requests.
            "MINIO_API_REQUESTS_MAX": "1000",
        }

    def commands(self):
        address = f"127.0.0.1:{self.port}"
        yield [program("minio"), "server", "data", "--address", address, "--certs-dir", "certs"]

    def client(self):
        import boto3

        session = boto3.Session("dummy", PASSWORD, region_name="us-east-1")
        return session.client("s3", endpoint_url=f"http://127.0.0.1:{self.port}")

    def greet(self):
        client = self.client()
        with suppress(client.exceptions.BucketAlreadyOwnedByYou):
            client.create_bucket(Bucket="bucket")

    def url(self, name, options="", port=None):
        endpoint = f"http://127.0.0.1:{port or self.port}"
        return f"s3://{LOGIN}@bucket/{name}?endpoint={endpoint}&{options}"


class Azurite(Server):
    KEY = "czNjcmV0Pz8/"

    def set_up(self):
        self.environ["AZURITE_ACCOUNTS"] = f"dummy:{self.KEY}"

    def commands(self):
        where = ["--blobHost", "127.0.0.1", "--blobPort", self.port, "--location", self.folder]
        quiet = ["--disableTelemetry", "--skipApiVersionCheck", "--silent"]
        yield [program("azurite-blob"), *where, *quiet]

    def endpoint(self, port=None):
        return f"http://127.0.0.1:{port or self.port}/dummy"

    def greet(self):
        from azure.storage.blob import ContainerClient

        key = {"account_name": "dummy", "account_key": self.KEY}
        with ContainerClient(self.endpoint(), "container", key, retry_total=0) as container:
            if not container.exists():
                container.create_container()

    def url(self, name, options="", port=None):
        login = f"dummy:{quote(self.KEY, safe='')}"
        return f"az://{login}@container/{name}?endpoint={self.endpoint(port)}&{options}"


class Rabbit(Server):
    def set_up(self):
        self._mapper_port = free_port()
        (self.folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.default = 127.0.0.1:{self.port}\n"
            "distribution.listener.interface = 127.0.0.1\n"
            f"default_user = dummy\ndefault_pass = '{PASSWORD}'\n"
        )
        programs = Path(program("rabbitmq-server")).parent
        self.environ |= {
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(self._mapper_port),
            "RABBITMQ_NODENAME": "corrie@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder / "log"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "plugins"),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1}"
            " -start_epmd false +sbwt none +sbwtdcpu none +sbwtdio none",
        }

    def commands(self):
        # Erlang would start this port mapper itself, as a daemon that outlives the tests.
        yield [program("epmd")]
        yield [program("rabbitmq-server")]

    def greet(self):
        import pika

        pika.Connection(pika.URLParameters(self.url(""))).close()

    def url(self, name, options="", port=None):
        return f"amqp://{LOGIN}@127.0.0.1:{port or self.port}/?{options}#{name}"


class Kafka(Server):
    def set_up(self):
        if not (PLACE / "kafka/lib").is_dir():
            raise Absent("Kafka is not installed; .ci/install-services does that")
        text = "".join(f"{name}={value}\n" for name, value in self.settings().items())
        (self.folder / "kafka.properties").write_text(text)
        cluster = ["-t", "Y29ycmllLXRlc3RzLWthZg", "-c", "kafka.properties"]
        self.run(*self._java("kafka.tools.StorageTool"), "format", *cluster)

    def settings(self):
        self.controller = controller = f"127.0.0.1:{free_port()}"
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://127.0.0.1:{self.port},CONTROLLER://{controller}",
            "advertised.listeners": f"PLAINTEXT://127.0.0.1:{self.port},CONTROLLER://{controller}",
            "log.dirs": self.folder / "data",
            "log.cleaner.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "num.partitions": 3,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
        }

    def commands(self):
        yield [*self._java("kafka.Kafka"), "kafka.properties"]

    def client(self):
        from confluent_kafka.admin import AdminClient

        return AdminClient({"bootstrap.servers": f"127.0.0.1:{self.port}", "log_level": 0})

    def greet(self):
        assert self.client().list_topics("corrie", timeout=2).brokers

    @contextmanager
    def allowing_only(self, kind, name, *operations):
        """On one topic or group. Whatever has no rule is open to all."""
        from confluent_kafka.admin import AclBinding, AclBindingFilter

        admin = self.client()
        rules = [(kind, name, "literal", "User:*", "*", it, "allow") for it in operations]
        for created in admin.create_acls([AclBinding(*rule) for rule in rules]).values():
            created.result()
        theirs = AclBindingFilter(kind, name, "literal", None, None, "any", "any")
        while len(admin.describe_acls(theirs).result()) < len(rules):
            time.sleep(0.02)  # It is the controller that answers a change.
        try:
            yield
        finally:
            admin.delete_acls([theirs])[theirs].result()

    def url(self, name, options="", port=None):
        return f"kafka://127.0.0.1:{port or self.port}?{options}#{name}"

    def _java(self, main):
        return [*java("kafka"), main]


class SecondBroker(Kafka):
    def __init__(self, first):
        self._first = first

    def settings(self):
        listener = f"PLAINTEXT://127.0.0.1:{self.port}"
        return super().settings() | {
            "process.roles": "broker",
            "node.id": 2,
            "controller.quorum.voters": f"1@{self._first.controller}",
            "listeners": listener,
            "advertised.listeners": listener,
        }


class Rocket(Server):
    """A name server, and a proxy with its broker in one JVM. They have the topic `corrie`."""

    stop_signal = signal.SIGKILL  # A graceful stop takes half a minute.

    def set_up(self):
        if not (PLACE / "rocketmq/lib").is_dir():
            raise Absent("RocketMQ is not installed; .ci/install-services does that")
        self.run(program("cc"), "-shared", "-fPIC", Path(__file__).with_name("loopback.c"))
        self.environ |= {"LD_PRELOAD": f"{self.folder}/a.out", "ROCKETMQ_HOME": str(self.folder)}
        self._names = f"127.0.0.1:{(names_port := free_port())}"
        login = json.dumps({"username": "dummy", "password": PASSWORD})
        users = "org.apache.rocketmq.{}AuthenticationMetadataProvider".format
        broker = {
            "brokerName": "broker",
            "brokerIP1": "127.0.0.1",
            "brokerIP2": "127.0.0.1",
            "namesrvAddr": self._names,
            # It also takes the port that is two below, which no test hands out.
            "listenPort": free_port() + 10,
            "haListenPort": free_port(),
            "storePathRootDir": self.folder / "store",
            "mappedFileSizeCommitLog": 8 << 20,
            "mappedFileSizeConsumeQueue": 200_000,
            "maxHashSlotNum": 1000,
            "maxIndexNum": 4000,
            "mappedFileSizeTimerLog": 1 << 20,
            "diskSpaceWarningLevelRatio": 100,
            "diskSpaceCleanForciblyRatio": 100,
            "reviveQueueNum": 1,
            "authenticationMetadataProvider": users("auth.authentication.provider.Local"),
            "initAuthenticationUser": login,
        }
        proxy = {
            "proxyMode": "local",
            "brokerConfigPath": f"{self.folder}/broker.conf",
            "namesrvAddr": self._names,
            "localServeAddr": "127.0.0.1",
            "grpcServerPort": self.port,
            "remotingListenPort": free_port(),
            "enablePrintJstack": False,
            "authenticationEnabled": True,
            "authenticationMetadataProvider": users("proxy.auth.Proxy"),
        }
        topic = {"topicName": "corrie", "readQueueNums": 4, "writeQueueNums": 4, "perm": 6}
        topic["attributes"] = {"message.type": "NORMAL"}
        (self.folder / "store/config").mkdir(parents=True)
        files = {
            "names.conf": f"listenPort={names_port}\n",
            "broker.conf": "".join(f"{name}={value}\n" for name, value in broker.items()),
            "proxy.json": json.dumps(proxy),
            "store/config/topics.json": json.dumps({"topicConfigTable": {"corrie": topic}}),
        }
        for name, text in files.items():
            (self.folder / name).write_text(text)

    def commands(self):
        yield [*self._java("namesrv.NamesrvStartup"), "-c", "names.conf"]
        # A broker that finds no name server tries again only after ten seconds.
        self._await_output("The Name Server boot success")
        yield [*self._java("proxy.ProxyStartup"), "-pc", "proxy.json"]
        self._await_output("rocketmq-proxy startup successfully")

    def start(self):
        (self.folder / "output").write_text("")
        super().start()

    def greet(self):
        from corrie.store import Announcement
        from corrie.store.backends.rocketmq import RocketAnnouncer

        with closing(RocketAnnouncer(self.url("greeting"))) as announcer:
            announcer.announce(Announcement(1))

    def url(self, name, options="", port=None):
        return f"rocketmq://{LOGIN}@127.0.0.1:{port or self.port}/?{options}#{name}"

    def _await_output(self, text):
        deadline = time.monotonic() + _START_SECONDS
        while text not in self.output():
            if self._processes[-1].poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the server did not start:\n{self._log()}")
            time.sleep(0.1)

    def _java(self, main):
        settings = {
            "java.net.preferIPv4Stack": "true",
            "tls.server.mode": "disabled",
            "user.home": self.folder,
            "java.io.tmpdir": self.folder,
            # Without a name server's address, it would ask a web site of its maker's for one.
            "rocketmq.namesrv.addr": self._names,
            "rocketmq.namesrv.domain": self._names,
        }
        options = [f"-D{name}={value}" for name, value in settings.items()]
        return [*java("rocketmq"), *options, f"org.apache.rocketmq.{main}"]

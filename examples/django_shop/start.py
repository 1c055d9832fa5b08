"""Runs the shop until Ctrl-C: a PostgreSQL of its own, the replicator, and gunicorn.

    make shop
    make shop ARGS="--port 8001 --workers 8 --preload"

Everything is on loopback and in a temporary folder, which is removed at the end.
"""

import argparse
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.services import servers

HERE = Path(__file__).parent
STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
WAIT_FOR_THE_COPY = """
import logging, corrie.django
logging.disable()
corrie.django.catch_up(timeout=60)
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--preload", action="store_true", help="load once, and then fork")
    arguments = parser.parse_args()
    for number in STOPS:
        signal.signal(number, interrupt_once)
    try:
        listener = socket.create_server(("127.0.0.1", arguments.port))
    except OSError as error:
        sys.exit(f"{error.strerror}; choose another port with --port")
    try:
        with suppress(KeyboardInterrupt), listener, database() as environ, ExitStack() as stack:
            manage(environ, "migrate", "--run-syncdb", "--verbosity=0")
            manage(environ, "stock_shop")
            replicator = stack.enter_context(running(environ, "manage.py", "corrie_replicate"))
            manage(environ, "shell", "--verbosity=0", "--command", WAIT_FOR_THE_COPY)
            gunicorn = ["-m", "gunicorn", "shop.wsgi", f"--workers={arguments.workers}"]
            gunicorn += [f"--bind=fd://{listener.fileno()}", *["--preload"] * arguments.preload]
            web = stack.enter_context(running(environ, *gunicorn, pass_fds=[listener.fileno()]))
            print(f"The shop is at http://127.0.0.1:{listener.getsockname()[1]}/", flush=True)
            while replicator.poll() is None and web.poll() is None:
                time.sleep(0.2)
            sys.exit("the replicator or gunicorn has ended")
    except (servers.Absent, subprocess.CalledProcessError) as error:
        sys.exit(str(error))


def interrupt_once(number, frame):
    """A second signal must not cut the clean-up short."""
    for each in STOPS:
        signal.signal(each, signal.SIG_IGN)
    raise KeyboardInterrupt


@contextmanager
def database():
    """Gives the environment in which the shop finds it."""
    servers.isolate(os.environ)
    with servers.LogicalPostgres(max_slot_wal_keep_size="1GB") as server:
        with server.client() as connection:
            connection.execute("CREATE DATABASE shop")
        yield os.environ | {
            "PGHOST": "127.0.0.1",
            "PGPORT": str(server.port),
            "PGUSER": "dummy",
            "PGPASSWORD": servers.PASSWORD,
            "SHOP_SECRET_KEY": secrets.token_hex(),
            "HOME": str(server.folder),
            "TMPDIR": str(server.folder),
        }


def manage(environ, *arguments):
    subprocess.run([sys.executable, "manage.py", *arguments], cwd=HERE, env=environ, check=True)


@contextmanager
def running(environ, *arguments, **options):
    """In a session of its own, so that Ctrl-C stops the processes in order and not all at once."""
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, cwd=HERE, env=environ, start_new_session=True, **options) as it:
        try:
            yield it
        finally:
            it.terminate()
            it.wait()  # After Ctrl-C, Popen's own exit would not wait.


if __name__ == "__main__":
    main()

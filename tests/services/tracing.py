"""What the tests of the tracing protocols share."""

import re
import subprocess
from pathlib import Path

import grpc

from tests.services.collectors import CORRIE, PATIENCE_SECONDS, Collector

NOON_MS = 1_709_294_400_000
APM = Path(__file__).parents[2] / "examples/apm.toml"

_CONFIG = """
database = "rollups.db"
{top}

[[sources]]
{source}

[records.Call]
fields = ["time", "service", "instance", "endpoint", "latency_ms", "status", "error", "caller",
          "trace_id", "adjusted_count"]
{more}
"""


def keeping_calls(folder, source, top="", more="", **options):
    """A collector that keeps each event as it is."""
    return Collector(folder, _CONFIG.format(source=source, top=top, more=more), **options)


def apm(folder, more=""):
    """A collector of the shipped config, on free ports, with `more` settings for each source."""
    config, ports = re.subn(r"(?m)^(listen\w*) = \d+$", r"\1 = 0", APM.read_text())
    config = config.replace("[[sources]]", f"[[sources]]\n{more}")
    return Collector(folder, config, listeners=ports)


def calls(collector, columns, service=None):
    where = "" if service is None else f"WHERE service = '{service}'"
    return collector.query(f"SELECT {columns} FROM Call {where} ORDER BY rowid")


def failure_of(folder, source):
    """The exit status and the message of a collector that cannot start."""
    (folder / "failing.toml").write_text(_CONFIG.format(source=source, top="", more=""))
    command = [CORRIE, "collect", "failing.toml"]
    run = subprocess.run(command, cwd=folder, capture_output=True, timeout=PATIENCE_SECONDS)
    return run.returncode, " ".join(run.stderr.decode().split())


def channel(url, ca_file=None):
    target, options = url.partition("://")[2], [("grpc.enable_http_proxy", 0)]
    if ca_file is None:
        return grpc.insecure_channel(target, options)
    return grpc.secure_channel(target, grpc.ssl_channel_credentials(ca_file.read_bytes()), options)


def code_of(call, *arguments, **options):
    try:
        call(*arguments, timeout=PATIENCE_SECONDS, **options)
    except grpc.RpcError as error:
        return error.code().name
    return "OK"

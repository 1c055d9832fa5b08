"""The example's config and rules on a real Prometheus, with minutes shortened to seconds."""

import re
from pathlib import Path
from urllib.parse import quote

import pytest

from corrie.stream import Client
from tests.services.collectors import Collector, ask, until
from tests.services.servers import Server, free_port, program

EXAMPLE = Path(__file__).parents[2] / "examples" / "prometheus"
SHORTER = {"15s": "200ms", "[5m]": "[2s]", "for: 2m": "for: 0s"}


class Prometheus(Server):
    def set_up(self):
        self.target = f"127.0.0.1:{free_port()}"
        self.run(program("promtool"), "check", "config", EXAMPLE / "prometheus.yml")
        for name in ("prometheus.yml", "rules.yml"):
            (self.folder / name).write_text(self.adapted(name))

    def adapted(self, name):
        changes = {**SHORTER, "127.0.0.1:8600": self.target}
        pattern = "|".join(map(re.escape, changes))
        return re.sub(pattern, lambda found: changes[found[0]], (EXAMPLE / name).read_text())

    def commands(self):
        where = [f"--web.listen-address=127.0.0.1:{self.port}", "--storage.tsdb.path=data"]
        yield [program("prometheus"), "--config.file=prometheus.yml", *where]

    def greet(self):
        assert ask(f"http://127.0.0.1:{self.port}/-/ready").status == 200

    def series(self, question):
        answer = ask(f"http://127.0.0.1:{self.port}/api/v1/query?query={quote(question)}")
        return answer.json["data"]["result"]

    def alerts(self):
        labels = (it["metric"] for it in self.series('ALERTS{alertstate="firing"}'))
        return {(it["alertname"], it.get("service")) for it in labels}


SERVER = Prometheus


def test_the_example_rules_fire_for_errors_silence_and_a_dead_collector(server, tmp_path):
    def fires_only(wanted, **statuses):
        for service, status in statuses.items():
            client.add({"service": service, "route": '/a"\n', "status": status, "latency_ms": 50})
        client.flush(30)
        return server.alerts() == wanted

    config = server.adapted("collector.toml")
    with Collector(tmp_path, config) as collector, Client(collector.url) as client:
        until(lambda: fires_only({("HighErrorRate", "pay")}, shop=200, pay=503, mail=200))
        until(lambda: fires_only({("ServiceSilent", "mail")}, shop=200, pay=200))
        question = 'histogram_quantile(0.5, route_latency_ms_bucket{service="shop"})'
        [median] = server.series(question)
        assert float(median["value"][1]) == pytest.approx(62.5)
        assert median["metric"]["route"] == '/a"\n'
    until(lambda: ("CollectorDown", None) in server.alerts())

"""examples/monitoring, run by a real Prometheus beside a real node exporter."""

import json
import os
import re
import subprocess
from contextlib import ExitStack

import requests

from driving.project import REPOSITORY, wait_until
from lab.real_engines import prometheus

EXAMPLE = REPOSITORY / "examples/monitoring"
# How many times as fast as the example's time passes.
PACE = 10


def dashboard_queries():
    """By panel, with every host and service chosen."""
    panels = json.loads((EXAMPLE / "dashboard.json").read_text())["panels"]
    queries = {panel["title"]: target["expr"] for panel in panels for target in panel.get("targets", [])}
    return {title: re.sub(r"\$(host|service)", ".*", query) for title, query in queries.items()}


def metrics_named(prefix):
    """Those that the rules and the dashboard read."""
    text = (EXAMPLE / "rules.yml").read_text() + " ".join(dashboard_queries().values())
    return set(re.findall(rf"\b{prefix}\w+", text))


def promtool(*words, **options):
    done = subprocess.run([*prometheus.command("promtool"), *words], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def quickened(text):
    def shorten(found):
        return f"{int(found[1]) * {'s': 1000, 'm': 60_000}[found[2]] // PACE}ms"

    text = re.sub(r"(scrape_duration_seconds\S* >) (\d+)", rf"\1 \2 / {PACE}", text)
    return re.sub(r"\b(\d+)([sm])\b", shorten, text)


class Monitoring(ExitStack):
    def __init__(self, folder, project):
        super().__init__()
        self.folder, self._project = folder, project
        self.metrics_file = folder / "textfiles/hostler.prom"
        self.metrics_file.parent.mkdir(parents=True)
        (folder / "keys").mkdir()
        self._session = self.enter_context(requests.Session())
        self._session.trust_env = False

    def start(self, keys, ca=None):
        """`keys` has the content of each file in keys/."""
        for name, key in keys.items():
            (self.folder / "keys" / name).write_text(f"{key}\n")
        self.list_targets()
        textfiles = ["--collector.textfile", f"--collector.textfile.directory={self.metrics_file.parent}"]
        exporter = self._serve("prometheus-node-exporter", ["--collector.disable-defaults", *textfiles])
        for name in ("prometheus.yml", "rules.yml"):
            text = (EXAMPLE / name).read_text().replace("127.0.0.1:9100", exporter)
            (self.folder / name).write_text(quickened(text.replace("# tls_config", "tls_config") if ca else text))
        if ca:
            (self.folder / "ca.crt").write_bytes(ca.read_bytes())
        self.address = self._serve("prometheus", ["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
        wait_until(lambda: self._session.get(f"http://{self.address}/-/ready", timeout=60).ok, what="Prometheus")

    def _serve(self, program, words):
        """Gives the address that it has chosen."""
        log = self.folder / f"{program}.log"
        argv = [*prometheus.command(program), "--web.listen-address=127.0.0.1:0", *words]
        with open(log, "w") as output:
            process = subprocess.Popen(argv, cwd=self.folder, stderr=output, env={"PATH": os.environ["PATH"]})
        self.callback(process.wait)
        self.callback(process.kill)

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(r'"Listening on" address=(\S+)\s', log.read_text())

        return wait_until(address, what=program)[1]

    def list_targets(self):
        (self.folder / "targets.json").write_text(self._project.hostler("endpoints", "--format", "prometheus").stdout)

    def check(self, code=0):
        self._project.check("--metrics-file", str(self.metrics_file), code=code)

    def get(self, path, **parameters):
        reply = self._session.get(f"http://{self.address}/api/v1/{path}", params=parameters, timeout=60)
        assert reply.ok, reply.text
        return reply.json()["data"]

    def query(self, query):
        """Each series' labels, with its `value`."""
        found = self.get("query", query=query)["result"]
        return [{**each["metric"], "value": float(each["value"][1])} for each in found]

    def await_data(self, query):
        return wait_until(lambda: self.query(query), what=query)

    def ever_fired(self):
        return {each["alertname"] for each in self.query('count_over_time(ALERTS{alertstate="firing"}[1d])')}

    def await_alerts(self, *names):
        """Gives the labels of each."""
        return [self.await_data(f'ALERTS{{alertname="{name}", alertstate="firing"}}')[0] for name in names]

    def assert_quiet(self):
        """None has fired, and none is about to."""
        wait_until(lambda: not self.query("ALERTS") or self.ever_fired(), what="no alert to be pending")
        assert self.ever_fired() == set()
        rules = [rule for group in self.get("rules")["groups"] for rule in group["rules"]]
        assert [rule for rule in rules if rule["health"] != "ok"] == []

    def await_panels(self, but):
        """Runs every query of the dashboard, and waits until all but those of these panels give data."""
        for title, query in dashboard_queries().items():
            (self.query if title in but else self.await_data)(query)

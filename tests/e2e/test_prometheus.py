"""The files of config/, with a real Prometheus."""

import json
import re
import shutil
import subprocess
import urllib.error
import urllib.parse

import pytest

from harness import ODD_KEYS, ROOT, fetch, free_ports, wait_until
from shards import Shards

CONFIG = ROOT / "config"


@pytest.fixture
def query(server, tmp_path):
    """Asks a Prometheus that scrapes the server with the example config, only more often."""
    config = (CONFIG / "prometheus.yml").read_text()
    (tmp_path / "prometheus.yml").write_text(
        config.replace("9379", str(server.metrics_port)).replace("15s", "1s"))
    shutil.copy(CONFIG / "alerts.yml", tmp_path)
    address = "127.0.0.1:%d" % free_ports(1)[0]

    def ask(expression):
        try:
            reply = fetch(f"http://{address}/api/v1/query?query={urllib.parse.quote(expression)}")
        except urllib.error.URLError as error:
            assert getattr(error, "code", 503) == 503, expression
            return []
        return [row for row in json.loads(reply)["data"]["result"] if row["value"][1] != "NaN"]

    with subprocess.Popen(["timeout", "240", "prometheus", "--config.file=prometheus.yml",
                           "--storage.tsdb.path=data", f"--web.listen-address={address}"],
                          cwd=tmp_path) as prometheus:
        yield ask
        prometheus.terminate()


def add_replica(start, server):
    replica = start("--replicaof", f"127.0.0.1:{server.port}").client()
    wait_until(lambda: replica.info("master_link_status") == "up")


def use_everything(client):
    for command in ["BF.ADD f a", "BF.MEXISTS f a b c", "FILTER.REPORT f 1", "CMS.INITBYDIM s 9 9",
                    "CMS.INCRBY s a 5", "ZINCRBY z 1 a", "FILTER.BEGIN r WATERMARK 9"]:
        client(*command.split())


def dashboard_queries():
    dashboard = json.loads((CONFIG / "grafana-dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"]
               for target in panel.get("targets", [])]
    for variable in dashboard["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        queries.append(f"count by ({label}) ({selector})")
    return [re.sub(r"\$(instance|key)", ".+", text).replace("$__rate_interval", "1m")
            for text in queries]


def test_each_alert_has_its_runbook_and_a_unit_test():
    rules = (CONFIG / "alerts.yml").read_text()
    headings = re.findall(r"^## (.*)", (ROOT / "docs/runbooks.md").read_text(), re.M)
    assert re.findall(r"runbook_url: docs/runbooks.md#(.*)", rules) == [
        heading.lower().replace(" ", "-") for heading in headings]
    tested = re.findall(r"alertname: (\w+)\n +exp_alerts",
                        (ROOT / "tests/e2e/alerts_test.yml").read_text())
    assert set(re.findall(r"- alert: (\w+)", rules)) == set(tested) and len(set(tested)) == len(
        headings)


def test_the_rules_and_the_docs_name_the_series_that_there_are(start, server, client, tmp_path):
    add_replica(start, server)
    use_everything(client)
    with Shards(tmp_path) as shards:
        served = set(re.findall(r"^# TYPE (\w+)", server.get() + shards.add().server.get(), re.M))
    assert set(re.findall(r"\bwinnow_\w+", (CONFIG / "alerts.yml").read_text())) <= served
    page = (ROOT / "docs/monitoring.md").read_text()
    assert [name for name in served if not re.search(
        "`(%s|%s)[`{]" % (name, re.sub("^winnow_(filter|sketch|ordered)", "", name)), page)] == []


@pytest.mark.full
def test_promtool_passes_the_config_and_the_alerts():
    subprocess.run(["promtool", "check", "config", CONFIG / "prometheus.yml"], check=True)
    subprocess.run(["promtool", "test", "rules", ROOT / "tests/e2e/alerts_test.yml"], check=True)


@pytest.mark.full
def test_prometheus_scrapes_it_and_feeds_the_dashboard_and_the_alerts(start, server, client, query):
    add_replica(start, server)
    for key in ODD_KEYS:
        client("BF.ADD", key, "x")
        client("BF.MEXISTS", key, "x", "y", "z")
    wait_until(lambda: len(query("winnow_filter_filtered_total == 2")) == len(ODD_KEYS))

    client("FILTER.BEGIN", "f", "WATERMARK", 0, "CAPACITY", 1000)
    unanswered = dashboard_queries()
    assert len(unanswered) > 30
    wait_until(lambda: float(client.stats("f")["rebuild_seconds"]) > 0.01)
    client("FILTER.COMMIT", "f", 2)

    def answer_some():
        use_everything(client)
        unanswered[:] = [expression for expression in unanswered if not query(expression)]
        return unanswered == []
    try:
        wait_until(answer_some)
    finally:
        assert unanswered == []

    alert = 'ALERTS{alertname="WinnowFilterOverCapacity", alertstate="firing"}'
    assert query(alert) == []
    client("BF.MADD", "f", *range(1100))
    wait_until(lambda: [row["metric"]["key"] for row in query(alert)] == ["f"])
    client("CONFIG", "SET", "metrics-max-instances", 5)
    subprocess.run(["promtool", "check", "metrics"], input=server.get().encode(), check=True)

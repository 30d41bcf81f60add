import json
import subprocess
import urllib.error
import urllib.request

import pytest

from harness import ROOT, Client, free_ports, wait_until

ODD_KEYS = [b"", b"\\empty", b'a"b\\c\n} 1\nforged 1', b"\xff", b"\\xff", "é".encode(), b"\x00"]


def status_of(server, path, **options):
    with pytest.raises(urllib.error.HTTPError) as failure:
        server.get(path, **options)
    return failure.value.code


def test_series_follow_their_filter(server, client):
    client("SET", "text", "v")
    client("BF.MADD", "f", "a", "b")
    client("BF.MEXISTS", "f", "a", "b", "c")
    client("RENAME", "f", "g")
    assert {name: value for name, value in server.metrics().items() if "key=" in name} == {
        'winnow_filter_fill_ratio{key="g"}': 0.02,
        'winnow_filter_queries_total{key="g"}': 3,
        'winnow_filter_filtered_total{key="g"}': 1,
        'winnow_filter_fallbacks_total{key="g"}': 2,
    }
    client("DEL", "g")
    assert "key=" not in server.get()


def test_any_key_makes_a_label_of_its_own(server, client):
    for key in ODD_KEYS:
        client("BF.ADD", key, "x")
    assert sum(name.startswith("winnow_filter_fill") for name in server.metrics()) == len(ODD_KEYS)
    assert "\nforged" not in server.get()


def test_other_requests_are_refused(server):
    assert status_of(server, "/") == 404
    assert status_of(server, "/metrics", method="DELETE") == 405
    assert server.get(method="HEAD") == ""
    garbage = Client(("127.0.0.1", server.metrics_port))
    garbage.send(b"*1\r\n$4\r\nPING\r\n")
    assert garbage.file.readline().startswith(b"HTTP/1.1 400")


def test_a_token_guards_the_key_names(start):
    server = start("--metrics-token", "secret")
    assert status_of(server, "/metrics") == 401
    assert status_of(server, "/metrics", headers={"Authorization": "Bearer wrong"}) == 401
    assert "winnow_keys" in server.get(headers={"Authorization": "Bearer secret"})


@pytest.mark.full
def test_prometheus_scrapes_it_with_the_example_config(server, client, tmp_path):
    for key in ODD_KEYS:
        client("BF.ADD", key, "x")
        client("BF.MEXISTS", key, "x", "y", "z")
    client("ZADD", "ordered", 1, "x")
    subprocess.run(["promtool", "check", "metrics"], input=server.get().encode(), check=True)

    config = (ROOT / "config/prometheus.yml").read_text()
    (tmp_path / "prometheus.yml").write_text(
        config.replace("9379", str(server.metrics_port)).replace("15s", "1s"))
    address = "127.0.0.1:%d" % free_ports(1)[0]

    def filtered():
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"http://{address}/api/v1/query?query=winnow_filter_filtered_total",
                             timeout=5) as response:
                return [row["value"][1] for row in json.load(response)["data"]["result"]]
        except urllib.error.URLError:
            return []

    with subprocess.Popen(["timeout", "120", "prometheus", "--config.file=prometheus.yml",
                           "--storage.tsdb.path=data", f"--web.listen-address={address}"],
                          cwd=tmp_path) as prometheus:
        try:
            wait_until(filtered)
            assert filtered() == ["2"] * len(ODD_KEYS)
        finally:
            prometheus.terminate()

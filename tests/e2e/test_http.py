"""The metrics port: who may see what, the probes and the status page."""

import base64
import re
import urllib.error
from html.parser import HTMLParser

import pytest

from harness import ODD_KEYS, Client, encode


def status_of(server, path, **options):
    try:
        server.get(path, **options)
        return 200
    except urllib.error.HTTPError as refusal:
        return refusal.code


class Page(HTMLParser):
    """The text of each row's cells, and every tag."""

    def __init__(self, server, path="/"):
        super().__init__()
        self.rows, self.tags, self.text, self.is_in_cell = [], set(), "", False
        self.feed(server.get(path))
        self.rows = [row for row in self.rows if row]

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])
        if tag == "td":
            self.rows[-1].append("")
            self.is_in_cell = True

    def handle_endtag(self, tag):
        self.is_in_cell &= tag != "td"

    def handle_data(self, data):
        self.text += data
        if self.is_in_cell:
            self.rows[-1][-1] += data


def test_other_requests_are_refused(server):
    assert status_of(server, "/other") == 404
    assert status_of(server, "/metrics", method="DELETE") == 405
    assert server.get(method="HEAD") == ""
    garbage = Client(("127.0.0.1", server.metrics_port))
    garbage.send(b"*1\r\n$4\r\nPING\r\n")
    assert garbage.file.readline().startswith(b"HTTP/1.1 400")


@pytest.mark.parametrize("token", ["s:1", "s:12", "s:123"])
def test_a_token_of_its_own_guards_the_key_names_but_not_the_probes(start, token):
    server = start("--metrics-token", token, "--requirepass", "data")

    def basic(pair):
        return "Basic " + base64.b64encode(pair.encode()).decode()

    assert [status_of(server, path) for path in ["/healthz", "/readyz"]] == [200, 200]
    for path in ["/", "/metrics"]:
        assert status_of(server, path) == 401
        for wrong in ["Bearer data", basic("a:data"), basic(token), "Basic !!!!", "Basic a", token]:
            assert status_of(server, path, headers={"Authorization": wrong}) == 401
        for right in [f"Bearer {token}", basic(f"anyone:{token}")]:
            assert status_of(server, path, headers={"Authorization": right, "Host": "pod"}) == 200
    assert server.client()("AUTH", token).startswith(b"-WRONGPASS")


def test_without_a_token_a_web_pages_own_domain_reads_no_key_names(server):
    for path, status in [("/", 403), ("/metrics", 403), ("/healthz", 200)]:
        assert status_of(server, path, headers={"Host": "rebound.example:9379"}) == status
    for host in ["LOCALHOST:9379", "[::1]:9379", "127.0.0.1"]:
        assert status_of(server, "/", headers={"Host": host}) == 200


def test_silent_connections_keep_no_probe_out(server):
    silent = [Client(("127.0.0.1", server.metrics_port)) for _ in range(300)]
    assert silent[0].is_closed() and server.get("/healthz") == "ok\n"


def test_the_page_puts_what_needs_attention_first(server, client):
    assert "Nothing needs attention" in Page(server).text and Page(server).rows == []
    for command in ["BF.RESERVE sound 0.01 99999", "BF.ADD sound a", "BF.MEXISTS sound a b c d",
                    "FILTER.BEGIN sound WATERMARK 4", "FILTER.BACKFILL sound 2 WATERMARK 1 ITEMS",
                    "BF.ADD lost a", "FILTER.DEGRADE lost", "CF.ADD wrong a",
                    "FILTER.REPORT wrong 50", "PFADD visits a"]:
        client(*command.split())
    client("BF.MADD", "grown", *range(150)), client("BF.MADD", "tight", *range(95))
    client("ZADD", "board", *(word for i in range(2000) for word in (i, i)))
    page = Page(server)
    assert [(row[0], row[2].strip()) for row in page.rows[:4]] == [
        ("lost", "degraded"), ("wrong", "error above promise"), ("grown", "over capacity"),
        ("tight", "near capacity")]
    rows = {row[0]: " | ".join(row) for row in page.rows[4:]}
    assert re.search(r"0% of 99,999 \| .* promised 1% \| 75% of 4 \| 25% v2", rows["sound"])
    assert " / ".join(f"{count:,}" for count in client.stats("board")["heights"]) in rows["board"]


def test_names_stay_text_and_can_be_searched(server, client):
    marked_up = '<b>"x"</b>'
    for key in [marked_up, *ODD_KEYS]:
        client("BF.ADD", key, "x")
    page = Page(server)
    assert len({row[0] for row in page.rows}) == len(ODD_KEYS) + 1
    assert page.tags.isdisjoint({"b", "script", "img"}) and "://" not in server.get("/")
    found = Page(server, "/?a=1&key=%3Cb%3E%22x")
    assert [row[0] for row in found.rows] == [marked_up] and "b" not in found.tags
    for query in ["?", "?key", "?key=%", "?key=%zz%f", "?key=%22%3E%3Cb%3E"]:
        assert "b" not in Page(server, "/" + query).tags


def test_the_page_is_bounded(server, client):
    client.send(b"".join(encode("BF.ADD", i, "x") for i in range(10_000)))
    client.file.read(4 * 10_000)
    client("FILTER.BEGIN", 77, "WATERMARK", 1), client("BF.RESERVE", "large", 0.01, 99_999)
    page = Page(server)
    assert [row[0] for row in page.rows[:2]] == ["77", "large"]
    assert len(page.rows) == 501 and page.rows[-1][0] == "9,501 more, summed"
    assert [row[0] for row in Page(server, "/?key=9999").rows] == ["9999"]

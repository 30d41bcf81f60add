"""examples/user_service, on a real server and a real SQLite file."""

import json
import subprocess
import threading
import time
import urllib.error
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

import users as example
from harness import ROOT, fetch, free_ports, wait_until


@pytest.fixture
def open_users(tmp_path, server):
    """Each stands for a process of its own."""
    return lambda: example.Users(str(tmp_path / "users.sqlite"), server.port, lease_seconds=0.3)


def restart(start, server):
    return start("--dir", server.dir, "--port", server.port, "--metrics-port", 0, set_ports=False)


def before_each_reply(users, command, hook):
    """Runs hook() once Winnow has answered that command."""
    call = users._call

    def hooked(name, *arguments):
        reply = call(name, *arguments)
        if name == command:
            hook()
        return reply
    users._call = hooked


def test_unknown_names_stay_off_the_table_as_it_grows_and_shrinks(open_users):
    users = open_users()
    users.maintain()
    for i in range(950):
        users.put(f"u{i}", "old")
    users.put("u0", "new"), users.maintain()
    assert all(users.delete(f"u{i}") for i in range(500, 950)) and not users.delete("u500")
    assert (users.stats()["version"], users.stats()["items"]) == (3, 500)
    assert [users.get(f"u{i}") for i in range(5000)] == ["new"] + ["old"] * 499 + [None] * 4500
    # A lookup also goes to the table if its lease ends under it.
    assert 500 + users.stats()["false_positives"] <= users.source_lookups < 560


def test_a_writer_that_is_paused_across_the_begin_is_waited_for(open_users):
    writer, rebuilder = open_users(), open_users()
    rebuilder.maintain()
    has_added, has_begun = threading.Event(), threading.Event()
    before_each_reply(writer, "CF.ADD", lambda: (has_added.set(), has_begun.wait(60),
                                                 time.sleep(0.3)))
    before_each_reply(rebuilder, "FILTER.BEGIN", has_begun.set)
    with ThreadPoolExecutor() as pool:
        written = pool.submit(writer.put, "slow", "here")
        has_added.wait(60), rebuilder.rebuild(), written.result()
    assert rebuilder.stats()["version"] == 3 and rebuilder.get("slow") == "here"


def test_a_write_that_the_filter_missed_is_seen_by_a_reader_that_still_reaches_it(open_users):
    reader, writer = open_users(), open_users()
    reader.maintain()
    writer.winnow = redis.Redis("127.0.0.1", free_ports(1)[0])
    assert reader.get("u") is None and reader.source_lookups == 0
    writer.put("u", "here")
    assert reader.winnow.execute_command("FILTER.CHECK", "users", "u") == [0]
    assert reader.get("u") == "here"
    before_each_reply(reader, "FILTER.BEGIN", lambda: seen.append(reader.get("u")))
    seen = []
    reader.maintain()
    assert seen == ["here"] and reader.get("u") == "here" and reader.stats()["state"] == "complete"


def test_it_goes_on_while_winnow_is_down_and_resumes_its_rebuild(start, server, open_users,
                                                                 monkeypatch):
    monkeypatch.setattr(example, "PAGE_ROWS", 10)
    users, rebuilder = open_users(), open_users()
    for i in range(30):
        users.put(f"u{i}", "here")
    before_each_reply(rebuilder, "FILTER.BACKFILL", server.kill)
    with pytest.raises(redis.ConnectionError):
        rebuilder.maintain()
    assert users.get("u29") == "here" and users.get("nobody") is None
    restarted = restart(start, server)
    users.maintain()
    assert users.stats()["rebuild_watermark"] == 10
    monkeypatch.setattr(example, "TAKEOVER_SECONDS", 0)
    users.maintain()
    assert (users.stats()["version"], users.stats()["items"]) == (2, 30)

    restarted.kill()
    users.put("offline", "here")
    assert users.delete("u0") and users.get("offline") == "here"
    restart(start, server)
    assert users.get("offline") == "here"
    users.maintain()
    assert users.stats()["items"] == 30 and users.get("offline") == "here"


def test_the_service_answers_as_its_readme_says(server, tmp_path):
    [port] = free_ports(1)

    def ask(method, path, body=None):
        try:
            return fetch(f"http://127.0.0.1:{port}{path}", method=method, data=body).strip()
        except urllib.error.HTTPError as refusal:
            return refusal.code
        except urllib.error.URLError:
            return ""

    with subprocess.Popen(["timeout", "120", ROOT / "examples/user_service/service.py", "--port",
                           str(port), "--winnow-port", str(server.port)], cwd=tmp_path) as service:
        try:
            wait_until(lambda: '"complete"' in ask("GET", "/stats"))
            assert ask("PUT", "/users/u%201", b"likes filters") == "stored"
            assert ask("POST", "/rebuild") == "version 3"
            assert [ask("GET", "/users/u%201"), ask("GET", "/users/u2")] == ["likes filters", 404]
            assert json.loads(ask("GET", "/stats"))["filtered"] == 1
            assert [ask("DELETE", "/users/u%201") for _ in range(2)] == ["deleted", 404]
        finally:
            service.terminate()

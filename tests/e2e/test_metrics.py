import re

import pytest

from harness import ODD_KEYS, encode


def keyed(server, prefix="winnow_filter_"):
    return {name.removeprefix(prefix): value for name, value in server.metrics().items()
            if "key=" in name and name.startswith(prefix)}


def labels_of(server, series):
    return {name.split('"')[1] for name in keyed(server, series + "{")}


def test_a_filters_series_are_the_figures_of_stats_and_follow_it(server, client):
    for command in ["SET text v", "BF.MADD f a b", "BF.MEXISTS f a b c", "FILTER.REPORT f 1",
                    "FILTER.BEGIN f WATERMARK 8", "FILTER.BACKFILL f 2 WATERMARK 2 ITEMS a",
                    "RENAME f g"]:
        client(*command.split())
    stats, series = client.stats("g"), keyed(server)
    same = ["items", "capacity", "reserved_capacity", "fill_ratio", "reserved_fill_ratio",
            "layers", "memory_bytes",
            "target_error", "estimated_error", "measured_error", "queries", "filtered", "fallbacks",
            "false_positives", "version", "watermark", "rebuild_progress", "rebuild_watermark"]
    for figure in same:
        [name] = [x for x in series if re.fullmatch(figure + '(_ratio|_total)?{key="g"}', x)]
        assert series.pop(name) == pytest.approx(float(stats[figure])), figure
    for clock in ["rebuild_duration_seconds", "rebuild_idle_seconds"]:
        assert 0 <= series.pop(clock + '{key="g"}') < 60
    assert series == {'info{key="g",type="bloom",state="open"}': 1, 'degraded{key="g"}': 0,
                      'complete{key="g"}': 0, 'rebuilding{key="g"}': 1,
                      'rebuild_spoiled{key="g"}': 0, 'last_rebuild_duration_seconds{key="g"}': 0}
    client("DEL", "g")
    assert "key=" not in server.get()


def test_counters_go_on_across_a_commit_that_changes_the_type(server, client):
    client("BF.ADD", "f", "a"), client("BF.MEXISTS", "f", "a", "b"), client("FILTER.REPORT", "f", 1)
    before = {name: value for name, value in keyed(server).items() if "_total" in name}
    client("FILTER.COMMIT", "f", client("FILTER.BEGIN", "f", "WATERMARK", 0, "TYPE", "cuckoo"))
    assert sorted(before.values()) == [1, 1, 1, 2] and before.items() <= keyed(server).items()


def test_any_key_makes_a_short_label_of_its_own(server, client):
    for key in ODD_KEYS:
        client("BF.ADD", key, "x")
    assert len(keyed(server, "winnow_filter_fill")) == len(ODD_KEYS)
    assert "\nforged" not in server.get() and max(map(len, server.get().splitlines())) < 400


def test_the_large_and_the_unhealthy_keep_their_series_and_the_rest_are_summed(start):
    server = start("--metrics-max-instances", 6)
    client = server.client()
    client.send(b"".join(encode("BF.ADD", f"b{i}", "x") + encode("ZADD", f"z{i}", 1, "x")
                         for i in range(3000)))
    assert client.file.read(4 * 6000) == b":1\r\n" * 6000
    for size in range(1, 6):
        client("BF.RESERVE", f"large{size}", 0.01, size * 100_000)
    client("FILTER.DEGRADE", "b7"), client("BF.MADD", "b8", *range(95))
    assert labels_of(server, "winnow_filter_items") == {
        "large5", "large4", "large3", "large2", "b7", "b8", r"\\other"}
    for i in range(100):
        client("FILTER.DEGRADE", f"b{i}")
    assert {"large5", "large4", "large3"} < labels_of(server, "winnow_filter_items")
    metrics = server.metrics()
    assert sum(keyed(server, "winnow_filter_degraded").values()) == 100
    assert sum(keyed(server, "winnow_filter_items").values()) == 2999 + client("BF.CARD", "b8")
    assert metrics[r'winnow_ordered_items{key="\\other",type="zset"}'] == 3000
    assert metrics['winnow_instances{type="bloom"}'] == 3005
    assert metrics['winnow_instances_summed{type="bloom"}'] == 2999
    assert sum("key=" in name for name in metrics) < 200


def test_a_summed_counter_neither_falls_nor_jumps_when_its_members_change(start):
    server = start("--metrics-max-instances", 1)
    client = server.client()

    def summed_after(*commands):
        for command in commands:
            client(*command.split())
        return keyed(server)[r'queries_total{key="\\other",type="bloom"}']

    client("BF.RESERVE", "listed", 0.01, 9999), client("BF.MEXISTS", "listed", *range(1000))
    assert summed_after("BF.ADD a x", "BF.ADD b x", "BF.MEXISTS a x y z") == 3
    assert summed_after("DEL a") == 3
    assert summed_after("BF.RESERVE larger 0.01 99999", "BF.EXISTS b x") == 4
    assert summed_after("BF.EXISTS listed x") == 5


def test_commands_are_counted_and_timed_by_name_and_errors_by_code(server, client):
    client.send(encode("BF.ADD", "f", "x") * 50 + encode("GET", "f") + encode("NOSUCH")
                + encode("MULTI") + encode("PING") + encode("EXEC") + encode("CONFIG", "RESETSTAT"))
    assert [client.read() for _ in range(56)][-1] == b"OK"
    metrics = server.metrics()
    buckets = [value for name, value in metrics.items() if 'bucket{command="bf.add"' in name]
    assert buckets == sorted(buckets) and buckets[-1] == 50
    assert metrics['winnow_commands_total{command="bf.add"}'] == 50
    assert metrics['winnow_command_duration_seconds_sum{command="bf.add"}'] > 0
    assert metrics['winnow_commands_total{command="ping"}'] == 1
    assert {name: value for name, value in metrics.items() if "errors" in name and value} == {
        'winnow_errors_total{code="ERR"}': 1, 'winnow_errors_total{code="WRONGTYPE"}': 1}

"""What a promotion keeps, and what it gives up, in each kind of partition."""

import json

import pytest

from group import Group
from harness import encode, wait_until

LEASE = ["--repl-lease-ms", 600]


@pytest.fixture
def form(tmp_path):
    with Group(tmp_path) as group:
        def form_with_filter(replicas, *flags):
            members = group.form(replicas, *LEASE, *flags)
            add(members[0], "first")
            members[0]("FILTER.COMPLETE", "f")
            return group.network, *members

        yield form_with_filter


def add(member, item):
    wait_until(lambda: member("BF.ADD", "f", item) in (0, 1))


def promote(member):
    assert member("REPLICAOF", "NO", "ONE") == b"OK"
    assert member("ROLE")[0] == b"master"


def start_promotion(member):
    with member.server.client() as client:
        client("MULTI"), client("REPLICAOF", "NO", "ONE")
        assert client("EXEC") == [b"OK"]


def hides_nothing(member, item):
    return member("BF.EXISTS", "f", item) != 0 and member("FILTER.CHECK", "f", item) == [1]


def test_a_sole_replica_has_everything_even_after_its_own_crash(form):
    _, primary, replica = form(1)
    primary.server.kill()
    replica.restart()
    promote(replica)
    assert replica("FILTER.CHECK", "f", "first", "never") == [1, 0]
    assert replica("BF.ADD", "f", "second") == 1
    primary.start()
    assert hides_nothing(primary, "second")
    primary.follow(replica)
    assert replica.syncs() == (0, 1) and primary.state("f") == "complete"


def test_a_cut_off_primary_stops_answering_before_its_successor_takes_a_write(form):
    network, primary, replica = form(1, "--repl-lease-ms", 2000)
    network.partition([primary], [replica])
    client = replica.server.client()
    for words in ["MULTI", "SLAVEOF NO ONE", "CONFIG REWRITE", "CLIENT KILL TYPE normal"]:
        client(*words.split())
    assert client("EXEC")[0] == b"OK" and client.info("role") == "master"
    assert client("BF.ADD", "f", "second") == 1
    assert hides_nothing(primary, "second")
    assert primary("BF.ADD", "f", "third").startswith(b"-NOREPLICAS")
    assert replica.state("f") == "complete"


def test_a_write_that_no_replica_got_is_not_acknowledged_and_is_dropped_at_the_resync(form):
    network, primary, replica = form(1, "--repl-lease-ms", 2000)
    network.partition([primary], [replica])
    writer, popper = primary.server.client(), primary.server.client()
    popper.send(encode("BZPOPMIN", "z", 0))
    writer.send(encode("SET", "stray", 1))
    promote(replica)
    assert writer.read().endswith(b"may or may not take effect")
    add(replica, "second")
    network.cut(), network.heal()
    primary.follow(replica)
    assert popper.is_closed()
    # The claim that was held back may yet end a link.
    wait_until(lambda: primary("EXISTS", "stray") == 0 and primary.contents() == replica.contents())
    assert replica.syncs()[0] != 0 and replica.state("f") == "complete"


def test_a_replica_that_is_behind_fetches_the_rest_from_the_other(form):
    network, primary, behind, other = form(2)
    network.partition([behind], [primary])
    add(primary, "second")
    primary.server.kill()
    promote(behind)
    assert behind("FILTER.CHECK", "f", "second", "never") == [1, 0]
    other.follow(behind)
    assert behind.syncs() == (0, 1)


def test_a_replica_that_has_answered_a_claim_no_longer_helps_the_old_primary(form):
    network, primary, successor, other = form(2)
    network.partition([successor], [primary])
    promote(successor)
    add(successor, "second")
    assert successor.state("f") == "complete"
    assert hides_nothing(primary, "second") and hides_nothing(other, "second")
    other.restart()
    wait_until(lambda: primary("SET", "k", 1).startswith(b"-READONLY Another server"))


def test_a_replica_that_reaches_nobody_degrades_and_takes_no_write_while_the_rest_may(form):
    network, primary, alone, other = form(2)
    network.partition([alone], [primary, other])
    add(primary, "second")
    promote(alone)
    assert b"former primary may still be serving" in alone("BF.ADD", "f", "third")
    assert hides_nothing(alone, "second")
    network.heal()
    other.follow(alone)
    assert alone.state("f") == other.state("f") == "degraded"
    alone.restart()
    wait_until(lambda: alone("BF.EXISTS", "f", "second") == 1)
    assert primary("SET", "k", 1).startswith(b"-")


def test_the_operator_can_let_the_last_survivor_go_on(form):
    _, primary, survivor, other = form(2)
    primary.server.kill(), other.server.kill()
    promote(survivor)
    survivor("CONFIG", "SET", "min-replicas-to-write", 0)
    assert survivor("SET", "k", 1) == b"OK" and survivor.state("f") == "degraded"


def test_a_replica_that_has_lost_its_data_cannot_answer_for_it(form):
    network, primary, behind, emptied = form(2, "--durability", "none")
    network.partition([behind], [primary])
    add(primary, "second")
    primary.server.kill()
    emptied.restart()
    promote(behind)
    assert behind.state("f") == "degraded"


def test_an_asynchronous_promotion_degrades(form):
    _, primary, replica = form(1, "--repl-mode", "async")
    wait_until(lambda: replica.info()["slave_repl_offset"] == primary.info()["master_repl_offset"])
    primary.server.kill()
    promote(replica)
    assert replica.state("f") == "degraded" and replica("SET", "k", 1) == b"OK"


def test_a_switch_between_living_servers_needs_no_full_sync_and_keeps_a_rebuild_going(form):
    _, primary, successor, other = form(2)
    version = primary("FILTER.BEGIN", "f", "WATERMARK", 2, "TYPE", "cuckoo")
    primary("FILTER.BACKFILL", "f", version, "WATERMARK", 1, "ITEMS", "first")
    other.server.kill()
    promote(successor)
    assert primary("SET", "k", 1).startswith(b"-READONLY")
    other.start()
    primary.follow(successor), other.follow(successor)
    successor("FILTER.BACKFILL", "f", version, "WATERMARK", 2, "ITEMS", "second")
    assert successor("FILTER.COMMIT", "f", version) == b"OK"
    assert other("FILTER.CHECK", "f", "first", "second", "never") == [1, 1, 0]
    assert successor.syncs() == (0, 2)


def test_a_superseded_primary_takes_over_again_with_its_successors_writes(form):
    _, primary, successor = form(1)
    promote(successor)
    add(successor, "second")
    promote(primary)
    assert primary("FILTER.CHECK", "f", "second", "never") == [1, 0]


def test_discarding_a_successors_writes_degrades(form):
    _, primary, successor = form(1)
    promote(successor)
    successor.follow(primary)
    assert primary.state("f") == "complete"
    promote(successor)
    add(successor, "second")
    successor.follow(primary)
    assert primary.state("f") == successor.state("f") == "degraded"


def test_a_newcomer_does_not_count_while_the_only_other_may_not_know_of_it(tmp_path):
    with Group(tmp_path) as group:
        primary, away = group.form(1, *LEASE)
        add(primary, "first")
        group.network.partition([away], [primary])
        newcomer = group.add(follows=primary)
        wait_until(lambda: b"A new replica is ready" in primary("SET", "k", 1))
        primary.restart()
        wait_until(lambda: b"A new replica is ready" in primary("SET", "k", 1))
        assert newcomer("BF.EXISTS", "f", "first").startswith(b"-MASTERDOWN")
        wait_until(lambda: primary("REPLICATION", "FORGET", "127.0.0.1", away.public) == 1)
        newcomer.await_lease()
        add(primary, "second")


def test_a_replica_that_moves_to_another_address_keeps_its_place(tmp_path):
    with Group(tmp_path) as group:
        primary, replica = group.form(1, *LEASE)
        replica.server.kill()
        replica.start("--replica-announce-port", replica.ports[0])
        replica.await_lease()
        assert [x for x in primary.server.metrics() if x.startswith("winnow_replica_in_sync")] == [
            f'winnow_replica_in_sync{{replica="127.0.0.1:{replica.ports[0]}"}}']


def test_the_first_replica_fails_no_write(tmp_path):
    with Group(tmp_path) as group:
        primary = group.add()
        writer = primary.server.client()
        replica = group.add(follows=primary)
        while replica.info()["serves_reads"] == "0":
            writer.send(encode("SET", "k", 1) * 100)
            assert [writer.read() for _ in range(100)] == [b"OK"] * 100


def test_promotions_that_are_called_off_leave_the_primary_serving(form):
    _, primary, *replicas = form(2, "--repl-lease-ms", 2000)
    primary.pause()
    for replica in replicas:
        start_promotion(replica)
        [other] = set(replicas) - {replica}
        wait_until(lambda: "is taking over" in other.server.log())
        replica("REPLICAOF", "127.0.0.1", primary.public)
    primary.resume()
    for replica in replicas:
        replica.await_lease()
    add(primary, "second")


def test_of_two_promotions_at_once_one_wins(form):
    _, primary, *replicas = form(2)
    primary.pause()
    for replica in replicas:
        start_promotion(replica)
    wait_until(lambda: all(x.info()["master_failover_state"] == "no-failover" for x in replicas))
    assert sorted(x.info()["serves_writes"] for x in replicas) == ["0", "1"]


def test_a_primary_that_was_given_a_wrong_address_goes_on_unharmed(form):
    _, primary, replica = form(1)
    primary("REPLICAOF", "127.0.0.1", 1)
    promote(primary)
    replica.await_lease()
    assert replica("FILTER.CHECK", "f", "first", "never") == [1, 0]


def test_a_doubt_outlasts_a_crash_within_the_promotion(form):
    _, primary, replica = form(1)
    primary.server.kill(), replica.server.kill()
    path = replica.server.dir / "role"
    path.write_text(json.dumps({**json.loads(path.read_text()), "is_taking_over": True,
                                "doubt": "of the first attempt"}))
    replica.start()
    assert replica.state("f") == "degraded"


def test_the_former_primary_is_known_by_any_name(form):
    _, primary, survivor, other = form(2)
    survivor("REPLICAOF", "localhost", primary.public)
    survivor.await_lease()
    primary.server.kill(), other.server.kill()
    promote(survivor)
    primary.start()
    primary.follow(survivor)


def test_a_replica_that_was_replaced_while_away_degrades_when_it_learns_so(tmp_path):
    with Group(tmp_path) as group:
        primary, replaced = group.form(1, *LEASE, relays=False)
        add(primary, "first")
        replaced.server.kill()
        newcomer = group.add(follows=primary)
        newcomer.await_lease()
        add(primary, "second")
        add(primary, "third")
        primary.server.kill()
        replaced.start()
        assert replaced.info()["slave_priority"] == "0"
        promote(replaced)
        newcomer.follow(replaced)
        assert replaced.state("f") == "degraded"

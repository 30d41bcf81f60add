import signal
import socket
import threading
import time

import pytest

from harness import encode, wait_until

MIB = 1 << 20


def test_malformed_input_closes_only_its_connection(server, client):
    bad = server.client()
    bad.send(b"SET a 1\r\n*1\r\n$x\r\nSET a 2\r\n")
    assert [bad.read(), bad.read()] == [b"OK", b"-ERR Protocol error: invalid bulk length"]
    assert bad.is_closed()
    assert client("GET", "a") == b"1"


def test_an_argument_over_the_limit_gets_its_error_while_it_is_still_being_sent(start):
    client = start("--proto-max-bulk-len", "1mb").client()
    assert b"proto-max-bulk-len is 1048576" in client("SET", "a", b"x" * 20 * MIB)
    assert client.is_closed()


@pytest.mark.parametrize("limit", ["client-query-buffer-limit", "maxmemory-clients"])
def test_a_request_over_a_buffer_limit_is_refused_by_name(start, limit):
    server = start(f"--{limit}", "2mb")
    client = server.client()
    assert limit.encode() in client("MSET", *[b"x" * 1000] * 6000)
    assert client.is_closed()
    assert server.client()("DBSIZE") == 0


def test_declared_lengths_allocate_nothing(server, client):
    liars = [server.client() for _ in range(50)]
    for liar in liars:
        liar.send(b"PING\r\n*8000000\r\n$500000000\r\nabc")
        assert liar.read() == b"PONG"
    assert int(client.info("mem_clients_normal")) < MIB


def test_a_request_may_come_a_byte_at_a_time(client):
    client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for byte in encode("ECHO", "a\r\nb") + b"PING\r\n":
        client.send(bytes([byte]))
        time.sleep(0.001)
    assert [client.read(), client.read()] == [b"a\r\nb", b"PONG"]


def test_a_long_pipeline_written_before_any_read_completes(client):
    value = b"x" * 1000
    client.send(encode("ECHO", value) * 60000 + b"INCR n\r\n")
    client.socket.shutdown(socket.SHUT_WR)
    assert all(client.read() == value for _ in range(60000))
    assert client.read() == 1
    assert client.is_closed()


def test_an_idle_client_keeps_no_large_buffer(server, client):
    client.send(encode("ECHO", b"x" * 1000) * 30000)
    assert all(len(client.read()) == 1000 for _ in range(30000))
    observer = server.client()
    wait_until(lambda: int(observer.info("mem_clients_normal")) < MIB, 5)


def test_a_client_held_back_by_the_shared_budget_goes_on_when_it_frees(start):
    server = start("--maxmemory-clients", "64mb")
    hog, client = server.client(), server.client()
    hog("MULTI")
    while hog("SET", "k", b"x" * 50000) == b"QUEUED":
        pass
    threading.Timer(0.5, hog, ["DISCARD"]).start()
    client.socket.settimeout(20)
    client.send(encode("ECHO", b"x" * 1000) * 30000)
    assert all(len(client.read()) == 1000 for _ in range(30000))


def test_a_client_that_stops_reading_is_paused_and_then_goes_on(server, client):
    client("SET", "big", b"x" * MIB)
    slow = server.client()
    slow.send(b"GET big\r\nINCR done\r\n" * 300)
    wait_until(lambda: client("EXISTS", "done"))
    time.sleep(0.3)
    assert int(client("GET", "done")) < 50
    assert int(client.info("mem_clients_normal")) < 8 * MIB
    assert [(len(slow.read()), slow.read()) for _ in range(300)][-1] == (MIB, 300)


def test_a_client_that_reads_slower_than_it_writes_is_held_back_and_not_closed(start):
    client = start("--client-query-buffer-limit", "1mb").client()
    value = b"x" * 1000
    writer = threading.Thread(target=client.send, args=[encode("ECHO", value) * 40000])
    writer.start()
    time.sleep(0.5)
    assert all(client.read() == value for _ in range(40000))
    writer.join()


def test_a_client_that_only_writes_is_closed_once_both_buffers_stay_full(start):
    server = start("--client-query-buffer-limit", "1mb", "--client-stall-timeout", 1)
    with pytest.raises(ConnectionError):
        server.client().send(encode("ECHO", b"x" * 1000) * 100000)
    assert "reads no replies and has reached client-query-buffer-limit" in server.log()


def test_a_client_without_the_password_cannot_fill_the_buffers(start):
    server = start("--requirepass", "secret")
    client, stranger = server.client(), server.client()
    client("AUTH", "secret")
    stranger.socket.settimeout(2)
    with pytest.raises(TimeoutError):
        stranger.send(b"PING\r\n" * 10_000_000)
    assert int(client.info("mem_clients_normal")) < 2 * MIB


def test_long_requests_keep_their_place_in_a_pipeline(client):
    big = bytes(range(256)) * 40000
    client.send(encode("SET", "k", big) + b"STRLEN k\r\nGET k\r\n"
                + encode("BF.MADD", "f", *range(100000)) + b"BF.EXISTS f 99999\r\nRENAME k j\r\n")
    assert [client.read(), client.read(), client.read() == big] == [b"OK", len(big), True]
    assert [len(client.read()), client.read(), client.read()] == [100000, 1, b"OK"]


def test_too_many_clients_are_told_so(start):
    server = start("--maxclients", 2)
    first, second = server.client(), server.client()
    assert first("PING") == second("PING") == b"PONG"
    assert server.client().read() == b"-ERR max number of clients reached"
    second.close()
    wait_until(lambda: first.info("connected_clients") == "1")
    assert server.client()("PING") == b"PONG"


@pytest.mark.release_only  # UBSan needs a descriptor of its own.
def test_running_out_of_descriptors_does_not_stop_the_server(start):
    server = start("--threads", 2, prefix=["prlimit", "--nofile=40"])
    # They all arrive before the server has served anyone.
    server.process.send_signal(signal.SIGSTOP)
    clients = [server.client() for _ in range(60)]
    server.process.send_signal(signal.SIGCONT)
    wait_until(lambda: "Too many open files" in server.log())
    assert clients[0]("PING") == b"PONG"
    for client in clients[:50]:
        client.close()
    assert clients[-1]("PING") == b"PONG"


def test_client_kill_closes_others_and_spares_the_caller(server, client):
    victims = [server.client() for _ in range(3)]
    ids = [victim("CLIENT", "ID") for victim in victims]
    victims[0]("CLIENT", "SETNAME", "first")
    assert b" name=first " in client("CLIENT", "LIST", "ID", ids[0])
    assert client("CLIENT", "KILL", "ID", ids[0]) == 1
    assert client("CLIENT", "KILL", "127.0.0.1:%d" % victims[1].socket.getsockname()[1]) == b"OK"
    assert client("CLIENT", "KILL", "TYPE", "normal") == 1
    assert all(victim.is_closed() for victim in victims)
    assert client("QUIT") == b"OK" and client.is_closed()


def test_expired_keys_are_removed_unasked(client):
    client.send(b"".join(encode("SET", i, "v", "PX", 50) for i in range(20000)))
    assert all(client.read() == b"OK" for _ in range(20000))
    wait_until(lambda: client("DBSIZE") == 0)
    assert client.info("expired_keys") == "20000"
    wait_until(lambda: client.info("used_memory") == "0")

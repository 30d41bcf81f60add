"""SUBSCRIBE, UNSUBSCRIBE and PUBLISH."""

from concurrent.futures import ThreadPoolExecutor

import redis

from harness import encode, wait_until


def subscriber(server, *channels, protocol=2):
    listener = server.client()
    listener("HELLO", protocol)
    listener.send(encode("SUBSCRIBE", *channels))
    assert [listener.read()[0] for _ in channels] == [b"subscribe"] * len(channels)
    return listener


def test_a_resp2_subscriber_only_listens(server, client):
    listener = subscriber(server, "a", b"\r\n\xff", "a")
    assert [client("PUBLISH", name, "x\r\n") for name in ["a", "b", b"\r\n\xff"]] == [1, 0, 1]
    assert listener.read() == [b"message", b"a", b"x\r\n"]
    assert listener.read() == [b"message", b"\r\n\xff", b"x\r\n"]
    assert listener("GET", "k") == (
        b"-ERR Can't execute 'get': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET "
        b"are allowed in this context")
    assert listener("PING") == [b"pong", b""] and listener("PING", "x") == [b"pong", b"x"]
    assert listener("UNSUBSCRIBE", "b") == [b"unsubscribe", b"b", 2]
    assert listener("UNSUBSCRIBE", "a") == [b"unsubscribe", b"a", 1]
    assert listener("UNSUBSCRIBE") == [b"unsubscribe", b"\r\n\xff", 0]
    assert listener("UNSUBSCRIBE") == [b"unsubscribe", None, 0]
    assert listener("PING") == b"PONG" and client("PUBLISH", "a", "x") == 0


def test_a_resp3_subscriber_gets_pushes_between_replies(server, client):
    listener = subscriber(server, "a", protocol=3)
    assert listener("PING") == b"PONG" and listener("SET", "k", "v") == b"OK"
    pushed = [">", [["$", b"message"], ["$", b"a"], ["$", b"x"]]]
    listener.send(encode("BZPOPMIN", "z", 0))
    wait_until(lambda: client.info("blocked_clients") == "1")
    assert client("PUBLISH", "a", "x") == 1 and listener.read_typed() == pushed
    client("ZADD", "z", 1, "m")
    assert listener.read() == [b"z", b"m", b"1"]
    request = encode("GET", "k")
    listener.send(request[:-4])
    assert client("PUBLISH", "a", "x") == 1 and listener.read_typed() == pushed
    listener.send(request[-4:])
    assert listener.read() == b"v"
    listener.send(encode("PUBLISH", "a", "x") + encode("RESET"))
    assert [listener.read_typed() for _ in range(3)] == [[":", 1], pushed, ["+", b"RESET"]]
    assert client("PUBLISH", "a", "x") == 0


def test_a_client_that_has_quit_gets_nothing(server, client):
    listener = subscriber(server, "c")
    assert listener("QUIT") == b"OK" and listener.is_closed()
    assert client("PUBLISH", "c", "x") == 0


def test_a_backlog_does_not_hold_up_the_subscribers_commands(server, client):
    listener, text = subscriber(server, "c"), b"x" * 2**16
    published = sum(client("PUBLISH", "c", text) for _ in range(300))
    listener.send(encode("UNSUBSCRIBE"))
    received = 0
    for message in iter(listener.read, [b"unsubscribe", b"c", 0]):
        received += 1
        assert message[2] == text and received < 1000
        published += client("PUBLISH", "c", text)
    assert received == published


def test_subscribers_share_a_long_message(start):
    server = start("--maxmemory-clients", "64mb", "--client-reply-pause", "64kb")
    listeners, text = [subscriber(server, "c") for _ in range(30)], b"x" * 2**22
    assert server.client()("PUBLISH", "c", text) == 30
    assert all(listener.read()[2] == text for listener in listeners)


def test_subscribers_are_listed_and_killed_by_their_type(server, client):
    listener, other = subscriber(server, "a", "b"), server.client()
    other("PING")
    [line] = client("CLIENT", "LIST", "TYPE", "pubsub").splitlines()
    assert b" flags=P " in line and b" sub=2 " in line
    assert client("CLIENT", "KILL", "TYPE", "normal") == 1 and other.is_closed()
    assert client("PUBLISH", "a", "x") == 1 and listener.read()[2] == b"x"
    assert client("CLIENT", "KILL", "TYPE", "pubsub") == 1 and listener.is_closed()
    assert client("PUBLISH", "a", "x") == 0


def test_each_publishers_messages_come_in_order_and_none_after_the_end(server):
    listener, count = subscriber(server, "c"), 3000

    def publish(name):
        publisher = server.client()
        return sum(publisher("PUBLISH", "c", f"{name}{i}") for i in range(count))

    with ThreadPoolExecutor() as pool:
        counts = pool.map(publish, "ab")
        messages = [listener.read() for _ in range(count // 3)]
        listener.send(encode("UNSUBSCRIBE") + encode("PING"))
        messages += iter(listener.read, [b"unsubscribe", b"c", 0])
        for name, received in zip([b"a", b"b"], counts):
            assert [text for _, _, text in messages if text.startswith(name)] == [
                b"%b%d" % (name, i) for i in range(received)]
    assert listener.read() == b"PONG" and listener("PING") == b"PONG"


def test_a_subscriber_that_does_not_read_is_closed_and_its_memory_freed(server, client):
    stuck, reader, text = subscriber(server, "c"), subscriber(server, "c"), b"x" * 2**20
    counts = []
    for _ in range(80):
        counts.append(client("PUBLISH", "c", text))
        assert reader.read()[2] == text
    assert counts[:31] == [2] * 31 and counts[-1] == 1
    assert "unread messages are over 32 MiB" in server.log()
    wait_until(lambda: int(client.info("mem_clients_normal")) < 8 * 2**20)
    stuck.close()


def test_subscriptions_count_against_the_clients_memory(start):
    server = start("--maxmemory-clients", "16mb")
    listener = server.client()
    replies = (listener("SUBSCRIBE", b"%10000d" % i) for i in range(2000))
    refusal = next(reply for reply in replies if reply[0] != b"subscribe")
    assert refusal.startswith(b"-OOM") and b"maxmemory-clients" in refusal
    assert b"no room for the message" in server.client()("PUBLISH", b"%10000d" % 0, "x" * 50_000)
    assert listener("RESET") == b"RESET" and int(listener.info("mem_clients_normal")) < 2**20


def test_a_transaction_may_publish_but_not_subscribe(server, client):
    listener = subscriber(server, "c")
    client("MULTI"), client("PUBLISH", "c", "x")
    assert client("EXEC") == [1] and listener.read()[2] == b"x"
    client("MULTI")
    assert b"not allowed inside a transaction" in client("SUBSCRIBE", "c")


def test_redis_py_listens(server):
    library = redis.Redis(port=server.port, host="127.0.0.1")
    with library.pubsub() as channel:
        channel.subscribe("c")
        assert channel.get_message(timeout=60)["type"] == "subscribe"
        assert library.publish("c", "news") == 1
        assert channel.get_message(timeout=60)["data"] == b"news"

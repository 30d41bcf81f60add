import ssl
import subprocess

import pytest
import redis

from harness import Client, cli, encode, free_ports, wait_until


@pytest.fixture
def start_tls(start, pems):
    def start_server(*flags):
        [port] = free_ports(1)
        server = start("--tls-port", port, "--tls-cert-file", pems / "server.crt", "--tls-key-file",
                       pems / "server.key", *flags)
        server.tls_port = port
        return server
    return start_server


def connect(server, pems):
    client = Client(("127.0.0.1", server.tls_port))
    client.file.close()
    context = ssl.create_default_context(cafile=pems / "server.crt")
    client.socket = context.wrap_socket(client.socket, server_hostname="localhost")
    client.file = client.socket.makefile("rb")
    return client


def test_stock_clients_and_ours_connect_and_check_the_name(start_tls, pems):
    server = start_tls()
    trust = ["--cacert", pems / "server.crt"]
    assert redis.Redis("localhost", server.tls_port, ssl=True, ssl_ca_certs=trust[1]).set("k", "v")
    assert subprocess.check_output(["redis-cli", "--tls", *trust, "-p", str(server.tls_port),
                                    "GET", "k"]) == b"v\n"
    url = f"rediss://localhost:{server.tls_port}"
    many = b"".join(b"%d\n" % i for i in range(200_000))
    cli(server, "-u", url, *trust, "load", "f", "-", input=many)
    assert cli(server, "-u", url, *trust, "check", "f", "-", input=many).stdout == many
    assert b"not trusted" in cli(server, "-u", url, "PING", status=1).stderr
    by_address = f"rediss://127.0.0.1:{server.tls_port}"
    assert b"mismatch" in cli(server, "-u", by_address, *trust, "PING", status=1).stderr
    cli(server, "-u", by_address, "--insecure", "PING")
    cli(server, "-u", f"redis://localhost:{server.tls_port}", "PING", status=1)


def test_a_whole_pipeline_before_any_read_and_large_values(start_tls, pems):
    server = start_tls()
    client = connect(server, pems)
    value = bytes(range(256)) * 40_000
    client.send(encode("SET", "k", value) + encode("GET", "k") * 3 + encode("INCR", "n") * 100_000
                + encode("QUIT"))
    assert [client.read() for _ in range(4)] == [b"OK", value, value, value]
    assert [client.read() for _ in range(100_001)][-2:] == [100_000, b"OK"] and client.is_closed()


def test_an_idle_client_gives_its_buffers_back_and_a_waiter_is_served_or_dropped(start_tls, pems):
    server = start_tls()
    plain, waiter, leaver = server.client(), connect(server, pems), connect(server, pems)
    waiter.send(encode("SET", "k", b"x" * 5_000_000) + encode("GET", "k") + encode("PING") * 99_999)
    assert [waiter.read() for _ in range(100_001)][-1] == b"PONG"
    wait_until(lambda: int(plain.info("mem_clients_normal")) < 1_000_000)
    for client in [leaver, waiter]:
        client.send(encode("BZPOPMIN", "z", 0))
    wait_until(lambda: plain.info("blocked_clients") == "2")
    leaver.close()
    wait_until(lambda: plain.info("connected_clients") == "2")
    plain("ZADD", "z", 1, "a")
    assert waiter.read() == [b"z", b"a", b"1"]


def test_with_an_authority_each_client_needs_its_certificate(start_tls, pems):
    server = start_tls("--tls-ca-cert-file", pems / "client.crt")
    words = ["-u", f"rediss://localhost:{server.tls_port}", "--cacert", pems / "server.crt"]
    cli(server, *words, "PING", status=1)
    for name, status in [("server", 1), ("client", 0)]:
        cli(server, *words, "--cert", pems / f"{name}.crt", "--key", pems / f"{name}.key", "PING",
            status=status)


@pytest.mark.parametrize("flag, file, cause", [
    ("--tls-key-file", "client.key", "tls-key-file"), ("--tls-cert-file", "none", "No such file"),
    ("--tls-cert-file", "server.key", "tls-cert-file: OpenSSL refuses")])
def test_a_wrong_file_stops_the_start(start_tls, pems, flag, file, cause):
    server = start_tls(flag, pems / file)
    assert server.process.wait(60) == 1 and cause in server.log()


def test_replicas_link_and_take_over_with_tls_and_a_password(start_tls, pems):
    flags = ["--tls-replication", "yes", "--tls-ca-cert-file", pems / "server.crt",
             "--replica-announce-ip", "localhost", "--requirepass"]
    primary = start_tls(*flags, "secret")
    writer = primary.client()
    writer("AUTH", "secret"), writer("SET", "k", b"v" * 3_000_000)
    replica = start_tls(*flags, "other", "--replicaof", f"127.0.0.1:{primary.tls_port}")
    reader = replica.client()
    reader("AUTH", "other")
    wait_until(lambda: b"certificate is not trusted" in reader("GET", "k"))
    reader("REPLICAOF", "localhost", primary.tls_port)
    wait_until(lambda: b"WRONGPASS" in reader("GET", "k"))
    reader("CONFIG", "SET", "masterauth", "secret")
    wait_until(lambda: reader("STRLEN", "k") == 3_000_000)
    assert writer.info("slave0").startswith(f"ip=localhost,port={replica.tls_port},")
    assert writer("SET", "k", "w") == b"OK" and reader("GET", "k") == b"w"
    assert reader("REPLICAOF", "NO", "ONE") == b"OK"
    assert writer("SET", "k", "x").startswith(b"-READONLY")
    assert "secret" not in replica.log() + primary.log()

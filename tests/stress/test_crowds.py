import resource
import time

import pytest

from harness import encode, wait_until

MIB = 1 << 20
CROWD = 10_000


@pytest.mark.release_only
def test_ten_thousand_clients_that_idle_stall_and_break_off_hold_nobody_up(start):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # The server must raise a usual limit by itself.
    server = start("--threads", 2, "--maxmemory-clients", "128mb",
                   prefix=["prlimit", "--nofile=1024:"])
    control = server.client()
    control("SET", "big", b"x" * 50_000)
    files, idle_bytes = server.open_files(), server.resident_bytes()
    crowd = [server.client() for _ in range(CROWD - 1)]
    for number, client in enumerate(crowd):
        client.send(encode("BF.ADD", "f", number))
    assert {client.read() for client in crowd} <= {0, 1}
    assert server.client().read() == b"-ERR max number of clients reached"
    assert server.resident_bytes() - idle_bytes < 10_000 * CROWD

    deaf, halted, working = crowd[:300], crowd[300:5000], crowd[5000:]
    request = encode("SET", "half", b"y" * 3000)
    for client in deaf:
        client.send(b"GET big\r\n" * 1000)
    for number, client in enumerate(halted):
        client.send(request[:1 + number % (len(request) - 1)])
    for number, client in enumerate(working):
        started = time.monotonic()
        assert client("BF.EXISTS", "f", number) == 1
        assert time.monotonic() - started < 5
    assert server.resident_bytes() - idle_bytes < 10_000 * CROWD + 128 * MIB
    assert control("EXISTS", "half") == 0

    halted[0].send(request[1:])
    assert halted[0].read() == b"OK"
    for client in crowd:
        client.close()
    wait_until(lambda: server.open_files() <= files)
    assert int(control.info("mem_clients_normal")) < MIB

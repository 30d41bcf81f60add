from signal import SIGKILL

import pytest

from harness import Server


@pytest.fixture
def start(tmp_path):
    """Starts servers. Each that got ready and was not killed must stop cleanly in the end."""
    servers = []

    def start_server(*flags, **options):
        servers.append(Server(tmp_path / f"server-{len(servers)}.log", *flags, **options))
        return servers[-1]

    yield start_server
    for running in servers:
        if "Ready to accept" in running.log() and running.process.returncode != -SIGKILL:
            running.stop()


@pytest.fixture
def server(start):
    return start("--threads", 2)


@pytest.fixture
def client(server):
    return server.client()

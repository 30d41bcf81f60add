import shutil
import subprocess
from signal import SIGKILL

import pytest

from harness import ROOT, Server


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


@pytest.fixture(scope="session")
def node_clients(tmp_path_factory):
    folder = shutil.copytree(ROOT / "tests/clients/node", tmp_path_factory.mktemp("npm") / "node")
    subprocess.run(["npm", "install", "--no-audit", "--no-fund", "--ignore-scripts"], cwd=folder,
                   check=True, timeout=300)
    return folder


@pytest.fixture(scope="session")
def pems(tmp_path_factory):
    """Two certificates for localhost, each signed by its own key."""
    folder = tmp_path_factory.mktemp("pems")
    for name in ["server", "client"]:
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-nodes", "-subj", f"/CN={name}", "-addext",
                        "subjectAltName=DNS:localhost", "-keyout", f"{name}.key", "-out",
                        f"{name}.crt"], cwd=folder, check=True, capture_output=True)
    return folder

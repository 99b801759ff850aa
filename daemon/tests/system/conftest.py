"""Tests of the built binary that need root, Python or servers. `.ci/run` runs them.

Those with `cluster` or `sharded` in their names need a binary with the feature `cluster`.
"""

import os
import sys
import tempfile

import pytest
from harness import (
    LIMITS,
    WORKSPACE,
    AttestedDaemon,
    Daemon,
    Sample,
    ShardedDaemon,
    Sottovec,
)
from wire import Wire

sys.path.append(str(WORKSPACE / "deploy"))

from testbed.cluster import Cluster
from testbed.servers import Etcd, SeaweedFs

# Some tests run cargo, which has to find these in the real home folder.
os.environ.setdefault("CARGO_HOME", os.path.expanduser("~/.cargo"))
os.environ.setdefault("RUSTUP_HOME", os.path.expanduser("~/.rustup"))

# The clients read these as they are imported, which the test modules do later.
CLIENTS_HOME = tempfile.TemporaryDirectory()
os.environ |= {
    "MEM0_TELEMETRY": "False",
    "ANONYMIZED_TELEMETRY": "False",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "HOME": CLIENTS_HOME.name,
    "MEM0_DIR": CLIENTS_HOME.name,
    "XDG_CACHE_HOME": CLIENTS_HOME.name,
    "NO_PROXY": "*",
    "no_proxy": "*",
}


def pytest_configure(config):
    # The clients cannot know that their plain HTTP ends on loopback.
    config.addinivalue_line(
        "filterwarnings", "ignore:.* used with an insecure connection"
    )


def pytest_unconfigure():
    CLIENTS_HOME.cleanup()


@pytest.fixture(autouse=True)
def wire(monkeypatch):
    """Fails a test in which any exchange broke the OpenAPI file."""
    wire = Wire(monkeypatch)
    yield wire
    assert not wire.faults, "\n".join(wire.faults[:5])


@pytest.fixture
def sottovec(tmp_path):
    return Sottovec(tmp_path / "home")


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("servers")
    with Etcd(folder) as etcd, SeaweedFs(folder) as store:
        yield etcd, store


@pytest.fixture
def cluster(tmp_path, servers):
    with Cluster(tmp_path / "cluster", *servers) as cluster:
        yield cluster


@pytest.fixture(params=[*LIMITS, "attested", "sharded"])
def daemon(request, sottovec, tmp_path):
    """Runs a test with default limits, across merges and ORAMs, and so through a proxy."""
    if request.param == "attested":
        daemon = AttestedDaemon(sottovec, tmp_path, *LIMITS["oram"])
    elif request.param == "sharded":
        cluster = request.getfixturevalue("cluster")
        cluster.node_flags = LIMITS["oram"]
        daemon = ShardedDaemon(sottovec, cluster)
    else:
        daemon = Daemon(sottovec, *LIMITS[request.param])
    with daemon:
        yield daemon


@pytest.fixture(scope="session")
def sample():
    return Sample()

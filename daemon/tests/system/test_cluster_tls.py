"""A node reaches etcd and the store over TLS, as it does in production."""

import ssl

import pytest
import trustme
from notes import count, fill
from testbed.cluster import Cluster
from testbed.relay import StoreRelay
from testbed.servers import Etcd, free_port, wait_until

IDENTITY = "--etcd-cert", "node.pem", "--etcd-key", "node.pem"


@pytest.fixture
def secured(tmp_path, servers):
    """A cluster whose etcd takes TLS, and the URL at which its store does."""
    authority, store = trustme.CA(), servers[1]
    server, node = authority.issue_cert("127.0.0.1"), authority.issue_cert("node")
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "stranger.pem")
    server.private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    node.private_key_and_cert_chain_pem.write_to_path(tmp_path / "node.pem")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.configure_cert(tls)
    with (
        Etcd(tmp_path, tls=True) as etcd,
        StoreRelay(store, tls) as relay,
        Cluster(tmp_path, etcd, store) as cluster,
    ):
        yield cluster, relay.url


def test_a_node_serves_over_tls_and_passes_over_a_dead_member_of_etcd(secured):
    cluster, store_url = secured
    node = cluster.node(
        *("--etcd-ca", "authority.pem", *IDENTITY),
        etcd=f"https://127.0.0.1:{free_port()},{cluster.etcd.secure_url}",
        AWS_ENDPOINT_URL=store_url,
        SSL_CERT_FILE="authority.pem",
    )
    cluster.add_node(node)
    proxy = cluster.launch(0, 2)
    fill(proxy)
    assert count(proxy).result == {"count": 100}


def test_a_node_says_that_it_does_not_trust_a_certificate(secured):
    cluster, store_url = secured
    node = cluster.node(AWS_ENDPOINT_URL=store_url, SSL_CERT_FILE="stranger.pem")
    with pytest.raises(RuntimeError, match="exited with status 1"):
        node.start()
    assert "certificate" in node.log()

    flags = "--etcd-ca", "stranger.pem", *IDENTITY
    node = cluster.add_node(cluster.node(*flags, etcd=cluster.etcd.secure_url))
    wait_until("it warns", lambda: "invalid peer certificate" in node.log(), 20)

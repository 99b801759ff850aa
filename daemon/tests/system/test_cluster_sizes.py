"""What the host sees of each shard's traffic, and of the store's, follows from public facts."""

import socket
import struct
import threading
from contextlib import ExitStack, suppress

import pytest
from testbed.cluster import Cluster
from testbed.relay import StoreRelay
from testbed.servers import free_port

SHARDS = 3
NOTES = "/collections/notes"
STORED = range(300)


class Tap:
    """Before a node. It notes the length of each TLS record before it passes that on."""

    def __init__(self, address):
        self.records, self.port = [], int(address.rpartition(":")[2])
        self.listener = socket.create_server(("127.0.0.1", free_port()))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                near, _ = self.listener.accept()
                far = socket.create_connection(("127.0.0.1", self.port))
                for way in ("to", near, far), ("from", far, near):
                    threading.Thread(target=self.forward, args=way, daemon=True).start()

    def forward(self, way, source, sink):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError, struct.error), source.makefile("rb") as reader:
            while True:
                header = reader.read(5)
                (length,) = struct.unpack("!3xH", header)
                content = reader.read(length)
                self.records.append((way, length))
                sink.sendall(header + content)


class Host:
    def __init__(self, proxy, taps, relay):
        self.proxy, self.taps, self.relay = proxy, taps, relay

    def look(self, method, path, body):
        for seen in self.relay.exchanges, *(tap.records for tap in self.taps):
            seen.clear()
        status = self.proxy.request(method, NOTES + path, body).status
        # Deletes and probes come in the background.
        seen = (each for each in self.relay.exchanges if "/shards/" in each.path)
        stored = [(e.path.split("/")[4], e.method, e.sent_bytes) for e in seen]
        return status, ([list(tap.records) for tap in self.taps], sorted(stored))

    def view(self, method, path, body, status=200):
        """Of one request alone: the proxy also asks for the map now and then, and logs grow."""
        looks = [self.look(method, path, body) for _ in range(4)]
        assert {found for found, _ in looks} == {status}
        nodes, stored = zip(*(view for _, view in looks), strict=True)
        nodes = min(nodes, key=lambda records: sum(map(len, records)))
        assert all(nodes), "every shard is asked"
        return nodes, min(stored, key=len)


def upsert(ids, component=0.5, payload=lambda _: {}):
    points = [
        {"id": id, "vector": [component] * 24, "payload": payload(id)} for id in ids
    ]
    return "PUT", "/points", {"points": points}


@pytest.fixture(scope="module")
def host(tmp_path_factory, servers):
    with ExitStack() as running:
        cluster = running.enter_context(
            Cluster(tmp_path_factory.mktemp("sizes"), *servers)
        )
        relay, taps = running.enter_context(StoreRelay(cluster.store)), []
        for _ in range(SHARDS):
            # Its logs may then grow to 4 MiB, so no merge falls into a test.
            node = cluster.node("--resident-limit=0", AWS_ENDPOINT_URL=relay.url)
            taps.append(Tap(node.address))
            running.callback(taps[-1].listener.close)
            node.command += "--advertise", taps[-1].address
            cluster.add_node(node).address = taps[-1].address
        proxy = cluster.launch(0, SHARDS)
        settings = {
            "vectors": {"size": 24, "distance": "Euclid"},
            "sparse_vectors": {"bm25": {}},
        }
        assert proxy.request("PUT", NOTES, settings).result
        method, path, body = upsert(STORED, payload=lambda id: {"n": id})
        assert proxy.request(method, NOTES + path, body).result
        assert proxy.request("POST", f"{NOTES}/compact").result
        yield Host(proxy, taps, relay)


def assert_alike(views):
    """The same for each request, and for each shard."""
    nodes, stored = views[0]
    assert all(view == views[0] for view in views)
    assert all(records == nodes[0] for records in nodes)
    of_shards = [[e[1:] for e in stored if e[0] == str(n)] for n in range(SHARDS)]
    assert all(requests == of_shards[0] for requests in of_shards)


@pytest.mark.parametrize("count", [1, 5, 100])
def test_an_upsert_shows_only_how_many_points_it_names(host, count):
    uuids = [f"{number:08x}-0000-4000-8000-000000000000" for number in range(count)]
    requests = [
        upsert(range(count)),
        upsert(range(1000, 1000 + count), -1.2345678e-12),
        upsert(uuids, 0, lambda _: {"a": 1}),
        upsert([7] * count),
    ]
    assert_alike([host.view(*request) for request in requests])
    repeated = range(count), [7] * count
    requests = [upsert(ids, payload=lambda _: {"a": "x" * 200}) for ids in repeated]
    assert_alike([host.view(*request) for request in requests])


@pytest.mark.parametrize("count", [1, 90])
def test_requests_by_id_do_not_show_where_the_ids_belong_or_whether_they_exist(
    host, count
):
    lists = [
        (list(range(200, 200 + count)), True),
        (list(range(110, 110 + count)), True),
        ([250] * count, True),
        (list(range(10**12, 10**12 + count)), False),
    ]
    dense, sparse = [0.25] * 24, {"bm25": {"indices": [1], "values": [1]}}
    for method, path, body, needs_points in [
        ("POST", "/points", lambda ids: {"ids": ids, "with_vector": True}, False),
        (
            "POST",
            "/points/payload",
            lambda ids: {"points": ids, "payload": {"a": 1}},
            True,
        ),
        (
            "PUT",
            "/points/vectors",
            lambda ids: {"points": [{"id": i, "vector": dense} for i in ids]},
            True,
        ),
        (
            "PUT",
            "/points/vectors",
            lambda ids: {"points": [{"id": ids[0], "vector": sparse}]},
            True,
        ),
    ]:
        statuses = [404 if needs_points and not exist else 200 for _, exist in lists]
        views = [
            host.view(method, path, body(ids), s)
            for (ids, _), s in zip(lists, statuses, strict=True)
        ]
        assert_alike(views)
    deleted = [list(range(first, first + count)) for first in (0, 10**9)] + [
        [3] * count
    ]
    assert_alike(
        [host.view("POST", "/points/delete", {"points": ids}) for ids in deleted]
    )


def test_reads_do_not_show_what_each_shard_has_found(host):
    filters = [
        {"must": {"key": "n", "range": {"gte": least}}} for least in (0, 299, 300)
    ]
    query = {"query": [0.5] * 24, "with_payload": True, "limit": 20}
    for path, body in [
        ("/points/query", query),
        ("/points/scroll", {}),
        ("/points/count", {}),
    ]:
        assert_alike(
            [host.view("POST", path, body | {"filter": filter}) for filter in filters]
        )
    by_point = [(290, 200), (291, 200), (292, 200), (10**12, 404)]
    assert_alike(
        [host.view("POST", "/points/query", {"query": id}, s) for id, s in by_point]
    )
    assert_alike(
        [host.view("GET", f"/points/{id}", None, status) for id, status in by_point]
    )


def test_a_large_payload_raises_every_shards_class(host):
    host.look(*upsert([5000], payload=lambda _: {"text": "x" * 9_000}))
    view = host.view(*upsert([5001]))
    assert_alike([view])
    assert view[1][0][2] > 9_000

"""What only a cluster has. The other modules run Qdrant's clients against one too."""

import json
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from notes import NOTES, PLANE, count, fill, points, refused, search
from testbed.relay import StoreRelay
from testbed.servers import wait_until


def parts(cluster):
    """The shards that hold more than a catalogue."""
    return {
        key.split("/")[2] for key in cluster.objects() if not key.endswith("catalogue")
    }


def test_shard_number_sets_the_shards_and_a_drop_frees_them(cluster):
    proxy = cluster.launch(2, 4)
    for wanted, made in (None, 4), (1, 1), (2, 2):
        fill(proxy, shard_number=wanted)
        description = proxy.request("GET", NOTES).result
        assert description["config"]["params"]["shard_number"] == made
        assert description["points_count"] == 100
        assert [hit["id"] for hit in search(proxy).result["points"]] == list(range(10))
        # Shard 0 has the entry.
        assert len(parts(cluster) | {"0"}) in (made, made + 1)
        assert proxy.request("DELETE", NOTES).result
        wait_until("its objects are gone", lambda: not parts(cluster))
    for wanted in 0, 5:
        refused(
            proxy.request("PUT", NOTES, PLANE | {"shard_number": wanted}),
            422,
            "from 1 to 4",
        )
    refused(
        proxy.request("PUT", NOTES, PLANE | {"backend": "emvp"}),
        400,
        "only the oblivious",
    )
    refused(proxy.request("GET", "/backup"), 400, "no backup file")
    refused(count(proxy), 404, '"notes" does not exist')


def test_a_write_that_is_refused_changes_no_shard(cluster):
    proxy = cluster.launch(1, 3)
    fill(proxy)
    body = points(range(100, 200))
    body["points"][77]["vector"] = [1, 2, 3]
    refused(proxy.request("PUT", f"{NOTES}/points", body), 400, "point 77 has 3")
    refused(proxy.request("PUT", f"{NOTES}/points", {"points": []}), 400, "is empty")
    assert count(proxy).result == {"count": 100}


def test_proxies_agree_on_a_name_that_they_race_for_and_that_is_made_anew(cluster):
    proxies = cluster.launch(2, 3), cluster.add_proxy(home="elsewhere")
    with ThreadPoolExecutor() as pool:
        replies = pool.map(
            lambda proxy: proxy.request("PUT", NOTES, PLANE), proxies * 3
        )
    assert sorted(reply.status for reply in replies) == [200] + [409] * 5
    assert proxies[0].request("PUT", f"{NOTES}/points", points(range(50))).result
    assert count(proxies[1]).result == {"count": 50}

    for size in 2, 3:
        assert proxies[0].request("DELETE", NOTES).result
        assert (
            proxies[0]
            .request("PUT", NOTES, {"vectors": {"size": size, "distance": "Dot"}})
            .result
        )
        body = {"points": [{"id": 1, "vector": [1] * size}]}
        assert proxies[1].request("PUT", f"{NOTES}/points", body).result
        assert count(proxies[0]).result == {"count": 1}
    assert proxies[1].request("GET", "/collections").result == {
        "collections": [{"name": "notes"}]
    }


def test_an_import_is_whole_or_nothing_and_an_export_gives_it_back(cluster):
    proxy = cluster.launch(2, 3)
    rows = [
        {"id": 3 * n, "vector": [n, n % 7], "payload": {"n": n}} for n in range(1_500)
    ]
    (cluster.folder / "in.jsonl").write_text(
        "".join(json.dumps(row) + "\n" for row in rows)
    )
    bad = struct.pack("<400f", *[1.0] * 301, float("nan"), *[1.0] * 98)
    refused(
        proxy.request("PUT", f"{NOTES}/import?points=200&dimension=2", bad),
        400,
        "point 150",
    )
    refused(count(proxy), 404, "does not exist")

    cluster.through(
        proxy, "import", "notes", "in.jsonl", "--distance", "euclid", "--shards", "2"
    )
    assert proxy.request("GET", NOTES).result["config"]["params"]["shard_number"] == 2
    with pytest.raises(RuntimeError, match="already exists"):
        cluster.through(proxy, "import", "notes", "in.jsonl")
    # This grows one shard's payloads past their class, so the shards' rows differ in width.
    for key in "ab":
        rows[5]["payload"][key] = "x" * 200
        patch = {"points": [15], "payload": {key: "x" * 200}}
        assert proxy.request("POST", f"{NOTES}/points/payload", patch).result
    cluster.through(proxy, "export", "notes", "out.jsonl")
    exported = map(json.loads, (cluster.folder / "out.jsonl").read_text().splitlines())
    assert sorted(exported, key=lambda row: row["id"]) == rows


def test_a_tenant_has_one_key_on_every_shard_and_a_cut_rotation_can_be_finished(
    cluster,
):
    proxy = cluster.launch(1, 3, "--shard-wait-seconds", "2")
    ann, bob = (
        cluster.through(proxy, "tenant", "add", name).strip() for name in ("ann", "bob")
    )
    fill(proxy, key=ann)
    fill(proxy, range(7), key=bob)
    assert [count(proxy, key).result["count"] for key in (ann, bob)] == [100, 7]
    refused(count(proxy), 404, "does not exist")
    refused(proxy.request("PUT", "/tenant/key", {"api_key": bob}, ann), 409, "in use")

    new = "sv_" + "5" * 80
    cluster.ask_etcd("kv/put", key=cluster.shard_key(2), value=b"")
    wait_until("shard 2 is away", lambda: proxy.request("GET", "/readyz").status == 503)
    refused(
        proxy.request("PUT", "/tenant/key", {"api_key": new}, ann),
        502,
        "only some shards",
    )
    cluster.ask_etcd("kv/deleterange", key=cluster.shard_key(2))
    proxy.wait_until_ready()
    assert (
        cluster.through(
            proxy, "tenant", "rotate", key=ann, SOTTOVEC_NEW_API_KEY=new
        ).strip()
        == new
    )
    assert count(proxy, new).result == {"count": 100}
    refused(count(proxy, ann), 401, "rotated or removed")

    cluster.through(proxy, "tenant", "set", "bob", "--rate", "50")
    cluster.through(proxy, "tenant", "remove", "ann")
    [listed] = proxy.request("GET", "/tenants").result["tenants"]
    assert (listed["name"], listed["quota"]["requests_per_second"]) == ("bob", 50)
    refused(count(proxy, new), 401, "rotated or removed")
    assert b'sottovec_tenants{shard="2"} 1\n' in proxy.request("GET", "/metrics").body


def test_no_content_reaches_a_nodes_disk_its_log_the_store_or_etcd(cluster):
    node = cluster.add_node(cluster.node("--resident-limit", "0"))
    proxy, path = cluster.launch(0, 2), "/collections/secret-name"
    body = {
        "points": [
            {"id": n, "vector": [n, 1], "payload": {"secret-key": "secret"}}
            for n in range(50)
        ]
    }
    assert proxy.request("PUT", path, PLANE).result
    assert proxy.request("PUT", f"{path}/points", body).result
    assert proxy.request("POST", f"{path}/compact").result
    assert proxy.request("PUT", f"{path}/points", body).result
    disk, objects = (cluster.folder / "node-0.volume").read_bytes(), cluster.objects()
    assert len(disk) > 100_000 and len(objects) > 6
    seen = [
        disk,
        node.log().encode(),
        str(objects).encode(),
        *map(cluster.store.get, objects),
    ]
    seen += (
        file.read_bytes() for file in cluster.etcd.folder.glob("etcd-data/member/*/*")
    )
    assert not any(b"secret" in content for content in seen)

    # The disk holds nothing that is needed.
    node.stop()
    (cluster.folder / "node-0.volume").unlink()
    node.start()
    cluster.unlock()
    assert proxy.request("POST", f"{path}/points/count", {}).result == {"count": 50}


def test_a_drop_during_an_import_never_leaves_half_a_collection(cluster):
    is_finishing, may_finish = threading.Event(), threading.Event()

    def hold_shard_1(exchange):
        if exchange.method == "PUT" and "/shards/1/" in exchange.path:
            is_finishing.set()
            may_finish.wait()

    with StoreRelay(cluster.store) as relay, ThreadPoolExecutor() as pool:
        cluster.add_node(cluster.node(AWS_ENDPOINT_URL=relay.url))
        proxy, catalogue = cluster.launch(0, 2), f"{cluster.prefix}/shards/0/catalogue"
        empty, relay.meddle = cluster.store.get(catalogue), hold_shard_1
        path = f"{NOTES}/import?points=50&dimension=2"
        imported = pool.submit(proxy.request, "PUT", path, bytes(400))
        try:
            is_finishing.wait(60)
            wait_until(
                "shard 0 has its part", lambda: cluster.store.get(catalogue) != empty
            )
            done = cluster.store.get(catalogue)
            wait_until(
                "that is dropped",
                lambda: (
                    not proxy.request("DELETE", NOTES).result
                    and cluster.store.get(catalogue) != done
                ),
            )
        finally:
            may_finish.set()
        refused(imported.result(), 409, "dropped while it was being made")
        assert proxy.request("GET", f"{NOTES}/exists").result == {"exists": False}


def test_a_batch_that_no_shard_would_take_whole_goes_in_waves(cluster):
    proxy = cluster.launch(1, 2)
    fill(proxy, range(3))
    searches = [{"query": n % 3, "limit": 100} for n in range(1_000)]
    found = proxy.request(
        "POST", f"{NOTES}/points/query/batch", {"searches": searches}
    ).result
    ids = [[hit["id"] for hit in one["points"]] for one in found]
    assert ids == ([[1, 2], [0, 2], [1, 0]] * 334)[:1_000]

"""A store or an etcd that lies, or is unfit, is reported."""

import shutil
from contextlib import suppress

import pytest
from notes import NOTES, count, fill, points, refused, search
from testbed.relay import StoreRelay
from testbed.servers import free_port, wait_until

IMPATIENT = "--shard-wait-seconds", "2"


def copy_of(cluster):
    return {key: cluster.store.get(key) for key in cluster.objects()}


def restart_with(cluster, objects):
    """The host stops the nodes, puts these objects in the store, and starts them again."""
    for node in cluster.nodes:
        node.stop()
    for key in cluster.objects().keys() - objects.keys():
        cluster.store.delete(key)
    for key, content in objects.items():
        cluster.store.put(key, content)
    for node in cluster.nodes:
        node.start()


def settled(request):
    """The first reply that is not about a shard that is being opened."""
    replies = []
    wait_until(
        "the shards are open",
        lambda: replies.append(request()) or replies[-1].status != 503,
    )
    return replies[-1]


def refusal_to_start(node):
    with pytest.raises(RuntimeError, match="exited with status 1"):
        node.start()
    return node.log()


@pytest.mark.parametrize("header", ["if-none-match", "if-match"])
def test_a_store_that_ignores_a_condition_is_refused_at_start(cluster, header):
    def forget_condition(exchange):
        # The condition is signed, and this store takes unsigned requests too.
        del exchange.headers["authorization"]
        exchange.headers.pop(header, None)

    with StoreRelay(cluster.store) as relay:
        relay.meddle = forget_condition
        assert "cannot fence" in refusal_to_start(
            cluster.node(AWS_ENDPOINT_URL=relay.url)
        )
    assert not cluster.objects()


def test_a_node_says_what_is_wrong_with_its_settings(cluster):
    assert "set AWS_ACCESS_KEY_ID" in refusal_to_start(
        cluster.node(AWS_ACCESS_KEY_ID="")
    )
    assert "--advertise must be" in refusal_to_start(
        cluster.node("--advertise", "no-port")
    )
    (cluster.folder / "node-0.volume").write_text("someone's file")
    assert "pass --format" in refusal_to_start(cluster.node())
    assert (cluster.folder / "node-0.volume").read_text() == "someone's file"


def test_a_node_never_overwrites_a_daemons_volume(cluster):
    node, daemon = cluster.node("--format"), cluster.node()
    daemon.command[1:-2] = (
        "serve",
        "--volume",
        "node-0.volume",
        "--key-file",
        "volume.key",
    )
    with daemon:
        daemon.stop()
    volume = (cluster.folder / "node-0.volume").read_bytes()
    assert "holds a sottovec volume" in refusal_to_start(node)
    assert (cluster.folder / "node-0.volume").read_bytes() == volume


def test_an_older_copy_of_a_shard_is_reported_to_the_proxy_and_the_owner(cluster):
    proxy = cluster.launch(1, 2, *IMPATIENT)
    fill(proxy)
    old = copy_of(cluster)
    assert proxy.request("PUT", f"{NOTES}/points", points(range(100, 200))).result
    assert proxy.request("POST", f"{NOTES}/compact").result
    new = copy_of(cluster)
    of_shard_1 = {key: content for key, content in old.items() if "/shards/1/" in key}
    restart_with(
        cluster, {k: v for k, v in new.items() if "/shards/1/" not in k} | of_shard_1
    )

    with pytest.raises(RuntimeError, match="shard 1: the volume was rolled back"):
        cluster.unlock()
    owner = cluster.watch()
    refused(settled(lambda: count(proxy)), 412, "shard 1: the volume was rolled back")
    refused(proxy.request("PUT", f"{NOTES}/points", points([1])), 412, "rolled back")
    wait_until(
        "the owner warns", lambda: "shard 1: the volume was rolled back" in owner.log()
    )
    owner.stop()
    cluster.output("accept-rollback", "--policy", "policy.toml")
    assert 100 < count(proxy).result["count"] < 200


def test_an_old_catalogue_is_reported_even_to_a_client_with_no_heads(cluster):
    proxy, catalogue = cluster.launch(1, 2), f"{cluster.prefix}/shards/1/catalogue"
    old = cluster.store.get(catalogue)
    fill(proxy)
    new = copy_of(cluster)
    restart_with(cluster, new | {catalogue: old})
    with pytest.raises(RuntimeError, match="restore its latest catalogue"):
        cluster.unlock()
    newcomer = cluster.add_proxy(*IMPATIENT, home="elsewhere")
    refused(settled(lambda: count(newcomer)), 412, "restore its latest catalogue")

    cluster.store.put(catalogue, new[catalogue])
    wait_until("the shard opens by itself", lambda: count(newcomer).status == 200)
    assert count(proxy).result == {"count": 100}


def test_a_missing_object_is_reported(cluster):
    proxy = cluster.launch(1, 2, *IMPATIENT)
    fill(proxy)
    before = cluster.objects(1)
    assert proxy.request("POST", f"{NOTES}/compact").result
    [snapshot] = cluster.objects(1).keys() - before.keys()
    for id in 100, 101:
        assert proxy.request("PUT", f"{NOTES}/points", points([id])).result
    first, last = sorted(cluster.objects(1).keys() - before.keys() - {snapshot})
    whole = copy_of(cluster)

    for lost, status, cause in [
        (snapshot, 500, "is missing from the store"),
        (first, 500, "is missing from the store"),
        (f"{cluster.prefix}/shards/1/catalogue", 500, "is missing from the store"),
        (last, 412, "the collection was rolled back"),
    ]:
        restart_with(
            cluster, {key: content for key, content in whole.items() if key != lost}
        )
        # Each gets the same heads, and none learns those of the case before.
        home = f"home-{lost.rpartition('/')[2]}"
        shutil.copytree(cluster.folder / "home", cluster.folder / home)
        with suppress(RuntimeError):
            cluster.unlock(home=home)
        client = cluster.add_proxy(*IMPATIENT, home=home)
        refused(settled(lambda client=client: search(client)), status, cause)


def test_an_etcd_that_hides_a_shard_is_reported(cluster):
    proxy = cluster.launch(2, 2, *IMPATIENT)
    fill(proxy)
    holders = cluster.holders()
    for address, cause in [
        (holders[0], "does not hold it"),
        (f"127.0.0.1:{free_port()}", "no daemon answers"),
        ("", "address must be"),
    ]:
        cluster.ask_etcd("kv/put", key=cluster.shard_key(1), value=address.encode())
        wait_until(
            "the nodes have heard", lambda cause=cause: cause in count(proxy).error
        )
        refused(search(proxy), 503, "shard 1 is unavailable")
        refused(proxy.request("GET", "/readyz"), 503, "shard 1 is unavailable")
    refused(
        proxy.request("PUT", f"{NOTES}/points", points([1])),
        503,
        "may have happened in part",
    )

    cluster.ask_etcd("kv/deleterange", key=cluster.shard_key(1))
    assert settled(lambda: count(proxy)).result == {"count": 100}


def test_a_node_that_etcd_names_is_sent_nothing_unless_it_is_the_owners(
    cluster, tmp_path
):
    proxy = cluster.launch(1, 2, *IMPATIENT)
    fill(proxy)
    with type(cluster)(tmp_path / "stranger", cluster.etcd, cluster.store) as stranger:
        address = stranger.add_node().address
        cluster.ask_etcd("kv/put", key=cluster.shard_key(1), value=address.encode())
        wait_until(
            "the proxy tries it", lambda: "failed attestation" in count(proxy).error
        )


def test_the_number_of_shards_is_pinned(cluster):
    proxy = cluster.launch(1, 2, *IMPATIENT)
    fill(proxy)
    with pytest.raises(RuntimeError, match="has 2 shards"):
        cluster.unlock("--init", "--shards", "3")
    restart_with(cluster, {})
    with pytest.raises(RuntimeError, match="the host has swapped the store"):
        cluster.unlock("--init", "--shards", "1")

    cluster.unlock("--init", "--shards", "1", home="elsewhere")
    refused(settled(lambda: count(proxy)), 412, "it had 2 shards")
    # One that starts now asks this cluster for the number, and must not believe it.
    later = cluster.add_proxy(*IMPATIENT)
    refused(settled(lambda: count(later)), 412, "2 shards")


def test_a_listing_is_read_past_its_first_page(cluster):
    proxy, folder = cluster.launch(1, 1), f"{cluster.prefix}/shards/0"
    unused = [f"{folder}/0-{'0' * 32}.{number}" for number in range(1_010)]
    later = f"{folder}/99-{'0' * 32}.0"
    restart_with(cluster, copy_of(cluster) | dict.fromkeys([*unused, later], b"x"))
    with pytest.raises(RuntimeError, match="objects that were made after 99"):
        cluster.unlock()
    assert count(proxy).status == 412
    for key in unused:
        cluster.store.delete(key)


def test_a_node_that_is_cut_off_from_the_store_gives_up_its_shards(cluster):
    cluster.node_flags = ("--lease-seconds=2",)

    def go_nowhere(exchange):
        raise ConnectionError

    with StoreRelay(cluster.store) as relay:
        cluster.add_node(cluster.node(AWS_ENDPOINT_URL=relay.url))
        proxy = cluster.launch(1, 2)
        fill(proxy)
        relay.meddle = go_nowhere
        other = [cluster.nodes[1].address] * 2
        wait_until("they move", lambda: list(cluster.holders().values()) == other)
        assert proxy.request("PUT", f"{NOTES}/points", points([100])).result
        relay.meddle = lambda _: None
        cluster.wait_until_spread(proxy, 2)
        assert count(proxy).result == {"count": 101}

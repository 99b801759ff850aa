"""A small collection, for the tests of a cluster."""

NOTES = "/collections/notes"
PLANE = {"vectors": {"size": 2, "distance": "Euclid"}}


def points(ids):
    return {
        "points": [{"id": id, "vector": [id, 0], "payload": {"n": id}} for id in ids]
    }


def fill(proxy, ids=range(100), key="", **settings):
    assert proxy.request("PUT", NOTES, PLANE | settings, key).result
    assert proxy.request("PUT", f"{NOTES}/points", points(ids), key).result


def count(proxy, key=""):
    return proxy.request("POST", f"{NOTES}/points/count", {}, key)


def search(proxy):
    return proxy.request("POST", f"{NOTES}/points/query", {"query": [0, 0]})


def refused(reply, status, cause):
    assert reply.status == status and cause in reply.error, reply

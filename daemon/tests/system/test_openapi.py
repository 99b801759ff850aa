"""The OpenAPI file lists exactly the routes that the daemon serves.

`wire` holds every exchange of every test to it.
"""

import re
import struct
import subprocess

import httpx
import numpy as np
import pytest
from harness import WORKSPACE, AttestedDaemon, Daemon, wait_for
from wire import OPENAPI, OPERATIONS

ADMIN_KEY = "0123456789abcdef"
METHODS = "GET", "PUT", "POST", "DELETE", "PATCH"
C = "/collections/c"


@pytest.fixture
def attested(sottovec, tmp_path):
    with AttestedDaemon(sottovec, tmp_path) as daemon:
        yield daemon


@pytest.fixture(params=["direct", "attested"])
def daemon(request, sottovec):
    if request.param == "attested":
        yield request.getfixturevalue("attested")
        return
    sottovec.environment["SOTTOVEC_ADMIN_KEY"] = ADMIN_KEY
    with Daemon(sottovec) as daemon:
        daemon.http.headers["api-key"] = ADMIN_KEY
        yield daemon


def use_qdrants_routes(daemon):
    vectors = {"size": 2, "distance": "Dot"}
    query, search = {"query": [1, 0]}, {"vector": [1, 0], "with_vector": True}
    for method, path, body in [
        ("PUT", "", {"vectors": vectors}),
        ("PUT", "/index", {"field_name": "a", "field_schema": "integer"}),
        ("PUT", "/points", {"batch": {"ids": [1, 2], "vectors": [[1, 0], [0, 1]]}}),
        ("PUT", "/points/vectors", {"points": [{"id": 1, "vector": [2, 0]}]}),
        ("PUT", "/points/payload", {"points": [1], "payload": {"a": 1}}),
        ("POST", "/points/payload", {"filter": {}, "payload": {"b": 2}}),
        ("POST", "/points/payload/delete", {"points": [1], "keys": ["b"]}),
        ("POST", "/points/payload/clear", {"points": [2]}),
        ("POST", "/points/delete", {"points": [2]}),
        ("POST", "/points", {"ids": [1]}),
        ("GET", "/points/1", None),
        ("POST", "/points/scroll", None),
        ("POST", "/points/count", None),
        ("POST", "/points/query", query),
        ("POST", "/points/query/batch", {"searches": [query]}),
        ("POST", "/points/search", search),
        ("POST", "/points/search/batch", {"searches": [search]}),
        ("GET", "/exists", None),
        ("GET", "", None),
    ]:
        daemon.result(method, C + path, body)


def use_the_own_routes(daemon):
    def rows_once_progress_shows():
        wait_for(lambda: daemon.http.get("/collections/d/import").is_success)
        yield np.eye(2, dtype="<f4").tobytes()

    daemon.result("POST", f"{C}/compact")
    daemon.result("PUT", f"{C}/effort", {"effort": 50})
    assert daemon.http.get(f"{C}/export").is_success
    backup = daemon.http.get("/backup").content
    daemon.result("DELETE", C)
    daemon.result("PUT", "/restore", content=backup)
    import_path = "/collections/d/import?points=2&dimension=2"
    daemon.result("PUT", import_path, content=rows_once_progress_shows())


def use_the_ciphertext_routes(daemon):
    """With the smallest messages of the plaintext backend, for two dimensions."""
    path, index = "/collections/e/ciphertext", bytes(16)
    header = struct.pack("<B16sBBBII", 1, index, 1, 0, 0, 2, 2)
    daemon.result("PUT", path, content=header)
    assert daemon.result("GET", path) == {"backend": "plaintext", "index": index.hex()}
    for route, message in [
        ("write", struct.pack("<B16x", 5)),
        ("query", struct.pack("<BIIff", 1, 1, 0, 1, 0)),
        ("read", struct.pack("<BI", 3, 0)),
    ]:
        assert daemon.http.post(f"{path}/{route}", content=index + message).is_success


def use_the_tenants_routes(daemon):
    key = daemon.result("PUT", "/tenants/ann", {"requests_per_second": 10})
    as_ann = {"api-key": key["api_key"]}
    daemon.result("PUT", "/tenants/ann/quota", {"requests_per_second": 100})
    daemon.result("GET", "/tenants")
    daemon.result("GET", "/tenant/quota", headers=as_ann)
    daemon.result("PUT", "/tenant/key", {"api_key": "sv_" + "5" * 80}, headers=as_ann)
    daemon.result("DELETE", "/tenants/ann")


def test_every_documented_operation_is_served(daemon, wire):
    use_qdrants_routes(daemon)
    use_the_own_routes(daemon)
    use_the_tenants_routes(daemon)
    use_the_ciphertext_routes(daemon)
    for path in "/", "/healthz", "/livez", "/readyz", "/metrics", "/collections":
        assert daemon.http.get(path).is_success
    assert daemon.http.get("/openapi.json").json() == OPENAPI
    assert wire.served == set(OPERATIONS)
    assert daemon.sottovec.output("--version").split()[1] == OPENAPI["info"]["version"]


def test_every_route_is_documented(daemon):
    sources = (WORKSPACE / "daemon/src").rglob("*.rs")
    source = "".join(path.read_text() for path in sources)
    assert set(re.findall(r'\.route\(\s*"([^"]+)"', source)) == set(OPENAPI["paths"])
    for path in OPENAPI["paths"]:
        for method in METHODS:
            if (method, path) not in OPERATIONS:
                reply = daemon.http.request(method, re.sub(r"\{\w+\}", "1", path))
                assert re.search("no route|not supported", reply.text), (method, path)


def test_a_key_is_needed_just_where_the_file_says(daemon):
    with httpx.Client(base_url=daemon.url) as keyless:
        for (method, path), operation in OPERATIONS.items():
            reply = keyless.request(method, re.sub(r"\{\w+\}", "1", path))
            is_open = operation.get("security") == []
            assert reply.status_code == (200 if is_open else 401), (method, path)


def assert_every_operation_is_refused(daemon, status, cause):
    for method, path in OPERATIONS:
        reply = daemon.http.request(method, re.sub(r"\{\w+\}", "1", path))
        assert reply.status_code == status, (method, path)
        assert cause in reply.json()["status"]["error"]


def test_the_proxy_answers_502_while_the_daemon_is_down(attested):
    attested.kill()
    assert_every_operation_is_refused(attested, 502, f"127.0.0.1:{attested.port}")


def test_a_daemon_answers_423_until_it_is_unlocked(attested):
    attested.kill()
    attested.start()
    assert_every_operation_is_refused(attested, 423, "sottovec unlock")
    attested.unlock()
    assert attested.result("GET", "/collections") == {"collections": []}


def test_an_older_volume_answers_412(attested, tmp_path):
    older = tmp_path / "older"
    subprocess.run(["cp", "--sparse=always", attested.volume, older], check=True)
    attested.result("PUT", C, {"vectors": {"size": 2, "distance": "Dot"}})
    attested.kill()
    older.replace(attested.volume)
    attested.start()
    # An owner with the proxy's heads would not even unlock it.
    attested.sottovec.environment["SOTTOVEC_HOME"] = str(tmp_path / "elsewhere")
    attested.unlock()
    assert_every_operation_is_refused(attested, 412, "accept-rollback")

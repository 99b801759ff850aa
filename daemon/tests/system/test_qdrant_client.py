"""Qdrant's own Python client, unchanged, against the daemon."""

import importlib.metadata
import uuid

import pytest
from qdrant_client import QdrantClient, models
from qdrant_client.http.exceptions import UnexpectedResponse


@pytest.fixture
def client(sottovec, sample):
    with sottovec.serve("--resident-limit", "0") as url:
        sottovec.output("import", "glosses", sample.base_path, "--url", url)
        # The client checks on a thread of its own, which could outlive the daemon.
        yield QdrantClient(url=url, check_compatibility=False)


def test_the_daemon_claims_the_clients_version(client):
    assert client.info().version == importlib.metadata.version("qdrant-client")


def test_query_points_finds_the_nearest_with_exact_scores(client, sample):
    found = [client.query_points("glosses", query).points for query in sample.queries]
    assert sample.recall([hit.id for hit in hits] for hits in found) >= 0.95
    for hits, similarities in zip(found, sample.similarities, strict=True):
        exact = [similarities[hit.id] for hit in hits]
        assert [hit.score for hit in hits] == pytest.approx(exact, abs=1e-5)


def test_a_collection_is_created_written_read_and_dropped(client):
    vectors = models.VectorParams(size=2, distance=models.Distance.EUCLID)
    assert client.create_collection("towns", {"": vectors}, sparse_vectors_config={})
    listed = client.get_collections().collections
    assert [collection.name for collection in listed] == ["glosses", "towns"]

    name = uuid.uuid4()
    point = models.PointStruct(id=name.hex, vector={"": [3, 4]}, payload={})
    assert client.upsert("towns", [point]).status == models.UpdateStatus.COMPLETED
    client.upsert("towns", models.Batch(ids=[1, 2], vectors=[[1, 0], [2, 0]]))
    client.upload_collection("towns", [[7.0, 0.0]], ids=[7])
    info = client.get_collection("towns")
    assert (info.points_count, info.config.params.vectors) == (4, vectors)

    client.delete("towns", [1])
    records = client.retrieve("towns", [name.hex, 1, 7], with_vectors=True)
    found = [(record.id, record.vector, record.payload) for record in records]
    assert found == [(str(name), [3, 4], {}), (7, [7, 0], {})]
    hits = client.query_points("towns", [0, 0]).points
    assert [(hit.id, hit.score) for hit in hits] == [(2, 2), (str(name), 5), (7, 7)]

    with pytest.raises(UnexpectedResponse, match="payload"):
        client.upsert("towns", [point.model_copy(update={"payload": {"page": 1}})])
    assert client.count("towns").count == 3
    client.delete("towns", models.Filter())
    assert client.count("towns", models.Filter()).count == 0

    for existed in [True, False]:
        assert client.collection_exists("towns") == existed
        assert client.delete_collection("towns") == existed


def test_a_refusal_reaches_the_caller_with_its_cause(client, sample):
    query = sample.queries[0]
    by_id = models.Filter(must=[models.HasIdCondition(has_id=[1])])
    for status, cause, arguments in [
        (404, "absent", {"collection_name": "absent", "query": query}),
        (400, "384", {"query": query[:3]}),
        (400, "filter", {"query": query, "query_filter": by_id}),
    ]:
        with pytest.raises(UnexpectedResponse, match=cause) as refusal:
            client.query_points(**{"collection_name": "glosses"} | arguments)
        assert refusal.value.status_code == status

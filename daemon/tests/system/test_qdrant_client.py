"""Qdrant's own Python client, unchanged, against the daemon."""

import importlib.metadata

import pytest
from qdrant_client import QdrantClient, models
from qdrant_client.http.exceptions import UnexpectedResponse


@pytest.fixture
def client(sottovec, sample):
    with sottovec.serve() as url:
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

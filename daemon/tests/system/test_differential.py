"""Seeded random requests get the same answers as in qdrant-client's local mode."""

import json
import os
import statistics
from itertools import product

import pytest
from harness import LIMITS
from qdrant_client import QdrantClient, models
from qdrant_client.http.exceptions import UnexpectedResponse
from random_requests import DIMENSION, Requests

NAME = "random"
SEED = os.environ.get("SOTTOVEC_TEST_SEED", "1")
STEPS = int(os.environ.get("SOTTOVEC_TEST_STEPS", "200"))
EVERYTHING = 1000
# For each distance, the names of the dense vector and of the sparse ones.
VECTOR_NAMES = {
    "Cosine": ("", ["bm25"]),
    "Dot": ("dense", []),
    "Euclid": ("", []),
    "Manhattan": ("dense", ["bm25", "splade"]),
}


def close(expected):
    return pytest.approx(expected, rel=1e-3, abs=1e-3)


class Comparison:
    """Each public method is one kind of step, sent to both sides."""

    def __init__(self, daemon, distance, vector_name, sparse_names):
        self.daemon, self.random = daemon, Requests(f"{SEED} {distance}")
        self.vector_name, self.sparse_names = vector_name, sparse_names
        self.is_smallest_best = distance in ("Euclid", "Manhattan")
        self.remote, self.local = (
            QdrantClient(**daemon.access),
            QdrantClient(":memory:"),
        )
        self.recalls = []
        vector = models.VectorParams(size=DIMENSION, distance=distance)
        sparse = {name: models.SparseVectorParams() for name in sparse_names}
        self._both("create_collection", {vector_name: vector}, sparse)

    def _both(self, method, *arguments, **options):
        print(method, arguments if method != "upsert" else "", options)
        sides = self.remote, self.local
        return [getattr(side, method)(NAME, *arguments, **options) for side in sides]

    def _filter(self):
        """Prefers a filter that matches some points, and not all."""
        for _ in range(3):
            filter = models.Filter(**self.random.filter())
            if 0 < self.local.count(NAME, filter).count < self.local.count(NAME).count:
                break
        return filter

    def _optional_filter(self):
        return self._filter() if self.random.chance(0.7) else None

    def _stored_ids(self):
        records, _ = self.local.scroll(NAME, limit=EVERYTHING, with_payload=False)
        return [record.id for record in records]

    def _selection(self):
        if self.random.chance(0.4):
            return self._filter()
        return self.random.choices(self._stored_ids(), k=self.random.randint(1, 6))

    def _vectors(self):
        vectors = {self.vector_name: self.random.vector()}
        for name in self.sparse_names:
            if self.random.chance(0.5):
                vectors[name] = self.random.sparse_vector()
        return vectors

    def _parts(self):
        with_payload = self.random.with_payload()
        if isinstance(with_payload, dict):
            kind = "Include" if "include" in with_payload else "Exclude"
            with_payload = getattr(models, f"PayloadSelector{kind}")(**with_payload)
        names = [self.vector_name, *self.sparse_names]
        some = self.random.sample(names, self.random.randint(1, len(names)))
        with_vectors = self.random.choice([False, False, True, some])
        return {"with_payload": with_payload, "with_vectors": with_vectors}

    def upsert(self, most=30):
        count = self.random.randint(most // 30, most)
        ids = [self.random.id() for _ in range(count)]
        payloads = [self.random.payload() for _ in ids]
        if self.random.chance(0.3):
            vectors = {self.vector_name: [self.random.vector() for _ in ids]}
            points = models.Batch(ids=ids, vectors=vectors, payloads=payloads)
        else:
            points = [
                models.PointStruct(id=id, vector=self._vectors(), payload=payload)
                for id, payload in zip(ids, payloads, strict=True)
            ]
        self._both("upsert", points)

    def delete(self):
        self._both("delete", self.random.several(self.random.id, 1, 10))

    def delete_by_filter(self):
        filter = self._filter()
        # Most points have to stay, or the later steps would compare empty answers.
        if self.local.count(NAME, filter).count < self.local.count(NAME).count / 4:
            self._both("delete", filter)

    def set_payload(self):
        key = self.random.path() if self.random.chance(0.3) else None
        self._both("set_payload", self.random.object(1), self._selection(), key=key)

    def replace_payload(self):
        points = self._selection()
        # As above: one payload for most points would leave little to tell apart.
        if not isinstance(points, list) and self.local.count(NAME, points).count > 40:
            return
        if self.random.chance(0.3):
            self._both("clear_payload", points)
        else:
            self._both("overwrite_payload", self.random.payload(), points)

    def delete_keys(self):
        keys = self.random.several(self.random.path, 1, 2)
        self._both("delete_payload", keys, self._selection())

    def update_vectors(self):
        ids = self.random.choices(self._stored_ids(), k=self.random.randint(1, 4))
        points = []
        for id in ids:
            vectors = self._vectors()
            if len(vectors) > 1 and self.random.chance(0.5):
                del vectors[self.vector_name]
            points.append(models.PointVectors(id=id, vector=vectors))
        self._both("update_vectors", points)

    def update_a_missing_point(self):
        with pytest.raises(KeyError):
            self.local.set_payload(NAME, {"a": 1}, [404_404])
        with pytest.raises(UnexpectedResponse, match="404"):
            self.remote.set_payload(NAME, {"a": 1}, [404_404])

    def index(self):
        schema = self.random.choice(["keyword", "integer", "float", "datetime", "text"])
        self.remote.create_payload_index(NAME, self.random.path(), schema)

    def retrieve(self):
        ids = self.random.several(self.random.id, 0, 30)
        assert_same_records(*self._both("retrieve", ids, **self._parts()))

    def count(self):
        found, expected = self._both("count", self._optional_filter())
        assert found == expected

    def scroll(self, **options):
        options = options or {
            "scroll_filter": self._optional_filter(),
            "limit": self.random.choice([1, 10, 60, 10_000]),
            "offset": self.random.id() if self.random.chance(0.5) else None,
            **self._parts(),
        }
        found, expected = self._both("scroll", **options)
        assert_same_records(found[0], expected[0])
        assert found[1] == expected[1]

    def search(self):
        request = self._query()
        print(request)
        options = dict(request)
        renamed = {"filter": "query_filter", "params": "search_params"}
        renamed["with_vector"] = "with_vectors"
        options = {
            renamed.get(key, key): options[key] for key in request.model_fields_set
        }
        self._check_hits(request, self.remote.query_points(NAME, **options).points)

    def search_batch(self):
        requests = self.random.several(self._query, 1, 4)
        print(requests)
        replies = self.remote.query_batch_points(NAME, requests)
        for request, reply in zip(requests, replies, strict=True):
            self._check_hits(request, reply.points)

    def _query(self):
        random, parts = self.random, self._parts()
        request = models.QueryRequest(
            query=models.NearestQuery(nearest=random.fresh_vector()),
            using=self.vector_name or None,
            filter=self._optional_filter(),
            limit=random.choice([1, 4, 10, 60]),
            offset=random.choice([0, 0, 0, 3, 25]),
            params=models.SearchParams(exact=random.chance(0.4)),
            with_payload=parts["with_payload"],
            with_vector=parts["with_vectors"],
        )
        if random.chance(0.25):
            request.query.mmr = models.Mmr(
                diversity=random.choice([None, 0, 0.3, 0.9]),
                candidates_limit=random.choice([None, 3, 30]),
            )
            request.limit = min(request.limit, 10)
        elif random.chance(0.2):
            request.query.nearest = random.choice(self._stored_ids())
        if random.chance(0.25):
            # Midway between two scores, so that rounding cannot decide.
            best = [hit.score for hit in self._all_matches(request)[:30]]
            if len(best) > 1 and abs(best[-1] - best[-2]) > 1e-4:
                request.score_threshold = (best[-1] + best[-2]) / 2
        return request

    def _all_matches(self, request):
        whole = request.model_copy(deep=True, update={"limit": EVERYTHING, "offset": 0})
        whole.query.mmr, whole.with_payload, whole.with_vector = None, False, False
        return self.local.query_batch_points(NAME, [whole])[0].points

    def _check_hits(self, request, hits):
        """Hits with equal scores may stand in for each other."""
        matches = {hit.id: hit for hit in self._all_matches(request)}
        assert len({hit.id for hit in hits} & set(matches)) == len(hits)
        ids, parts = (
            [hit.id for hit in hits],
            (request.with_payload, request.with_vector),
        )
        assert_same_records(hits, self.local.retrieve(NAME, ids, *parts))
        scores = [hit.score for hit in hits]
        assert scores == close([matches[hit.id].score for hit in hits])

        if request.query.mmr:
            best = self.local.query_batch_points(NAME, [request])[0].points
        else:
            best = list(matches.values())[request.offset :][: request.limit]
            assert scores == sorted(scores, reverse=not self.is_smallest_best)
        best = [hit.score for hit in best]
        if request.params.exact or not self.daemon.is_oblivious:
            assert scores == close(best)
        elif best:
            assert len(hits) == len(best) or request.score_threshold is not None
            is_found = [
                any(abs(one - other) < 1e-4 for other in scores) for one in best
            ]
            self.recalls.append(statistics.mean(is_found))


def assert_same_records(found, expected):
    assert [record.id for record in found] == [record.id for record in expected]
    for one, other in zip(found, expected, strict=True):
        # As text, because Python takes 1, 1.0 and true to be equal.
        payloads = (json.dumps(each.payload, sort_keys=True) for each in (one, other))
        assert next(payloads) == next(payloads), one.id
        assert_same_vectors(one.vector, other.vector)


def assert_same_vectors(found, expected):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for name in expected:
            assert_same_vectors(found[name], expected[name])
    elif isinstance(expected, list):
        assert found == close(expected)
    else:
        assert found == expected


@pytest.mark.filterwarnings("ignore:Local mode performs exact")
@pytest.mark.parametrize(
    ("daemon", "distance"),
    # Shards' hits are merged by rising or by falling score, so a cluster gets one of each.
    [*product(LIMITS, VECTOR_NAMES), ("sharded", "Cosine"), ("sharded", "Manhattan")],
    indirect=["daemon"],
)
def test_random_requests_get_local_modes_answers(daemon, distance):
    both = Comparison(daemon, distance, *VECTOR_NAMES[distance])
    weights = {
        both.upsert: 12,
        both.delete: 3,
        both.delete_by_filter: 3,
        both.set_payload: 5,
        both.replace_payload: 3,
        both.delete_keys: 2,
        both.update_vectors: 3,
        both.update_a_missing_point: 1,
        both.index: 1,
        both.retrieve: 6,
        both.count: 20,
        both.scroll: 15,
        both.search: 20,
        both.search_batch: 3,
    }
    for _ in range(3):
        both.upsert(most=300)
    for step in range(STEPS):
        if step % 100 in (10, 60):
            (daemon.merge if step % 100 == 10 else daemon.restart)()
            both.scroll(limit=EVERYTHING, with_vectors=True)
        both.random.choices(list(weights), list(weights.values()))[0]()
    both.scroll(limit=EVERYTHING, with_vectors=True)
    if daemon.is_oblivious:
        assert statistics.mean(both.recalls) >= 0.95

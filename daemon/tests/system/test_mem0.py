"""mem0, unchanged, against the daemon. Its models are stand-ins, and it has no LLM."""

import asyncio
import re
import sys
from types import SimpleNamespace

import httpx
import mem0
import numpy as np
import pytest
from corpus import DIMENSION, TEXTS, embed, metadata, nearest, similarity, word_numbers
from harness import run_quick_start
from mem0.embeddings.base import EmbeddingBase
from mem0.utils.factory import EmbedderFactory, LlmFactory

QUERY = "kelp and otters"
ADA = {"user_id": "ada"}


class StandIn(EmbeddingBase):
    def embed(self, text, memory_action=None):
        return embed(text)


class WordCounts:
    """Stands in for fastembed's BM25 encoder."""

    def __init__(self, model_name):
        pass

    def embed(self, texts):
        for text in texts:
            indices, counts = np.unique(word_numbers(text), return_counts=True)
            yield SimpleNamespace(indices=indices, values=counts / 2)


def capitalised_words(text):
    """Stands in for spaCy's entities."""
    return [("PROPER", word) for word in re.findall(r"[A-Z]\w+", text)]


def replace_models(monkeypatch):
    monkeypatch.setattr(EmbedderFactory, "create", lambda *_: StandIn())
    monkeypatch.setattr(LlmFactory, "create", lambda *_: None)
    monkeypatch.setattr("mem0.memory.main.extract_entities", capitalised_words)
    # Where these are installed, mem0 downloads models for them.
    monkeypatch.setitem(sys.modules, "spacy", None)
    monkeypatch.setitem(sys.modules, "fastembed", None)


@pytest.fixture(autouse=True)
def stand_ins(monkeypatch, wire):
    replace_models(monkeypatch)
    yield
    # mem0 hides most refusals, and carries on with less.
    assert not wire.refusals


def config(daemon):
    # mem0 takes a URL only with a key.
    address = {"host": "127.0.0.1", "port": httpx.URL(daemon.url).port}
    access = daemon.access if "api_key" in daemon.access else address
    store = access | {"embedding_model_dims": DIMENSION}
    return {
        "vector_store": {"provider": "qdrant", "config": store},
        "history_db_path": ":memory:",
    }


def remember(memory, text, **owner):
    return memory.add(text, infer=False, **owner)["results"][0]["id"]


def fill(memory):
    remember(memory, TEXTS["otter"], user_id="adam", metadata={"name": "adam's"})
    return {
        name: remember(memory, text, metadata=metadata(name), **ADA)
        for name, text in TEXTS.items()
    }


def names(reply):
    return [result["metadata"]["name"] for result in reply["results"]]


@pytest.fixture
def memory(daemon):
    return mem0.Memory.from_config(config(daemon))


def test_each_user_finds_their_own_memories_after_reopening(memory, daemon):
    ids = fill(memory)
    for _ in daemon.through_every_place():
        memory = mem0.Memory.from_config(config(daemon))
        found = memory.search(QUERY, filters=ADA, top_k=3)
        assert names(found) == nearest(QUERY)[:3]
        for result in found["results"]:
            expected = similarity(QUERY, result["memory"])
            assert result["score"] == pytest.approx(expected, abs=1e-3)
        assert names(memory.search(QUERY, filters={"user_id": "adam"})) == ["adam's"]
        assert set(names(memory.get_all(filters=ADA))) == set(TEXTS)
        assert memory.get(ids["rye"])["metadata"] == metadata("rye")


def test_every_kind_of_metadata_filter_works(memory, daemon):
    fill(memory)
    cases = [
        ({"topic": "food"}, {"rye", "soup"}),
        ({"year": {"eq": 2009}}, {"otter", "rye"}),
        ({"topic": {"ne": "animal"}}, {"rye", "soup", "comet"}),
        ({"rating": {"gt": 3.25, "lte": 4.5}}, {"otter", "rye"}),
        ({"seen": {"gte": "2021-06-01T14:00:00+02:00"}}, {"badger", "comet"}),
        ({"tags": {"in": ["sea"]}}, {"otter", "soup"}),
        ({"topic": {"nin": ["animal", "food"]}}, {"comet"}),
        ({"title": {"contains": "Kelp"}}, {"otter", "soup"}),
        ({"title": {"icontains": "RYE"}}, {"rye"}),
        ({"OR": [{"topic": "sky"}, {"year": 2015}]}, {"comet", "heron"}),
        ({"AND": [{"topic": "food"}, {"year": 2009}]}, {"rye"}),
        ({"NOT": [{"topic": "animal"}, {"topic": "food"}]}, {"comet"}),
    ]
    for _ in daemon.through_every_place():
        for filters, expected in cases:
            found = memory.search(QUERY, filters=ADA | filters, threshold=0)
            assert set(names(found)) == expected, filters


def test_memories_are_updated_deleted_and_reset(memory, daemon):
    ids = fill(memory)
    daemon.merge()
    memory.update(ids["rye"], "spelt loaves rise slowly", metadata={"year": 2025})
    memory.delete(ids["soup"])
    for _ in daemon.through_every_place():
        [found] = memory.search("spelt loaves", filters=ADA, top_k=1)["results"]
        assert (found["id"], found["metadata"]["year"]) == (ids["rye"], 2025)
        assert memory.get(ids["soup"]) is None

    for number in range(30):
        remember(memory, f"filler {number}", **ADA)
    memory.delete_all(**ADA)
    assert names(memory.get_all(filters=ADA)) == []
    assert names(memory.get_all(filters={"user_id": "adam"})) == ["adam's"]
    memory.reset()
    assert names(memory.get_all(filters={"user_id": "adam"})) == []
    assert memory.get(remember(memory, "afresh", **ADA))["memory"] == "afresh"


def test_entities_link_memories_and_raise_their_rank(memory, daemon):
    ids = [remember(memory, "draft", **ADA) for _ in range(3)]
    for id, text in zip(ids, ["met Grace", "wrote to Grace", "saw Alan"], strict=True):
        memory.update(id, text)
    daemon.merge()
    memory.delete(ids[0])
    for _ in daemon.through_every_place():
        entities, _ = memory.entity_store.list(filters=ADA, top_k=10_000)
        links = {
            each.payload["data"]: each.payload["linked_memory_ids"] for each in entities
        }
        assert links == {"Grace": [ids[1]], "Alan": [ids[2]]}
        [best, _] = memory.search("Grace", filters=ADA, explain=True)["results"]
        assert best["id"] == ids[1] and best["score_details"]["entity_boost"] > 0
        batches = memory.entity_store.search_batch(
            list(links), list(map(embed, links)), filters=ADA
        )
        assert [hits[0].payload["data"] for hits in batches] == list(links)


def test_bm25_values_are_kept_and_the_dense_score_ranks(daemon, monkeypatch, wire):
    fastembed = SimpleNamespace(SparseTextEmbedding=WordCounts)
    monkeypatch.setitem(sys.modules, "fastembed", fastembed)
    memory = mem0.Memory.from_config(config(daemon))
    id = fill(memory)["comet"]
    daemon.merge()
    store = memory.vector_store
    store.update(id, vector=embed(TEXTS["comet"]))
    store.update(id, payload={"pinned": True})
    [expected] = WordCounts("").embed([TEXTS["comet"]])
    for _ in daemon.through_every_place():
        [record] = store.client.retrieve("mem0", [id], with_vectors=True)
        assert record.vector["bm25"].indices == expected.indices.tolist()
        assert record.vector["bm25"].values == expected.values.tolist()
        assert names(memory.search(QUERY, filters=ADA)) == nearest(QUERY)
    assert wire.refusals and all("sparse" in refusal for refusal in wire.refusals)
    wire.refusals.clear()


def test_the_async_memory_works(daemon):
    async def use():
        memory = mem0.AsyncMemory.from_config(config(daemon))
        await asyncio.gather(
            *(
                memory.add(text, infer=False, metadata=metadata(name), **ADA)
                for name, text in TEXTS.items()
            )
        )
        daemon.merge()
        assert names(await memory.search(QUERY, filters=ADA)) == nearest(QUERY)
        await memory.delete_all(**ADA)
        assert names(await memory.get_all(filters=ADA)) == []

    asyncio.run(use())


def test_the_quick_start_works(daemon, capsys):
    run_quick_start("mem0", daemon)
    assert "Sundays" in capsys.readouterr().out

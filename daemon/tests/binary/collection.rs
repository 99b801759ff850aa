//! A collection on a running daemon, as tests write and read it.

use serde_json::{Value, json};

use crate::http::{Reply, request};
use crate::support::Daemon;

pub(crate) struct Collection<'a> {
    daemon: &'a Daemon<'a>,
    name: &'a str,
}

impl<'a> Collection<'a> {
    pub(crate) fn named(daemon: &'a Daemon, name: &'a str) -> Self {
        Self { daemon, name }
    }

    /// Creates `c`, of two components under `Dot`, with a sparse vector named `bm25`.
    pub(crate) fn with_bm25(daemon: &'a Daemon) -> Self {
        let c = Self::named(daemon, "c");
        let vectors = json!({"size": 2, "distance": "Dot"});
        let settings = json!({"vectors": vectors, "sparse_vectors": {"bm25": {}}});
        c.send("PUT", "", settings).result();
        c
    }

    #[track_caller]
    pub(crate) fn create(daemon: &'a Daemon, name: &'a str, distance: &str, size: usize) -> Self {
        let collection = Self::named(daemon, name);
        let settings = json!({"vectors": {"size": size, "distance": distance}});
        assert_eq!(collection.send("PUT", "", settings).result(), true);
        collection
    }

    pub(crate) fn send(&self, method: &str, route: &str, body: impl ToString) -> Reply {
        let target = format!("{method} /collections/{}{route}", self.name);
        request(self.daemon, &target, body.to_string())
    }

    pub(crate) fn try_upsert(&self, points: impl IntoIterator<Item = (Value, Value)>) -> Reply {
        let point = |(id, vector)| json!({"id": id, "vector": vector});
        let points: Vec<_> = points.into_iter().map(point).collect();
        self.send("PUT", "/points?wait=true", json!({"points": points}))
    }

    #[track_caller]
    pub(crate) fn upsert(&self, points: impl IntoIterator<Item = (Value, Value)>) {
        assert_eq!(self.try_upsert(points).result()["status"], "completed");
    }

    /// Upserts whole points, such as those of [`carrying`].
    #[track_caller]
    pub(crate) fn store(&self, points: impl IntoIterator<Item = Value>) {
        let body = json!({"points": Vec::from_iter(points)});
        assert_eq!(
            self.send("PUT", "/points", body).result()["status"],
            "completed"
        );
    }

    /// The result of a `POST` to a route under `points`.
    #[track_caller]
    pub(crate) fn post(&self, route: &str, body: Value) -> Value {
        self.send("POST", &format!("/points{route}"), body)
            .result()
            .clone()
    }

    /// The ids of a page, and the next page's offset.
    #[track_caller]
    pub(crate) fn scroll(&self, request: Value) -> (Vec<Value>, Value) {
        let page = self.post("/scroll", request);
        let ids = page["points"]
            .as_array()
            .unwrap()
            .iter()
            .map(|point| point["id"].clone());
        (ids.collect(), page["next_page_offset"].clone())
    }

    #[track_caller]
    pub(crate) fn delete(&self, selection: Value) {
        let reply = self.send("POST", "/points/delete", selection);
        assert_eq!(reply.result()["status"], "completed");
    }

    #[track_caller]
    pub(crate) fn compact(&self) {
        assert_eq!(self.send("POST", "/compact", "").result(), true);
    }

    #[track_caller]
    pub(crate) fn count(&self) -> usize {
        let reply = self.send("POST", "/points/count", "{}");
        reply.result()["count"].as_u64().unwrap() as usize
    }

    /// The facts under `config.sottovec`.
    #[track_caller]
    pub(crate) fn facts(&self) -> Value {
        self.send("GET", "", "").result()["config"]["sottovec"].clone()
    }

    #[track_caller]
    pub(crate) fn retrieve(&self, ids: Value) -> Value {
        let body = json!({"ids": ids, "with_vector": true, "with_payload": false});
        self.send("POST", "/points", body).result().clone()
    }

    /// The ids and the scores of the hits.
    #[track_caller]
    pub(crate) fn search(&self, query: Value) -> (Vec<Value>, Vec<f64>) {
        let reply = self.send("POST", "/points/query", query);
        let hits = reply.result()["points"].as_array().unwrap().iter();
        let hit = |hit: &Value| (hit["id"].clone(), hit["score"].as_f64().unwrap());
        hits.map(hit).unzip()
    }
}

pub(crate) fn point(id: impl Into<Value>, vector: impl Into<Value>) -> (Value, Value) {
    (id.into(), vector.into())
}

pub(crate) fn carrying(id: impl Into<Value>, vector: impl Into<Value>, payload: Value) -> Value {
    json!({"id": id.into(), "vector": vector.into(), "payload": payload})
}

/// The filter for points whose `key` has this value.
pub(crate) fn equal(key: &str, value: impl Into<Value>) -> Value {
    json!({"must": [{"key": key, "match": {"value": value.into()}}]})
}

/// The rows as points, with ids from `first` on.
pub(crate) fn numbered(first: usize, rows: &[Vec<f32>]) -> impl Iterator<Item = (Value, Value)> {
    (first..).zip(rows).map(|(id, row)| point(id, &row[..]))
}

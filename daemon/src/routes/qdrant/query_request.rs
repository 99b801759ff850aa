//! The JSON bodies of searches: of the `query` routes, and of the older `search` routes.

use std::collections::VecDeque;
use std::fmt;

use serde::Deserialize;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, Deserializer, IgnoredAny, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use sottovec_collection::{MAX_LIMIT, Mmr, PointId, Query};

use super::fields::{self, Tally};
use super::names::{Kind, Names};
use super::records::Parts;
use super::vectors::Components;
use crate::routes::json::{self, Field, Id, List};
use crate::routes::reply::Refusal;

const SEARCHES_MAX: usize = 1000;

/// The most that the searches of a batch ask for together, skipped hits and candidates included.
const BATCH_HITS_MAX: usize = 10 * MAX_LIMIT;

const DEFAULT_DIVERSITY: f32 = 0.5;

#[derive(Clone, Copy)]
pub(crate) enum Route {
    Query,
    /// Takes `vector` in place of `query` and `using`.
    Search,
}

pub(crate) struct Search {
    pub(crate) query: Query,
    pub(crate) parts: Parts,
    /// The most points that the engine holds for it.
    size: usize,
}

pub(crate) fn one(body: &[u8], route: Route, names: &Names) -> Result<Search, Refusal> {
    parse(body, route, names, &mut Tally::default())
}

pub(crate) fn batch(body: &[u8], route: Route, names: &Names) -> Result<Vec<Search>, Refusal> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, bound(deserialize = "'de: 'a"))]
    struct Batch<'a> {
        searches: List<&'a RawValue, SEARCHES_MAX>,
        #[serde(default)]
        on_error: Field<'a>,
    }

    let batch: Batch = json::object(body, r#"{"searches": [{"query": [0.1, 0.2]}]}"#)?;
    json::refuse_used([("`on_error`", batch.on_error.is_other_than("fail_batch"))])?;
    let tally = &mut Tally::default();
    let parse = |text: &RawValue| parse(text.get().as_bytes(), route, names, tally);
    let searches: Vec<_> = (batch.searches.0.into_iter().map(parse)).collect::<Result<_, _>>()?;
    if searches.iter().map(|search| search.size).sum::<usize>() > BATCH_HITS_MAX {
        return Err(Refusal::out_of_range(format!(
            "the searches ask for more than {BATCH_HITS_MAX} hits together; split the batch"
        )));
    }
    Ok(searches)
}

/// Takes the first searches, up to `most`, that hold no more points together than one search may.
pub(crate) fn next_wave(waiting: &mut VecDeque<Search>, most: usize) -> Vec<Search> {
    let mut points = 0;
    let fits = |search: &&Search| {
        points += search.size;
        points <= MAX_LIMIT
    };
    let length = waiting.iter().take(most).take_while(fits).count();
    waiting.drain(..length).collect()
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, bound(deserialize = "'de: 'a"))]
struct Fields<'a> {
    query: Option<Nearest>,
    vector: Field<'a>,
    using: Field<'a>,
    filter: Field<'a>,
    limit: Field<'a>,
    offset: Field<'a>,
    score_threshold: Field<'a>,
    params: Field<'a>,
    with_payload: Field<'a>,
    #[serde(alias = "with_vectors")]
    with_vector: Field<'a>,
    prefetch: Field<'a>,
    with_prefetch_scores: Option<bool>,
    lookup_from: Field<'a>,
    shard_key: Field<'a>,
}

/// The other keys are hints for Qdrant's own index.
#[derive(Default, Deserialize)]
struct Params {
    effort: Option<usize>,
    exact: Option<bool>,
}

fn parse(body: &[u8], route: Route, names: &Names, tally: &mut Tally) -> Result<Search, Refusal> {
    let mut fields: Fields = json::object(body, route.example())?;
    json::refuse_used([
        (
            "`prefetch`",
            !fields.prefetch.is_absent_or::<[IgnoredAny; 0]>(),
        ),
        (
            "`with_prefetch_scores`",
            fields.with_prefetch_scores == Some(true),
        ),
        ("`lookup_from`", fields.lookup_from.is_given()),
        ("`shard_key`", fields.shard_key.is_given()),
    ])?;
    let (name, Nearest { target, mmr }) = match route {
        Route::Query => fields.query()?,
        Route::Search => fields.vector()?,
    };
    if let Kind::Sparse = names.kind(&name)? {
        return Err(Refusal::invalid(NO_SPARSE_SEARCH));
    }

    let limit = fields::limit(&fields.limit, MAX_LIMIT)?;
    let mut query = match target {
        Target::Vector(vector) => Query::new(vector, limit),
        Target::Point(id) => Query::like(id, limit),
    };
    query.offset = fields.offset.read("offset", "a whole number")?.unwrap_or(0);
    let mut size = limit.saturating_add(query.offset);
    if size > MAX_LIMIT {
        let rule = format!("`limit` and `offset` must add up to at most {MAX_LIMIT}");
        return Err(Refusal::out_of_range(rule));
    }
    if let Some(mmr) = mmr {
        let candidates = mmr.candidates_limit.unwrap_or(limit);
        query.mmr = Some(Mmr::new(
            mmr.diversity.unwrap_or(DEFAULT_DIVERSITY),
            candidates,
        ));
        size = size.max(candidates.min(MAX_LIMIT));
    }
    let threshold: Option<f64> = fields.score_threshold.read("score_threshold", "a number")?;
    query.score_threshold = threshold.map(|threshold| threshold as f32);
    query.filter = tally.filter(&fields.filter)?;

    let expected = "an object, whose `effort` is a whole number and `exact` true or false";
    let params: Params = fields.params.read("params", expected)?.unwrap_or_default();
    (query.effort, query.exact) = (params.effort, params.exact == Some(true));

    tally.add_selector(&fields.with_payload)?;
    let parts = Parts::parse(&fields.with_payload, false, &fields.with_vector, names)?;
    (query.with_payloads, query.with_vectors) = (parts.needs_payloads(), parts.needs_vectors());
    Ok(Search { query, parts, size })
}

const NO_SPARSE_SEARCH: &str = "sparse search is not supported; search by the dense vector";

impl Route {
    fn example(self) -> &'static str {
        match self {
            Self::Query => r#"{"query": [0.1, 0.2], "limit": 10}"#,
            Self::Search => r#"{"vector": [0.1, 0.2], "limit": 10}"#,
        }
    }
}

impl Fields<'_> {
    fn query(&mut self) -> Result<(String, Nearest), Refusal> {
        if self.vector.is_given() {
            return Err(Refusal::invalid(
                "this route has no `vector`; give it as `query`",
            ));
        }
        let nearest = self.query.take().ok_or_else(|| {
            Refusal::invalid("a query without `query` is not supported; give a vector, or scroll")
        })?;
        Ok((
            self.using
                .read("using", "a vector's name")?
                .unwrap_or_default(),
            nearest,
        ))
    }

    fn vector(&self) -> Result<(String, Nearest), Refusal> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Named {
            name: String,
            vector: Nearest,
        }

        json::refuse_used([
            ("`query` on this route", self.query.is_some()),
            ("`using` on this route", self.using.is_given()),
        ])?;
        let missing = || Refusal::invalid("`vector` is missing; give a list of numbers");
        let text = self.vector.raw().ok_or_else(missing)?;
        if self.vector.is_object() {
            let Named { name, vector } = json::part(text, "`vector`")?;
            return Ok((name, vector));
        }
        let Components(vector) = json::part(text, "`vector`")?;
        Ok((String::new(), Target::Vector(vector).into()))
    }
}

/// The value of `query`: a target, bare or under `nearest`.
struct Nearest {
    target: Target,
    mmr: Option<MmrFields>,
}

enum Target {
    Vector(Vec<f32>),
    Point(PointId),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object as `mmr`")]
struct MmrFields {
    diversity: Option<f32>,
    candidates_limit: Option<usize>,
}

impl From<Target> for Nearest {
    fn from(target: Target) -> Self {
        Self { target, mmr: None }
    }
}

impl<'de> Deserialize<'de> for Nearest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NearestVisitor)
    }
}

/// Written out, so that the vector of a usual search is read in one pass.
struct NearestVisitor;

impl NearestVisitor {
    fn point<'de, E: de::Error>(id: impl IntoDeserializer<'de, E>) -> Result<Nearest, E> {
        Id::deserialize(id.into_deserializer()).map(|Id(id)| Target::Point(id).into())
    }
}

impl<'de> Visitor<'de> for NearestVisitor {
    type Value = Nearest;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of numbers or a point id in `query`")
    }

    fn visit_u64<E: de::Error>(self, id: u64) -> Result<Nearest, E> {
        Self::point(id)
    }

    fn visit_str<E: de::Error>(self, id: &str) -> Result<Nearest, E> {
        Self::point(id)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Nearest, A::Error> {
        let Components(vector) = Components::deserialize(SeqAccessDeserializer::new(list))?;
        Ok(Target::Vector(vector).into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Nearest, A::Error> {
        let (mut nearest, mut mmr) = (None, None);
        while let Some(key) = map.next_key::<String>()? {
            match &key[..] {
                "nearest" => nearest = Some(map.next_value::<Nearest>()?),
                "mmr" => mmr = map.next_value()?,
                _ if map.next_value::<Option<IgnoredAny>>()?.is_none() => {}
                "indices" | "values" => return Err(de::Error::custom(NO_SPARSE_SEARCH)),
                _ => {
                    return Err(de::Error::custom(format_args!(
                        "`{key:.64}` is not supported; `query` takes a list of numbers or a point \
                         id, bare or as `nearest`"
                    )));
                }
            }
        }
        let nearest = nearest.ok_or_else(|| de::Error::missing_field("nearest"))?;
        Ok(Nearest {
            mmr: mmr.or(nearest.mmr),
            ..nearest
        })
    }
}

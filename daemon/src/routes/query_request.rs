//! The JSON body of a query, as Qdrant's clients write it.

use std::fmt;

use serde::Deserialize;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use sottovec_collection::{MAX_LIMIT, Query};

use super::json::{self, Components, EmptyList, Field};
use super::reply::Refusal;

const DEFAULT_LIMIT: usize = 10;

pub(super) struct QueryRequest {
    /// Its limit includes the hits that the page skips.
    pub(super) search: Query,
    pub(super) page: Page,
}

/// Which of a search's hits go in the reply, and with what.
pub(super) struct Page {
    pub(super) offset: usize,
    pub(super) score_threshold: Option<f32>,
    pub(super) with_payload: bool,
}

impl QueryRequest {
    pub(super) fn parse(body: &[u8]) -> Result<Self, Refusal> {
        let mut fields: Fields = json::object(body, r#"{"query": [0.1, 0.2], "limit": 10}"#)?;
        fields.refuse_unsupported()?;

        let Some(Nearest(vector)) = fields.query.take() else {
            let message = "a query without `query` is not supported; give a vector to search near";
            return Err(Refusal::invalid(message));
        };
        let offset = fields.offset.read("offset", "a whole number")?.unwrap_or(0);
        let mut search = Query::new(vector, fields.limit_with(offset)?);
        search.effort = fields.effort()?;
        search.with_vectors = fields.with_vector.with_vector()?;
        let page = Page {
            offset,
            score_threshold: fields.score_threshold.read("score_threshold", "a number")?,
            with_payload: fields.with_payload.with_payload()?.unwrap_or(false),
        };
        Ok(Self { search, page })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, bound(deserialize = "'de: 'a"))]
struct Fields<'a> {
    query: Option<Nearest>,
    limit: Field<'a>,
    offset: Field<'a>,
    score_threshold: Field<'a>,
    #[serde(alias = "with_vectors")]
    with_vector: Field<'a>,
    with_payload: Field<'a>,
    params: Field<'a>,
    using: Field<'a>,
    filter: Field<'a>,
    prefetch: Field<'a>,
    lookup_from: Field<'a>,
    shard_key: Field<'a>,
}

impl Fields<'_> {
    fn refuse_unsupported(&self) -> Result<(), Refusal> {
        self.filter.check_filter()?;
        json::refuse_used([
            ("`prefetch`", !self.prefetch.is_absent_or::<EmptyList>()),
            ("`lookup_from`", self.lookup_from.is_given()),
            ("`shard_key`", self.shard_key.is_given()),
            ("a named vector in `using`", self.using.is_other_than("")),
        ])
    }

    fn limit_with(&self, offset: usize) -> Result<usize, Refusal> {
        let limit = self.limit.read("limit", "a whole number")?;
        match limit.unwrap_or(DEFAULT_LIMIT) {
            0 => Err(Refusal::out_of_range("`limit` must be at least 1")),
            limit if limit.saturating_add(offset) <= MAX_LIMIT => Ok(limit + offset),
            _ => Err(Refusal::out_of_range(format!(
                "`limit` and `offset` must add up to at most {MAX_LIMIT}"
            ))),
        }
    }

    fn effort(&self) -> Result<Option<usize>, Refusal> {
        /// The other keys are hints for Qdrant's own index.
        #[derive(Default, Deserialize)]
        struct Params {
            effort: Option<usize>,
            exact: Option<bool>,
        }

        let expected = "an object, whose `effort` is a whole number and `exact` true or false";
        let params: Params = self.params.read("params", expected)?.unwrap_or_default();
        if params.exact == Some(true) {
            return Err(Refusal::unsupported("`params.exact`"));
        }
        Ok(params.effort)
    }
}

/// The value of `query`: a list of numbers, bare or under `nearest`.
struct Nearest(Vec<f32>);

impl<'de> Deserialize<'de> for Nearest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NearestVisitor)
    }
}

struct NearestVisitor;

impl<'de> Visitor<'de> for NearestVisitor {
    type Value = Nearest;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of numbers in `query` (a point id is not supported)")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Nearest, A::Error> {
        let Components(vector) = Components::deserialize(SeqAccessDeserializer::new(list))?;
        Ok(Nearest(vector))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Nearest, A::Error> {
        let mut nearest = None;
        while let Some(key) = map.next_key::<String>()? {
            if key == "nearest" {
                nearest = Some(map.next_value()?);
            } else if map.next_value::<Option<IgnoredAny>>()?.is_some() {
                return Err(de::Error::custom(format_args!(
                    "`{key}` is not supported; `query` takes a list of numbers, bare or as \
                     `nearest`"
                )));
            }
        }
        nearest.ok_or_else(|| de::Error::missing_field("nearest"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_fields(fields: &str) -> String {
        format!(r#"{{"query": [1, 2.5], {fields}}}"#)
    }

    fn refusal(json: &str) -> (u16, String) {
        let refusal = QueryRequest::parse(json.as_bytes()).err().expect(json);
        (refusal.status.as_u16(), refusal.message)
    }

    #[test]
    fn fields_that_change_nothing_are_accepted() {
        let bodies = [
            r#"{"query": {"nearest": [1, 2.5], "mmr": null}}"#.to_owned(),
            with_fields(r#""limit": null, "filter": null, "using": null, "shard_key": null"#),
            with_fields(r#""filter": {}, "prefetch": [], "using": "", "with_vector": []"#),
            with_fields(r#""filter": {"must": [], "should": null}, "with_payload": false"#),
            with_fields(r#""params": {"hnsw_ef": 9, "exact": false, "quantization": {}}"#),
        ];
        for json in bodies {
            let QueryRequest { search, page } = QueryRequest::parse(json.as_bytes()).expect(&json);
            assert_eq!((&search.vector[..], search.limit), (&[1.0, 2.5][..], 10));
            assert_eq!((search.effort, search.with_vectors), (None, false));
            assert_eq!((page.offset, page.with_payload), (0, false));
        }
    }

    #[test]
    fn fields_that_change_the_result_are_read() {
        let json = with_fields(
            r#""limit": 3, "offset": 4, "score_threshold": 1, "params": {"effort": 7},
               "with_vector": [""], "with_payload": {"exclude": ["a"]}"#,
        );
        let QueryRequest { search, page } = QueryRequest::parse(json.as_bytes()).unwrap();
        assert_eq!((search.limit, search.effort), (7, Some(7)));
        assert_eq!((page.offset, page.score_threshold), (4, Some(1.0)));
        assert!(search.with_vectors && page.with_payload);
    }

    #[test]
    fn a_field_that_cannot_be_honoured_is_refused_by_name() {
        for (field, value, status) in [
            ("filter", r#"{"must": [{"has_id": [1]}]}"#, 400),
            ("filter", r#"{"must_not": {}}"#, 400),
            ("filter", r#"{"musts": []}"#, 400),
            ("filters", "{}", 400),
            ("prefetch", r#"{"query": [1, 2]}"#, 400),
            ("lookup_from", r#"{"collection": "c"}"#, 400),
            ("shard_key", "0", 400),
            ("using", r#""bm25""#, 400),
            ("with_vector", r#"["bm25"]"#, 400),
            ("with_payload", "1", 400),
            ("params", r#"{"exact": true}"#, 400),
            ("params", r#"{"effort": -1}"#, 400),
            ("score_threshold", r#""1""#, 400),
            ("limit", "-1", 400),
            ("limit", "1.5", 400),
            ("limit", "0", 422),
            ("limit", "10001", 422),
            ("offset", "18446744073709551615", 422),
        ] {
            let (found, message) = refusal(&with_fields(&format!(r#""{field}": {value}"#)));
            assert_eq!(found, status, "{message}");
            assert!(message.contains(&format!("`{field}")), "{message}");
        }
    }

    #[test]
    fn a_query_that_is_not_a_finite_vector_is_refused() {
        let too_long = format!("[{}0]", "0,".repeat(json::COMPONENTS_MAX));
        let too_deep = r#"{"nearest":"#.repeat(10_000);
        for (query, cause) in [
            ("null", "without `query`"),
            ("[1e39, 0]", "component 0"),
            ("[1, null]", "component 1"),
            ("[NaN, 1]", "NaN or infinity"),
            ("[1,\n-Infinity]", "NaN or infinity"),
            ("[1, oops]", "expected value"),
            ("[[1], [2]]", "invalid type"),
            ("7", "point id"),
            ("{}", "`nearest`"),
            (r#"{"nearest": [1], "mmr": {}}"#, "`mmr`"),
            (r#"{"fusion": "rrf"}"#, "`fusion`"),
            (r#"{"nearest": {"indices": [1]}}"#, "`indices`"),
            (&too_long, "more than 65536"),
            (&too_deep, "recursion limit"),
        ] {
            let (status, message) = refusal(&format!(r#"{{"query": {query}}}"#));
            assert_eq!(status, 400, "{message}");
            assert!(message.contains(cause), "{message} lacks {cause}");
        }
        assert!(refusal("[[1, 2]]").1.contains("JSON object"));
    }
}

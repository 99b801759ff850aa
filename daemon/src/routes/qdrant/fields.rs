//! The fields that several requests share: filters, limits, payloads and paths.
//!
//! The engine reads most of them into trees, which take up to hundreds of times the room of their
//! text. So their size is bounded first.

use serde_json::Value;
use serde_json::value::RawValue;
use sottovec_collection::{Document, FieldPath, Filter, MAX_PAYLOAD_BYTES};

use super::tree;
use crate::routes::json::Field;
use crate::routes::reply::Refusal;

const DEFAULT_LIMIT: usize = 10;

/// For all the filters of one request together. It holds 100,000 UUIDs.
const FILTER_BYTES_MAX: usize = 4 << 20;
const FILTER_VALUES_MAX: usize = 120_000;

/// For all the `with_payload` of one request together.
const SELECTOR_BYTES_MAX: usize = 128 << 10;

/// Leaves room for escapes and indentation, which the stored text lacks.
const PAYLOAD_TEXT_BYTES_MAX: usize = 8 * MAX_PAYLOAD_BYTES;

/// What the searches of one request have brought so far.
#[derive(Default)]
pub(super) struct Tally {
    filter_bytes: usize,
    filter_values: usize,
    selector_bytes: usize,
}

impl Tally {
    pub(super) fn filter(&mut self, filter: &Field) -> Result<Option<Filter>, Refusal> {
        let Some(text) = filter.raw() else {
            return Ok(None);
        };
        self.filter_bytes += text.get().len();
        let mut values_left = FILTER_VALUES_MAX - self.filter_values;
        let tree = match self.filter_bytes {
            ..=FILTER_BYTES_MAX => tree::parse(text.get(), "`filter`", &mut values_left)?,
            _ => None,
        };
        self.filter_values = FILTER_VALUES_MAX - values_left;
        let tree = tree.ok_or_else(|| {
            Refusal::invalid(format!(
                "`filter` is over the limit of {} MiB and {FILTER_VALUES_MAX} values for one \
                 request; split the request",
                FILTER_BYTES_MAX >> 20
            ))
        })?;
        Ok(Some(Filter::from_json(&tree)?))
    }

    pub(super) fn add_selector(&mut self, with_payload: &Field) -> Result<(), Refusal> {
        self.selector_bytes += with_payload.raw().map_or(0, |text| text.get().len());
        if self.selector_bytes > SELECTOR_BYTES_MAX {
            return Err(Refusal::invalid(format!(
                "`with_payload` is over the limit of {} KiB for one request; name fewer paths",
                SELECTOR_BYTES_MAX >> 10
            )));
        }
        Ok(())
    }
}

/// For a request that has only one.
pub(super) fn filter(filter: &Field) -> Result<Option<Filter>, Refusal> {
    Tally::default().filter(filter)
}

pub(super) fn limit(limit: &Field, most: usize) -> Result<usize, Refusal> {
    match limit
        .read("limit", "a whole number")?
        .unwrap_or(DEFAULT_LIMIT)
    {
        limit if (1..=most).contains(&limit) => Ok(limit),
        _ => Err(Refusal::out_of_range(format!(
            "`limit` must be from 1 to {most}"
        ))),
    }
}

/// An absent payload is the empty one.
pub(super) fn payload(payload: Option<&RawValue>) -> Result<Document, Refusal> {
    payload.map_or_else(|| Ok(Document::default()), |text| document(text.get()))
}

pub(super) fn document(text: &str) -> Result<Document, Refusal> {
    // Each value takes two bytes or more, so this refuses nothing that would fit.
    let mut values_left = MAX_PAYLOAD_BYTES / 2;
    let tree = match text.len() {
        ..=PAYLOAD_TEXT_BYTES_MAX => tree::parse(text, "`payload`", &mut values_left)?,
        _ => None,
    };
    match tree {
        Some(Value::Object(members)) => Ok(Document::from_map(&members)?),
        Some(_) => Err(Refusal::invalid("`payload` must be a JSON object")),
        None => Err(Refusal::invalid(format!(
            "a payload is too large: the limit is {MAX_PAYLOAD_BYTES} bytes of compact JSON; keep \
             large content elsewhere, or split it among points"
        ))),
    }
}

pub(super) fn paths(paths: &[String]) -> Result<Vec<FieldPath>, Refusal> {
    paths.iter().map(|path| Ok(path.parse()?)).collect()
}

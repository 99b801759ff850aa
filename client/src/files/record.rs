//! One row of any format, and how its id and payload are made.

use serde_json::{Map, Value};
use uuid::Uuid;

use super::error::excerpt;
use super::{Fault, Place, RowFault, Vectors, json};
use crate::api::PointId;

/// Far above any point that a daemon takes. It bounds the memory that a file can cost.
pub(super) const ROW_BYTES_MAX: usize = 16 << 20;

/// As a daemon counts it: with the payload's own braces.
pub(super) const PAYLOAD_DEPTH_MAX: usize = 64;

/// The column whose members are the payload's own, rather than nested under its name.
const PAYLOAD_COLUMN: &str = "payload";

pub(super) type Object = Map<String, Value>;

#[derive(Default)]
pub(crate) struct Record {
    pub(super) id: Option<PointId>,
    pub(crate) vector: Vec<f32>,
    pub(super) payload: Object,
    pub(super) sparse_vectors: Object,
}

/// A file whose shape has been worked out, and which can be read any number of times.
pub(super) trait Format: Send + Sync {
    fn read(&self) -> Box<dyn Records>;

    fn as_matrix(&self) -> Option<&Vectors> {
        None
    }

    /// What was inferred that a person may want to check.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    /// Empty for an unnamed vector.
    fn vector_name(&self) -> &str {
        ""
    }
}

/// One pass over a file. It is not used again after an error.
pub(super) trait Records: Send {
    fn next(&mut self) -> Result<Option<(Place, Record)>, Fault>;
}

impl Record {
    /// The payload and the sparse vectors as they are sent and stored: nothing if empty.
    pub(crate) fn texts(&self) -> [String; 2] {
        [&self.payload, &self.sparse_vectors].map(|object| match object.is_empty() {
            true => String::new(),
            false => serde_json::to_string(object).expect("its keys are strings"),
        })
    }

    pub(super) fn payload_bytes(&self) -> usize {
        self.texts().iter().map(String::len).sum()
    }

    /// Puts a cell that is neither id nor vector into the payload.
    pub(super) fn add_cell(&mut self, column: &str, value: Value) -> Result<(), RowFault> {
        if !column.eq_ignore_ascii_case(PAYLOAD_COLUMN) {
            return self.add_members([(column.to_owned(), value)]);
        }
        match value {
            Value::Null => Ok(()),
            Value::Object(members) => self.add_members(members),
            Value::String(text) => match json::value(&text) {
                Ok(Value::Object(members)) => self.add_members(members),
                _ => Err(RowFault::Payload),
            },
            _ => Err(RowFault::Payload),
        }
    }

    pub(super) fn add_members(
        &mut self,
        members: impl IntoIterator<Item = (String, Value)>,
    ) -> Result<(), RowFault> {
        for (key, value) in members {
            if self.payload.contains_key(&key) {
                return Err(RowFault::RepeatedKey(excerpt(&key)));
            }
            if !fits_depth(&value, PAYLOAD_DEPTH_MAX - 1) {
                return Err(RowFault::PayloadDepth);
            }
            self.payload.insert(key, value);
        }
        Ok(())
    }
}

fn fits_depth(value: &Value, depth: usize) -> bool {
    let fits = |inner| fits_depth(inner, depth - 1);
    match value {
        Value::Array(items) => depth > 0 && items.iter().all(fits),
        Value::Object(members) => depth > 0 && members.values().all(fits),
        _ => true,
    }
}

pub(super) fn id_of_text(text: &str) -> Result<PointId, RowFault> {
    let text = text.trim();
    let uuid = Uuid::try_parse(text).map(|id| PointId::Uuid(id.as_u128()));
    let id = uuid.ok().or_else(|| whole(text).map(PointId::Integer));
    id.ok_or_else(|| RowFault::Id(excerpt(text)))
}

pub(super) fn id_of_value(value: &Value) -> Result<PointId, RowFault> {
    match value {
        Value::String(text) => id_of_text(text),
        other => id_of_text(&other.to_string()),
    }
}

/// Also reads 12.0 and 1.2e+01, as a column that went through floats has them, unless digits may
/// have been lost on the way: a spreadsheet shows a long id as 1.23457E+11.
fn whole(text: &str) -> Option<u64> {
    const EXACT_IN_A_DOUBLE: f64 = (1u64 << 53) as f64;
    text.parse().ok().or_else(|| {
        let number: f64 = text.replace(',', ".").parse().ok()?;
        let mantissa = text.split(['e', 'E']).next()?;
        let digits = mantissa.bytes().filter(u8::is_ascii_digit).count();
        let limit = EXACT_IN_A_DOUBLE.min(10f64.powi(digits.min(16) as i32));
        // In "12.000" the mark may separate thousands.
        let fraction = text.rsplit_once(['.', ',']).map(|(_, fraction)| fraction);
        let is_whole = number.fract() == 0.0 && fraction != Some("000");
        (is_whole && (0.0..limit).contains(&number)).then_some(number as u64)
    })
}

//! `.jsonl`: a line `{"id": ..., "vector": [...]}` for each point.
//!
//! Only where each line starts is kept in memory. A line is parsed again each time that it is read.

use std::io::BufRead;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Fault;
use super::layout::COLUMNS_MAX;
use crate::api::PointId;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Clone)]
pub(super) struct Lines {
    starts: Arc<Vec<usize>>,
    pub(super) dimension: usize,
    pub(super) has_ids: bool,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum LineFault {
    #[error(r#"{0}; a line looks like {{"id": 1, "vector": [0.1, 0.2]}}"#)]
    Json(String),
    #[error("a `payload` other than {{}} is not supported; remove it")]
    Payload,
    #[error(
        "component {0} (from 0) is not a number that float32 can hold; remove or mend the line"
    )]
    Component(usize),
    #[error("the vector must have 1 to {COLUMNS_MAX} components; remove or mend the line")]
    Length,
    #[error("the vector has {found} components, but the first has {expected}; they must be equal")]
    Ragged { found: usize, expected: usize },
    #[error("some lines have an `id` and some do not; give one to all, or to none")]
    MixedIds,
}

impl Lines {
    /// Finds the lines that are not blank, and checks each.
    pub(super) fn check(file: &[u8]) -> Result<Self, Fault> {
        let mut start = file.len() - file.strip_prefix(BYTE_ORDER_MARK).unwrap_or(file).len();
        let (mut starts, mut first, mut vector) = (Vec::new(), None, Vec::new());
        let mut line = 0;
        while start < file.len() {
            let text = line_at(file, start);
            line += 1;
            if !text.trim_ascii().is_empty() {
                let at_line = |fault| Fault::Line { line, fault };
                let has_id = parse(text, &mut vector).map_err(at_line)?.is_some();
                let found = vector.len();
                let (expected, has_ids) = *first.get_or_insert((found, has_id));
                if found != expected {
                    return Err(at_line(LineFault::Ragged { found, expected }));
                }
                if has_id != has_ids {
                    return Err(at_line(LineFault::MixedIds));
                }
                starts.push(start);
            }
            start += text.len();
        }
        let (dimension, has_ids) = first.ok_or(Fault::NoPoints)?;
        let starts = Arc::new(starts);
        Ok(Self {
            starts,
            dimension,
            has_ids,
        })
    }

    pub(super) fn rows(&self) -> usize {
        self.starts.len()
    }

    pub(super) fn read_row(&self, file: &[u8], row: usize, out: &mut [f32]) -> Option<PointId> {
        assert_eq!(out.len(), self.dimension, "the buffer is not one row long");
        let mut vector = Vec::with_capacity(out.len());
        match parse(line_at(file, self.starts[row]), &mut vector) {
            Ok(id) if vector.len() == out.len() => {
                out.copy_from_slice(&vector);
                id
            }
            // The file has changed since it was checked. The daemon refuses this vector.
            _ => {
                out.fill(f32::NAN);
                None
            }
        }
    }
}

/// With its end, if it has one.
fn line_at(file: &[u8], start: usize) -> &[u8] {
    let mut rest = &file[start..];
    let length = rest.skip_until(b'\n').expect("memory can be read");
    &file[start..start + length]
}

fn parse(line: &[u8], vector: &mut Vec<f32>) -> Result<Option<PointId>, LineFault> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Fields<'a> {
        id: Option<PointId>,
        #[serde(borrow)]
        vector: &'a RawValue,
        #[serde(borrow)]
        payload: Option<&'a RawValue>,
    }

    // Serde would also take a list, as the fields in order.
    if !line.trim_ascii_start().starts_with(b"{") {
        return Err(LineFault::Json("this is not a JSON object".into()));
    }
    let fields: Fields = serde_json::from_slice(line.trim_ascii_end()).map_err(|error| {
        LineFault::Json(
            error
                .to_string()
                .replace(" at line 1 column ", " at column "),
        )
    })?;
    if fields
        .payload
        .is_some_and(|payload| inside(payload, '{', '}') != Some(""))
    {
        return Err(LineFault::Payload);
    }
    let not_a_list = || LineFault::Json("`vector` is not a list".into());
    let components = inside(fields.vector, '[', ']').ok_or_else(not_a_list)?;
    vector.clear();
    for (index, text) in components
        .split_terminator(',')
        .take(COLUMNS_MAX + 1)
        .enumerate()
    {
        // Serde rounds twice, through f64, and so changes the last bit of some numbers.
        let component = text.trim_ascii().parse::<f32>().ok();
        let finite = component.filter(|component| component.is_finite());
        vector.push(finite.ok_or(LineFault::Component(index))?);
    }
    match vector.len() {
        1..=COLUMNS_MAX => Ok(fields.id),
        _ => Err(LineFault::Length),
    }
}

fn inside(json: &RawValue, opening: char, closing: char) -> Option<&str> {
    let inside = json.get().strip_prefix(opening)?.strip_suffix(closing)?;
    Some(inside.trim_ascii())
}

//! `.jsonl`: a line for each point, or for each payload.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::columns::{Column, Kind, Naming, Roles, VectorPlace};
use super::error::excerpt;
use super::json::{self, Members};
use super::number::{self, DecimalMark};
use super::record::{Format, Object, Record, Records, id_of_value};
use super::text::{Lines, Text, is_fence};
use super::{Fault, FileOptions, Place, RowFault};

pub(super) struct JsonLines {
    text: Text,
    skip_lines: usize,
    keys: Arc<Keys>,
    note: Option<String>,
}

/// The keys that have a role, as the first line spells them.
struct Keys {
    id: Option<String>,
    may_have_ids: bool,
    vectors_only: bool,
    /// A key for the list, or one for each component.
    vector: Vec<String>,
    is_spread: bool,
    vector_name: String,
    /// These and the keys above are all that is not payload.
    ignored: Vec<String>,
}

impl JsonLines {
    pub(super) fn open(text: Text, options: &FileOptions) -> Result<Self, Fault> {
        let skip_lines = options.skip_lines.unwrap_or(0);
        let first = next_line(&mut text.lines(), skip_lines, |line| {
            Ok(Keys::choose(&members(line)?, options))
        });
        let (keys, note) = first?.ok_or(Fault::NoPoints)?.1?;
        let keys = Arc::new(keys);
        Ok(Self {
            text,
            skip_lines,
            keys,
            note,
        })
    }
}

impl Format for JsonLines {
    fn read(&self) -> Box<dyn Records> {
        Box::new(Pass {
            lines: self.text.lines(),
            skip_lines: self.skip_lines,
            keys: Arc::clone(&self.keys),
        })
    }

    fn notes(&self) -> Vec<String> {
        Vec::from_iter(self.note.clone())
    }

    fn vector_name(&self) -> &str {
        &self.keys.vector_name
    }
}

struct Pass {
    lines: Lines,
    skip_lines: usize,
    keys: Arc<Keys>,
}

impl Records for Pass {
    fn next(&mut self) -> Result<Option<(Place, Record)>, Fault> {
        next_line(&mut self.lines, self.skip_lines, |line| {
            self.keys.record(members(line)?)
        })
    }
}

/// The next line of a file of payloads.
pub(super) fn next_payload(lines: &mut Lines) -> Result<Option<(Place, Object)>, Fault> {
    next_line(lines, 0, |line| match value(line)? {
        Value::Object(payload) => Ok(payload),
        Value::Null => Ok(Object::new()),
        _ => Err(RowFault::Json("this is not an object".to_owned())),
    })
}

impl Keys {
    fn choose(first: &Members, options: &FileOptions) -> Result<(Self, Option<String>), Fault> {
        let columns = first.iter().map(|(name, value)| Column {
            name: name.clone(),
            kind: match value.get() {
                json if json.parse::<f64>().is_ok() => Kind::Number,
                json if number::looks_like_list(json.trim_matches('"')) => Kind::NumberList,
                _ => Kind::Other,
            },
        });
        let columns: Vec<_> = columns.collect();
        let roles = Roles::choose(&columns, Naming::Keys, options)?;
        let name = |&at: &usize| columns[at].name.clone();
        let vector: Vec<_> = roles.vector.columns().iter().map(name).collect();

        let named = parse::<Members>(first[&vector[0]].get()).unwrap_or_default();
        let dense = named.iter().find(|(_, list)| list.get().starts_with('['));
        let mut is_kept = vec![false; columns.len()];
        roles.payload.iter().for_each(|(at, _)| is_kept[*at] = true);
        let dropped = (0..columns.len()).filter(|&at| !is_kept[at]);
        let mut ignored: Vec<_> = dropped.map(|at| name(&at)).collect();
        ignored.extend_from_slice(&options.ignore_columns);
        let keys = Self {
            id: roles.id.as_ref().map(name),
            may_have_ids: !options.no_ids,
            vectors_only: options.vectors_only,
            is_spread: matches!(roles.vector, VectorPlace::Spread(_)),
            vector,
            vector_name: dense.map(|(name, _)| name.clone()).unwrap_or_default(),
            ignored,
        };
        Ok((keys, roles.note))
    }

    fn record(&self, mut members: Members) -> Result<Record, RowFault> {
        let mut record = Record::default();
        if let Some(key) = &self.id {
            let id = members.remove(key).ok_or(RowFault::MixedIds)?;
            record.id = Some(id_of_value(&value(id.get())?)?);
        }
        for (index, key) in self.vector.iter().enumerate() {
            let json = members.remove(key).map_or("null", RawValue::get);
            if self.is_spread {
                let component = DecimalMark::Point.component(json);
                let text = || excerpt(json);
                let fault = || RowFault::Component {
                    index,
                    text: text(),
                };
                record.vector.push(component.ok_or_else(fault)?);
            } else {
                self.read_vector(key, json, &mut record)?;
            }
        }
        if self.vectors_only {
            return Ok(record);
        }
        for key in &self.ignored {
            members.remove(key);
        }
        if self.id.is_none() && self.may_have_ids && members.contains_key("id") {
            return Err(RowFault::MixedIds);
        }
        for (key, member) in members {
            record.add_cell(&key, value(member.get())?)?;
        }
        Ok(record)
    }

    fn read_vector(&self, key: &str, json: &str, record: &mut Record) -> Result<(), RowFault> {
        record.vector = match json.bytes().next() {
            Some(b'[') => number::list(json)?,
            Some(b'"') => number::list(&parse::<String>(json)?)?,
            Some(b'{') => {
                let mut named: Members = parse(json)?;
                let dense = named.remove(&self.vector_name);
                for (name, sparse) in named {
                    record.sparse_vectors.insert(name, sparse_vector(sparse)?);
                }
                number::list(dense.ok_or(RowFault::NamedVectors)?.get())?
            }
            _ => return Err(RowFault::NotAList(excerpt(key))),
        };
        Ok(())
    }
}

fn sparse_vector(json: &RawValue) -> Result<Value, RowFault> {
    #[derive(Deserialize, Serialize)]
    #[serde(deny_unknown_fields)]
    struct Sparse {
        indices: Vec<u32>,
        values: Vec<f32>,
    }

    let sparse: Sparse = parse(json.get()).map_err(|_| RowFault::NamedVectors)?;
    let is_finite = sparse.values.iter().all(|value| value.is_finite());
    if !json.get().starts_with('{') || sparse.indices.len() != sparse.values.len() || !is_finite {
        return Err(RowFault::NamedVectors);
    }
    let mut indices = sparse.indices.clone();
    indices.sort_unstable();
    if let Some(pair) = indices.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(RowFault::RepeatedIndex(pair[0]));
    }
    // Spelt as the daemon will store it, so that it keeps within the announced size.
    parse(&serde_json::to_string(&sparse).expect("its keys are strings"))
}

/// Reads the next line that is not blank, a comment or a fence.
fn next_line<T>(
    lines: &mut Lines,
    skip_lines: usize,
    read: impl FnOnce(&str) -> Result<T, RowFault>,
) -> Result<Option<(Place, T)>, Fault> {
    while lines.number() < skip_lines && lines.next()?.is_some() {}
    while let Some((place, line)) = lines.next()? {
        let line = line.trim_end();
        let is_comment = line.starts_with("//") || line.starts_with('#');
        if !(line.is_empty() || is_comment || is_fence(line)) {
            let value = read(line.strip_suffix(',').unwrap_or(line));
            return Ok(Some((place, value.map_err(|fault| fault.at(place))?)));
        }
    }
    Ok(None)
}

/// A line that is only a list stands for an object with only a vector.
fn members(line: &str) -> Result<Members<'_>, RowFault> {
    match line.trim_start().strip_prefix('[').map(str::trim_start) {
        Some(rest) if rest.is_empty() || rest.starts_with(['{', '[']) => Err(RowFault::OneDocument),
        Some(_) => Ok([("vector".to_owned(), parse(line)?)].into()),
        None if line.trim_start() == "{" => Err(RowFault::OneDocument),
        None => parse(line),
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, RowFault> {
    serde_json::from_str(json).map_err(|error| fault(json, &error))
}

fn value(text: &str) -> Result<Value, RowFault> {
    json::value(text).map_err(|error| fault(text, &error))
}

fn fault(json: &str, error: &serde_json::Error) -> RowFault {
    let rest = json.get(error.column().saturating_sub(1)..);
    let mut words = ["NaN", "Infinity"].into_iter();
    let cause = match words.find(|word| rest.is_some_and(|rest| rest.starts_with(word))) {
        Some(word) => format!("{word} at column {} is not JSON", error.column()),
        None => format!("{:.200}", error.to_string()).replace(" line 1 column ", " column "),
    };
    RowFault::Json(cause)
}

//! A file of points, with the file of payloads that may go with it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, iter};

use bytes::Bytes;

use super::csv::Table;
use super::jsonl::{self, JsonLines};
use super::layout::COLUMNS_MAX;
use super::parquet::Parquet;
use super::record::{Format, Record, Records};
use super::text::{Lines, Text};
use super::{Fault, FileError, FileOptions, Place, RowFault, Vectors, lower_case_extension, map};
use crate::api::{Point, PointId};

const EXTENSIONS: &str =
    ".npy, .parquet, .jsonl, .csv, .tsv, .fbin, .u8bin, .i8bin, .fvecs or .bvecs";

/// Far more than a collection may declare.
const SPARSE_NAMES_MAX: usize = 64;

/// The points of a `.npy`, `.parquet`, `.jsonl`, `.csv`, `.tsv`, `.fbin`, `.u8bin`, `.i8bin`,
/// `.fvecs` or `.bvecs` file: at least one, with vectors that are finite and equally long.
///
/// The file is mapped and read a row at a time, so it may be larger than memory.
#[derive(Clone)]
pub struct PointFile {
    name: PathBuf,
    format: Arc<dyn Format>,
    payloads: Option<(PathBuf, Text)>,
    /// Left out of every payload, wherever they come from.
    ignored_keys: Vec<String>,
    pub(crate) totals: Totals,
}

/// What an import announces before its first row.
#[derive(Clone, Default)]
pub(crate) struct Totals {
    pub(crate) rows: usize,
    pub(crate) dimension: usize,
    pub(crate) has_ids: bool,
    /// The largest [`Record::payload_bytes`].
    pub(crate) payload_bytes: usize,
    pub(crate) vector_name: String,
    pub(crate) sparse_names: BTreeSet<String>,
}

impl Totals {
    /// The sparse vectors' names, each with the default settings, as a collection declares them.
    pub(crate) fn sparse_vectors(&self) -> serde_json::Value {
        let names = self.sparse_names.iter();
        names.map(|name| (name, serde_json::json!({}))).collect()
    }
}

impl PointFile {
    /// Opens a file and checks all of it. The extension, in either letter case, gives the format.
    /// The file must not change while the result or a clone of it lives.
    ///
    /// The first Parquet file installs a panic hook, which silences the panics of the Parquet
    /// library, and passes all others on. Those panics come back as errors.
    pub fn open(path: impl AsRef<Path>, options: &FileOptions) -> Result<Self, FileError> {
        let path = path.as_ref();
        let open = |path| map(path).map_err(|fault| fault.in_file(path));
        let payloads = options.payloads.as_deref();
        let payloads = payloads.map(|path| Ok((path, open(path)?)));
        Self::check(path, open(path)?, payloads.transpose()?, options)
    }

    /// Reads the contents of a file from memory, perhaps with those of a JSON Lines file of
    /// payloads. `name` gives the format and appears in errors.
    pub fn from_bytes<Contents: AsRef<[u8]> + Send + 'static>(
        name: impl AsRef<Path>,
        contents: Contents,
        payloads: Option<Contents>,
    ) -> Result<Self, FileError> {
        let payloads = payloads.map(|lines| (Path::new("payloads"), Bytes::from_owner(lines)));
        let contents = Bytes::from_owner(contents);
        Self::check(name.as_ref(), contents, payloads, &FileOptions::default())
    }

    /// The number of points, counting each row of an id that repeats.
    pub fn rows(&self) -> usize {
        self.totals.rows
    }

    /// The number of components in each vector.
    pub fn dimension(&self) -> usize {
        self.totals.dimension
    }

    /// Sentences on what was inferred that a person may want to check.
    pub fn notes(&self) -> Vec<String> {
        self.format.notes()
    }

    /// The points in the file's order. A point's id is its row number, from 0, unless the file has
    /// ids. This fails only if the file has changed, and then it ends.
    pub fn points(&self) -> impl Iterator<Item = Result<Point, FileError>> + use<> {
        self.records().map(|read| {
            let (id, record) = read?;
            let mut point = Point::new(id, record.vector);
            point.payload = record.payload;
            Ok(point)
        })
    }

    /// Exactly [`rows`](Self::rows) records that keep within the totals, or an error at the end.
    pub(crate) fn records(
        &self,
    ) -> impl Iterator<Item = Result<(PointId, Record), FileError>> + Send + use<> {
        let (file, mut pass, mut rows) = (self.clone(), self.pass(), 0..self.rows() as u64);
        iter::from_fn(move || {
            let row = rows.next()?;
            let record = pass.next(&file).and_then(|read| {
                let record = read.map(|(_, record)| record);
                let unchanged = record.filter(|record| record.vector.len() == file.dimension());
                unchanged.ok_or_else(|| file.changed())
            });
            if record.is_err() {
                rows = 0..0;
            }
            Some(record.map(|record| (record.id.unwrap_or(PointId::Integer(row)), record)))
        })
    }

    pub(crate) fn changed(&self) -> FileError {
        Fault::Changed.in_file(&self.name)
    }

    pub(super) fn vectors(&self) -> Result<Vectors, FileError> {
        if let Some(matrix) = self.format.as_matrix() {
            return Ok(matrix.clone());
        }
        let mut cells = Vec::new();
        for read in self.records() {
            cells.extend(read?.1.vector.into_iter().flat_map(f32::to_le_bytes));
        }
        let vectors = Vectors::loaded(cells, self.rows(), self.dimension());
        vectors.map_err(|fault| fault.in_file(&self.name))
    }

    fn check(
        name: &Path,
        file: Bytes,
        payloads: Option<(&Path, Bytes)>,
        options: &FileOptions,
    ) -> Result<Self, FileError> {
        let in_file = |fault: Fault| fault.in_file(name);
        let payloads = payloads.map(|(name, file)| {
            let text = Text::new(file, &FileOptions::default());
            Ok((name.into(), text.map_err(|fault| fault.in_file(name))?))
        });
        let extension = lower_case_extension(name);
        let mut file = Self {
            name: name.to_owned(),
            format: format(&extension, file, options).map_err(in_file)?,
            payloads: payloads.transpose()?,
            ignored_keys: options.ignore_columns.clone(),
            totals: Totals::default(),
        };
        if let Some(flag) = useless_flag(&extension, options) {
            return Err(in_file(Fault::UselessFlag(flag)));
        }
        let (mut pass, mut totals) = (file.pass(), Totals::default());
        while let Some((place, record)) = pass.next(&file)? {
            let added = totals.add(record, options);
            added.map_err(|fault| match (&fault, pass.joined, &file.payloads) {
                // The file that gave the larger part is the one to mend.
                (RowFault::PayloadSize { found, .. }, Some((line, own)), Some((name, _)))
                    if own < found / 2 =>
                {
                    fault.at(line).in_file(name)
                }
                _ => in_file(fault.at(place)),
            })?;
        }
        // The other formats look such a name up among their columns.
        if file.format.as_matrix().is_some()
            && !options.vectors_only
            && let Some(key) = pass.unseen_keys.pop_first()
        {
            return Err(in_file(Fault::NoSuchKey(key)));
        }
        if totals.rows == 0 {
            return Err(in_file(Fault::NoRows));
        }
        file.format
            .vector_name()
            .clone_into(&mut totals.vector_name);
        file.totals = totals;
        Ok(file)
    }

    fn pass(&self) -> Pass {
        Pass {
            records: self.format.read(),
            payloads: self.payloads.as_ref().map(|(_, text)| text.lines()),
            joined: None,
            unseen_keys: self.ignored_keys.iter().cloned().collect(),
            rows: 0,
        }
    }
}

fn format(extension: &str, file: Bytes, options: &FileOptions) -> Result<Arc<dyn Format>, Fault> {
    let text = || Text::new(file.clone(), options);
    Ok(match extension {
        "jsonl" => Arc::new(JsonLines::open(text()?, options)?),
        _ if file.is_empty() => return Err(Fault::Empty),
        "csv" => Arc::new(Table::open(text()?, b',', options)?),
        "tsv" => Arc::new(Table::open(text()?, b'\t', options)?),
        "parquet" => Arc::new(Parquet::open(file, options)?),
        _ => {
            let matrix = Vectors::parse(extension, file)?;
            Arc::new(matrix.ok_or(Fault::UnknownExtension { known: EXTENSIONS })?)
        }
    })
}

/// Queries are let off, since they may share their flags with a file of another format.
fn useless_flag(extension: &str, options: &FileOptions) -> Option<&'static str> {
    let is_table = matches!(extension, "csv" | "tsv");
    let is_text = is_table || extension == "jsonl";
    let has_columns = is_text || extension == "parquet";
    let flags = [
        (
            "--vector-column",
            options.vector_column.is_some(),
            has_columns,
        ),
        ("--id-column", options.id_column.is_some(), has_columns),
        ("--encoding", options.encoding.is_some(), is_text),
        ("--skip-lines", options.skip_lines.is_some(), is_text),
        ("--header", options.header.is_some(), is_table),
        ("--separator", options.separator.is_some(), is_table),
        ("--decimal", options.decimal_comma.is_some(), is_table),
    ];
    let useless = flags
        .into_iter()
        .find(|&(_, is_given, applies)| is_given && !applies);
    useless
        .filter(|_| !options.vectors_only)
        .map(|(flag, ..)| flag)
}

/// Reads the points and the payloads in step.
struct Pass {
    records: Box<dyn Records>,
    payloads: Option<Lines>,
    /// The last line of payloads, and the bytes that its record's payload had without it.
    joined: Option<(Place, usize)>,
    /// The ignored keys that no payload has had so far.
    unseen_keys: BTreeSet<String>,
    rows: usize,
}

impl Pass {
    fn next(&mut self, file: &PointFile) -> Result<Option<(Place, Record)>, FileError> {
        let read = self.records.next();
        let mut read = read.map_err(|fault| fault.in_file(&file.name))?;
        if let Some((lines, (name, _))) = self.payloads.as_mut().zip(file.payloads.as_ref()) {
            let rows = self.rows;
            let joined = match (&mut read, jsonl::next_payload(lines)) {
                (_, Err(fault)) => Err(fault),
                (Some((_, record)), Ok(Some((place, payload)))) => {
                    self.joined = Some((place, record.payload_bytes()));
                    record.add_members(payload).map_err(|fault| fault.at(place))
                }
                (Some(_), Ok(None)) => Err(Fault::TooFewPayloads { found: rows }),
                (None, Ok(Some((place, _)))) => Err(RowFault::ExtraPayload { rows }.at(place)),
                (None, Ok(None)) => Ok(()),
            };
            joined.map_err(|fault| fault.in_file(name))?;
        }
        if let Some((_, record)) = &mut read {
            for key in &file.ignored_keys {
                if record.payload.remove(key).is_some() {
                    self.unseen_keys.remove(key);
                }
            }
        }
        self.rows += 1;
        Ok(read)
    }
}

impl Totals {
    fn add(&mut self, record: Record, options: &FileOptions) -> Result<(), RowFault> {
        let found = record.vector.len();
        if !(1..=COLUMNS_MAX).contains(&found) {
            return Err(RowFault::Length);
        }
        if self.rows == 0 {
            (self.dimension, self.has_ids) = (found, record.id.is_some());
        }
        if found != self.dimension {
            let expected = self.dimension;
            return Err(RowFault::Ragged { found, expected });
        }
        let found = record.payload_bytes();
        if let Some(most) = options.payload_bytes_max.filter(|&most| found > most) {
            return Err(RowFault::PayloadSize { found, most });
        }
        self.payload_bytes = self.payload_bytes.max(found);
        let names = record.sparse_vectors.into_iter().map(|(name, _)| name);
        self.sparse_names.extend(names);
        self.rows += 1;
        (self.sparse_names.len() <= SPARSE_NAMES_MAX)
            .then_some(())
            .ok_or(RowFault::NamedVectors)
    }
}

/// Points that are numbered by row, and have no payloads.
impl From<Vectors> for PointFile {
    fn from(vectors: Vectors) -> Self {
        Self {
            name: "vectors".into(),
            totals: Totals {
                rows: vectors.rows(),
                dimension: vectors.dimension(),
                ..Totals::default()
            },
            format: Arc::new(vectors),
            payloads: None,
            ignored_keys: Vec::new(),
        }
    }
}

impl fmt::Debug for PointFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PointFile({} × {})", self.rows(), self.dimension())
    }
}

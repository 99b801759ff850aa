//! `.parquet`: a row for each point. One page of each column is in memory at a time.

mod claims;
mod contain;
mod leaf;
mod nesting;
mod pages;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use parquet::schema::types::ColumnDescriptor;
use serde_json::Value;

use self::contain::contain;
use self::leaf::Leaf;
use self::nesting::Step;
use self::pages::Pages;
use super::columns::{Column, Kind, Naming, Roles, VectorPlace, check_run};
use super::error::excerpt;
use super::record::{Format, ROW_BYTES_MAX, Record, Records, id_of_value};
use super::{Fault, FileOptions, Place, RowFault, number};

pub(super) struct Parquet {
    file: Bytes,
    metadata: ParquetMetaData,
    columns: Vec<Column>,
    /// For each top-level column, the plain columns under it.
    leaves: Vec<Range<usize>>,
    /// For each plain column.
    paths: Vec<Vec<Step>>,
    roles: Roles,
}

impl Parquet {
    pub(super) fn open(file: Bytes, options: &FileOptions) -> Result<Arc<Self>, Fault> {
        let metadata = contain::metadata(&file)?;
        contain(|| Self::new(file, metadata, options)).map(Arc::new)
    }

    fn new(file: Bytes, metadata: ParquetMetaData, options: &FileOptions) -> Result<Self, Fault> {
        let schema = metadata.file_metadata().schema_descr();
        let (mut columns, mut leaves, mut paths) = (Vec::new(), Vec::new(), Vec::new());
        for field in schema.root_schema().get_fields() {
            let first = paths.len();
            paths.extend(nesting::paths(field));
            let kind = match &paths[first..] {
                [path] => kind(&schema.column(first), path),
                _ => Kind::Other,
            };
            let name = field.name().to_owned();
            columns.push(Column { name, kind });
            leaves.push(first..paths.len());
        }
        let roles = Roles::choose(&columns, Naming::Header, options)?;
        if roles.is_run {
            let is_whole = |at: usize| {
                let physical = schema.column(leaves[at].start).physical_type();
                matches!(physical, Physical::INT32 | Physical::INT64)
            };
            check_run(&columns, roles.vector.columns(), is_whole, |at| {
                !is_whole(at)
            })
            .map_err(|fault| fault.at(Place::Row(0)))?;
        }
        Ok(Self {
            roles,
            file,
            metadata,
            columns,
            leaves,
            paths,
        })
    }
}

fn kind(column: &ColumnDescriptor, path: &[Step]) -> Kind {
    use ConvertedType::{INT_8, INT_16, INT_32, INT_64, NONE, UINT_8, UINT_16, UINT_32, UINT_64};
    let is_number = match column.logical_type_ref() {
        Some(logical) => matches!(logical, LogicalType::Float16 | LogicalType::Integer(_)),
        None => {
            let types = [
                Physical::INT32,
                Physical::INT64,
                Physical::FLOAT,
                Physical::DOUBLE,
            ];
            let plain = [
                NONE, INT_8, INT_16, INT_32, INT_64, UINT_8, UINT_16, UINT_32, UINT_64,
            ];
            types.contains(&column.physical_type()) && plain.contains(&column.converted_type())
        }
    };
    let is_flat = (path.iter()).all(|step| matches!(step, Step::Optional | Step::Item));
    match column.max_rep_level() {
        0 if is_number && is_flat => Kind::Number,
        1 if is_number && is_flat => Kind::NumberList,
        _ => Kind::Other,
    }
}

impl Format for Arc<Parquet> {
    fn read(&self) -> Box<dyn Records> {
        Box::new(Pass {
            parquet: Arc::clone(self),
            groups: 0..self.metadata.num_row_groups(),
            leaves: Vec::new(),
            rows: 0..0,
        })
    }

    fn notes(&self) -> Vec<String> {
        Vec::from_iter(self.roles.note.clone())
    }
}

struct Pass {
    parquet: Arc<Parquet>,
    groups: Range<usize>,
    /// Those of the current group. A column with no role is never read.
    leaves: Vec<Leaf>,
    /// What is left of the current group, numbered through the file.
    rows: Range<usize>,
}

impl Records for Pass {
    fn next(&mut self) -> Result<Option<(Place, Record)>, Fault> {
        contain(|| {
            loop {
                if let Some(row) = self.rows.next() {
                    let place = Place::Row(row);
                    return Ok(Some((place, self.record(place)?)));
                }
                match self.groups.next() {
                    Some(group) => self.start_group(group)?,
                    None => return Ok(None),
                }
            }
        })
    }
}

impl Pass {
    fn start_group(&mut self, group: usize) -> Result<(), Fault> {
        let group = self.parquet.metadata.row_group(group);
        let rows = usize::try_from(group.num_rows()).map_err(ParquetError::from)?;
        self.rows = self.rows.end..self.rows.end.saturating_add(rows);
        self.leaves.clear();
        for chunk in group.columns() {
            let pages = Pages::new(&self.parquet.file, chunk, rows)?;
            self.leaves.push(Leaf::new(chunk.column_descr_ptr(), pages));
        }
        Ok(())
    }

    fn record(&mut self, place: Place) -> Result<Record, Fault> {
        let roles = &self.parquet.roles;
        let mut row = Row {
            parquet: &self.parquet,
            leaves: &mut self.leaves,
            place,
            bytes: 0,
        };
        let at_row = |fault: RowFault| fault.at(place);
        let mut record = Record::default();
        if let Some(id) = roles.id {
            record.id = Some(id_of_value(&row.cell(id)?).map_err(at_row)?);
        }
        for &column in roles.vector.columns() {
            row.components(column, &mut record.vector)?;
        }
        for (column, key) in &roles.payload {
            // As an empty cell in a CSV file, so that a table gives the same points in both.
            match row.cell(*column)? {
                Value::Null => {}
                value => record.add_cell(key, value).map_err(at_row)?,
            }
        }
        Ok(record)
    }
}

/// The next row, each of whose cells is read once.
struct Row<'a> {
    parquet: &'a Parquet,
    leaves: &'a mut [Leaf],
    place: Place,
    /// The memory taken so far. A dictionary can make a row far larger than its file.
    bytes: usize,
}

impl Row<'_> {
    fn components(&mut self, column: usize, vector: &mut Vec<f32>) -> Result<(), Fault> {
        let (Column { name, kind }, place) = (&self.parquet.columns[column], self.place);
        let not_a_list = || RowFault::NotAList(excerpt(name)).at(place);
        let is_list = matches!(self.parquet.roles.vector, VectorPlace::List(_));
        match kind {
            Kind::Other if is_list => {
                let text = match self.cell(column)? {
                    Value::String(text) => text,
                    list @ Value::Array(_) => list.to_string(),
                    _ => return Err(not_a_list()),
                };
                *vector = number::list(&text).map_err(|fault| fault.at(place))?;
                return Ok(());
            }
            Kind::Number => {}
            Kind::NumberList if is_list => {}
            _ => return Err(not_a_list()),
        }
        let leaf = &mut self.leaves[self.parquet.leaves[column].start];
        let components = leaf.next_row()?.components().ok_or_else(not_a_list)?;
        if is_list && components.is_empty() {
            return Err(not_a_list());
        }
        let defined = leaf.column.max_def_level();
        let null = leaf.levels().position(|(level, _)| level < defined);
        let infinite = || components.iter().position(|value| !value.is_finite());
        let bad = (null.map(|at| (at, "null".to_owned())))
            .or_else(|| infinite().map(|at| (at, components[at].to_string())));
        if let Some((at, text)) = bad {
            let index = vector.len() + at;
            return Err(RowFault::Component { index, text }.at(place));
        }
        vector.extend(components);
        Ok(())
    }

    fn cell(&mut self, column: usize) -> Result<Value, Fault> {
        let (mut cell, leaves) = (Value::Null, self.parquet.leaves[column].clone());
        let binary = || RowFault::Binary(excerpt(&self.parquet.columns[column].name));
        let paths = &self.parquet.paths[leaves.clone()];
        for (leaf, path) in self.leaves[leaves].iter_mut().zip(paths) {
            let (values, mut taken) = (leaf.next_row()?, 0);
            let mut items = vec![0; leaf.column.max_rep_level() as usize];
            let names = path.iter().map(|step| match step {
                Step::Member(name) => name.len(),
                _ => 0,
            });
            let entry_bytes = size_of::<Value>() * path.len() + names.sum::<usize>();
            for (definition, repetition) in leaf.levels() {
                if let Some(list) = (repetition as usize).checked_sub(1) {
                    items[list] += 1;
                    items[list + 1..].fill(0);
                }
                if let Some(slot) = nesting::descend(&mut cell, path, definition, &items) {
                    let value = values.json(taken, &leaf.column);
                    *slot = value.ok_or_else(|| binary().at(self.place))?;
                    self.bytes += values.bytes(taken);
                    taken += 1;
                }
                self.bytes += entry_bytes;
                if self.bytes > ROW_BYTES_MAX {
                    return Err(RowFault::TooLarge.at(self.place));
                }
            }
        }
        paths
            .iter()
            .for_each(|path| nesting::fold_maps(&mut cell, path));
        Ok(cell)
    }
}

impl From<ParquetError> for Fault {
    fn from(error: ParquetError) -> Self {
        Self::Parquet(error.to_string().replace("Parquet error: ", ""))
    }
}

//! `.csv` and `.tsv`: a row for each point.

mod shape;
mod split;
mod types;

use std::sync::Arc;

use self::shape::Shape;
use self::split::{Row, Rows};
use self::types::{Survey, Type};
use super::columns::{Naming, Roles, VectorPlace};
use super::error::excerpt;
use super::number::{self, DecimalMark};
use super::record::{Format, Record, Records, id_of_text};
use super::text::Text;
use super::{Fault, FileOptions, Place, RowFault};

pub(super) struct Table {
    text: Text,
    shape: Shape,
    roles: Roles,
    /// Of each payload column.
    types: Vec<Type>,
    notes: Vec<String>,
}

impl Table {
    /// `usual` is the separator that the extension stands for.
    pub(super) fn open(text: Text, usual: u8, options: &FileOptions) -> Result<Arc<Self>, Fault> {
        let mut shape = Shape::of(&text, usual, options)?;
        let mut notes = Vec::new();
        let naming = if shape.has_header {
            Naming::Header
        } else {
            let is_settled = options.id_column.is_some() || options.vector_column.is_some();
            if !is_settled && options.ignore_columns.is_empty() && shape.starts_with_ids()? {
                shape.columns[0].name = "id".to_owned();
                notes.push("the first column is taken for the ids".to_owned());
            }
            Naming::Positions
        };
        let roles = Roles::choose(&shape.columns, naming, options)?;
        notes.extend(roles.note.clone());
        let mut table = Self {
            text,
            shape,
            roles,
            types: Vec::new(),
            notes,
        };
        table.survey_payload()?;
        Ok(Arc::new(table))
    }

    fn survey_payload(&mut self) -> Result<(), Fault> {
        let columns = &self.roles.payload;
        let (mut surveys, mut rows) = (vec![Survey::default(); columns.len()], self.rows());
        while !columns.is_empty()
            && let Some(row) = rows.next()?
        {
            self.check_width(&row)
                .map_err(|fault| fault.at(row.place()))?;
            for (survey, (at, _)) in surveys.iter_mut().zip(columns) {
                survey.add(row.line, row.cell(*at), self.shape.mark);
            }
        }
        self.types = surveys.iter().map(Survey::column_type).collect();
        let notes = surveys.iter().zip(columns);
        (self.notes).extend(notes.filter_map(|(survey, (_, key))| survey.note(key)));
        Ok(())
    }

    fn rows(&self) -> Rows {
        Rows::new(&self.text, self.shape.separator, self.shape.lines_above)
    }

    fn check_width(&self, row: &Row) -> Result<(), RowFault> {
        let expected = self.shape.columns.len();
        let found = expected.clamp(row.used(), row.width());
        (found == expected).then_some(()).ok_or(RowFault::Cells {
            found,
            expected,
            separator: self.shape.separator.into(),
        })
    }

    fn record(&self, row: &Row) -> Result<Record, RowFault> {
        self.check_width(row)?;
        let id = self.roles.id.map(|at| id_of_text(row.cell(at)));
        let mut record = Record {
            id: id.transpose()?,
            vector: self.vector(row)?,
            ..Record::default()
        };
        for ((at, key), kind) in self.roles.payload.iter().zip(&self.types) {
            if let Some(value) = kind.read(row.cell(*at), self.shape.mark) {
                record.add_cell(key, value)?;
            }
        }
        Ok(record)
    }

    fn vector(&self, row: &Row) -> Result<Vec<f32>, RowFault> {
        let Shape { mark, columns, .. } = &self.shape;
        let name = |at: usize| excerpt(&columns[at].name);
        let component = |&at: &usize| {
            let cell = row.cell(at);
            mark.component(cell).ok_or_else(|| RowFault::Cell {
                column: name(at),
                text: excerpt(cell),
                flag: match (mark.other().component(cell), mark) {
                    (Some(_), DecimalMark::Point) => "--decimal comma",
                    (Some(_), DecimalMark::Comma) => "--decimal point",
                    (None, _) => "--vector-column, --header or --skip-lines",
                },
            })
        };
        match &self.roles.vector {
            VectorPlace::List(at) if row.cell(*at).is_empty() => Err(RowFault::NotAList(name(*at))),
            VectorPlace::List(at) => number::list(row.cell(*at)),
            VectorPlace::Spread(columns) => columns.iter().map(component).collect(),
        }
    }
}

impl Format for Arc<Table> {
    fn read(&self) -> Box<dyn Records> {
        Box::new(Pass(self.rows(), Arc::clone(self)))
    }

    fn notes(&self) -> Vec<String> {
        self.notes.clone()
    }
}

struct Pass(Rows, Arc<Table>);

impl Records for Pass {
    fn next(&mut self) -> Result<Option<(Place, Record)>, Fault> {
        let Some(row) = self.0.next()? else {
            return Ok(None);
        };
        let record = self.1.record(&row).map_err(|fault| fault.at(row.place()))?;
        Ok(Some((row.place(), record)))
    }
}

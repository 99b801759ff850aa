//! `.csv` and `.tsv`: a row for each point.

mod shape;
mod split;
mod types;

use std::borrow::Cow;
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
    mark: DecimalMark,
    /// Only then is a component such as 1,234 read as 1234: a wrong guess would be far off.
    is_mark_given: bool,
    /// Of each payload column.
    types: Vec<Type>,
    notes: Vec<String>,
}

impl Table {
    /// `usual` is the separator that the extension stands for.
    pub(super) fn open(text: Text, usual: u8, options: &FileOptions) -> Result<Arc<Self>, Fault> {
        let mut shape = Shape::of(&text, usual, options)?;
        let mut notes = std::mem::take(&mut shape.notes);
        let naming = if shape.has_header {
            Naming::Header
        } else {
            if is_first_free(&shape, options)? && shape.starts_with_ids(options)? {
                shape.columns[0].name = "id".to_owned();
                notes.push("the first column is taken for the ids".to_owned());
            }
            Naming::Positions
        };
        let roles = Roles::choose(&shape.columns, naming, options)?;
        if roles.is_run {
            shape.check_ends(roles.vector.columns())?;
        }
        notes.extend(roles.note.clone());
        let mut table = Self {
            text,
            mark: shape.mark.unwrap_or(DecimalMark::Point),
            is_mark_given: options.decimal_comma.is_some(),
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
        let mut grouped = vec![None; columns.len()];
        while !columns.is_empty()
            && let Some(row) = rows.next()?
        {
            self.check_width(&row)
                .map_err(|fault| fault.at(row.place()))?;
            for (index, (at, _)) in columns.iter().enumerate() {
                let (cell, plain) = (row.cell(*at), self.without_thousands(row.cell(*at)));
                surveys[index].add(row.line, &plain, self.mark);
                if plain != cell && !self.is_mark_given {
                    grouped[index].get_or_insert_with(|| {
                        let line = row.line;
                        format!(
                            "{cell:?} on line {line} is read as {plain}; if not, pass --decimal"
                        )
                    });
                }
            }
        }
        self.types = surveys.iter().map(Survey::column_type).collect();
        let grouped = grouped.into_iter().zip(&self.types);
        (self.notes)
            .extend(grouped.filter_map(|(note, &kind)| note.filter(|_| kind == Type::Number)));
        let notes = surveys.iter().zip(columns);
        (self.notes).extend(notes.filter_map(|(survey, (_, key))| survey.note(key)));
        Ok(())
    }

    fn without_thousands<'a>(&self, cell: &'a str) -> Cow<'a, str> {
        (self.shape.mark).map_or(cell.into(), |mark| mark.without_thousands(cell))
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
            let cell = match kind {
                Type::Number => self.without_thousands(row.cell(*at)),
                _ => row.cell(*at).into(),
            };
            if let Some(value) = kind.read(&cell, self.mark) {
                record.add_cell(key, value)?;
            }
        }
        Ok(record)
    }

    fn vector(&self, row: &Row) -> Result<Vec<f32>, RowFault> {
        let (mark, columns) = (self.mark, &self.shape.columns);
        let name = |at: usize| excerpt(&columns[at].name);
        let component = |&at: &usize| {
            let cell = row.cell(at);
            let grouped = || {
                self.is_mark_given
                    .then(|| mark.component(&self.without_thousands(cell)))?
            };
            mark.component(cell)
                .or_else(grouped)
                .ok_or_else(|| RowFault::Cell {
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
            VectorPlace::List(at) => number::list_under(row.cell(*at), self.shape.mark),
            VectorPlace::Spread(columns) => columns.iter().map(component).collect(),
        }
    }
}

/// Whether the flags leave the role of a headerless table's first column open.
fn is_first_free(shape: &Shape, options: &FileOptions) -> Result<bool, Fault> {
    let is_first =
        |name: &String| name.parse() == Ok(1) || name.eq_ignore_ascii_case(&shape.columns[0].name);
    if options.id_column.is_some() || options.ignore_columns.iter().any(is_first) {
        return Ok(false);
    }
    if options.vector_column.is_none() {
        return Ok(true);
    }
    let roles = Roles::choose(&shape.columns, Naming::Positions, options)?;
    Ok(!roles.vector.columns().contains(&0))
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

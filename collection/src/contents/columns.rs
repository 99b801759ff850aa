//! The values of the fields that filters name, for every position, in memory.

use std::hash::{BuildHasher, RandomState};

use sottovec_annsearch::NodeSet;

use super::Origins;
use crate::filter::{Atom, Test, atoms_at};
use crate::{Document, FieldPath};

/// The most columns that a collection keeps.
pub(crate) const MAX_COLUMNS: usize = 96;
/// What is booked for each position of a column: enough for a date-time that no other point has.
/// Real sizes are secret, so they cannot be booked.
pub(crate) const COLUMN_BYTES_PER_POSITION: u64 = 56;

/// So that arrays cannot take memory without bound, a column gives up at this many atoms for each
/// position, and so many more. Its field is then scanned each time.
const ATOMS_PER_POSITION_MAX: usize = 64;
const SPARE_ATOMS: usize = 1 << 16;
/// A column looks for equal cells among about this many recent ones.
const RECENT_CELLS: usize = 512;

/// Oldest first.
#[derive(Default)]
pub(crate) struct Columns(Vec<(FieldPath, Option<Column>)>);

/// A *cell* is the atoms of one payload. Points that are alike mostly share theirs, and a test
/// looks at each cell once.
struct Column {
    cell_of_position: Vec<u32>,
    /// Where each cell starts in `atoms`, and where the last ends. Cell 0 is empty.
    bounds: Vec<u32>,
    atoms: Vec<Atom>,
    recent: Box<[u32; RECENT_CELLS]>,
    hasher: RandomState,
}

impl Columns {
    /// Columns with no position yet.
    pub(crate) fn of<'a>(fields: impl IntoIterator<Item = &'a FieldPath>) -> Self {
        let column = |field: &FieldPath| (field.clone(), Some(Column::new()));
        Self(fields.into_iter().map(column).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = &FieldPath> {
        self.0.iter().map(|(field, _)| field)
    }

    /// Takes `new` ones of the same length, and keeps those of its own that `fields` has.
    pub(crate) fn renew(&mut self, fields: &[FieldPath], new: Self) {
        self.0.retain(|(field, _)| fields.contains(field));
        self.0.extend(new.0);
    }

    /// Adds the next position.
    pub(crate) fn push(&mut self, payload: &Document) {
        if self.is_empty() {
            return;
        }
        let payload = &payload.to_value();
        for (field, column) in &mut self.0 {
            column.take_if(|column| column.push(&atoms_at(field, payload)).is_none());
        }
    }

    /// The positions that pass, dead or not. `None` if the field has no column.
    pub(crate) fn select(&self, field: &FieldPath, test: &Test) -> Option<NodeSet> {
        let (_, column) = self.0.iter().find(|(other, _)| other == field)?;
        let column = column.as_ref()?;
        let cells = 0..column.bounds.len() as u32 - 1;
        let passes: Vec<_> = cells.map(|cell| test.passes(column.cell(cell))).collect();
        let cells = column.cell_of_position.iter();
        Some(cells.map(|&cell| passes[cell as usize]).collect())
    }

    /// The same columns after a merge.
    pub(crate) fn moved(&self, origins: &Origins) -> Self {
        let moved = |old: &Column| {
            let mut new = Column::new();
            for origin in origins.iter() {
                let cell = origin.map_or(0, |origin| old.cell_of_position[origin.0 as usize]);
                new.push(old.cell(cell))?;
            }
            Some(new)
        };
        let columns = self.0.iter();
        let columns = columns.map(|(field, old)| (field.clone(), old.as_ref().and_then(moved)));
        Self(columns.collect())
    }
}

impl Column {
    fn new() -> Self {
        Self {
            cell_of_position: Vec::new(),
            bounds: vec![0, 0],
            atoms: Vec::new(),
            recent: Box::new([0; _]),
            hasher: RandomState::new(),
        }
    }

    fn cell(&self, cell: u32) -> &[Atom] {
        let cell = cell as usize;
        &self.atoms[self.bounds[cell] as usize..self.bounds[cell + 1] as usize]
    }

    /// `None` if the column has grown too large.
    fn push(&mut self, atoms: &[Atom]) -> Option<()> {
        let cell = if atoms.is_empty() {
            0
        } else {
            self.cell_for(atoms)?
        };
        self.cell_of_position.push(cell);
        Some(())
    }

    fn cell_for(&mut self, atoms: &[Atom]) -> Option<u32> {
        let place = self.hasher.hash_one(atoms) as usize % RECENT_CELLS;
        if self.cell(self.recent[place]) != atoms {
            let room = SPARE_ATOMS + ATOMS_PER_POSITION_MAX * self.cell_of_position.len();
            let end = Some(self.atoms.len() + atoms.len()).filter(|&end| end <= room)?;
            self.recent[place] = self.bounds.len() as u32 - 1;
            self.bounds.push(end.try_into().ok()?);
            self.atoms.extend(atoms);
        }
        Some(self.recent[place])
    }
}

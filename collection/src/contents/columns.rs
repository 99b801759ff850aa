//! The values of the fields that filters name, for every position, in memory.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use sottovec_annsearch::NodeSet;

use super::Origins;
use crate::budget::{Loan, Pool};
use crate::filter::{Atom, Test, atoms_at};
use crate::{Document, FieldPath};

/// The most columns that a collection keeps.
pub(crate) const MAX_COLUMNS: usize = 96;
/// Real sizes are secret, so this many atoms are booked for each position: enough for a date-time
/// that no other point has. Long arrays borrow more from a pool. If that has none left, the column
/// gives up, and its field is scanned each time.
const BOOKED_ATOMS: usize = 2;
pub(crate) const COLUMN_BYTES_PER_POSITION: u64 =
    (2 * size_of::<u32>() + BOOKED_ATOMS * size_of::<Atom>()) as u64;
/// A column looks for equal cells among about this many recent ones.
const RECENT_CELLS: usize = 512;

pub(crate) struct Columns {
    /// Oldest first. One that has given up is `None`.
    by_field: Vec<(FieldPath, Option<Column>)>,
    pool: Arc<Pool>,
}

/// A *cell* is the atoms of one payload. Points that are alike mostly share theirs, and a test
/// looks at each cell once.
struct Column {
    cell_of_position: Vec<u32>,
    /// Where each cell starts in `atoms`, and where the last ends. Cell 0 is empty.
    bounds: Vec<u32>,
    atoms: Vec<Atom>,
    recent: Box<[u32; RECENT_CELLS]>,
    hasher: RandomState,
    loan: Loan,
}

impl Columns {
    /// None yet.
    pub(crate) fn new(pool: &Arc<Pool>) -> Self {
        Self {
            by_field: Vec::new(),
            pool: Arc::clone(pool),
        }
    }

    /// Others, for these fields, with no position yet.
    pub(crate) fn afresh<'a>(&self, fields: impl IntoIterator<Item = &'a FieldPath>) -> Self {
        let column = |field: &FieldPath| (field.clone(), Some(Column::new(&self.pool)));
        Self {
            by_field: fields.into_iter().map(column).collect(),
            ..Self::new(&self.pool)
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_field.is_empty()
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = &FieldPath> {
        self.by_field.iter().map(|(field, _)| field)
    }

    pub(crate) fn retain(&mut self, fields: &[FieldPath]) {
        self.by_field.retain(|(field, _)| fields.contains(field));
    }

    /// Takes over columns of the same length.
    pub(crate) fn append(&mut self, others: Self) {
        self.by_field.extend(others.by_field);
    }

    /// Adds the next position.
    pub(crate) fn push(&mut self, payload: &Document) {
        if self.is_empty() {
            return;
        }
        let payload = &payload.to_value();
        for (field, column) in &mut self.by_field {
            column.take_if(|column| column.push(&atoms_at(field, payload)).is_none());
        }
    }

    /// The positions that pass, dead or not. `None` if the field has no column.
    pub(crate) fn select(&self, field: &FieldPath, test: &Test) -> Option<NodeSet> {
        let (_, column) = self.by_field.iter().find(|(other, _)| other == field)?;
        let column = column.as_ref()?;
        let cells = 0..column.bounds.len() as u32 - 1;
        let passes: Vec<_> = cells.map(|cell| test.passes(column.cell(cell))).collect();
        let cells = column.cell_of_position.iter();
        Some(cells.map(|&cell| passes[cell as usize]).collect())
    }

    /// The same columns after a merge.
    pub(crate) fn moved(&self, origins: &Origins) -> Self {
        let moved = |old: &Column| {
            let mut new = Column::new(&self.pool);
            for origin in origins.iter() {
                let cell = origin.map_or(0, |origin| old.cell_of_position[origin.0 as usize]);
                new.push(old.cell(cell))?;
            }
            Some(new)
        };
        let columns = self.by_field.iter();
        let columns = columns.map(|(field, old)| (field.clone(), old.as_ref().and_then(moved)));
        Self {
            by_field: columns.collect(),
            ..Self::new(&self.pool)
        }
    }
}

impl Column {
    fn new(pool: &Arc<Pool>) -> Self {
        Self {
            cell_of_position: Vec::new(),
            bounds: vec![0, 0],
            atoms: Vec::new(),
            recent: Box::new([0; _]),
            hasher: RandomState::new(),
            loan: Loan::new(pool),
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
            let end = self.atoms.len() + atoms.len();
            let excess = end.saturating_sub(BOOKED_ATOMS * (self.cell_of_position.len() + 1));
            self.loan.raise_to((excess * size_of::<Atom>()) as u64)?;
            self.recent[place] = self.bounds.len() as u32 - 1;
            self.bounds.push(end.try_into().ok()?);
            self.atoms.extend(atoms);
        }
        Some(self.recent[place])
    }
}

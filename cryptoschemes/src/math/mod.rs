//! The arithmetic of the schemes. It knows no key hierarchy, message or cluster.

pub(crate) mod dense;
mod field;
mod keystream;
mod matrix;
mod sparse;

pub(crate) use self::field::{Field, M31, M61, invert_all};
pub(crate) use self::keystream::Keystream;
pub(crate) use self::matrix::{Matrix, Operand, TILE_ROWS, combine_blocks};
pub(crate) use self::sparse::{SmallMatrix, SparseRows, SparseVector};

//! The binary rows of an import and an export: perhaps an id, and then little-endian components.

use std::io::{self, Write};

use sottovec_collection::{Import, Point, PointId};

use super::reply::Refusal;

/// A byte for the kind, and then a big-endian number.
const ID_BYTES: usize = 17;
const COMPONENT_BYTES: usize = size_of::<f32>();

const PADDING: u8 = 0;
const INTEGER: u8 = 1;
const UUID: u8 = 2;

/// Saturates, since the dimension may not have been checked yet.
pub(super) fn row_bytes(dimension: usize, has_ids: bool) -> usize {
    let components = dimension.saturating_mul(COMPONENT_BYTES);
    components.saturating_add(if has_ids { ID_BYTES } else { 0 })
}

/// With no id, the row is padding.
pub(super) fn write(out: &mut impl Write, id: Option<PointId>, vector: &[f32]) -> io::Result<()> {
    let (kind, number) = match id {
        None => (PADDING, 0),
        Some(PointId::Integer(number)) => (INTEGER, number.into()),
        Some(PointId::Uuid(number)) => (UUID, number),
        Some(_) => return Err(io::Error::other("this kind of id cannot be exported")),
    };
    let mut row = Vec::with_capacity(row_bytes(vector.len(), true));
    row.push(kind);
    row.extend(number.to_be_bytes());
    row.extend(vector.iter().flat_map(|component| component.to_le_bytes()));
    out.write_all(&row)
}

/// Turns pieces of any length into the rows of an import.
pub(super) struct Decoder {
    row_bytes: usize,
    has_ids: bool,
    rows: usize,
    /// Between calls, the start of a row that the last piece cut in two.
    pending: Vec<u8>,
}

impl Decoder {
    pub(super) fn new(dimension: usize, has_ids: bool) -> Self {
        Self {
            row_bytes: row_bytes(dimension, has_ids),
            has_ids,
            rows: 0,
            pending: Vec::new(),
        }
    }

    pub(super) fn push(&mut self, piece: &[u8], import: &mut Import) -> Result<(), Refusal> {
        self.decode(piece, |id, vector| match id {
            Some(id) => Ok(import.push_point(&Point::new(id, vector.into()))?),
            None => Ok(import.push(vector)?),
        })
    }

    fn decode(
        &mut self,
        piece: &[u8],
        mut take: impl FnMut(Option<PointId>, &[f32]) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        self.pending.extend_from_slice(piece);
        let mut vector = Vec::new();
        for row in self.pending.chunks_exact(self.row_bytes) {
            let (id, components) = match row.split_first_chunk().filter(|_| self.has_ids) {
                Some((id, components)) => (Some(decode_id(id, self.rows)?), components),
                None => (None, row),
            };
            vector.clear();
            vector.extend(
                components
                    .as_chunks()
                    .0
                    .iter()
                    .copied()
                    .map(f32::from_le_bytes),
            );
            take(id, &vector)?;
            self.rows += 1;
        }
        self.pending
            .drain(..self.pending.len() / self.row_bytes * self.row_bytes);
        Ok(())
    }
}

fn decode_id(&[kind, number @ ..]: &[u8; ID_BYTES], row: usize) -> Result<PointId, Refusal> {
    let number = u128::from_be_bytes(number);
    match (kind, u64::try_from(number)) {
        (INTEGER, Ok(number)) => Ok(PointId::Integer(number)),
        (UUID, _) => Ok(PointId::Uuid(number)),
        _ => Err(Refusal::invalid(format!(
            "row {row} has no valid id; start each row with 1 and an integer below 2^64, or 2 and \
             a UUID, as 16 big-endian bytes"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_survive_being_cut_anywhere() {
        let rows = [
            (Some(PointId::Integer(u64::MAX)), vec![1.5, -2.25e9]),
            (Some(PointId::Uuid(u128::MAX - 1)), vec![3.125e-7, f32::MAX]),
        ];
        let mut bytes = Vec::new();
        for (id, vector) in &rows {
            write(&mut bytes, *id, vector).unwrap();
        }
        for piece_bytes in 1..=bytes.len() {
            let (mut decoder, mut decoded) = (Decoder::new(2, true), Vec::new());
            for piece in bytes.chunks(piece_bytes) {
                let take = |id, vector: &[f32]| {
                    decoded.push((id, vector.to_vec()));
                    Ok(())
                };
                decoder.decode(piece, take).unwrap();
            }
            assert_eq!(decoded, rows, "in pieces of {piece_bytes}");
        }
    }
}

//! The binary rows of an import and an export, for the client and the daemon alike.
//!
//! All rows of a transfer are equally long, so its traffic tells nothing of any one payload.

use crate::api::PointId;

/// A byte for the kind, and then a big-endian number.
const ID_BYTES: usize = 17;
const COMPONENT_BYTES: usize = size_of::<f32>();
/// Those of the two texts, as little-endian u32.
const LENGTHS_BYTES: usize = 8;

const PADDING: u8 = 0;
const INTEGER: u8 = 1;
const UUID: u8 = 2;

const SMALLEST_PAYLOAD_CLASS: usize = 256;

/// One point. Secret, so it has no `Debug`.
#[derive(Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Row<'a> {
    /// Its id, or the row's number if the rows have none.
    pub id: PointId,
    /// Its vector.
    pub vector: &'a [f32],
    /// The text of a JSON object, or nothing.
    pub payload: &'a str,
    /// Its sparse vectors by name: the text of a JSON object, or nothing.
    pub sparse_vectors: &'a str,
}

impl<'a> Row<'a> {
    /// With these two texts: the payload, and the sparse vectors.
    #[doc(hidden)]
    pub fn new(id: PointId, vector: &'a [f32], [payload, sparse_vectors]: [&'a str; 2]) -> Self {
        Self {
            id,
            vector,
            payload,
            sparse_vectors,
        }
    }
}

/// What each row of one transfer holds.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct RowLayout {
    /// Whether a row starts with an id.
    pub has_ids: bool,
    /// The components of each vector.
    pub dimension: usize,
    /// The room for a row's two texts. With none, a row ends after its vector.
    pub payload_bytes: usize,
}

/// A row that does not fit its layout.
#[doc(hidden)]
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RowError {
    /// The id is of no known kind.
    #[error(
        "there is no valid id; start each row with 1 and an integer below 2^64, or 2 and a UUID, as \
         16 big-endian bytes"
    )]
    Id,
    /// The texts are too long, or not UTF-8.
    #[error("its payload and sparse vectors must be UTF-8, and together fit in `payload_bytes`")]
    Texts,
}

/// Rounds a size up as the daemon does: to 4, 5, 6 or 7 times a power of two.
#[doc(hidden)]
pub fn payload_class(bytes: usize) -> usize {
    if bytes == 0 {
        return 0;
    }
    let bytes = bytes.max(SMALLEST_PAYLOAD_CLASS);
    bytes.next_multiple_of(1 << (bytes.ilog2() - 2))
}

impl RowLayout {
    /// The length of a row. It saturates, since the layout may not have been checked yet.
    pub fn row_bytes(&self) -> usize {
        let id_bytes = if self.has_ids { ID_BYTES } else { 0 };
        let lengths_bytes = if self.payload_bytes > 0 {
            LENGTHS_BYTES
        } else {
            0
        };
        (self.dimension.saturating_mul(COMPONENT_BYTES))
            .saturating_add(self.payload_bytes)
            .saturating_add(id_bytes + lengths_bytes)
    }

    /// Appends a row, or padding for `None`.
    ///
    /// # Panics
    ///
    /// If the vector's length is not the dimension.
    pub fn encode(&self, row: Option<Row<'_>>, out: &mut Vec<u8>) -> Result<(), RowError> {
        let end = out.len() + self.row_bytes();
        if let Some(row) = row {
            assert_eq!(
                row.vector.len(),
                self.dimension,
                "the vector does not fit the row"
            );
            let texts = [row.payload, row.sparse_vectors];
            if row.payload.len() + row.sparse_vectors.len() > self.payload_bytes {
                return Err(RowError::Texts);
            }
            if self.has_ids {
                let (kind, number) = match row.id {
                    PointId::Integer(number) => (INTEGER, number.into()),
                    PointId::Uuid(number) => (UUID, number),
                };
                out.push(kind);
                out.extend(number.to_be_bytes());
            }
            out.extend(
                row.vector
                    .iter()
                    .flat_map(|component| component.to_le_bytes()),
            );
            if self.payload_bytes > 0 {
                out.extend(
                    texts
                        .iter()
                        .flat_map(|text| (text.len() as u32).to_le_bytes()),
                );
                texts.iter().for_each(|text| out.extend(text.as_bytes()));
            }
        }
        out.resize(end, PADDING);
        Ok(())
    }
}

/// Turns pieces of any length into rows.
#[doc(hidden)]
pub struct RowDecoder {
    layout: RowLayout,
    rows: u64,
    pending: Vec<u8>,
    /// Where the next row starts in `pending`.
    start: usize,
    vector: Vec<f32>,
}

impl RowDecoder {
    /// A decoder that has seen nothing yet.
    pub fn new(layout: RowLayout) -> Self {
        Self {
            layout,
            rows: 0,
            pending: Vec::new(),
            start: 0,
            vector: Vec::new(),
        }
    }

    /// Takes the next piece of the body.
    pub fn push(&mut self, piece: &[u8]) {
        self.pending.drain(..std::mem::take(&mut self.start));
        self.pending.extend_from_slice(piece);
    }

    /// The next row, if all of it has come. It is `Ok(None)` for padding.
    pub fn next_row(&mut self) -> Option<Result<Option<Row<'_>>, RowError>> {
        let row = self.pending[self.start..].get(..self.layout.row_bytes().max(1))?;
        self.start += row.len();
        self.rows += 1;
        Some(decode(&self.layout, row, self.rows - 1, &mut self.vector))
    }

    /// Whether the pieces so far end where a row does.
    pub(crate) fn is_between_rows(&self) -> bool {
        self.start == self.pending.len()
    }
}

fn decode<'a>(
    layout: &RowLayout,
    row: &'a [u8],
    number: u64,
    vector: &'a mut Vec<f32>,
) -> Result<Option<Row<'a>>, RowError> {
    let (id, rest) = match row
        .split_first_chunk::<ID_BYTES>()
        .filter(|_| layout.has_ids)
    {
        None => (PointId::Integer(number), row),
        Some((&[kind, number @ ..], rest)) => {
            let number = u128::from_be_bytes(number);
            match (kind, u64::try_from(number)) {
                (PADDING, _) => return Ok(None),
                (INTEGER, Ok(number)) => (PointId::Integer(number), rest),
                (UUID, _) => (PointId::Uuid(number), rest),
                _ => return Err(RowError::Id),
            }
        }
    };
    let (components, rest) = rest.split_at(layout.dimension * COMPONENT_BYTES);
    vector.clear();
    vector.extend(
        components
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(f32::from_le_bytes),
    );
    let [payload, sparse_vectors] = texts(rest).ok_or(RowError::Texts)?;
    Ok(Some(Row {
        id,
        vector,
        payload,
        sparse_vectors,
    }))
}

fn texts(field: &[u8]) -> Option<[&str; 2]> {
    let Some((&[a, b, c, d, second @ ..], mut texts)) = field.split_first_chunk::<LENGTHS_BYTES>()
    else {
        return Some(["", ""]);
    };
    let mut take = |length| {
        let text = texts.split_off(..u32::from_le_bytes(length) as usize)?;
        str::from_utf8(text).ok()
    };
    Some([take([a, b, c, d])?, take(second)?])
}

#[cfg(test)]
mod tests {
    use super::*;

    const LAYOUT: RowLayout = RowLayout {
        has_ids: true,
        dimension: 2,
        payload_bytes: 16,
    };

    #[test]
    fn rows_are_equally_long_and_survive_being_cut_anywhere() {
        let row = |id, vector, payload, sparse_vectors| {
            Some(Row {
                id,
                vector,
                payload,
                sparse_vectors,
            })
        };
        let rows = [
            row(PointId::Integer(u64::MAX), &[1.5, -2.25e9], "", ""),
            None,
            row(
                PointId::Uuid(u128::MAX - 1),
                &[3.125e-7, f32::MAX],
                r#"{"é":12}"#,
                r#"{"b":1}"#,
            ),
        ];
        let mut bytes = Vec::new();
        for (count, row) in (1..).zip(rows) {
            LAYOUT.encode(row, &mut bytes).unwrap();
            assert_eq!(bytes.len(), count * LAYOUT.row_bytes());
        }
        for piece_bytes in 1..=bytes.len() {
            let (mut decoder, mut expected) = (RowDecoder::new(LAYOUT), rows.iter());
            for piece in bytes.chunks(piece_bytes) {
                decoder.push(piece);
                while let Some(row) = decoder.next_row() {
                    assert!(expected.next() == Some(&row.unwrap()));
                }
            }
            assert!(expected.next().is_none() && decoder.is_between_rows());
        }
    }

    #[test]
    fn lengths_beyond_the_row_are_refused() {
        let mut row = vec![0; LAYOUT.row_bytes()];
        (row[0], row[25], row[29]) = (INTEGER, 9, 8);
        let mut decoder = RowDecoder::new(LAYOUT);
        decoder.push(&row);
        assert!(matches!(decoder.next_row(), Some(Err(RowError::Texts))));
    }
}

//! Points and their ids.

/// The name of a point. Integers sort before UUIDs.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
#[non_exhaustive]
pub enum PointId {
    /// An unsigned integer.
    Integer(u64),
    /// A UUID of any version, as the number that its hex digits spell.
    Uuid(u128),
}

/// An id and a vector.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Point {
    /// Which point.
    pub id: PointId,
    /// Its vector. Under the cosine metric, one that is read back has length 1.
    pub vector: Vec<f32>,
}

impl Point {
    /// The point with this id and vector.
    pub fn new(id: PointId, vector: Vec<f32>) -> Self {
        Self { id, vector }
    }
}

/// An id as it is stored: its kind, then a big-endian number, so that the bytes sort as ids do.
#[derive(Clone, Copy, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(crate) struct StoredId(pub(crate) [u8; Self::BYTES]);

impl StoredId {
    pub(crate) const BYTES: usize = 17;
    /// That of an empty slot.
    pub(crate) const NONE: Self = Self([0; Self::BYTES]);

    const INTEGER: u8 = 1;
    const UUID: u8 = 2;

    /// `None` for an empty slot, and for a kind that this release does not know.
    pub(crate) fn get(self) -> Option<PointId> {
        let [kind, number @ ..] = self.0;
        let number = u128::from_be_bytes(number);
        match kind {
            Self::INTEGER => number.try_into().ok().map(PointId::Integer),
            Self::UUID => Some(PointId::Uuid(number)),
            _ => None,
        }
    }

    pub(crate) fn is_known(self) -> bool {
        self == Self::NONE || self.get().is_some()
    }
}

impl From<PointId> for StoredId {
    fn from(id: PointId) -> Self {
        let (kind, number) = match id {
            PointId::Integer(number) => (Self::INTEGER, number.into()),
            PointId::Uuid(number) => (Self::UUID, number),
        };
        let mut bytes = [kind; Self::BYTES];
        bytes[1..].copy_from_slice(&number.to_be_bytes());
        Self(bytes)
    }
}

/// A stored point is its id, and then its components.
pub(crate) fn point_bytes(dimension: usize) -> usize {
    StoredId::BYTES + dimension * size_of::<f32>()
}

pub(crate) fn encode_point(id: StoredId, vector: &[f32], out: &mut Vec<u8>) {
    out.extend(id.0);
    out.extend(vector.iter().flat_map(|component| component.to_le_bytes()));
}

pub(crate) fn point_id(point: &[u8]) -> StoredId {
    StoredId(*point.first_chunk().expect("a point starts with its id"))
}

pub(crate) fn point_vector(point: &[u8]) -> impl Iterator<Item = f32> {
    let components = point[StoredId::BYTES..].as_chunks().0;
    components.iter().copied().map(f32::from_le_bytes)
}

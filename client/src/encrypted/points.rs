//! Points in the form that an index takes.

use sottovec_cryptoschemes as schemes;

use crate::api::PointId;

const INTEGER: u8 = 1;
const UUID: u8 = 2;

/// Its kind and then a big-endian number, so that the bytes sort as ids do.
pub fn stored_id(id: PointId) -> schemes::PointId {
    let (kind, number) = match id {
        PointId::Integer(number) => (INTEGER, number.into()),
        PointId::Uuid(number) => (UUID, number),
    };
    let mut bytes = [kind; 17];
    bytes[1..].copy_from_slice(&u128::to_be_bytes(number));
    bytes
}

/// The reverse of [`stored_id`].
pub fn point_id([kind, number @ ..]: schemes::PointId) -> PointId {
    match (kind, u128::from_be_bytes(number)) {
        (INTEGER, number) => PointId::Integer(number as u64),
        (_, number) => PointId::Uuid(number),
    }
}

/// A point's payload and its sparse vectors, each as compact JSON or empty, with a line break between.
pub fn attachment(payload: &str, sparse_vectors: &str) -> Vec<u8> {
    match sparse_vectors {
        "" => payload.into(),
        _ => format!("{payload}\n{sparse_vectors}").into(),
    }
}

/// The reverse of [`attachment`], for bytes that have been authenticated.
pub fn attachment_parts(attachment: &[u8]) -> (&str, &str) {
    let text = str::from_utf8(attachment).unwrap_or_default();
    text.split_once('\n').unwrap_or((text, ""))
}

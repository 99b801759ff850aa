//! Writes, as the log holds them. A write's size follows from its kind, the payload class and the
//! number of points that it names, whether they exist or not. For a write by filter, the most
//! points that the collection can have stand in for those named.

use sottovec_annsearch::Layout;

use super::Fields;
use crate::error::Cause;
use crate::payload::{Attachment, PayloadClass};
use crate::point::{StoredId, encode_point, point_bytes, point_id, prepared};
use crate::settings::round_to_class;
use crate::{Patch, Point, PointId};

/// Above what the largest HTTP request comes to, unless its payloads are padded a great deal.
pub(crate) const MAX_WRITE_BYTES: usize = 128 << 20;
const HEADER_BYTES: usize = 9;
/// The paths and lengths of a usual patch take less than this beside its document.
const PATCH_OVERHEAD_BYTES: usize = 2048;

const UPSERT: u8 = 1;
const DELETE: u8 = 2;
const CLEAR: u8 = 3;
const DELETE_RANKED: u8 = 4;
const PATCH_RANKED: u8 = 5;

/// One request's changes, checked. A log record is any number of these, end to end.
pub(crate) struct Write {
    kind: u8,
    /// The entries, end to end and without their attachments.
    entries: Vec<u8>,
    count: usize,
    /// For an upsert, one for each entry.
    attachments: Vec<Attachment>,
    patch: Option<Vec<u8>>,
    /// The least payload class that the collection must have afterwards.
    class: PayloadClass,
}

impl Write {
    #[cfg(any(test, fuzzing))]
    pub(crate) fn upsert(layout: &Layout, points: &[Point]) -> Result<Self, Cause> {
        Self::padded_upsert(layout, points, points.len(), PayloadClass::default())
    }

    /// Refuses a number of points that one upsert cannot hold.
    pub(crate) fn check_upsert(
        layout: &Layout,
        class: PayloadClass,
        count: usize,
    ) -> Result<(), Cause> {
        check_count(
            count,
            point_bytes(layout.dimension()) + class.record_bytes(),
        )
    }

    /// An upsert of these `points`, padded to the size of `count`, in at least this `class`.
    pub(crate) fn padded_upsert(
        layout: &Layout,
        points: &[Point],
        count: usize,
        class: PayloadClass,
    ) -> Result<Self, Cause> {
        Self::check_upsert(layout, class, count)?;
        let mut write = Self::new(UPSERT, Vec::new(), count);
        write.class = class;
        for (index, point) in points.iter().enumerate() {
            let (vector, attachment) =
                (prepared(layout, &point.vector, index)?, point.attachment());
            write.class = write.class.max(attachment.class()?);
            encode_point(point.id.into(), &vector, &mut write.entries);
            write.attachments.push(attachment);
        }
        (write.entries).resize(count * point_bytes(layout.dimension()), 0);
        write.attachments.resize(count, Attachment::default());
        Ok(write)
    }

    pub(crate) fn delete(ids: &[PointId]) -> Result<Self, Cause> {
        check_count(ids.len(), StoredId::BYTES)?;
        let entries = ids.iter().flat_map(|&id| StoredId::from(id).0);
        Ok(Self::new(DELETE, entries.collect(), ids.len()))
    }

    pub(crate) fn clear() -> Self {
        Self::new(CLEAR, Vec::new(), 0)
    }

    pub(crate) fn delete_ranked(ranks: Ranks<Vec<u8>>) -> Self {
        let count = ranks.0.len();
        Self::new(DELETE_RANKED, ranks.0, count)
    }

    /// `class` must hold every payload that results.
    pub(crate) fn patch_ranked(ranks: Ranks<Vec<u8>>, patch: &Patch, class: PayloadClass) -> Self {
        Self {
            kind: PATCH_RANKED,
            patch: Some(patch.encode()),
            class,
            ..Self::delete_ranked(ranks)
        }
    }

    fn new(kind: u8, entries: Vec<u8>, count: usize) -> Self {
        Self {
            kind,
            entries,
            count,
            attachments: Vec::new(),
            patch: None,
            class: PayloadClass::default(),
        }
    }

    /// Raises the collection's `class` as far as this needs, and returns this write's size then.
    pub(crate) fn measure(&self, class: &mut PayloadClass) -> usize {
        *class = self.class.max(*class);
        let attachments = self.attachments.len() * class.record_bytes();
        HEADER_BYTES + self.entries.len() + attachments + self.padded_patch_bytes(*class)
    }

    fn padded_patch_bytes(&self, class: PayloadClass) -> usize {
        let least = class.bytes() + PATCH_OVERHEAD_BYTES;
        let padded = |patch: &Vec<u8>| size_of::<u32>() + round_to_class(patch.len(), least);
        self.patch.as_ref().map_or(0, padded)
    }

    /// Appends it to a record, and raises the collection's `class` as far as it needs.
    pub(crate) fn encode(&self, class: &mut PayloadClass, out: &mut Vec<u8>) -> Result<(), Cause> {
        let bytes = self.measure(class);
        if !self.attachments.is_empty() {
            check_count(self.count, (bytes - HEADER_BYTES) / self.count)?;
        }
        let end = out.len() + bytes;
        out.reserve(bytes);
        out.push(self.kind);
        out.extend((self.count as u32).to_le_bytes());
        out.extend(class.encode());
        out.extend(&self.entries);
        (self.attachments.iter()).for_each(|attachment| attachment.encode(*class, out));
        if let Some(patch) = &self.patch {
            out.extend(((end - out.len() - size_of::<u32>()) as u32).to_le_bytes());
            out.extend(patch);
            out.resize(end, 0);
        }
        Ok(())
    }
}

fn check_count(entries: usize, entry_bytes: usize) -> Result<(), Cause> {
    let most = MAX_WRITE_BYTES / entry_bytes;
    ((1..=most).contains(&entries).then_some(())).ok_or(Cause::WriteSize { entries, most })
}

/// Some of a collection's points, as a bit for each point in the order of their ids.
///
/// The log holds this in place of a filter. It means the same wherever a merge has put the points,
/// and replaying it takes no payloads.
#[derive(Clone, Copy)]
pub(crate) struct Ranks<B>(B);

impl Ranks<Vec<u8>> {
    /// Padded for `points_max` points.
    pub(crate) fn new(is_chosen: impl Iterator<Item = bool>, points_max: u32) -> Self {
        let mut bits = vec![0; points_max.div_ceil(8) as usize];
        for (rank, is_chosen) in is_chosen.enumerate() {
            bits[rank / 8] |= u8::from(is_chosen) << (rank % 8);
        }
        Self(bits)
    }
}

impl Ranks<&[u8]> {
    pub(crate) fn contains(self, rank: usize) -> bool {
        (self.0.get(rank / 8)).is_some_and(|bits| bits >> (rank % 8) & 1 == 1)
    }

    pub(crate) fn bytes(self) -> usize {
        self.0.len()
    }
}

/// One step of a write.
pub(crate) enum Edit<'a> {
    /// Starts every write: the payload class is now at least this.
    Class(PayloadClass),
    /// Stores this point, in place of any with its id. One with no id is padding.
    Upsert(&'a [u8], Attachment),
    Delete(StoredId),
    /// Deletes every point.
    Clear,
    DeleteRanked(Ranks<&'a [u8]>),
    PatchRanked {
        ranks: Ranks<&'a [u8]>,
        patch: Patch,
        padded_bytes: usize,
    },
}

impl<'a> Edit<'a> {
    /// The steps of a log record, in order.
    pub(crate) fn decode(record: &'a [u8], dimension: usize) -> Result<Vec<Self>, Cause> {
        let (fields, mut edits) = (&mut Fields(record), Vec::new());
        while !fields.0.is_empty() {
            let ([kind], count) = (fields.array()?, fields.u32()? as usize);
            let class = PayloadClass::decode(fields)?;
            edits.push(Self::Class(class));
            match kind {
                UPSERT => {
                    let points = fields.bytes(count * point_bytes(dimension))?;
                    for point in points.chunks(point_bytes(dimension)) {
                        known_id(point)?;
                        let attachment = Attachment::decode(fields.bytes(class.record_bytes())?)?;
                        edits.push(Self::Upsert(point, attachment));
                    }
                }
                DELETE => {
                    for id in fields
                        .bytes(count * StoredId::BYTES)?
                        .chunks(StoredId::BYTES)
                    {
                        edits.push(Self::Delete(known_id(id)?));
                    }
                }
                CLEAR => edits.push(Self::Clear),
                DELETE_RANKED => edits.push(Self::DeleteRanked(Ranks(fields.bytes(count)?))),
                PATCH_RANKED => {
                    let (ranks, padded) = (Ranks(fields.bytes(count)?), fields.counted_bytes()?);
                    edits.push(Self::PatchRanked {
                        ranks,
                        patch: Patch::decode(padded)?,
                        padded_bytes: padded.len(),
                    });
                }
                _ => return Err(Cause::UnknownFormat),
            }
        }
        Ok(edits)
    }
}

fn known_id(entry: &[u8]) -> Result<StoredId, Cause> {
    let id = point_id(entry);
    id.is_known().then_some(id).ok_or(Cause::UnknownFormat)
}

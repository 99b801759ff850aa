//! Reading a backup. All that it holds appears in one commit, under new numbers.

use std::io::Read;
use std::sync::Arc;

use sottovec_disk::{ArchiveReader, Change, DiskError, MAX_LABEL_BYTES, VolumeKey};

use crate::budget::{Booking, Cost};
use crate::engine::segment_cost;
use crate::error::Cause;
use crate::member::{Unstarted, logless_cost};
use crate::registry::{Claim, Registry};
use crate::storage::{OWNER, Storage};
use crate::stored::{
    AnyDescriptor, AnyStored, Edit, History, Inventory, Label, MAX_WRITE_BYTES, Manifest, Segment,
    Snapshot, Stored, copy_in_pieces, unframe,
};
use crate::tenants::{Admission, Tenants};

/// Above the largest write, and the others that may share its segment.
const SEGMENT_BYTES_MAX: usize = 2 * MAX_WRITE_BYTES;
const MALFORMED: DiskError = DiskError::BadArchive("is malformed");

pub(crate) fn restore(
    registry: &Arc<Registry>,
    tenants: &Tenants,
    input: &mut dyn Read,
    key: Option<&VolumeKey>,
) -> Result<Vec<String>, Cause> {
    let storage = &registry.storage;
    let mut archive = Archive {
        reader: ArchiveReader::new(input as &mut dyn Read, key.unwrap_or(&storage.key))?,
        storage,
    };
    // Names and room come first, so that a refusal is quick.
    let admitted = (0..archive.count()?).map(|_| archive.admit(registry));
    let admitted = admitted.collect::<Result<Vec<_>, _>>()?;
    let (mut change, mut restored) = (Change::default(), Vec::new());
    for (descriptor, manifest, claim, mut booking) in admitted {
        let stored = archive.collection(descriptor, &manifest, &mut booking)?;
        stored.list(&mut change);
        restored.push((claim, Unstarted::new(storage, stored, manifest, booking)?));
    }
    let mut admission = tenants.admission();
    (0..archive.count()?).try_for_each(|_| archive.tenant(&mut admission))?;
    if !archive.reader.is_at_end() {
        return Err(MALFORMED.into());
    }
    admission.commit(change)?;
    let add = |(claim, collection): (Claim, _)| {
        (claim.serve_restored(collection)).map(|()| claim.name.clone())
    };
    let mut names = restored
        .into_iter()
        .map(add)
        .collect::<Result<Vec<_>, _>>()?;
    registry.warm_up();
    names.sort();
    Ok(names)
}

fn check_writes(descriptor: &AnyDescriptor, writes: &[u8]) -> Result<(), Cause> {
    match descriptor {
        AnyDescriptor::Oblivious(descriptor) => {
            Edit::decode(writes, descriptor.layout.dimension()).map(drop)
        }
        AnyDescriptor::Opaque(_) => unframe(writes).map(drop),
    }
}

struct Archive<'a> {
    reader: ArchiveReader<&'a mut dyn Read>,
    storage: &'a Storage,
}

impl Archive<'_> {
    fn admit(
        &mut self,
        registry: &Arc<Registry>,
    ) -> Result<(AnyDescriptor, Manifest, Claim, Booking), Cause> {
        let Label::Snapshot(mut descriptor) = Label::decode(&self.label()?)? else {
            return Err(MALFORMED.into());
        };
        let manifest_bytes = self.count_up_to(Manifest::MAX_BYTES)?;
        let manifest = Manifest::decode(&self.bytes(manifest_bytes)?)?;
        let claim = Claim::new(registry, &manifest.name, false).map_err(|cause| match cause {
            Cause::AlreadyExists(name) => Cause::RestoredNameTaken(name),
            cause => cause,
        })?;
        descriptor.renumber(claim.number, OWNER);
        let mut booking = Booking::new(&self.storage.budget);
        booking.resize(logless_cost(&descriptor, &self.storage.options)?)?;
        Ok((descriptor, manifest, claim, booking))
    }

    fn collection(
        &mut self,
        descriptor: AnyDescriptor,
        manifest: &Manifest,
        booking: &mut Booking,
    ) -> Result<AnyStored, Cause> {
        let storage = self.storage;
        let mut snapshot = storage.create_stream(descriptor.snapshot_bytes())?;
        copy_in_pieces(storage, descriptor.snapshot_bytes(), |piece| {
            self.reader.read_exact(piece)?;
            snapshot.write(piece)
        })?;
        let (stream, mut segments) = (snapshot.finish()?, Vec::new());
        for _ in 0..self.count()? {
            let bytes = self.count_up_to(SEGMENT_BYTES_MAX)?;
            let (before, room) = (booking.cost(), segment_cost(Segment::room_for(bytes)));
            booking.resize(before + room + Cost::of_memory(bytes as u64))?;
            let writes = self.bytes(bytes)?;
            check_writes(&descriptor, &writes).map_err(|_| MALFORMED)?;
            segments.push(Segment::of(&writes, storage)?);
            // An opaque collection's replica has been booked whole, and its log may be as large.
            if matches!(descriptor, AnyDescriptor::Opaque(_)) {
                booking.set(before + room);
            }
        }
        let snapshot = Snapshot { descriptor, stream };
        Ok(Stored::new(manifest.store(storage)?, snapshot, segments))
    }

    fn tenant(&mut self, admission: &mut Admission<'_>) -> Result<(), Cause> {
        let Label::Tenant(record) = Label::decode(&self.label()?)? else {
            return Err(MALFORMED.into());
        };
        let (storage, old_number) = (self.storage, record.number);
        let record = admission.number(record)?;
        let room_bytes = u64::from_le_bytes(self.array()?).min(u64::MAX / 2);
        let mut booking = Booking::new(&storage.budget);
        booking.resize(Cost::of_disk(room_bytes))?;
        let mut streams = Vec::new();
        for _ in 0..self.count()? {
            storage.check_open()?;
            let label = self.label()?;
            streams.push((storage.streams().adopt(&mut self.reader)?, label));
        }
        let mut collections = Inventory::gather(streams)?.take_collections(old_number);
        for Stored {
            snapshot, history, ..
        } in &mut collections
        {
            // Its epochs were those of another volume, or of this one's past.
            *history = History::default();
            (snapshot.descriptor).renumber(storage.next_number(), record.number);
        }
        admission.seat(record, collections)
    }

    fn label(&mut self) -> Result<Vec<u8>, Cause> {
        let bytes = self.count_up_to(MAX_LABEL_BYTES)?;
        Ok(self.array::<MAX_LABEL_BYTES>()?[..bytes].into())
    }

    fn count(&mut self) -> Result<u32, Cause> {
        self.array().map(u32::from_le_bytes)
    }

    fn count_up_to(&mut self, most: usize) -> Result<usize, Cause> {
        let count = self.count()? as usize;
        Ok((count <= most).then_some(count).ok_or(MALFORMED)?)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Cause> {
        let mut bytes = [0; N];
        self.reader.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn bytes(&mut self, count: usize) -> Result<Vec<u8>, Cause> {
        let mut bytes = vec![0; count];
        self.reader.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

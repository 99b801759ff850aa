//! A whole database in one sealed archive, as `docs/format.md` gives it.
//!
//! Snapshots and logs are copied whole, padding included, so a backup's size and its I/O tell no
//! more than the volume does. The owner's collections are opened and sealed anew, so that another
//! volume key can take them. The tenants' streams are copied as they are.

mod restore;

use std::io::Write;

use sottovec_disk::{ArchiveWriter, DiskError, MAX_LABEL_BYTES};

pub(crate) use self::restore::restore;
use crate::budget::{Booking, Cost};
use crate::error::Cause;
use crate::registry::Registry;
use crate::storage::Storage;
use crate::stored::{AnyStored, Label, Manifest, Stored, copy_in_pieces};

pub(crate) fn write(registry: &Registry, out: impl Write) -> Result<(), Cause> {
    // One that has been dropped since it was listed is left out.
    let own = registry
        .all()
        .into_iter()
        .filter_map(|member| member.pin().ok());
    let (own, storage) = (Vec::from_iter(own), &*registry.storage);
    // A database that has been closed lists nothing.
    storage.check_open()?;
    let mut inventory = storage.inventory()?;
    let tenants: Vec<_> = (std::mem::take(&mut inventory.tenants).into_iter())
        .map(|(record, _)| (inventory.take_collections(record.number), record))
        .collect();
    // These streams outlast a merge or a drop, after which no collection books them.
    let all = (own.iter()).chain(tenants.iter().flat_map(|(collections, _)| collections));
    let _booking = Booking::of(&storage.budget, Cost::of_disk(room_bytes(all)));

    let mut archive = Archive(ArchiveWriter::new(out, &storage.key)?);
    archive.count(own.len())?;
    for stored in &own {
        archive.label(&Label::Snapshot(stored.descriptor().clone()))?;
        let manifest = Manifest::read(&stored.manifest).map_err(blame(stored))?;
        archive.counted(&manifest.encode())?;
    }
    for stored in own {
        (archive.collection(storage, &stored)).map_err(blame(&stored))?;
    }
    archive.count(tenants.len())?;
    for (collections, record) in tenants {
        archive.label(&Label::Tenant(record))?;
        archive.sealed_collections(storage, &collections)?;
    }
    Ok(archive.0.finish()?)
}

fn room_bytes<'a>(collections: impl IntoIterator<Item = &'a AnyStored>) -> u64 {
    collections.into_iter().map(Stored::room_bytes).sum()
}

fn blame(stored: &AnyStored) -> impl Fn(Cause) -> Cause {
    |cause| match cause {
        Cause::Disk(DiskError::Damaged(_)) => Cause::BackupOfDamaged(stored.descriptor().number()),
        cause => cause,
    }
}

struct Archive<W>(ArchiveWriter<W>);

impl<W: Write> Archive<W> {
    fn count(&mut self, count: usize) -> Result<(), Cause> {
        Ok(self.0.write(&(count as u32).to_le_bytes())?)
    }

    fn counted(&mut self, bytes: &[u8]) -> Result<(), Cause> {
        self.count(bytes.len())?;
        Ok(self.0.write(bytes)?)
    }

    fn label(&mut self, label: &Label) -> Result<(), Cause> {
        let label = label.encode();
        self.counted(&label)?;
        Ok(self.0.write(&[0; MAX_LABEL_BYTES][label.len()..])?)
    }

    fn collection(&mut self, storage: &Storage, stored: &AnyStored) -> Result<(), Cause> {
        let mut snapshot = stored.snapshot.stream.read()?;
        copy_in_pieces(storage, stored.descriptor().snapshot_bytes(), |piece| {
            snapshot.read_exact(piece)?;
            self.0.write(piece)
        })?;
        self.count(stored.segments.len())?;
        (stored.segments.iter()).try_for_each(|segment| self.counted(&segment.writes()?))
    }

    fn sealed_collections(
        &mut self,
        storage: &Storage,
        collections: &[AnyStored],
    ) -> Result<(), Cause> {
        let streams = || collections.iter().flat_map(Stored::labelled);
        self.0.write(&room_bytes(collections).to_le_bytes())?;
        self.count(streams().count())?;
        for (stream, label) in streams() {
            storage.check_open()?;
            self.label(&label)?;
            stream.copy_sealed_to(&mut self.0)?;
        }
        Ok(())
    }
}

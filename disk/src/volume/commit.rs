//! What the roots point to, and how a commit replaces it.

use std::sync::Arc;

use super::catalogue::{Catalogue, Draft};
use super::codec::{DAMAGED, Locator};
use super::epochs::Epochs;
use super::index;
use super::page::Page;
use super::root::{MAX_INDEX_RUNS, Root};
use super::spare::Spare;
use crate::extent::Space;
use crate::{Change, DiskError, Extent, Stream, StreamWriter, VolumeKey};

pub(super) struct Committed {
    pub(super) space: Space,
    pub(super) key: VolumeKey,
    pub(super) generation: u64,
    pub(super) epochs: Epochs,
    /// This opening's, which its first commit adds to `epochs`.
    epoch_id: [u8; 16],
    pub(super) catalogue: Catalogue,
    /// What the next commit replaces, whatever it changes: the indexes, and in a repair all pages.
    pub(super) expiring: Vec<Extent>,
    spare: Spare,
}

impl Committed {
    pub(super) fn empty(space: Space, key: &VolumeKey) -> Self {
        Self {
            spare: Spare::new(&space),
            space,
            key: key.clone(),
            generation: 0,
            epochs: Epochs::default(),
            epoch_id: Epochs::random_id(),
            catalogue: Catalogue::default(),
            expiring: Vec::new(),
        }
    }

    /// The number of this opening's epoch, whether a commit has started it yet or not.
    pub(super) fn epoch(&self) -> u32 {
        let head = self.epochs.head();
        head.epoch + u32::from(head.epoch_id != self.epoch_id)
    }

    pub(super) fn commit(&mut self, change: Change, first_root: usize) -> Result<(), DiskError> {
        self.space.check_writable()?;
        let draft = self.catalogue.draft(change, &self.key)?;
        let wanted = self.spare_bytes_for(&draft.pages);
        // The catalogue grows only if there will still be room to remove streams from it.
        if wanted > self.spare_bytes_for(&self.catalogue.pages) {
            self.spare.grow_to(wanted)?;
        }
        let outcome = self.replace(draft, first_root);
        if self.space.check_writable().is_ok() {
            self.fit_spare();
        }
        outcome
    }

    /// Sets aside what a commit needs at worst, as far as the volume has it.
    pub(super) fn fit_spare(&mut self) {
        let bytes = self.spare_bytes_for(&self.catalogue.pages);
        self.spare.shrink_to(bytes);
        let _ = self.spare.grow_to(bytes);
    }

    /// Points the roots, in this order, at these indexes.
    pub(super) fn store_roots(
        &self,
        generation: u64,
        roots: [(usize, Locator); 2],
    ) -> Result<(), DiskError> {
        for (number, index) in roots {
            Root { generation, index }.store(&self.space.device, number, &self.key)?;
            self.space.sync()?;
        }
        Ok(())
    }

    /// What brings the room in use up to two generations of two copies of these pages, since one
    /// change may touch them all.
    fn spare_bytes_for(&self, pages: &[Page]) -> u64 {
        let stored = (self.catalogue.pages.iter()).flat_map(|page| page.copies.as_deref());
        let extents = stored.flatten().map(|copy| copy.extent());
        let used = extents.chain(&self.expiring).map(Extent::bytes).sum();
        (4 * index::most_room_bytes(pages)).saturating_sub(used)
    }

    /// All that the new catalogue names is synced before a root points to it, the roots change one
    /// at a time, and what only the old one names is freed when neither root needs it.
    fn replace(&mut self, mut draft: Draft, first_root: usize) -> Result<(), DiskError> {
        // No volume lives to count this far, and a root that wrapped would lose to its older twin.
        let generation = self.generation.checked_add(1).ok_or(DAMAGED)?;
        let (epochs, mut written) = (self.epochs.after(self.epoch_id, generation), Vec::new());
        let indexes = self.write_catalogue(&epochs, &mut draft.pages, &mut written);
        let indexes = indexes.inspect_err(|_| written.iter().for_each(|e| self.spare.put(e)))?;
        draft.keep_new_streams();
        self.space.sync()?;

        let roots = [first_root, 1 - first_root].map(|root| (root, Locator::of(&indexes[root])));
        let stored = self.store_roots(generation, roots);
        stored.inspect_err(|_| self.space.stop_writes())?;

        (self.generation, self.epochs) = (generation, epochs);
        let expired = std::mem::replace(
            &mut self.expiring,
            indexes.map(|i| i.extent().clone()).into(),
        );
        (expired.iter().chain(&draft.obsolete)).for_each(|extent| self.spare.put(extent));
        self.catalogue.accept(draft);
        Ok(())
    }

    /// Writes both copies of the pages that have none, and returns the new indexes.
    fn write_catalogue(
        &mut self,
        epochs: &Epochs,
        pages: &mut [Page],
        written: &mut Vec<Extent>,
    ) -> Result<[Stream; 2], DiskError> {
        let mut write = |text: &[u8]| {
            (self.write_whole(text)).inspect(|stream| written.push(stream.extent().clone()))
        };
        for page in pages.iter_mut().filter(|page| page.copies.is_none()) {
            let text = page.encode();
            page.copies = Some(Arc::new([write(&text)?, write(&text)?]));
        }
        let mut write_index = |root| {
            let index = write(&index::encode(epochs, pages, root))?;
            let (needed, fits) = (
                index.room_bytes(),
                index.extent().runs().len() <= MAX_INDEX_RUNS,
            );
            (fits.then_some(index)).ok_or(DiskError::Full { needed, free: 0 })
        };
        Ok([write_index(0)?, write_index(1)?])
    }

    fn write_whole(&mut self, text: &[u8]) -> Result<Stream, DiskError> {
        let extent = self.spare.take(Stream::sealed_bytes(text.len() as u64))?;
        let stream = Stream::new(extent.clone(), text.len() as u64, &self.key);
        let written = StreamWriter::new(stream).and_then(|mut writer| {
            writer.write(text)?;
            writer.finish()
        });
        // Not back to the spare room, which could hand it out with a write still in flight.
        written.inspect_err(|_| extent.set_durable(false))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{SimDisk, Streams, Volume};

    #[test]
    fn a_root_that_claims_the_last_generation_takes_no_commit() {
        let (device, key) = (
            SimDisk::new(1 << 20, 512, 0).device(),
            VolumeKey::generate(),
        );
        for number in 0..2 {
            let (generation, index) = (u64::MAX, Locator::empty());
            let root = Root { generation, index };
            root.store(&device, number, &key).unwrap();
        }
        let outcome = Volume::open(device, &key)
            .unwrap()
            .commit(Change::default());
        assert!(matches!(outcome, Err(DiskError::Damaged(_))));
    }
}

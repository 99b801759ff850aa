//! The list of a volume's streams as it is in memory, and which of its pages a change touches.

use std::collections::HashMap;
use std::sync::Arc;

use super::codec::DAMAGED;
use super::page::{Entry, MAX_ENTRIES, Page};
use crate::key::Salt;
use crate::{Change, DiskError, Extent, Stream, VolumeKey};

/// Streams and their labels, oldest first.
#[derive(Default)]
pub(super) struct Catalogue {
    pub(super) pages: Vec<Page>,
    serials: HashMap<Salt, u64>,
    pub(super) next_serial: u64,
}

impl Catalogue {
    pub(super) fn list(&self) -> Vec<(Stream, Vec<u8>)> {
        let entries = self.pages.iter().flat_map(|page| page.entries.iter());
        (entries.map(|entry| (entry.stream.clone(), entry.label.clone()))).collect()
    }

    /// Adds a page that was decoded with the next serial as its first.
    pub(super) fn push(&mut self, page: Page) -> Result<(), DiskError> {
        for entry in page.entries.iter() {
            let earlier = self.serials.insert(entry.stream.salt, entry.serial);
            earlier.map_or(Ok(()), |_| Err(DAMAGED))?;
        }
        self.next_serial += page.entries.len() as u64;
        self.pages.push(page);
        Ok(())
    }

    /// What `change` would make of this. New entries get `key`, so that no tenant's is kept.
    pub(super) fn draft(&self, change: Change, key: &VolumeKey) -> Result<Draft, DiskError> {
        let mut draft = Draft {
            pages: self.pages.clone(),
            next_serial: self.next_serial,
            ..Draft::default()
        };
        for (stream, label) in change.0 {
            let drafted = draft.serials.get(&stream.salt).copied();
            let serial = drafted.unwrap_or_else(|| self.serials.get(&stream.salt).copied());
            match (serial, label) {
                (Some(serial), label) => draft.edit(serial, &stream, label)?,
                (None, Some(label)) => draft.append(stream.under(key), label),
                (None, None) => {}
            }
        }
        draft.join_sparse_pages();
        Ok(draft)
    }

    /// Becomes a draft that both roots now point to, and lets go of the streams that it removed.
    pub(super) fn accept(&mut self, draft: Draft) {
        (draft.removed.iter()).for_each(|extent| extent.set_durable(false));
        // A stream may have been removed and then put back.
        draft.keep_new_streams();
        for (salt, serial) in draft.serials {
            match serial {
                Some(serial) => self.serials.insert(salt, serial),
                None => self.serials.remove(&salt),
            };
        }
        (self.pages, self.next_serial) = (draft.pages, draft.next_serial);
    }
}

/// The next catalogue. It shares its unchanged pages with the current one.
#[derive(Default)]
pub(super) struct Draft {
    pub(super) pages: Vec<Page>,
    /// Where the pages that it no longer has are stored.
    pub(super) obsolete: Vec<Extent>,
    /// Only where they differ from the catalogue's.
    serials: HashMap<Salt, Option<u64>>,
    next_serial: u64,
    removed: Vec<Extent>,
}

impl Draft {
    /// Keeps the streams that this adds from being freed, since a root may come to name them.
    pub(super) fn keep_new_streams(&self) {
        for &serial in self.serials.values().flatten() {
            let (page, place) = self.find(serial);
            let entry = &self.pages[page].entries[place];
            entry.stream.extent().set_durable(true);
        }
    }

    fn append(&mut self, stream: Stream, label: Vec<u8>) {
        let serial = self.next_serial;
        self.next_serial += 1;
        if (self.pages.last()).is_none_or(|page| page.entries.len() >= MAX_ENTRIES) {
            self.pages.push(Page {
                first_serial: serial,
                ..Page::default()
            });
        }
        self.serials.insert(stream.salt, Some(serial));
        self.rewrite(self.pages.len() - 1).push(Entry {
            serial,
            stream,
            label,
        });
    }

    /// Relabels or removes the entry that has the salt of `stream`.
    fn edit(
        &mut self,
        serial: u64,
        stream: &Stream,
        label: Option<Vec<u8>>,
    ) -> Result<(), DiskError> {
        let (page, place) = self.find(serial);
        let entry = &self.pages[page].entries[place];
        let is_copy = !entry.stream.extent().is(stream.extent());
        match label {
            Some(_) if is_copy => return Err(DiskError::AlreadyListed),
            None if is_copy => {}
            Some(label) if label == entry.label => {}
            Some(label) => self.rewrite(page)[place].label = label,
            None => {
                self.rewrite(page).remove(place);
                self.serials.insert(stream.salt, None);
                self.removed.push(stream.extent().clone());
            }
        }
        Ok(())
    }

    /// Leaves no two neighbours that would fit in one page, so pages are half full on average.
    fn join_sparse_pages(&mut self) {
        for page in std::mem::take(&mut self.pages) {
            let fits = |last: &Page| last.entries.len() + page.entries.len() <= MAX_ENTRIES;
            if !page.entries.is_empty() && !self.pages.last().is_some_and(fits) {
                self.pages.push(page);
                continue;
            }
            self.retire(page.copies);
            if !page.entries.is_empty() {
                let last = self.rewrite(self.pages.len() - 1);
                last.extend(Arc::unwrap_or_clone(page.entries));
            }
        }
    }

    /// The page of a listed serial, and its place there.
    fn find(&self, serial: u64) -> (usize, usize) {
        let page = (self.pages).partition_point(|page| page.first_serial <= serial) - 1;
        let entries = &self.pages[page].entries;
        (page, entries.partition_point(|entry| entry.serial < serial))
    }

    /// The entries of a page, which must now be written anew.
    fn rewrite(&mut self, page: usize) -> &mut Vec<Entry> {
        let copies = self.pages[page].copies.take();
        self.retire(copies);
        Arc::make_mut(&mut self.pages[page].entries)
    }

    fn retire(&mut self, copies: Option<Arc<[Stream; 2]>>) {
        let copies = copies.iter().flat_map(|copies| copies.iter());
        self.obsolete
            .extend(copies.map(|copy| copy.extent().clone()));
    }
}

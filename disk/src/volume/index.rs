//! One root's copy of the catalogue on the disk: an index, with the epochs, and the pages that it names.

use super::codec::{DAMAGED, Fields, Locator};
use super::epochs::{self, Epochs};
use super::page::Page;
use crate::extent::Space;
use crate::{DiskError, Extent, PAGE_BYTES, Stream, VolumeKey};

/// The index that root `root` gets. Every page must have been written.
pub(super) fn encode(epochs: &Epochs, pages: &[Page], root: usize) -> Vec<u8> {
    let mut out = Vec::new();
    epochs.encode(&mut out);
    for page in pages {
        let copies = page.copies.as_ref().expect("pages are written first");
        Locator::of(&copies[root]).encode(&mut out);
    }
    out
}

/// The most room that one copy takes, however scattered it is. No removal or restart raises this.
pub(super) fn most_room_bytes(pages: &[Page]) -> u64 {
    let (mut room_bytes, mut index_bytes) = (0, epochs::MAX_ENCODED_BYTES);
    for page in pages {
        let bytes = Stream::sealed_bytes(page.text_bytes());
        room_bytes += bytes;
        index_bytes += Locator::encoded_bytes(bytes / PAGE_BYTES as u64);
    }
    room_bytes + Stream::sealed_bytes(index_bytes)
}

/// What has been claimed of one copy, even if reading it then failed.
#[derive(Default)]
pub(super) struct Claimed {
    pub(super) index: Option<Extent>,
    pub(super) epochs: Epochs,
    pub(super) pages: Vec<Stream>,
}

impl Claimed {
    /// Claims an index and its pages.
    pub(super) fn claim(
        &mut self,
        index: &Locator,
        space: &Space,
        key: &VolumeKey,
    ) -> Result<(), DiskError> {
        let index = index.clone().claim(space, key)?;
        self.index = Some(index.extent().clone());
        let text = read_whole(&index)?;
        let mut fields = Fields(&text);
        self.epochs = Epochs::decode(&mut fields).ok_or(DAMAGED)?;
        while !fields.0.is_empty() {
            let locator = Locator::decode(&mut fields).ok_or(DAMAGED)?;
            self.pages.push(locator.claim(space, key)?);
        }
        Ok(())
    }

    /// Whether it reads back as exactly these pages.
    pub(super) fn holds(&self, pages: &[Page]) -> bool {
        let agree = |(copy, page): (&Stream, &Page)| {
            read_whole(copy).is_ok_and(|text| text == page.encode())
        };
        self.pages.len() == pages.len() && self.pages.iter().zip(pages).all(agree)
    }
}

pub(super) fn read_whole(stream: &Stream) -> Result<Vec<u8>, DiskError> {
    let mut text = vec![0; stream.text_bytes as usize];
    stream.read()?.read_exact(&mut text)?;
    Ok(text)
}

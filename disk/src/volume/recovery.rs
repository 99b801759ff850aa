//! Finding a volume's last commit, and repairing the twin of the root that has it.

use std::cmp::Reverse;
use std::sync::Arc;

use super::commit::Committed;
use super::index::{Claimed, read_whole};
use super::page::Page;
use super::root::Root;
use crate::{Change, Device, DiskError, VolumeKey};

pub(super) fn recover(device: &Device, key: &VolumeKey) -> Result<Committed, DiskError> {
    let (mut roots, mut errors) = (Vec::new(), Vec::new());
    for number in 0..2 {
        match Root::load(device, number, key) {
            Ok(root) => roots.push((number, root)),
            // A root that cannot be read may be the newer one.
            Err(error @ DiskError::Io { .. }) => return Err(error),
            Err(error) => errors.push(error),
        }
    }
    roots.sort_by_key(|(_, root)| Reverse(root.generation));
    // An older root is never a fallback for a newer one's catalogue: that would lose a commit.
    let newest = roots.first().map(|(_, root)| root.generation);
    roots.retain(|(_, root)| Some(root.generation) == newest);
    for (number, root) in &roots {
        match load(device, key, root) {
            Ok((mut committed, copy)) => {
                // What a killed process wrote may not be durable yet. Nothing may build on it, or
                // reuse the pages that it freed, until it is.
                committed.space.sync()?;
                let twin = roots.iter().find(|(other, _)| other != number);
                pair_or_repair(&mut committed, copy, 1 - number, twin.map(|(_, root)| root))?;
                return Ok(committed);
            }
            Err(error) => errors.push(error),
        }
    }
    let telling = errors.into_iter().min_by_key(|error| match error {
        DiskError::NotAVolume => 2,
        DiskError::WrongKey => 1,
        _ => 0,
    });
    Err(telling.expect("each root gave a volume or an error"))
}

/// The catalogue as one root has it, with its pages yet to be told where they are stored.
fn load(device: &Device, key: &VolumeKey, root: &Root) -> Result<(Committed, Claimed), DiskError> {
    let space = super::space_of(device)?;
    let (mut committed, mut copy) = (Committed::empty(space.clone(), key), Claimed::default());
    committed.generation = root.generation;
    copy.claim(&root.index, &space, key)?;
    committed.epochs = copy.epochs.clone();
    for page in &copy.pages {
        let first_serial = committed.catalogue.next_serial;
        let page = Page::decode(&read_whole(page)?, first_serial, &space, key)?;
        committed.catalogue.push(page)?;
    }
    Ok((committed, copy))
}

/// Keeps the twin and its copy if both are current and sound. Otherwise it commits every page
/// again, the twin first, so that one good root exists at every moment.
fn pair_or_repair(
    committed: &mut Committed,
    mut copy: Claimed,
    twin_number: usize,
    twin: Option<&Root>,
) -> Result<(), DiskError> {
    let mut other = Claimed::default();
    let is_sound = twin.is_some_and(|twin| {
        let claimed = other.claim(&twin.index, &committed.space, &committed.key);
        claimed.is_ok() && other.epochs == copy.epochs && other.holds(&committed.catalogue.pages)
    });
    committed.expiring = copy.index.into_iter().chain(other.index).collect();
    if !is_sound {
        tracing::warn!("one of the volume's two roots was behind or damaged; writing both anew");
        let pages = copy.pages.into_iter().chain(other.pages);
        committed
            .expiring
            .extend(pages.map(|page| page.extent().clone()));
        committed.fit_spare();
        return committed.commit(Change::default(), twin_number);
    }
    if twin_number == 0 {
        std::mem::swap(&mut copy.pages, &mut other.pages);
    }
    let pairs = copy.pages.into_iter().zip(other.pages);
    for (page, pair) in committed.catalogue.pages.iter_mut().zip(pairs) {
        page.copies = Some(Arc::new(pair.into()));
    }
    committed.fit_spare();
    Ok(())
}

//! The heads that a client has seen, in a folder for each owner: one small file for the catalogue,
//! and one for each collection. A cluster has a folder of those for each shard.
//!
//! Nothing is cached, so all the processes that share the folder vouch for each other's writes.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{SHA256, digest};

use crate::ClientError;
use crate::wire::{Head, LogHead, Shard};

/// Every file has this length, and is rewritten in place, within one sector.
const LINE_BYTES: usize = 128;

#[derive(Clone)]
pub(super) struct HeadStore(PathBuf);

/// What one reply said.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Seen {
    pub(super) head: Head,
    pub(super) log: Option<LogHead>,
}

/// One head's file.
pub(super) struct Slot(PathBuf);

/// A reply's head, on its way to a slot.
pub(super) struct Update {
    slot: Slot,
    presented: Option<Seen>,
    seen: Seen,
}

impl HeadStore {
    /// The host chooses a daemon's address, so that cannot be what names its heads.
    pub(super) fn new(folder: &Path, host_data: &[u8; 32]) -> Self {
        Self(folder.join(hex::encode(host_data)))
    }

    pub(super) fn of_shard(&self, shard: Option<Shard>) -> Self {
        let folder = |shard: Shard| self.0.join(format!("shard-{}", shard.index));
        Self(shard.map_or_else(|| self.0.clone(), folder))
    }

    /// The number of shards that was seen first, if a cluster has been.
    pub(super) fn shards(&self) -> Result<Option<u32>, ClientError> {
        Slot(self.0.join("shards")).read_with(read_number)
    }

    /// The same, which is `count` if none has been seen yet.
    pub(super) fn pin_shards(&self, count: u32) -> Result<u32, ClientError> {
        if let Some(pinned) = self.shards()? {
            return Ok(pinned);
        }
        let slot = Slot(self.0.join("shards"));
        let pin = || {
            let file = slot.open_to_change()?;
            let pinned = read_number(&file)?.unwrap_or(count);
            write_line(&file, &pinned.to_string())?;
            file.sync_data().map(|()| pinned)
        };
        pin().map_err(|cause| unusable(&slot.0, cause))
    }

    pub(super) fn catalogue(&self) -> Slot {
        Slot(self.0.join("catalogue"))
    }

    pub(super) fn log(&self, tenant: u32, collection: &[u8]) -> Slot {
        Slot(self.0.join(format!("{tenant}-{}", file_name(collection))))
    }

    /// Records the launch that is being unlocked, and says whether the last was another. Each `node`
    /// of a cluster has its own.
    pub(super) fn note_launch(
        &self,
        node: Option<&str>,
        report_id: &[u8; 32],
    ) -> Result<bool, ClientError> {
        let of_node = |address: &str| format!("launch-{}", file_name(address.as_bytes()));
        let slot = Slot(self.0.join(node.map_or_else(|| "launch".into(), of_node)));
        let line = hex::encode(report_id);
        let replace = || {
            let file = slot.open_to_change()?;
            let last = read_line(&file)?;
            write_line(&file, &line)?;
            Ok(last.is_some_and(|last| last != line))
        };
        replace().map_err(|cause| unusable(&slot.0, cause))
    }

    /// Says whether there were any.
    pub(super) fn forget(&self) -> Result<bool, ClientError> {
        // All at once, since a request that saw only some would store the others again.
        let discarded = self.0.with_extension("forgotten");
        let _ = fs::remove_dir_all(&discarded);
        match fs::rename(&self.0, &discarded).and_then(|()| fs::remove_dir_all(&discarded)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            outcome => (outcome.map(|()| true)).map_err(|cause| unusable(&self.0, cause)),
        }
    }
}

impl Slot {
    pub(super) fn read(&self) -> Result<Option<Seen>, ClientError> {
        self.read_with(read_seen)
    }

    fn read_with<T>(
        &self,
        parse: fn(&File) -> io::Result<Option<T>>,
    ) -> Result<Option<T>, ClientError> {
        let read = || {
            let file = File::open(&self.0)?;
            file.lock_shared()?;
            parse(&file)
        };
        match read() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            outcome => outcome.map_err(|cause| unusable(&self.0, cause)),
        }
    }

    pub(super) fn update(self, presented: Option<Seen>, seen: Seen) -> Update {
        Update {
            slot: self,
            presented,
            seen,
        }
    }

    pub(super) fn remove_if(self, expected: Seen) -> Result<(), ClientError> {
        if self.read()? == Some(expected) {
            // One that is left over is harmless.
            let _ = fs::remove_file(&self.0);
        }
        Ok(())
    }

    fn open_to_change(&self) -> io::Result<File> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).mode(0o600);
        let file = match options.open(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let folder = self.0.parent().expect("a slot is in its store's folder");
                DirBuilder::new()
                    .recursive(true)
                    .mode(0o700)
                    .create(folder)?;
                let file = options.create(true).open(&self.0)?;
                // The store's folder may be new too, and so may those that hold it.
                for folder in folder.ancestors().take(3).filter(|folder| folder.is_dir()) {
                    File::open(folder)?.sync_all()?;
                }
                file
            }
            opened => opened?,
        };
        file.lock().map(|()| file)
    }
}

impl Seen {
    /// Only the heads of one process can be compared by their numbers.
    fn covers(&self, other: &Self) -> bool {
        self.head.epoch_id == other.head.epoch_id
            && match self.log {
                Some(_) => self.log >= other.log,
                None => self.head.generation >= other.head.generation,
            }
    }
}

impl Update {
    pub(super) fn is_news(&self) -> bool {
        !(self.presented).is_some_and(|presented| presented.covers(&self.seen))
    }

    /// Replies come in any order. Another process's head may replace the stored one only if that
    /// process was shown it: otherwise two copies of the daemon could each acknowledge a write.
    pub(super) fn store(self, is_durable: bool) -> Result<(), ClientError> {
        let unusable = |cause| unusable(&self.slot.0, cause);
        let file = self.slot.open_to_change().map_err(unusable)?;
        match read_seen(&file).map_err(unusable)? {
            Some(stored) if stored.covers(&self.seen) => {}
            Some(stored)
                if stored.head.epoch_id != self.seen.head.epoch_id
                    && Some(stored) != self.presented =>
            {
                return Err(ClientError::TwoDaemons);
            }
            _ => {
                let log = self.seen.log.map(|log| log.to_string());
                let line = format!("{} {}", self.seen.head, log.unwrap_or_default());
                write_line(&file, &line).map_err(unusable)?;
            }
        }
        file.unlock().map_err(unusable)?;
        if is_durable {
            file.sync_data().map_err(unusable)?;
        }
        Ok(())
    }
}

fn file_name(name: &[u8]) -> String {
    hex::encode(&digest(&SHA256, name).as_ref()[..16])
}

fn read_number(file: &File) -> io::Result<Option<u32>> {
    let number = read_line(file)?.map(|line| line.parse().map_err(|_| damaged()));
    number.transpose()
}

fn read_seen(file: &File) -> io::Result<Option<Seen>> {
    let parse = |line: String| {
        let (head, log) = match line.split_once(' ') {
            Some((head, log)) => (head, Some(LogHead::parse(log.as_bytes())?)),
            None => (&line[..], None),
        };
        let head = Head::parse(head.as_bytes())?;
        Some(Seen { head, log })
    };
    let seen = read_line(file)?.map(|line| parse(line).ok_or_else(damaged));
    seen.transpose()
}

/// `None` if the file has been made and not yet written.
fn read_line(file: &File) -> io::Result<Option<String>> {
    let mut line = [0; LINE_BYTES];
    match file.read_at(&mut line, 0)? {
        0 => Ok(None),
        LINE_BYTES => Ok(Some(String::from_utf8_lossy(&line).trim_end().into())),
        _ => Err(damaged()),
    }
}

fn write_line(file: &File, line: &str) -> io::Result<()> {
    let width = LINE_BYTES - 1;
    file.write_all_at(format!("{line:width$}\n").as_bytes(), 0)
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it holds no head")
}

fn unusable(path: &Path, cause: io::Error) -> ClientError {
    let path = path.to_owned();
    ClientError::Heads { path, cause }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(epoch: u8, records: u64) -> Seen {
        let head = Head {
            epoch: u32::MAX,
            epoch_id: [epoch; 16],
            generation: u64::MAX,
        };
        let (epoch, collection) = (u32::MAX, u32::MAX);
        let log = Some(LogHead {
            epoch,
            collection,
            records,
        });
        Seen { head, log }
    }

    #[test]
    fn the_latest_head_is_kept_and_a_second_daemon_cannot_displace_one_that_it_was_not_shown() {
        let folder = tempfile::tempdir().unwrap();
        let slot = || HeadStore::new(folder.path(), &[1; 32]).log(7, b"notes");
        let store = |presented, seen| slot().update(presented, seen).store(true);
        let (early, late) = (seen(1, 5), seen(1, u64::MAX));
        for reply in [early, late, early] {
            store(None, reply).unwrap();
        }
        assert_eq!(slot().read().unwrap(), Some(late));
        assert!(!slot().update(Some(late), late).is_news());

        let refusal = store(Some(early), seen(2, 6)).unwrap_err();
        assert!(matches!(refusal, ClientError::TwoDaemons));
        store(Some(late), seen(2, 6)).unwrap();
        assert_eq!(slot().read().unwrap(), Some(seen(2, 6)));
    }

    #[test]
    fn a_damaged_file_never_passes_for_no_head() {
        let folder = tempfile::tempdir().unwrap();
        let store = HeadStore::new(folder.path(), &[1; 32]);
        store.note_launch(None, &[2; 32]).unwrap();
        for damage in [&b"1.2.3"[..], &[0; LINE_BYTES]] {
            fs::write(&store.catalogue().0, damage).unwrap();
            let refusal = store.catalogue().read().unwrap_err();
            assert!(refusal.to_string().contains("holds no head"));
        }
        assert!(store.forget().unwrap() && store.catalogue().read().unwrap().is_none());
    }
}

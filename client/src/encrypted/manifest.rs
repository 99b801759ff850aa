//! The file of an index's journal: a head, records that were written with it, and records appended
//! since. Only the last of those can be torn, and any other damage is an error.

use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use sottovec_cryptoschemes::{Error, Journal};
use tempfile::NamedTempFile;

use super::files::{self, damaged};

const MAGIC: [u8; 8] = *b"svmanif1";
/// The magic, the edition, and where the records that came with it end.
const HEAD_BYTES: usize = 32;
/// A record's length, and the checksums of that and of the record.
const FRAME_BYTES: usize = 16;
/// A file is rewritten once it has grown by this and by its first size.
const GROWTH_BYTES_MIN: u64 = 1 << 20;

/// How far a file has been read.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Position {
    /// Random, and new with each rewrite.
    edition: [u8; 16],
    first_size: u64,
    offset: u64,
}

impl Position {
    pub(super) fn wants_rewrite(self) -> bool {
        self.offset > 2 * self.first_size + GROWTH_BYTES_MIN
    }

    fn checksum(self, bytes: &[u8]) -> [u8; 4] {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&self.edition);
        hasher.update(bytes);
        hasher.finalize().to_le_bytes()
    }

    fn frame(self, record: &[u8]) -> Vec<u8> {
        let length = (record.len() as u64).to_le_bytes();
        [&length[..], &self.checksum(&length), &self.checksum(record)].concat()
    }

    /// The record that `bytes` start with, if it is whole.
    fn record(self, bytes: &[u8]) -> Option<&[u8]> {
        let (frame, rest) = bytes.split_first_chunk::<FRAME_BYTES>()?;
        let (length, sums) = frame.split_first_chunk()?;
        let record = rest.get(..u64::from_le_bytes(*length).try_into().ok()?)?;
        (sums[..4] == self.checksum(length) && sums[4..] == self.checksum(record)).then_some(record)
    }
}

pub(super) struct ManifestFile {
    file: File,
    /// That of its first record.
    pub(super) start: Position,
    size: u64,
}

impl ManifestFile {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let (file, mut head) = (File::open(path)?, [0; HEAD_BYTES]);
        let size = file.metadata()?.len();
        if size < HEAD_BYTES as u64
            || file
                .read_exact_at(&mut head, 0)
                .map(|()| head[..8] != MAGIC)?
        {
            return Err(damaged());
        }
        let start = Position {
            edition: head[8..24].try_into().expect("it has 16 bytes"),
            first_size: u64::from_le_bytes(head[24..].try_into().expect("it has 8 bytes")),
            offset: HEAD_BYTES as u64,
        };
        Ok(Self { file, start, size })
    }

    /// Whether reading can go on from there.
    pub(super) fn continues(&self, position: Position) -> bool {
        position.edition == self.start.edition && position.offset <= self.size
    }

    /// Shows `visit` each whole record from `position` on, and says where they end.
    pub(super) fn read<E>(
        &self,
        mut position: Position,
        mut visit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> io::Result<Result<Position, E>> {
        let mut bytes = zeroize::Zeroizing::new(vec![0; (self.size - position.offset) as usize]);
        self.file.read_exact_at(&mut bytes, position.offset)?;
        let mut rest = &bytes[..];
        while let Some(record) = position.record(rest) {
            if let Err(error) = visit(record) {
                return Ok(Err(error));
            }
            rest = &rest[FRAME_BYTES + record.len()..];
            position.offset += (FRAME_BYTES + record.len()) as u64;
        }
        let has_more = (1..rest.len()).any(|at| position.record(&rest[at..]).is_some());
        match has_more || position.offset < position.first_size {
            true => Err(damaged()),
            false => Ok(Ok(position)),
        }
    }
}

/// Adds a record durably, in the place of any that was torn. The caller has the lock.
pub(super) fn append(path: &Path, position: Position, record: &[u8]) -> io::Result<Position> {
    let file = OpenOptions::new().write(true).open(path)?;
    if file.metadata()?.len() != position.offset {
        file.set_len(position.offset)?;
    }
    file.write_all_at(&position.frame(record), position.offset)?;
    file.write_all_at(record, position.offset + FRAME_BYTES as u64)?;
    file.sync_data()?;
    let offset = position.offset + (FRAME_BYTES + record.len()) as u64;
    Ok(Position { offset, ..position })
}

/// A new edition, which nobody reads until it is published.
pub(super) struct Draft {
    out: BufWriter<NamedTempFile>,
    end: Position,
}

impl Draft {
    pub(super) fn new(path: &Path) -> io::Result<Self> {
        let mut edition = [0; 16];
        aws_lc_rs::rand::fill(&mut edition).map_err(io::Error::other)?;
        let mut out = BufWriter::new(files::draft(path)?);
        out.write_all(&[0; HEAD_BYTES])?;
        let end = Position {
            edition,
            first_size: 0,
            offset: HEAD_BYTES as u64,
        };
        Ok(Self { out, end })
    }

    pub(super) fn publish(self, path: &Path) -> io::Result<Position> {
        let (draft, first_size) = (self.out.into_inner()?, self.end.offset);
        let head = [&MAGIC[..], &self.end.edition, &first_size.to_le_bytes()].concat();
        draft.as_file().write_all_at(&head, 0)?;
        files::publish(draft, path)?;
        Ok(Position {
            first_size,
            ..self.end
        })
    }
}

impl Journal for Draft {
    fn append(&mut self, record: &[u8]) -> Result<(), Error> {
        self.end.offset += (FRAME_BYTES + record.len()) as u64;
        let written = self.out.write_all(&self.end.frame(record));
        (written.and_then(|()| self.out.write_all(record))).map_err(Error::external)
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::fs;

    use super::*;

    fn records(path: &Path) -> io::Result<(Vec<Vec<u8>>, Position)> {
        let (file, mut records) = (ManifestFile::open(path)?, Vec::new());
        let keep = |record: &[u8]| {
            records.push(record.to_vec());
            Ok::<_, Infallible>(())
        };
        let Ok(end) = file.read(file.start, keep)?;
        Ok((records, end))
    }

    /// A file that came with one record and has gained two, and where the last starts.
    fn sample(path: &Path) -> (Vec<u8>, usize) {
        let mut draft = Draft::new(path).unwrap();
        draft.append(b"first").unwrap();
        let second = append(path, draft.publish(path).unwrap(), b"second").unwrap();
        append(path, second, b"third").unwrap();
        (fs::read(path).unwrap(), second.offset as usize)
    }

    #[test]
    fn a_torn_last_record_is_dropped_and_the_next_takes_its_place() {
        let folder = tempfile::tempdir().unwrap();
        let path = &folder.path().join("manifest");
        let (whole, last) = sample(path);
        for cut in last..whole.len() {
            for tail in [0, 100] {
                fs::write(path, [&whole[..cut], &vec![0; tail]].concat()).unwrap();
                append(path, records(path).unwrap().1, b"4").unwrap();
                assert_eq!(records(path).unwrap().0, [&b"first"[..], b"second", b"4"]);
            }
        }
    }

    #[test]
    fn no_other_damage_passes_for_a_shorter_manifest() {
        let folder = tempfile::tempdir().unwrap();
        let path = &folder.path().join("manifest");
        let (whole, last) = sample(path);
        for at in 0..last {
            let mut changed = whole.clone();
            changed[at] ^= 0x80;
            fs::write(path, changed).unwrap();
            assert!(records(path).is_err(), "byte {at}");
        }
        for cut in 0..HEAD_BYTES + FRAME_BYTES + b"first".len() {
            fs::write(path, &whole[..cut]).unwrap();
            assert!(records(path).is_err(), "cut at {cut}");
        }
    }
}

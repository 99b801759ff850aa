//! Files that are for their owner alone, and appear whole or not at all.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::ClientError;

pub(super) fn unusable(path: &Path) -> impl Fn(io::Error) -> ClientError {
    |cause| ClientError::Keys {
        path: path.into(),
        cause,
    }
}

pub(super) fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is damaged")
}

/// Makes it and those above it, durably.
pub(super) fn make_folder(folder: &Path) -> io::Result<()> {
    let missing = folder
        .ancestors()
        .take_while(|above| !above.exists())
        .count();
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let folder = std::path::absolute(folder)?;
    (folder.ancestors().take(missing + 1)).try_for_each(|above| File::open(above)?.sync_all())
}

/// A file that will take the place of `path`. It is made with mode 0600.
pub(super) fn draft(path: &Path) -> io::Result<NamedTempFile> {
    NamedTempFile::new_in(folder_of(path))
}

pub(super) fn publish(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    File::open(folder_of(path))?.sync_all()
}

pub(super) fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut draft = draft(path)?;
    draft.write_all(contents)?;
    publish(draft, path)
}

/// Waits for any other process that has locked `path`. Dropping the file unlocks it.
pub(super) fn lock(path: &Path) -> io::Result<File> {
    let file = (OpenOptions::new().append(true).create(true).mode(0o600)).open(path)?;
    file.lock().map(|()| file)
}

/// `None` if what was looked for is not there.
pub(super) fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
            ) =>
        {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().expect("every file here is in a folder")
}

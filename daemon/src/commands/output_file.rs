//! A file that appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use sottovec_client::ClientError;
use tempfile::NamedTempFile;
use tokio::signal::unix::{SignalKind, signal};

const BUFFER_BYTES: usize = 256 << 10;

/// Has `download` fill a draft beside `path`, with mode 0600, and then puts it there durably. A
/// failure or a signal removes the draft, and leaves `path` as it was.
pub(super) async fn write(
    path: &Path,
    download: impl AsyncFnOnce(&mut BufWriter<&File>) -> Result<(), ClientError>,
) -> Result<()> {
    let catch = |kind| signal(kind).context("cannot catch signals");
    let mut interrupt = catch(SignalKind::interrupt())?;
    let mut terminate = catch(SignalKind::terminate())?;

    let failure = || format!("cannot write {path:?}");
    // A link stays, and the file that it leads to is replaced.
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path));
    let target = target.with_context(failure)?;
    ensure!(
        !target.exists() || target.is_file(),
        "{path:?} is a folder, a pipe or a device; name a regular file"
    );
    let folder = target.parent().with_context(failure)?;
    let draft = NamedTempFile::with_prefix_in(".sottovec-", folder).with_context(failure)?;

    let mut out = BufWriter::with_capacity(BUFFER_BYTES, draft.as_file());
    tokio::select! {
        downloaded = download(&mut out) => match downloaded {
            Err(ClientError::Local { cause, .. }) => return Err(cause).with_context(failure),
            downloaded => downloaded?,
        },
        _ = interrupt.recv() => bail!("interrupted; {path:?} is as it was"),
        _ = terminate.recv() => bail!("terminated; {path:?} is as it was"),
    }
    let flushed = out.into_inner().map_err(io::Error::from);
    flushed.and_then(File::sync_all).with_context(failure)?;
    let renamed = draft.persist(&target).map_err(io::Error::from);
    (renamed.and_then(|_| File::open(folder)?.sync_all())).with_context(failure)
}

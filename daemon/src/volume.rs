//! Finding the volume and its key, and deciding whether to open it, format it or refuse it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use sottovec_disk::{Contents, Device, DeviceOptions, DiskError, IoLimits, PAGE_BYTES, Volume};

use crate::{home, key_file, size};

const DEFAULT_VOLUME: &str = "volume";
const DEFAULT_KEY_FILE: &str = "volume.key";

const RELEASE_WAIT: Duration = Duration::from_secs(3);
const RELEASE_POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
pub(crate) struct VolumeArguments {
    /// A file or a raw block device. A missing file is created, and a blank one is formatted
    /// [default: $SOTTOVEC_HOME/volume]
    #[arg(long, value_name = "PATH")]
    volume: Option<PathBuf>,

    /// The most that a file volume may take, such as 4GiB [default: no limit]
    #[arg(long, value_name = "SIZE", value_parser = size::at_least_a_mib)]
    volume_size: Option<u64>,

    /// Allow overwriting a file or device that holds something other than a sottovec volume
    #[arg(long)]
    format: bool,

    /// The volume's key, which is created for a new volume [default: $SOTTOVEC_HOME/volume.key]
    #[arg(long, value_name = "PATH")]
    key_file: Option<PathBuf>,

    /// For the benchmarks: make the volume as slow as the Onyx paper's disk
    #[arg(long, hide = true)]
    throttle_as_in_paper: bool,
}

impl VolumeArguments {
    pub(crate) fn open(&self) -> Result<Volume> {
        let path = given_or_at_home(self.volume.as_deref(), DEFAULT_VOLUME)?;
        let key_path = given_or_at_home(self.key_file.as_deref(), DEFAULT_KEY_FILE)?;
        // Read first, so that a malformed key file leaves no empty volume behind.
        let key = key_file::read(&key_path)?;

        let device = self.open_device(&path)?;
        ensure!(
            !is_same_file(&path, &key_path),
            "{path:?} cannot be both the volume and its key file; name two files"
        );
        let io_path = device.io_path();

        let contents = Volume::inspect(&device).with_context(|| format!("cannot read {path:?}"))?;
        let volume = match contents {
            Contents::Volume => {
                let Some(key) = key else {
                    bail!(
                        "{path:?} holds a volume, but the key file {key_path:?} does not exist; \
                         name the volume's key with --key-file"
                    );
                };
                Volume::open(device, &key)
                    .with_context(|| format!("cannot open {path:?} with the key {key_path:?}"))?
            }
            // It may be a damaged volume, so not even --format destroys it.
            Contents::Overwritten => bail!(
                "{path:?} was a sottovec volume, but its start has been overwritten; if nothing \
                 else uses it, zero its first {PAGE_BYTES} bytes to open the volume again, or all \
                 of it to start anew"
            ),
            _ if contents != Contents::Blank && !self.format => bail!(
                "{path:?} holds something other than a sottovec volume; name another with \
                 --volume, or pass --format to destroy what it holds"
            ),
            _ => {
                let key = key.map_or_else(|| key_file::create(&key_path), Ok)?;
                let volume = Volume::format(device, &key)
                    .with_context(|| format!("cannot format {path:?}"))?;
                tracing::info!("formatted a new volume; it is lost without its key, {key_path:?}");
                volume
            }
        };
        tracing::info!("opened the volume {path:?}, using {io_path}");
        Ok(volume)
    }

    /// In a TEE, where only the owner has the key and decides what to format.
    pub(crate) fn open_locked(&self) -> Result<Device> {
        ensure!(
            self.key_file.is_none() && !self.format,
            "--key-file and --format do not go with --tee; pass them to `sottovec unlock`"
        );
        self.open_device(&given_or_at_home(self.volume.as_deref(), DEFAULT_VOLUME)?)
    }

    /// For a node of a cluster, which keeps only ORAMs here. Nothing is sealed with the volume's key,
    /// which only tells such a volume from one that holds data.
    #[cfg(feature = "cluster")]
    pub(crate) fn open_scratch(&self) -> Result<Volume> {
        ensure!(
            self.key_file.is_none(),
            "--key-file does not go with --tee; pass it to `sottovec unlock`"
        );
        let path = given_or_at_home(self.volume.as_deref(), DEFAULT_VOLUME)?;
        let key = sottovec_disk::VolumeKey::from_bytes(*b"sottovec 1 scratch: nothing kept");
        let device = self.open_device(&path)?;
        match Volume::inspect(&device).with_context(|| format!("cannot read {path:?}"))? {
            Contents::Blank => {}
            Contents::Volume if Volume::open(device.clone(), &key).is_ok() => {}
            Contents::Volume | Contents::Overwritten => bail!(
                "{path:?} holds a sottovec volume, which a node would destroy; name another with \
                 --volume"
            ),
            _ => ensure!(
                self.format,
                "{path:?} holds something other than a node's ORAMs; name another with --volume, or \
                 pass --format to destroy what it holds"
            ),
        }
        tracing::info!("keeping ORAMs on {path:?}, using {}", device.io_path());
        Volume::format(device, &key).with_context(|| format!("cannot format {path:?}"))
    }

    fn open_device(&self, path: &Path) -> Result<Device> {
        let mut options = DeviceOptions::default();
        options.max_file_bytes = self.volume_size;
        let device = open_once_released(path, &options)?;
        device.throttle(self.throttle_as_in_paper.then_some(IoLimits::PAPER));
        Ok(device)
    }
}

/// A daemon that was killed holds its volume a moment past its exit, until the kernel has finished
/// the I/O in its rings. A restart must not fail for that.
fn open_once_released(path: &Path, options: &DeviceOptions) -> Result<Device, DiskError> {
    let deadline = Instant::now() + RELEASE_WAIT;
    loop {
        match Device::open(path, options) {
            Err(DiskError::InUse { .. }) if Instant::now() < deadline => {
                thread::sleep(RELEASE_POLL_INTERVAL);
            }
            opened => return opened,
        }
    }
}

fn given_or_at_home(given: Option<&Path>, name: &str) -> Result<PathBuf> {
    given.map_or_else(|| home::path(name), |given| Ok(given.to_owned()))
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(one).is_some_and(|one| identity(other) == Some(one))
}

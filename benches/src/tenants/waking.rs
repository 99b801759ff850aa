//! A search that wakes a parked tenant, against one that need not, and against the disk alone.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use rand::prelude::*;
use rustix::fs::OFlags;

use super::tenant::Tenant;
use crate::daemon::Daemon;
use crate::machine::Process;
use crate::meter::timed;
use crate::report::{self, milliseconds, quantile};

const ALIGNMENT: usize = 4096;
const OFFSETS_TRIED_MAX: usize = 1000;
/// Waking should take at most this many plain reads, and so many seconds more.
const TARGET: (f64, f64) = (3.0, 0.005);

/// One turn for each tenant that proved to be parked.
#[derive(Default)]
pub(super) struct Waking {
    parked: Side,
    awake: Side,
    plain: Side,
}

#[derive(Default)]
struct Side {
    seconds: Vec<f64>,
    read_bytes: Vec<f64>,
}

impl Waking {
    pub(super) async fn measure(daemon: &Daemon, tenants: &[Tenant<'_>]) -> Result<Self> {
        let (mut waking, mut volume) = (Self::default(), Volume::open(daemon)?);
        let search = async |tenant: &Tenant<'_>, turn| {
            let [before, _] = daemon.process().disk_bytes()?;
            let (found, seconds) = timed(tenant.search(daemon, turn)).await;
            found?;
            anyhow::Ok((seconds, daemon.process().disk_bytes()?[0] - before))
        };
        for (turn, tenant) in tenants.iter().enumerate() {
            let (seconds, bytes) = search(tenant, turn).await?;
            if bytes >= tenant.vector_bytes() {
                waking.parked.push((seconds, bytes));
                waking.awake.push(search(tenant, turn + 1).await?);
                waking.plain.push((volume.read(bytes as usize)?, bytes));
            }
        }
        ensure!(
            !waking.parked.seconds.is_empty(),
            "no tenant was parked; lower --memory, or raise --tenants"
        );
        Ok(waking)
    }

    pub(super) fn report(&self) {
        report::header(&[
            "In turns",
            "Count",
            "Median ms",
            "p99 ms",
            "Slowest ms",
            "kB read",
        ]);
        for (name, side) in [
            ("search that wakes a tenant", &self.parked),
            ("search of it, awake", &self.awake),
            ("`O_DIRECT` read of as much", &self.plain),
        ] {
            let [median, p99, slowest] = milliseconds(&side.seconds, [0.5, 0.99, 1.0]);
            let kilobytes = format!(
                "{:.0}",
                quantile(side.read_bytes.iter().copied(), 0.5) / 1e3
            );
            report::row(&[
                &name,
                &side.seconds.len(),
                &median,
                &p99,
                &slowest,
                &kilobytes,
            ]);
        }
        let ((reads, slack), parked) = (TARGET, &self.parked.seconds);
        let allowed = Vec::from_iter(self.plain.seconds.iter().map(|read| reads * read + slack));
        let within = parked
            .iter()
            .zip(&allowed)
            .filter(|(took, allowed)| took <= allowed);
        println!(
            "\nWaking takes {} the read. The target, {reads} × the read + {} ms, is {} ms at the median, and {} of {} turns meet theirs.",
            report::ratio(parked, &self.plain.seconds),
            1e3 * slack,
            milliseconds(&allowed, [0.5])[0],
            within.count(),
            parked.len(),
        );
    }
}

impl Side {
    fn push(&mut self, (seconds, read_bytes): (f64, u64)) {
        self.seconds.push(seconds);
        self.read_bytes.push(read_bytes as f64);
    }
}

/// The daemon's volume, read past the page cache.
struct Volume {
    file: File,
    buffer: Vec<u8>,
    rng: StdRng,
}

impl Volume {
    fn open(daemon: &Daemon) -> Result<Self> {
        let mut options = OpenOptions::new();
        options
            .read(true)
            .custom_flags(OFlags::DIRECT.bits() as i32);
        Ok(Self {
            file: options.open(daemon.home.join("volume"))?,
            buffer: Vec::new(),
            rng: StdRng::seed_from_u64(2),
        })
    }

    /// The seconds that one read takes, at a random place.
    fn read(&mut self, bytes: usize) -> Result<f64> {
        let bytes = bytes.next_multiple_of(ALIGNMENT);
        // Not zeros, so that its pages are mapped before the clock starts.
        self.buffer.resize(bytes + ALIGNMENT, 1);
        let start = self.buffer.as_ptr().align_offset(ALIGNMENT);
        let last_page = self.file.metadata()?.len().saturating_sub(bytes as u64) / ALIGNMENT as u64;
        for _ in 0..OFFSETS_TRIED_MAX {
            let offset = self.rng.random_range(0..=last_page) * ALIGNMENT as u64;
            let ([before, _], started) = (Process::current().disk_bytes()?, Instant::now());
            self.file
                .read_exact_at(&mut self.buffer[start..start + bytes], offset)?;
            let seconds = started.elapsed().as_secs_f64();
            // A hole in the file is read without the disk, and would flatter the baseline.
            if Process::current().disk_bytes()?[0] - before >= bytes as u64 * 9 / 10 {
                return Ok(seconds);
            }
        }
        bail!("the volume has no {bytes} bytes in a row that come from a disk")
    }
}

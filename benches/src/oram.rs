//! The ORAM alone, on one core: uniformly random reads in batches.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rand::Rng;
use sottovec_disk::{Device, DeviceOptions, IoEvent, IoKind, Recorder, Volume, VolumeKey};
use sottovec_oram::{Access, BlockId, Loader, Oram, Shape};

use crate::machine::{Cores, Process};
use crate::report;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A folder on the disk to measure.
    work: PathBuf,
    #[arg(long, default_value_t = 1_000_000)]
    blocks: u32,
    #[arg(long, default_value_t = 256, value_parser = clap::value_parser!(u32).range(4..))]
    block_bytes: u32,
    /// Accesses in flight together.
    #[arg(long, default_value_t = 32, value_parser = clap::value_parser!(u32).range(1..))]
    batch: u32,
    /// Turns of two seconds that each shape gets, after two to warm up.
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
}

const TURN: Duration = Duration::from_secs(2);

struct Side {
    name: &'static str,
    shape: Shape,
    oram: Oram,
    load: Duration,
    totals: Totals,
}

#[derive(Default)]
struct Totals {
    rates: Vec<f64>,
    accesses: f64,
    cpu_seconds: f64,
    trace: Vec<IoEvent>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    Cores::claim()?.measure_here()?;
    let file = tempfile::NamedTempFile::new_in(&options.work)?;
    let device = Device::open(file.path(), &DeviceOptions::default())?;
    let volume = Volume::format(device.clone(), &VolumeKey::generate())?;
    let (blocks, block_bytes) = (options.blocks, options.block_bytes as usize);
    let mut sides = [
        Side::load(
            "default",
            Shape::plan(blocks, block_bytes, None)?,
            &volume,
            options,
        )?,
        Side::load(
            "paper",
            Shape::paper(blocks, block_bytes)?,
            &volume,
            options,
        )?,
    ];
    let recorder = device.record();
    for round in 0..options.rounds + 2 {
        for side in &mut sides {
            side.take_turn(options, &recorder)?;
            if round < 2 {
                side.totals = Totals::default();
            }
        }
    }

    let (batch, io_path) = (options.batch, device.io_path());
    println!("{blocks} blocks of {block_bytes} B, batches of {batch}, {io_path}");
    report::header(&[
        "Shape",
        "Accesses/s",
        "CPU µs",
        "I/Os",
        "Bytes read",
        "Bytes written",
        "Queues MB",
        "Disk MB",
        "Load s",
    ]);
    sides.iter().for_each(Side::report);
    let ratio = report::ratio(&sides[0].totals.rates, &sides[1].totals.rates);
    println!("\nThe default shape makes {ratio} the accesses a second of the paper's.");
    Ok(())
}

impl Side {
    fn load(name: &'static str, shape: Shape, volume: &Volume, options: &Options) -> Result<Self> {
        let started = Instant::now();
        let mut loader = Loader::new(shape.clone(), volume)?;
        let mut block = vec![0; options.block_bytes as usize];
        for id in 0..options.blocks {
            block[..4].copy_from_slice(&id.to_le_bytes());
            loader.push(&block)?;
        }
        Ok(Self {
            name,
            shape,
            oram: loader.finish(|_| {})?,
            load: started.elapsed(),
            totals: Totals::default(),
        })
    }

    fn take_turn(&mut self, options: &Options, recorder: &Recorder) -> Result<()> {
        let (mut rng, block_bytes) = (rand::rng(), options.block_bytes as usize);
        let mut found = vec![0; options.batch as usize * block_bytes];
        let (started, cpu_before) = (Instant::now(), Process::current().cpu_seconds()?);
        let mut accesses = 0.0;
        while started.elapsed() < TURN {
            let ids: Vec<u32> = (0..options.batch)
                .map(|_| rng.random_range(0..options.blocks))
                .collect();
            let batch: Vec<_> = ids.iter().map(|&id| Access::Read(BlockId(id))).collect();
            self.oram.access(&batch, &mut found)?;
            for (id, block) in ids.iter().zip(found.chunks(block_bytes)) {
                ensure!(
                    block[..4] == id.to_le_bytes(),
                    "the ORAM returned a wrong block"
                );
            }
            accesses += f64::from(options.batch);
        }
        self.totals
            .rates
            .push(accesses / started.elapsed().as_secs_f64());
        self.totals.cpu_seconds += Process::current().cpu_seconds()? - cpu_before;
        self.totals.accesses += accesses;
        self.totals.trace.extend(recorder.take());
        Ok(())
    }

    /// CPU, I/Os and bytes are for one access, evictions included.
    fn report(&self) {
        let Totals {
            rates,
            accesses,
            cpu_seconds,
            trace,
        } = &self.totals;
        let bytes = |kind| {
            let events = trace.iter().filter(|event| event.kind == kind);
            format!(
                "{:.0}",
                events.map(|event| f64::from(event.bytes)).sum::<f64>() / accesses
            )
        };
        report::row(&[
            &format!("{}: {}", self.name, self.shape),
            &report::spread(rates),
            &format!("{:.1}", cpu_seconds * 1e6 / accesses),
            &format!("{:.2}", trace.len() as f64 / accesses),
            &bytes(IoKind::Read),
            &bytes(IoKind::Write),
            &format!("{:.1}", self.shape.queue_bytes() as f64 / 1e6),
            &report::megabytes(self.shape.disk_bytes()),
            &format!("{:.1}", self.load.as_secs_f64()),
        ]);
    }
}

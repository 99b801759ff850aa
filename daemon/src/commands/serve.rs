//! `sottovec serve`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use sottovec_attestation::guest::{Snp, Tee};
use sottovec_attestation::simulator::Simulator;
use sottovec_collection::{Database, Options};
use sottovec_gpu::Gpu;
use tokio::runtime::Runtime;
use tracing::Level;

use super::NodeArguments;
use super::evidence_files::parse_hex;
use crate::gpu::GpuChoice;
#[cfg(feature = "cluster")]
use crate::node::Node;
use crate::routes::AdminKey;
use crate::server::{self, Ordinary, Protection, Server, Tls};
use crate::tee::{Gate, Launch, REPORT_INTERVAL, Vault};
use crate::volume::VolumeArguments;
use crate::{allocator, size, terminal};

#[derive(clap::Args)]
pub(crate) struct Serve {
    #[command(flatten)]
    volume: VolumeArguments,

    /// An address and port. Beyond loopback it needs a TEE, or else TLS and the admin's key in
    /// SOTTOVEC_ADMIN_KEY. Port 0 takes a free one, which is logged
    #[arg(
        long,
        value_name = "ADDR",
        default_value = "127.0.0.1:6333",
        value_parser = server::parse_address
    )]
    listen: SocketAddr,

    /// In a TEE the daemon boots locked, and speaks only attested TLS
    #[arg(long, value_enum, default_value_t = TeeKind::None)]
    tee: TeeKind,

    /// In a TEE, the least time between two reports, for a host that throttles them [default: 1000,
    /// or 0 if it is simulated]
    #[arg(long, value_name = "MS", value_parser = clap::value_parser!(u64).range(..=60_000))]
    report_interval_ms: Option<u64>,

    /// The owner, as `sottovec owner init` prints it, where the launch's host_data is a digest of
    /// init data. Clients check it [default: the launch's host_data]
    #[arg(long, value_name = "HEX", value_parser = parse_hex::<32>)]
    owner: Option<[u8; 32]>,

    /// The host_data that the simulated TEE reports, as `sottovec owner init` prints it
    #[arg(long, value_name = "HEX", value_parser = parse_hex::<32>, required_if_eq("tee", "simulated"))]
    sim_host_data: Option<[u8; 32]>,

    /// The measurement that the simulated TEE reports [default: that of `owner init --simulated`]
    #[arg(long, value_name = "HEX", value_parser = parse_hex::<48>, requires = "sim_host_data")]
    sim_measurement: Option<[u8; 48]>,

    /// Speak TLS, with this PEM file: the daemon's certificate, and then those of its issuers
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key, as a PEM file
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// The memory for all collections, merges included [default: 4/5 of what is available]
    #[arg(long, value_name = "SIZE", value_parser = size::at_least_a_mib)]
    memory: Option<u64>,

    /// Collections below this size are held in memory. 0 puts every snapshot behind ORAM
    /// [default: 16MiB]
    #[arg(long, value_name = "SIZE", value_parser = size::any)]
    resident_limit: Option<u64>,

    /// The most that a collection's log may hold before its merge starts [default: chosen from the
    /// collection's size]
    #[arg(long, value_name = "SIZE", value_parser = size::at_least_a_kib)]
    delta_limit: Option<u64>,

    /// Score the cryptographic backends on an NVIDIA GPU. A daemon in a TEE never does
    #[arg(long, value_enum, value_name = "WHEN", default_value = "auto")]
    gpu: GpuChoice,

    #[command(flatten)]
    node: NodeArguments,
}

#[derive(Clone, Copy, Eq, PartialEq, clap::ValueEnum)]
enum TeeKind {
    /// The machine's memory is trusted
    None,
    /// Software that protects nothing, for tests
    Simulated,
    /// The AMD SEV-SNP processor under this guest
    Snp,
}

impl Serve {
    pub(crate) fn run(self) -> Result<()> {
        allocator::return_freed_memory();
        terminal::start_logging(Level::INFO);
        terminal::log_panics_without_messages();
        ensure!(
            self.sim_host_data.is_none() || self.tee == TeeKind::Simulated,
            "--sim-host-data goes only with --tee simulated"
        );
        ensure!(
            self.tee != TeeKind::None || (self.owner.is_none() && self.node.store.is_none()),
            "--owner, --store and --etcd take a TEE; pass --tee snp, or for a test --tee simulated"
        );
        let protection = self.protection()?;
        match self.tee {
            TeeKind::None => self.run_ordinary(protection),
            _ => self.run_locked(&protection),
        }
    }

    fn run_ordinary(&self, protection: Protection) -> Result<()> {
        protection.check(self.listen)?;
        let gpu = self
            .gpu
            .open(Gpu::for_server, |warning| tracing::warn!("{warning}"))?;
        if let Some(gpu) = &gpu {
            tracing::info!("scoring ciphertext on the GPU: {}", gpu.name());
        }
        let (server, runtime, stop) = self.listen()?;
        let server = server.with_gpu(gpu);
        let database = Arc::new(Database::open_with(self.volume.open()?, &self.options())?);
        // Their keys would be ignored, and they would all write to the admin's collections.
        ensure!(
            protection.admin_key.is_some() || database.tenants().is_empty(),
            "the volume has tenants, so the daemon must ask for keys; set SOTTOVEC_ADMIN_KEY"
        );

        let site = Ordinary::new(&server, Arc::clone(&database), protection);
        tracing::info!("listening on {}://{}", site.scheme(), server.address());
        let served = runtime.block_on(server.run(site, stop));
        // Dropping the runtime waits for its blocking threads, and this cancels their long work.
        database.close();
        served
    }

    /// Flags and variables come from the host, so none may give it a key or a way in.
    fn run_locked(&self, protection: &Protection) -> Result<()> {
        ensure!(
            protection.tls.is_none() && protection.admin_key.is_none(),
            "--tls-cert and SOTTOVEC_ADMIN_KEY do not go with --tee; leave them out, and get the \
             admin's key from `sottovec owner admin-key`"
        );
        ensure!(
            self.gpu != GpuChoice::On,
            "a GPU is outside the TEE, where the host could read it; leave out --gpu on, or --tee"
        );
        set_dumpable_behavior(DumpableBehavior::NotDumpable).context("cannot forbid core dumps")?;
        let tee = self.tee()?;
        if self.node.store.is_some() {
            return self.run_node(tee);
        }
        let (server, runtime, stop) = self.listen()?;
        let vault = Vault::new(self.volume.open_locked()?, self.options(), server.hosting());
        let gate = Gate::new(tee, self.launch(), vault.clone())?;

        tracing::info!("listening on attested-tls://{}", server.address());
        let served = runtime.block_on(server.run(gate, stop));
        vault.close();
        served
    }

    #[cfg(feature = "cluster")]
    fn run_node(&self, tee: Box<dyn Tee>) -> Result<()> {
        let (server, runtime, stop) = self.listen()?;
        let address = self.node.address(server.address())?;
        let machine =
            sottovec_collection::Machine::new(self.volume.open_scratch()?, &self.options());
        let (node, runner) = Node::new(&self.node, address, machine, server.hosting())?;
        let gate = Gate::new(tee, self.launch(), node)?;
        let membership = runner.join(gate.owner());

        tracing::info!("listening on attested-tls://{}", server.address());
        let served = runtime.block_on(server.run(gate, stop));
        membership.leave();
        served
    }

    #[cfg(not(feature = "cluster"))]
    fn run_node(&self, _: Box<dyn Tee>) -> Result<()> {
        anyhow::bail!(
            "this build cannot be a node of a cluster; install protoc, and build sottovec with \
             `--features cluster`"
        )
    }

    fn launch(&self) -> Launch {
        let is_simulated = self.tee == TeeKind::Simulated;
        let usual_pace = if is_simulated {
            Duration::ZERO
        } else {
            REPORT_INTERVAL
        };
        Launch {
            is_simulated,
            pace: (self.report_interval_ms).map_or(usual_pace, Duration::from_millis),
            owner: self.owner,
        }
    }

    /// Comes first, so that a daemon that cannot listen has touched no volume. From here on a signal
    /// waits its turn, and cannot cut a format short.
    fn listen(&self) -> Result<(Server, Runtime, impl Future<Output = ()> + use<>)> {
        let (server, runtime) = (Server::bind(self.listen)?, server::runtime()?);
        let stop = {
            let _in_runtime = runtime.enter();
            server::stop_signal()?
        };
        Ok((server, runtime, stop))
    }

    fn tee(&self) -> Result<Box<dyn Tee>> {
        let Some(host_data) = self.sim_host_data else {
            return Ok(Box::new(Snp::open()?));
        };
        tracing::warn!(
            "the TEE is SIMULATED: it protects nothing, and only a test policy accepts it"
        );
        let mut simulator = Simulator::new(host_data);
        simulator.measurement = self.sim_measurement.unwrap_or(simulator.measurement);
        Ok(Box::new(simulator))
    }

    fn protection(&self) -> Result<Protection> {
        let files = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        Ok(Protection {
            tls: (files.map(|(chain, key)| Tls::load(chain, key))).transpose()?,
            admin_key: AdminKey::from_environment()?,
        })
    }

    fn options(&self) -> Options {
        let mut options = Options::default();
        options.memory_bytes = self.memory;
        options.delta_limit_bytes = self.delta_limit;
        if let Some(limit) = self.resident_limit {
            options.resident_limit_bytes = limit;
        }
        options
    }
}

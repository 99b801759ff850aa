//! The policy file: which guests a client accepts. `docs/attestation.md` lists its keys.

mod error;
mod min_tcb;
mod section;
mod starting;

use std::path::Path;
use std::time::Duration;

pub use self::error::PolicyError;
use self::min_tcb::MinTcb;
use self::section::{Entry, Section};
use crate::report::VERSIONS;
use crate::x509::{Certificate, read_limited};
use crate::{Product, Signer, read_der};

const KEYS: &[&str] = &[
    "trust",
    "sim_root",
    "products",
    "signers",
    "vlek_providers",
    "measurements",
    "host_data",
    "init_data",
    "min_report_version",
    "vmpl",
    "allow_debug",
    "allow_smt",
    "require_alias_check",
    "require_ciphertext_hiding",
    "required_mitigations",
    "crl",
    "crl_grace_days",
    "min_tcb",
];

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Which guests a client accepts. It always names the images, the owner and the oldest firmware.
#[derive(Clone, Debug)]
pub struct Policy {
    pub(crate) trust: Trust,
    pub(crate) revocation: Revocation,
    pub(crate) products: Vec<Product>,
    pub(crate) signers: Vec<Signer>,
    pub(crate) vlek_providers: Vec<String>,
    pub(crate) measurements: Vec<[u8; 48]>,
    pub(crate) host_data: [u8; 32],
    /// What a report may hold in the place of `host_data`, if any are listed.
    pub(crate) init_data: Vec<[u8; 32]>,
    pub(crate) min_report_version: u32,
    pub(crate) vmpl: u32,
    pub(crate) allow_debug: bool,
    pub(crate) allow_smt: bool,
    pub(crate) require_alias_check: bool,
    pub(crate) require_ciphertext_hiding: bool,
    pub(crate) required_mitigations: u64,
    pub(crate) min_tcb: MinTcb,
}

/// The roots that count. No policy has both kinds, so none for production accepts the simulator.
#[derive(Clone, Debug)]
pub(crate) enum Trust {
    Amd,
    Simulated(Box<Certificate>),
}

/// Whether evidence needs a CRL.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Revocation {
    /// It needs one that is at most `grace` past its end.
    Require {
        grace: Duration,
    },
    Off,
}

impl Policy {
    /// Reads a policy file. Its `sim_root` is relative to its own folder.
    pub fn load(path: &Path) -> Result<Self, PolicyError> {
        let bytes = read_limited(path).map_err(|cause| PolicyError::Read {
            path: path.to_owned(),
            cause,
        })?;
        let text = str::from_utf8(&bytes)
            .map_err(|error| PolicyError::syntax(&bytes, error.valid_up_to(), "it is not UTF-8"))?;
        Self::parse(text, path.parent().unwrap_or(Path::new("")))
    }

    /// Parses a policy, and reads its `sim_root`, if it has one, relative to `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Self, PolicyError> {
        let table = text.parse().map_err(|error: toml::de::Error| {
            let offset = error.span().map_or(0, |span| span.start);
            PolicyError::syntax(text.as_bytes(), offset, error.message())
        })?;
        let file = Section::top(&table);
        file.allow_only(KEYS)?;

        let products = file.get_or("products", vec![Product::Genoa, Product::Turin], products)?;
        let signers = file.get_or("signers", vec![Signer::Vcek], signers)?;
        Ok(Self {
            trust: trust(&file, folder)?,
            revocation: revocation(&file)?,
            vlek_providers: vlek_providers(&file, &signers)?,
            measurements: measurements(&file)?,
            host_data: file
                .require(
                    "host_data",
                    "add the 64 hex digits that name the owner's key",
                )?
                .hex()?,
            init_data: file.get_or("init_data", Vec::new(), |entry| {
                entry.list("list the digests of the pods' init data", init_data_digest)
            })?,
            min_report_version: file
                .get_or("min_report_version", 3, |entry| entry.integer(VERSIONS))?,
            vmpl: file.get_or("vmpl", 0, |entry| entry.integer(0..=3))?,
            allow_debug: file.get_or("allow_debug", false, Entry::flag)?,
            allow_smt: file.get_or("allow_smt", true, Entry::flag)?,
            require_alias_check: file.get_or("require_alias_check", true, Entry::flag)?,
            require_ciphertext_hiding: file.get_or(
                "require_ciphertext_hiding",
                false,
                Entry::flag,
            )?,
            // TOML has no larger integer.
            required_mitigations: file.get_or("required_mitigations", 0, |entry| {
                entry.integer(0..=i64::MAX.unsigned_abs())
            })?,
            min_tcb: MinTcb::parse(&file, &products)?,
            products,
            signers,
        })
    }

    /// The value that names the owner. The guest must have been launched with it, unless the policy
    /// lists `init_data`.
    pub fn host_data(&self) -> &[u8; 32] {
        &self.host_data
    }

    /// Whether it trusts the simulator, and so protects nothing. Tell the user if it does.
    pub fn is_simulated(&self) -> bool {
        matches!(self.trust, Trust::Simulated(_))
    }

    /// Whether it accepts a guest whose memory the host can read. Tell the user if it does.
    pub fn allows_debug(&self) -> bool {
        self.allow_debug
    }

    /// Whether it looks at a CRL.
    pub fn checks_revocation(&self) -> bool {
        !matches!(self.revocation, Revocation::Off)
    }
}

fn trust(file: &Section<'_>, folder: &Path) -> Result<Trust, PolicyError> {
    let is_simulated = file.get_or("trust", false, |entry| {
        entry.choice(&[("amd", false), ("simulated", true)])
    })?;
    if !is_simulated {
        file.forbid("sim_root", "trust = \"simulated\"")?;
        return Ok(Trust::Amd);
    }
    let name = file.require("sim_root", "name the file that holds the simulator's root")?;
    let path = folder.join(name.text()?);
    let root = read_der(&path)
        .map_err(|cause| cause.to_string())
        .and_then(|der| Certificate::parse(&der).map_err(|flaw| format!("it {flaw}")))
        .map_err(|problem| PolicyError::SimRoot { path, problem })?;
    Ok(Trust::Simulated(Box::new(root)))
}

fn revocation(file: &Section<'_>) -> Result<Revocation, PolicyError> {
    let is_required = file.get_or("crl", true, |entry| {
        entry.choice(&[("require", true), ("off", false)])
    })?;
    let grace = DAY * file.get_or("crl_grace_days", 0, |entry| entry.integer(0..=u32::MAX))?;
    Ok(if is_required {
        Revocation::Require { grace }
    } else {
        Revocation::Off
    })
}

fn products(entry: &Entry<'_>) -> Result<Vec<Product>, PolicyError> {
    entry.list("list the products that may run the guest", |item| {
        let product = item.text()?.parse();
        product.map_err(|_| item.invalid("\"milan\", \"genoa\" or \"turin\""))
    })
}

fn signers(entry: &Entry<'_>) -> Result<Vec<Signer>, PolicyError> {
    entry.list("list \"vcek\", \"vlek\" or both", |item| {
        item.choice(&[("vcek", Signer::Vcek), ("vlek", Signer::Vlek)])
    })
}

fn vlek_providers(file: &Section<'_>, signers: &[Signer]) -> Result<Vec<String>, PolicyError> {
    if !signers.contains(&Signer::Vlek) {
        file.forbid("vlek_providers", "\"vlek\" among the signers")?;
        return Ok(Vec::new());
    }
    let remedy = "list the cloud providers whose VLEKs you trust, as their certificates name them";
    file.require("vlek_providers", remedy)?
        .list(remedy, |item| item.text().map(str::to_owned))
}

fn measurements(file: &Section<'_>) -> Result<Vec<[u8; 48]>, PolicyError> {
    let remedy = "copy them from the image's manifest";
    file.require("measurements", remedy)?
        .list(remedy, Entry::hex)
}

/// A pod with no init data has no policy for its agent, so its host can run anything in it.
fn init_data_digest(item: &Entry<'_>) -> Result<[u8; 32], PolicyError> {
    let digest = Some(item.hex()?).filter(|digest| *digest != [0; 32]);
    digest.ok_or_else(|| item.invalid("the digest of init data, which is not all zeros"))
}

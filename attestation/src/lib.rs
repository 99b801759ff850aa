//! How a client learns that it talks to a known image in an AMD SEV-SNP guest.
//!
//! A [`guest`] shows [`Evidence`]: a report that the processor signed, and AMD's certificates for
//! the key. [`verify()`] holds it against the client's [`Policy`], and the [`channel`] binds it to
//! one TLS connection. The [`simulator`] stands in for the processor in tests.
//!
//! The host chooses every byte of evidence. AMD's roots, the policy and the client's clock are
//! trusted. `docs/attestation.md` lists the checks and the policy's keys.
//!
//! This crate is internal to sottovec. Only what `sottovec-collection` or `sottovec-client` re-exports
//! is kept from release to release.

#![cfg_attr(doc, doc(hidden))]
#![forbid(unsafe_code)]

mod amd;
pub mod channel;
mod evidence;
pub mod guest;
mod policy;
mod product;
mod report;
pub mod simulator;
mod text;
mod verify;
mod x509;

pub use evidence::{Endorsements, Evidence};
pub use policy::{Policy, PolicyError};
pub use product::{Cpu, Product, Signer, Tcb, UnknownProduct};
pub use report::{REPORT_BYTES, Report};
pub use verify::{Claims, Verified, VerifyError, check_crl_alone, verify, verify_chain};
pub use x509::read_der;

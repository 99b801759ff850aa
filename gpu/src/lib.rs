//! Scores sottovec's cryptographic backends on an NVIDIA GPU.
//!
//! The kernels are CUDA source, which NVRTC compiles when they are first needed. The driver and the
//! compiler are loaded at run time, so a program that uses this crate builds and runs without either.
//!
//! A GPU is outside any TEE, and its host sees all that it holds. A server gives it what a
//! [`Table`](sottovec_cryptoschemes::Table) has, which includes no key. Only a client's own GPU gets
//! one, through a trait of its own.
//!
//! This crate is internal to sottovec. Only what `sottovec-collection` or `sottovec-client` re-exports
//! is kept from release to release.

#![cfg_attr(doc, doc(hidden))]

mod accelerator;
#[doc(hidden)]
pub mod checks;
mod device;
mod driver;
mod error;
mod kernel;
mod lane;
mod packing;
mod paillier;
mod rows;
mod scan;
#[cfg(test)]
mod tests;

pub use device::{Gpu, KernelTime};
pub use error::Error;

//! `sottovec tenant`.

use std::io::{self, Write};

use anyhow::{Context, Result};
use bytesize::ByteSize;
use sottovec_client::{Client, Quota};
use sottovec_collection::ApiKey;

use super::{DaemonArguments, block_on};
use crate::{size, terminal};

#[derive(clap::Subcommand)]
pub(crate) enum Tenant {
    /// Add a tenant and print its API key, which cannot be shown again. Needs the admin's key
    Add(Terms),
    /// Change the parts of a tenant's quota that are given. Needs the admin's key
    Set(Terms),
    /// List the tenants with their quotas and the space that they use. Needs the admin's key
    List(DaemonArguments),
    /// Remove a tenant and all its collections, for good. Needs the admin's key
    Remove {
        /// As `tenant list` shows it
        name: String,

        #[command(flatten)]
        daemon: DaemonArguments,
    },
    /// Replace the tenant's key in SOTTOVEC_API_KEY, and print the new one. To finish a rotation that
    /// only some of a cluster's shards took, put its new key in SOTTOVEC_NEW_API_KEY
    Rotate(DaemonArguments),
}

#[derive(clap::Args)]
pub(crate) struct Terms {
    /// What the admin calls it
    name: String,

    /// The room on the volume that its collections may book, merges included [at first: 4GiB]
    #[arg(long, value_name = "SIZE", value_parser = size::at_least_a_mib)]
    space: Option<u64>,

    /// Its requests a second. Twice as many may come at once [at first: 1000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    rate: Option<u32>,

    #[command(flatten)]
    daemon: DaemonArguments,
}

impl Tenant {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Add(terms) => block_on(add(&terms)),
            Self::Set(terms) => block_on(set(&terms)),
            Self::List(daemon) => block_on(list(&daemon.client)),
            Self::Remove { name, daemon } => block_on(remove(&daemon.client, &name)),
            Self::Rotate(daemon) => block_on(rotate(&daemon.client)),
        }
    }
}

async fn add(terms: &Terms) -> Result<()> {
    let mut quota = Quota::default();
    quota.space_bytes = terms.space.unwrap_or(quota.space_bytes);
    quota.requests_per_second = terms.rate.unwrap_or(quota.requests_per_second);
    let key = terms.daemon.client.add_tenant(&terms.name, &quota).await?;
    print_key(&key).context("cannot print the new tenant's key, so remove it and add it again")
}

async fn set(terms: &Terms) -> Result<()> {
    let (client, name) = (&terms.daemon.client, &terms.name);
    client.set_quota(name, terms.space, terms.rate).await?;
    terminal::print(|out| writeln!(out, "set the quota of {name:?}"))
}

async fn list(client: &Client) -> Result<()> {
    let tenants = client.tenants().await?;
    terminal::print(|out| {
        writeln!(out, "number        used       space      rate  name")?;
        tenants.iter().try_for_each(|tenant| {
            let (number, name) = (tenant.number, terminal::printable(&tenant.name));
            let [used, space] = [tenant.used_bytes, tenant.quota.space_bytes]
                .map(|bytes| ByteSize::b(bytes).to_string());
            let rate = tenant.quota.requests_per_second;
            writeln!(
                out,
                "{number:>6}  {used:>10}  {space:>10}  {rate:>6}/s  {name}"
            )
        })
    })
}

async fn remove(client: &Client, name: &str) -> Result<()> {
    client.remove_tenant(name).await?;
    terminal::print(|out| writeln!(out, "removed {name:?} and its collections"))
}

/// The data is lost with the key that holds. So the new one is printed before it is sent, and no
/// lost reply, full disk or Ctrl-C can leave the user without it.
async fn rotate(client: &Client) -> Result<()> {
    // The usual failures then come before anything is printed.
    client.own_quota().await?;
    let resumed = std::env::var("SOTTOVEC_NEW_API_KEY")
        .ok()
        .filter(|key| !key.is_empty());
    let key = resumed
        .clone()
        .unwrap_or_else(|| ApiKey::generate().expose());
    print_key(&key).context("cannot print a new key, so the old one still holds")?;
    let _spinner = terminal::spinner("sealing the data anew");
    match client.rotate_api_key(&key).await {
        Err(error) if resumed.is_none() && error.status().is_some_and(|status| status < 500) => {
            Err(error).context("the key that was printed is void, and nothing has changed")
        }
        rotated => rotated.context(
            "keep both the old key and the one that was printed, until the daemon takes one",
        ),
    }
}

/// Unlike for other results, a closed output is a failure.
fn print_key(key: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out, "{key}").and_then(|()| out.flush())
}

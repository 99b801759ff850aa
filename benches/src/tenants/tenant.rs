//! One tenant, and the points that only it has.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use sottovec_client::api::{CollectionOptions, Payload, Query};
use sottovec_client::{Quota, Vectors};

use crate::daemon::{COLLECTION, Daemon};
use crate::dataset::{LIMIT, import_rows};

/// More than the hot few can ask, since the client would hide a 429 as a slow reply.
const REQUESTS_PER_SECOND: u32 = 1_000_000;

/// A tenant's part of the data set. Shares may overlap, but each starts at another row and numbers
/// its points from 0, so no two tenants have a vector under the same id.
pub(super) struct Share<'a> {
    pub(super) base: &'a Vectors,
    pub(super) rows: Range<usize>,
    pub(super) has_payloads: bool,
}

pub(super) struct Tenant<'a> {
    number: usize,
    key: String,
    share: Share<'a>,
}

impl<'a> Tenant<'a> {
    pub(super) async fn add(
        daemon: &Daemon,
        number: usize,
        share: Share<'a>,
        options: &CollectionOptions,
    ) -> Result<Self> {
        let mut quota = Quota::default();
        quota.requests_per_second = REQUESTS_PER_SECOND;
        let key = daemon
            .client
            .add_tenant(&format!("user-{number}"), &quota)
            .await?;
        let client = daemon.client.clone().with_api_key(&key)?;
        let rows = share.rows.clone();
        let payloads = (share.has_payloads)
            .then(|| Vec::from_iter((0..rows.len()).map(|id| payload(number, id))));
        let imported = import_rows(&client, share.base, rows, payloads.as_deref(), options).await;
        imported.with_context(|| format!("cannot fill tenant {number}"))?;
        Ok(Self { number, key, share })
    }

    pub(super) fn number(&self) -> usize {
        self.number
    }

    /// What a snapshot holds at the least.
    pub(super) fn vector_bytes(&self) -> u64 {
        (self.share.rows.len() * self.share.base.dimension() * 4) as u64
    }

    /// Searches for one of its own points, and checks that it comes first.
    pub(super) async fn search(&self, daemon: &Daemon, turn: usize) -> Result<()> {
        let (
            Share {
                base,
                rows,
                has_payloads,
            },
            number,
        ) = (&self.share, self.number);
        let vector = base.row(rows.start + turn % rows.len());
        let mut query = Query::new(vector.clone(), LIMIT);
        query.with_payload = *has_payloads;
        let client = daemon.client.clone().with_api_key(&self.key)?;
        let hits = client.query(COLLECTION, &query).await?;

        // By its vector, since real data has duplicates.
        let id = hits
            .first()
            .and_then(|hit| hit.id.as_integer())
            .map(|id| id as usize);
        let id = id.filter(|&id| id < rows.len() && base.row(rows.start + id) == vector);
        let id = id.with_context(|| format!("tenant {number} did not find its own point"))?;
        ensure!(
            hits[0].payload == has_payloads.then(|| payload(number, id)),
            "tenant {number} got a wrong payload"
        );
        Ok(())
    }
}

fn payload(tenant: usize, id: usize) -> Payload {
    Payload::from_iter([
        ("user".into(), tenant.into()),
        ("note".into(), format!("note {id}").into()),
    ])
}

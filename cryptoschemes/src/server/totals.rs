//! Sums over a table's clusters. They are asked for after every message, so they are kept up to date.

use std::ops::{Add, Range, Sub};

use super::Table;
use super::cluster::Cluster;
use crate::message::{Change, Part};

#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub(super) memory_bytes: u64,
    pub(super) snapshot_messages: u64,
    pub(super) snapshot_bytes: u64,
}

impl Table {
    /// Zero if there are no such clusters.
    pub(super) fn totals_of(&self, clusters: Range<usize>) -> Totals {
        let clusters = self.clusters.get(clusters).into_iter().flatten();
        clusters.fold(Totals::default(), |sum, cluster| {
            sum + self.share_of(cluster)
        })
    }

    fn share_of(&self, cluster: &Cluster) -> Totals {
        let (ciphertext, attachments) = (cluster.ciphertext_bytes(), cluster.attachment_bytes());
        let deletes = usize::from(cluster.deleted_rows() > 0);
        let messages = 1 + cluster.segments() + deletes;
        let framing = messages * Part::HEAD_BYTES
            + Change::RESET_BYTES
            + cluster.segments() * Change::APPEND_BYTES
            + deletes * Change::delete_bytes(cluster.deleted_rows());
        Totals {
            memory_bytes: self.memory_for(cluster.rows(), ciphertext, attachments),
            snapshot_messages: messages as u64,
            snapshot_bytes: (framing + ciphertext + attachments) as u64,
        }
    }
}

impl Totals {
    fn combine(self, other: Self, each: fn(u64, u64) -> u64) -> Self {
        Self {
            memory_bytes: each(self.memory_bytes, other.memory_bytes),
            snapshot_messages: each(self.snapshot_messages, other.snapshot_messages),
            snapshot_bytes: each(self.snapshot_bytes, other.snapshot_bytes),
        }
    }
}

impl Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, u64::add)
    }
}

impl Sub for Totals {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, u64::sub)
    }
}

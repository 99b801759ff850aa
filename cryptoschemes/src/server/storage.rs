//! The server of sealed download, which only hands clusters back.

use rayon::prelude::*;
use sottovec_annsearch::large_vec;

use super::half::{Job, ServerHalf, Span};
use crate::codec::{Malformed, require};
use crate::keys::TAG_BYTES;
use crate::math::Field;
use crate::message::Header;
use crate::slots::{cut_to, extend_thriftily, set_or_push, with_slack};

/// The rows that are sealed together.
pub(crate) const CHUNK_ROWS: usize = 64;

/// The size of a sealed segment.
pub(crate) fn sealed_bytes(rows: usize, row_bytes: usize) -> usize {
    rows * row_bytes + rows.div_ceil(CHUNK_ROWS) * TAG_BYTES
}

pub(super) struct Storage {
    row_bytes: usize,
    clusters: Vec<Vec<u8>>,
}

impl Storage {
    pub(super) fn new<F: Field>(header: &Header) -> Self {
        Self {
            row_bytes: header.columns * size_of::<F::Small>(),
            clusters: Vec::new(),
        }
    }

    fn bytes(&self, span: &Span<'_>) -> &[u8] {
        &self.clusters[span.cluster][span.bytes.clone()]
    }
}

impl ServerHalf for Storage {
    fn check_segment(&self, rows: usize, ciphertext: &[u8]) -> Result<(), Malformed> {
        require(ciphertext.len() == sealed_bytes(rows, self.row_bytes))
    }

    fn memory_bytes(&self, _: usize, ciphertext_bytes: usize) -> usize {
        with_slack(ciphertext_bytes)
    }

    fn reset(&mut self, cluster: usize) {
        set_or_push(&mut self.clusters, cluster, Vec::new());
    }

    fn truncate(&mut self, clusters: usize) {
        cut_to(&mut self.clusters, clusters);
    }

    fn append(&mut self, cluster: usize, ciphertext: &[u8]) {
        extend_thriftily(&mut self.clusters[cluster], ciphertext);
    }

    fn read(&self, span: &Span<'_>) -> Vec<u8> {
        self.bytes(span).into()
    }

    fn reply_bytes(&self, job: &Job<'_>) -> Result<usize, Malformed> {
        require(job.encoded.is_empty() && job.limit == 0)?;
        Ok(job.probes.iter().map(|probe| probe.bytes.len()).sum())
    }

    fn answer(&self, jobs: &[Job<'_>]) -> Vec<Vec<u8>> {
        let reply = |job: &Job<'_>| {
            // On small pages, a daemon would spend longer on their faults than on the copy.
            let mut reply = large_vec(job.probes.iter().map(|probe| probe.bytes.len()).sum());
            (job.probes.iter()).for_each(|probe| reply.extend_from_slice(self.bytes(probe)));
            reply
        };
        jobs.par_iter().map(reply).collect()
    }
}

use sottovec_disk::{DiskError, Forged};

/// Why an ORAM could not be planned, loaded or used. No message says which block was involved.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages are the documentation")]
pub enum OramError {
    #[error("an ORAM needs at least one block, of 1 to {max} bytes")]
    BlockSize { max: usize },
    #[error("no ORAM of this size has queues that fit in {0} bytes; allow more memory")]
    TooLittleMemory(u64),
    #[error("cannot allocate {0} bytes for an ORAM; free some memory")]
    OutOfMemory(usize),
    #[error(
        "the disk returned data that was damaged or tampered with; check the disk and the host"
    )]
    Tampered,
    #[error("an ORAM's queues overflowed, which has a chance below 2^-64; load it again")]
    Overflow,
    #[error("the ORAM was discarded after an earlier failure; load it again")]
    Discarded,
    #[error(transparent)]
    Disk(#[from] DiskError),
}

impl From<Forged> for OramError {
    fn from(_: Forged) -> Self {
        Self::Tampered
    }
}

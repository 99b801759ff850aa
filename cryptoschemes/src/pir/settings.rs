//! How a file is cut into records, and the matrix that they make. A record lies down one column, and
//! short ones share it.

use std::fmt;
use std::str::FromStr;

use super::FILE_BYTES_MAX;
use crate::error::Cause;
use crate::lattice::{Layout, Scheme};
use crate::{Error, Profile};

const RECORD_BYTES_MAX: usize = 1 << 20;
/// Each byte costs DoublePIR a query and 18 KB of reply.
const DOUBLE_RECORD_BYTES_MAX: usize = 4096;
/// With so many columns, SimplePIR's hint is half of the table.
const SIMPLE_COLUMNS_USUAL: u64 = 8 * 1152;
const COLUMNS_MAX: u64 = 1 << 20;

/// How a [`PirTable`](crate::PirTable) hides which record is looked up.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum PirScheme {
    /// The least work for the server. A client first downloads a hint that grows with the table.
    SimplePir,
    /// A hint of 20 MiB whatever the table's size. It suits records of a byte or a few.
    DoublePir,
    /// No hint. It is YPIR for records of one byte, and YPIR+SP for others.
    Ypir,
}

impl PirScheme {
    /// All that this release has.
    pub const ALL: &[Self] = &[Self::SimplePir, Self::DoublePir, Self::Ypir];

    /// As the command line spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::SimplePir => "simplepir",
            Self::DoublePir => "doublepir",
            Self::Ypir => "ypir",
        }
    }

    pub(super) fn record_bytes_max(self) -> usize {
        match self {
            Self::DoublePir => DOUBLE_RECORD_BYTES_MAX,
            _ => RECORD_BYTES_MAX,
        }
    }
}

impl fmt::Display for PirScheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for PirScheme {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let scheme = Self::ALL.iter().find(|scheme| scheme.name() == name);
        let unknown = "there is no such scheme; name one of simplepir, doublepir, ypir";
        Ok(*scheme.ok_or(Cause::Parameter(unknown))?)
    }
}

/// How to store a file.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PirSettings {
    /// The scheme.
    pub scheme: PirScheme,
    /// Its parameters.
    pub profile: Profile,
    /// The size of each record.
    pub record_bytes: usize,
    /// Allows the `paper` profile.
    pub insecure: bool,
}

impl PirSettings {
    /// With the hardened profile.
    pub fn new(scheme: PirScheme, record_bytes: usize) -> Self {
        Self {
            scheme,
            profile: Profile::Hardened,
            record_bytes,
            insecure: false,
        }
    }

    /// Fails as [`put`](crate::PirTable::put) would for a file of this size, before it asks a server.
    #[doc(hidden)]
    pub fn check(&self, bytes: u64) -> Result<(), Error> {
        Ok(self.layout(bytes).map(drop)?)
    }

    pub(super) fn layout(&self, bytes: u64) -> Result<Layout, Cause> {
        let Self {
            scheme,
            profile,
            record_bytes,
            ..
        } = *self;
        if profile == Profile::Paper && !self.insecure {
            return Err(Cause::PAPER_PROFILE);
        }
        if !(1..=scheme.record_bytes_max()).contains(&record_bytes) {
            return Err(Cause::RecordSize(scheme, scheme.record_bytes_max()));
        }
        let records = bytes / record_bytes as u64;
        if records == 0 || records * record_bytes as u64 != bytes {
            return Err(Cause::PartialRecord(bytes, record_bytes));
        }
        let sides = |per_column: u64| {
            (
                per_column as usize * record_bytes,
                records.div_ceil(per_column) as usize,
            )
        };
        let with_columns = |scheme, columns: u64| {
            let per_column = records.div_ceil(columns.clamp(1, COLUMNS_MAX));
            Layout::new(scheme, profile, sides(per_column), record_bytes)
        };
        let layout = (bytes <= FILE_BYTES_MAX).then(|| match (scheme, record_bytes) {
            // A square makes the query and the reply least, and a wider table a smaller hint.
            (PirScheme::SimplePir, _) => {
                with_columns(Scheme::SimplePir, bytes.isqrt().max(SIMPLE_COLUMNS_USUAL))
            }
            // A row costs a query for each byte of a record, and the server's second scan besides.
            (PirScheme::DoublePir, _) => {
                with_columns(Scheme::DoublePir, (2 * bytes * record_bytes as u64).isqrt())
            }
            (PirScheme::Ypir, 1) => Layout::for_single_bytes(profile, bytes),
            (PirScheme::Ypir, _) => {
                Layout::with_fewest_packs(profile, record_bytes, record_bytes, |height| {
                    sides((height / record_bytes) as u64)
                })
            }
        });
        layout.flatten().ok_or(Cause::FileSize(scheme, bytes))
    }
}

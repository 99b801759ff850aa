//! What a caller can say about a file.

use std::path::PathBuf;

/// How to read a file where its contents leave doubt. By default everything is inferred.
///
/// Each field is a flag of `sottovec import`, and errors name it as that flag. A field that means
/// nothing for the format of a file of points is refused. A column is given by its name, or by its
/// number from 1.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct FileOptions {
    /// The column that holds each vector as a list, or `FIRST..LAST` for a run of columns.
    pub vector_column: Option<String>,
    /// The column that holds the ids.
    pub id_column: Option<String>,
    /// Numbers the points by row. A column of ids goes into the payload, like any other.
    pub no_ids: bool,
    /// Columns, and keys of payloads, to leave out.
    pub ignore_columns: Vec<String>,
    /// A JSON Lines file with a payload for each row.
    pub payloads: Option<PathBuf>,
    /// Refuses a larger payload, as JSON with no spaces, and names its row. It is not a flag.
    pub payload_bytes_max: Option<usize>,
    /// The encoding of a text file that has no byte-order mark, if it is not UTF-8. It does not
    /// apply to `payloads`.
    pub encoding: Option<String>,
    /// The number of lines above a table's header, or above its first row if it has none.
    pub skip_lines: Option<usize>,
    /// Whether a table's first row names its columns.
    pub header: Option<bool>,
    /// The ASCII character between a table's cells.
    pub separator: Option<u8>,
    /// Whether a table's numbers are written like 0,5.
    pub decimal_comma: Option<bool>,
    /// Reads neither ids nor payloads, so nothing in them can be a fault.
    pub(super) vectors_only: bool,
}

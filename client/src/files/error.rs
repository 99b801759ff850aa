//! Why a file cannot be read.

use std::io;
use std::path::{Path, PathBuf};

use super::layout::COLUMNS_MAX;
use super::record::{PAYLOAD_DEPTH_MAX, ROW_BYTES_MAX};

/// Why a file cannot be read. The message names the file, the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[error("{}: {fault}", path.display())]
pub struct FileError {
    path: PathBuf,
    fault: Fault,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("this is a directory; name a file in it")]
    Directory,
    #[error("this is a pipe or a device; save its contents to a regular file")]
    NotRegular,
    #[error("the extension gives the format, and it must be {known}; convert or rename the file")]
    UnknownExtension { known: &'static str },
    #[error("the file is empty; write or copy it again")]
    Empty,
    #[error("the file holds no rows; it needs at least one")]
    NoRows,
    #[error("the file is cut off inside its header; write or copy it again")]
    CutOffHeader,
    #[error(
        "the header gives rows of {found} values, and a row may have 1 to {COLUMNS_MAX}; check \
         that the extension names the file's real format"
    )]
    BadColumns { found: u64 },
    #[error(
        "the file is cut off: it has {found} bytes, but {rows} rows of {columns} values need \
         {needed}; copy it again, or check that the extension names its real format"
    )]
    CutOff {
        rows: u64,
        columns: usize,
        needed: u128,
        found: usize,
    },
    #[error(
        "the file has {extra} bytes more than the {rows} rows of {columns} values in its header; \
         check that the extension names its real format"
    )]
    TrailingBytes {
        rows: u64,
        columns: usize,
        extra: u128,
    },
    #[error("the file is cut off in row {row}, or ends in stray bytes; write or copy it again")]
    CutOffRow { row: usize },
    #[error("row {row} has {found} values, but row 0 has {expected}; rows must be equally long")]
    Ragged {
        row: usize,
        found: u32,
        expected: usize,
    },
    #[error("row {row}, column {column} (both from 0) is {value}; remove or mend that row")]
    NotFinite {
        row: usize,
        column: usize,
        value: &'static str,
    },
    #[error("the file does not start as a .npy file does; write it with numpy.save")]
    NotNpy,
    #[error("the file has .npy version {major}, and versions 1 to 3 can be read; save it again")]
    NpyVersion { major: u8 },
    #[error("the .npy header does not describe a plain array; write one with numpy.save")]
    NpyHeader,
    #[error(
        "the array holds {descr:?}, not floats or 8-bit integers; convert it with \
         .astype('float32')"
    )]
    NpyType { descr: String },
    #[error("the array has {axes} axes; reshape it to (vectors, dimension)")]
    NpyAxes { axes: usize },
    #[error("{0}: {1}")]
    At(Place, RowFault),
    #[error(
        "the file holds no points, as the export of an empty collection does, so it gives no \
         dimension; make an empty collection with PUT /collections/NAME"
    )]
    NoPoints,
    #[error("{0:?} is not the name of an encoding; give --encoding one such as windows-1252")]
    UnknownEncoding(String),
    #[error(
        "{flag} names {name:?}, but there is no such column; the columns are {columns}, and may \
         be given by number, from 1"
    )]
    NoSuchColumn {
        flag: &'static str,
        name: String,
        columns: String,
    },
    #[error("{0} does not apply to a file of this format; leave it out")]
    UselessFlag(&'static str),
    #[error("--ignore-column names {0:?}, but no payload has that key; correct it or leave it out")]
    NoSuchKey(String),
    #[error("{0:?} names two columns; rename one")]
    RepeatedColumn(String),
    #[error(
        "no column looks like a vector, among {0}; name it with --vector-column NAME, or \
         --vector-column FIRST..LAST for a run of columns"
    )]
    NoVector(String),
    #[error("the vector could be in {0} or in {1}; choose with --vector-column")]
    TwoVectors(String, String),
    #[error("the file ends after {found} payloads, but there are more vectors; give each a line")]
    TooFewPayloads { found: usize },
    #[error("the file is damaged, cut off or not Parquet ({0:.200}); write or copy it again")]
    Parquet(String),
    #[error("the file is compressed with {0}; write it with snappy, zstd, gzip or no compression")]
    Codec(String),
    #[error("the file changed while it was read; try again once it is complete")]
    Changed,
}

/// Where a record starts.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Place {
    #[error("line {0}")]
    Line(usize),
    #[error("row {0} (from 0)")]
    Row(usize),
}

/// What is wrong with one record.
#[derive(Debug, thiserror::Error)]
pub(super) enum RowFault {
    #[error(
        "the text is not UTF-8; save it as UTF-8, or name its encoding, as with --encoding \
         windows-1252"
    )]
    NotUtf8,
    #[error(
        "the file is binary, or UTF-16 with no byte-order mark; check its extension, or pass \
         --encoding utf-16le or --encoding utf-16be"
    )]
    NotText,
    #[error("the record is larger than {} MiB; shorten or remove it", ROW_BYTES_MAX >> 20)]
    TooLarge,
    #[error("{0}; each line must be one JSON object")]
    Json(String),
    #[error(
        "the file looks like one JSON document, not JSON Lines; convert a list of points with \
         jq -c '.[]'"
    )]
    OneDocument,
    #[error(r#"a quote is not closed; close it, and write a quote inside a text as """#)]
    OpenQuote,
    #[error(
        "the row has {found} cells, but the table has {expected}; quote cells that hold \
         {separator:?}, or correct the guess with --separator or --skip-lines"
    )]
    Cells {
        found: usize,
        expected: usize,
        separator: char,
    },
    #[error(
        "the row counts upwards, so it may be a vector or the names of the columns; \
         pass --header yes or --header no"
    )]
    HeaderOrData,
    #[error(
        "this is a second row with no numbers; if line {0} is a title, pass --skip-lines {0}, and \
         if this row holds units or a bad vector, remove it"
    )]
    SecondHeader(usize),
    #[error(
        "this may be a title or a row that lacks its vector; pass --skip-lines {0}, or mend or \
         remove the row"
    )]
    TitleOrRow(usize),
    #[error(
        "the commas in {0:?} may be decimal marks or separators; pass --decimal comma or \
         --decimal point"
    )]
    DecimalMark(String),
    #[error(
        "column {column:?} holds whole numbers beside fractions, so it may be ids, labels or \
         components; name the vector's columns, as with --vector-column {without} or \
         --vector-column {with}, and any ids with --id-column"
    )]
    WholeColumn {
        column: Box<str>,
        without: Box<str>,
        with: Box<str>,
    },
    #[error(
        r#"a quote opens here and closes on line {0}, but both lines look like whole rows; put quotes around such cells, and write a quote inside them as """#
    )]
    StrayQuote(usize),
    #[error("the text is damaged UTF-16, with half a character; mend it, or save it again")]
    NotUtf16,
    #[error("a sparse vector has the index {0} twice; mend or remove the row")]
    RepeatedIndex(u32),
    #[error(
        "the payload nests more than {PAYLOAD_DEPTH_MAX} deep; flatten it, or store it as a string"
    )]
    PayloadDepth,
    #[error(
        "the first column holds whole numbers, which may be ids or components; pass \
         --id-column 1, or --vector-column 1..{0}"
    )]
    IdOrComponent(usize),
    #[error(
        "{0:?} is not a point id, which is an integer from 0 to 2^64 - 1 or a UUID; mend or remove \
         the row, or pass --no-ids to number the rows and keep that column in the payload"
    )]
    Id(String),
    #[error("some lines have an `id` and some do not; give one to all, or to none")]
    MixedIds,
    #[error("{0:?} holds no list of numbers; mend or remove the row, or pass --vector-column")]
    NotAList(String),
    #[error(
        "component {index} (from 0) is {text:?}, not a number that float32 can hold; mend or \
         remove the row"
    )]
    Component { index: usize, text: String },
    #[error(
        "{text:?} in column {column:?} is not a number that float32 can hold; mend or remove the \
         row, or correct the guess with {flag}"
    )]
    Cell {
        column: String,
        text: String,
        flag: &'static str,
    },
    #[error(
        "the vector was shortened to \"...\" when it was printed; write the file again from \
         lists, as with .tolist()"
    )]
    Elided,
    #[error("the vector must have 1 to {COLUMNS_MAX} components; mend or remove the row")]
    Length,
    #[error("the vector has {found} components, but the first has {expected}; they must be equal")]
    Ragged { found: usize, expected: usize },
    #[error(
        r#"named vectors must be one list, named alike on every line, and any number of {{"indices": [...], "values": [...]}}"#
    )]
    NamedVectors,
    #[error("`payload` must be a JSON object; mend it, or rename the column")]
    Payload,
    #[error("this payload has no vector, since there are only {rows}; give each vector one line")]
    ExtraPayload { rows: usize },
    #[error(
        "the payload takes {found} bytes, and the limit is {most}; shorten it, or pass \
         --ignore-column"
    )]
    PayloadSize { found: usize, most: usize },
    #[error("the payload gets {0:?} from two places; rename one, or pass --ignore-column")]
    RepeatedKey(String),
    #[error("column {0:?} holds binary data, which JSON cannot; pass --ignore-column {0:?}")]
    Binary(String),
}

impl RowFault {
    pub(super) fn at(self, place: Place) -> Fault {
        Fault::At(place, self)
    }
}

/// Only the start of a value is quoted, so that it does not push the remedy out of sight.
pub(super) fn excerpt(text: &str) -> String {
    format!("{text:.48}")
}

impl Fault {
    pub(super) fn in_file(self, path: &Path) -> FileError {
        FileError {
            path: path.to_owned(),
            fault: self,
        }
    }
}

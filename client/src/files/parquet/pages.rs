//! The pages of a column, decompressed and checked before the library decodes them.
//!
//! The library reserves whatever size a page's header claims. So it is told that nothing is
//! compressed, and the buffers here grow only as data comes out.

use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{CompressionCodec, Encoding};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescPtr;

use super::claims;
use crate::files::Fault;

/// Writers aim at 1 MiB, and pass it by up to a batch of rows.
const PAGE_BYTES_MAX: u64 = 1 << 30;

/// Snappy's best is 64 bytes for 3.
const SNAPPY_RATIO_MAX: usize = 32;

pub(super) struct Pages {
    raw: SerializedPageReader<Bytes>,
    column: ColumnDescPtr,
    decompress: Option<Decompress>,
    /// The values so far in the row that the last page ended in.
    open_row_values: u64,
}

type Decompress = fn(&[u8], &mut Vec<u8>) -> Result<()>;

impl Pages {
    pub(super) fn new(
        file: &Bytes,
        chunk: &ColumnChunkMetaData,
        rows: usize,
    ) -> Result<Self, Fault> {
        let decompress: Option<Decompress> = match chunk.compression_codec() {
            CompressionCodec::UNCOMPRESSED => None,
            CompressionCodec::SNAPPY => Some(snappy),
            CompressionCodec::GZIP => Some(gzip),
            CompressionCodec::ZSTD => Some(zstd),
            other => return Err(Fault::Codec(format!("{other:?}"))),
        };
        let plain = chunk.clone().into_builder();
        let plain = plain.set_compression_codec(CompressionCodec::UNCOMPRESSED);
        Ok(Self {
            raw: SerializedPageReader::new(Arc::new(file.clone()), &plain.build()?, rows, None)?,
            column: chunk.column_descr_ptr(),
            decompress,
            open_row_values: 0,
        })
    }

    fn prepare(&mut self, page: &mut Page) -> Result<()> {
        let (repetitions, values, encoding) = match page {
            Page::DictionaryPage {
                buf, num_values, ..
            } => {
                self.expand(buf, 0)?;
                // Entries are distinct, and each takes a byte, unless there are just two booleans.
                return ensure(*num_values as usize <= buf.len() + 1);
            }
            Page::DataPage {
                buf,
                encoding,
                rep_level_encoding,
                def_level_encoding,
                ..
            } => {
                self.expand(buf, 0)?;
                let mut rest = &buf[..];
                let repetitions =
                    levels(&mut rest, self.column.max_rep_level(), *rep_level_encoding)?;
                levels(&mut rest, self.column.max_def_level(), *def_level_encoding)?;
                (repetitions, rest, *encoding)
            }
            Page::DataPageV2 {
                buf,
                encoding,
                rep_levels_byte_len,
                def_levels_byte_len,
                is_compressed,
                ..
            } => {
                let repetition_bytes = *rep_levels_byte_len as usize;
                let level_bytes = repetition_bytes + *def_levels_byte_len as usize;
                ensure(level_bytes <= buf.len())?;
                if *is_compressed {
                    self.expand(buf, level_bytes)?;
                }
                (&buf[..repetition_bytes], &buf[level_bytes..], *encoding)
            }
        };
        let level_max = self.column.max_rep_level();
        ensure(claims::rows_are_short(
            repetitions,
            level_max,
            &mut self.open_row_values,
        ))?;
        ensure(claims::lengths_are_few(values, encoding))
    }

    /// Decompresses what follows the first `plain_bytes`.
    fn expand(&self, page: &mut Bytes, plain_bytes: usize) -> Result<()> {
        if let Some(decompress) = self.decompress.filter(|_| page.len() > plain_bytes) {
            let mut expanded = page[..plain_bytes].to_vec();
            decompress(&page[plain_bytes..], &mut expanded)?;
            *page = expanded.into();
        }
        Ok(())
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let mut page = self.raw.get_next_page()?;
        page.as_mut().map(|page| self.prepare(page)).transpose()?;
        Ok(page)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.raw.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.raw.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.raw.at_record_boundary()
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        self.get_next_page().transpose()
    }
}

/// Takes one kind of levels, which follow their length, off the front of a version 1 page.
fn levels<'a>(page: &mut &'a [u8], level_max: i16, encoding: Encoding) -> Result<&'a [u8]> {
    if level_max == 0 {
        return Ok(&[]);
    }
    ensure(encoding == Encoding::RLE)?;
    let (length, rest) = page.split_first_chunk().ok_or_else(implausible)?;
    *page = rest;
    let levels = page.split_off(..u32::from_le_bytes(*length) as usize);
    levels.ok_or_else(implausible)
}

fn snappy(compressed: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let claimed = snap::raw::decompress_len(compressed).map_err(external)?;
    ensure(claimed <= compressed.len() * SNAPPY_RATIO_MAX)?;
    let start = out.len();
    out.resize(start + claimed, 0);
    let written = snap::raw::Decoder::new().decompress(compressed, &mut out[start..]);
    written.map(drop).map_err(external)
}

fn gzip(compressed: &[u8], out: &mut Vec<u8>) -> Result<()> {
    drain(flate2::bufread::MultiGzDecoder::new(compressed), out)
}

fn zstd(mut compressed: &[u8], out: &mut Vec<u8>) -> Result<()> {
    while !compressed.is_empty() {
        let frame = ruzstd::decoding::StreamingDecoder::new(&mut compressed);
        drain(frame.map_err(external)?, out)?;
    }
    Ok(())
}

fn drain(decoder: impl Read, out: &mut Vec<u8>) -> Result<()> {
    let room = PAGE_BYTES_MAX.saturating_sub(out.len() as u64);
    ensure((decoder.take(room).read_to_end(out)? as u64) < room)
}

fn ensure(is_plausible: bool) -> Result<()> {
    is_plausible.then_some(()).ok_or_else(implausible)
}

fn implausible() -> ParquetError {
    ParquetError::General("a page claims an impossible size".to_owned())
}

fn external(error: impl ToString) -> ParquetError {
    ParquetError::General(error.to_string())
}

//! The lines of a text file, whatever its encoding and line ends.

use std::io::{BufRead, BufReader, Cursor};

use bytes::Bytes;
use encoding_rs::Encoding;
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use super::record::ROW_BYTES_MAX;
use super::{Fault, FileOptions, Place, RowFault};

const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Text {
    file: Bytes,
    encoding: Option<&'static Encoding>,
}

pub(super) struct Lines {
    decoded: BufReader<DecodeReaderBytes<Cursor<Bytes>, Vec<u8>>>,
    line: Vec<u8>,
    /// Of the last line that was read, from 1.
    number: usize,
}

impl Text {
    pub(super) fn new(file: Bytes, options: &FileOptions) -> Result<Self, Fault> {
        let encoding = options.encoding.as_ref().map(|label| {
            Encoding::for_label_no_replacement(label.as_bytes())
                .ok_or_else(|| Fault::UnknownEncoding(label.clone()))
        });
        let encoding = encoding.transpose()?;
        let (found, _) = Encoding::for_bom(&file).unzip();
        match found.or(encoding) {
            Some(found) if found == encoding_rs::UTF_16LE => {
                check_utf16(&file, u16::from_le_bytes)?
            }
            Some(found) if found == encoding_rs::UTF_16BE => {
                check_utf16(&file, u16::from_be_bytes)?
            }
            _ => {}
        }
        Ok(Self { file, encoding })
    }

    pub(super) fn lines(&self) -> Lines {
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(self.encoding.filter(|&named| named != encoding_rs::UTF_8))
            .bom_override(true)
            .strip_bom(true)
            // Bad UTF-8 is then reported, not replaced.
            .utf8_passthru(true)
            .build(Cursor::new(self.file.clone()));
        Lines {
            decoded: BufReader::with_capacity(BUFFER_BYTES, decoded),
            line: Vec::new(),
            number: 0,
        }
    }
}

impl Lines {
    /// The next line, with its end: LF, CRLF or CR.
    pub(super) fn next(&mut self) -> Result<Option<(Place, &str)>, Fault> {
        self.number += 1;
        let place = Place::Line(self.number);
        self.line.clear();
        while !matches!(self.line.last(), Some(b'\n' | b'\r')) {
            let buffer = self.decoded.fill_buf()?;
            if buffer.is_empty() {
                break;
            }
            let end = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            let taken = end.map_or(buffer.len(), |end| end + 1);
            self.line.extend_from_slice(&buffer[..taken]);
            self.decoded.consume(taken);
            if self.line.len() > ROW_BYTES_MAX {
                return Err(RowFault::TooLarge.at(place));
            }
        }
        if self.line.ends_with(b"\r") && self.decoded.fill_buf()?.starts_with(b"\n") {
            self.line.push(b'\n');
            self.decoded.consume(1);
        }
        if self.number == 1 && self.line.iter().take(2).any(|&byte| byte == 0) {
            return Err(RowFault::NotText.at(place));
        }
        let line = str::from_utf8(&self.line).map_err(|_| RowFault::NotUtf8.at(place))?;
        // Files that were joined end to end keep their marks.
        let line = line.trim_start_matches('\u{feff}');
        Ok((!self.line.is_empty()).then_some((place, line)))
    }

    pub(super) fn number(&self) -> usize {
        self.number
    }
}

/// The decoder would put U+FFFD in place of half a character, without a word.
fn check_utf16(file: &[u8], unit: fn([u8; 2]) -> u16) -> Result<(), Fault> {
    let (units, rest) = file.as_chunks();
    let (mut line, mut last) = (1, ' ');
    for found in char::decode_utf16(units.iter().copied().map(unit)) {
        let found = found.map_err(|_| RowFault::NotUtf16.at(Place::Line(line)))?;
        line += usize::from(found == '\r' || (found == '\n' && last != '\r'));
        last = found;
    }
    (rest.is_empty().then_some(())).ok_or(RowFault::NotUtf16.at(Place::Line(line)))
}

/// Whether a line is the fence around a block that was copied from Markdown.
pub(super) fn is_fence(line: &str) -> bool {
    let language = line.trim().strip_prefix("```");
    language.is_some_and(|language| language.bytes().all(|byte| byte.is_ascii_alphabetic()))
}

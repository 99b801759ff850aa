//! Keeps the library's panics, and its unbounded recursion, from ending the process.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::thread;

use bytes::Bytes;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::Type;

use crate::files::Fault;

/// Leaves room in the 128 levels that a JSON parser takes.
const SCHEMA_DEPTH_MAX: usize = 64;

/// A level of nesting takes 6 bytes of the footer or more, and some KiB of stack if unoptimised.
/// The stack is only address space until it is used.
const STACK_BYTES_PER_FOOTER_BYTE: usize = 2 << 10;
const STACK_BYTES_MIN: usize = 1 << 20;
const STACK_BYTES_MAX: usize = 1 << 30;

thread_local! {
    static IS_CONTAINED: Cell<bool> = const { Cell::new(false) };
}

/// Turns a panic into an error, and prints nothing. What `work` touched must not be used again.
pub(super) fn contain<T>(work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
    static SILENCER: Once = Once::new();
    SILENCER.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_CONTAINED.get() {
                report(panic);
            }
        }));
    });
    let was_contained = IS_CONTAINED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CONTAINED.set(was_contained);
    outcome.unwrap_or_else(|_| Err(Fault::Parquet("its parts do not fit together".to_owned())))
}

/// Parses the footer on a stack that is deep enough for the schemas that fit in it.
pub(super) fn metadata(file: &Bytes) -> Result<ParquetMetaData, Fault> {
    let footer_bytes = match file.last_chunk() {
        Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) => u32::from_le_bytes([a, b, c, d]) as usize,
        _ => 0,
    };
    let stack_bytes = footer_bytes.min(file.len()) * STACK_BYTES_PER_FOOTER_BYTE;
    let stack_bytes = stack_bytes.clamp(STACK_BYTES_MIN, STACK_BYTES_MAX);
    let parse = || {
        let metadata = ParquetMetaDataReader::new().parse_and_finish(file)?;
        if !is_shallower(metadata.file_metadata().schema(), SCHEMA_DEPTH_MAX) {
            return Err(Fault::Parquet("its columns nest too deeply".to_owned()));
        }
        Ok(metadata)
    };
    thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(stack_bytes);
        let parser = parser.spawn_scoped(scope, || contain(parse))?;
        parser.join().expect("its panics are contained")
    })
}

fn is_shallower(field: &Type, depth: usize) -> bool {
    field.is_primitive()
        || (depth > 0 && (field.get_fields().iter()).all(|child| is_shallower(child, depth - 1)))
}

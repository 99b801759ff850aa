//! The fallback: one `pread` or `pwrite` at a time.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::recorder::IoKind;
use super::{Completion, Driver, Request};
use crate::arena::Arena;

pub(super) struct BlockingDriver {
    file: Arc<File>,
    finished: Vec<Completion>,
}

impl BlockingDriver {
    pub(super) fn new(file: Arc<File>) -> Self {
        Self {
            file,
            finished: Vec::new(),
        }
    }
}

impl Driver for BlockingDriver {
    unsafe fn push(&mut self, arena: &mut Arena, request: Request) -> io::Result<()> {
        let Request { tag, event, memory } = request;
        // SAFETY: This driver leaves no I/O in flight, and it is the arena's only one.
        let memory = unsafe { arena.slice(memory) };
        let result = match event.kind {
            IoKind::Read => rustix::io::retry_on_intr(|| {
                rustix::io::pread(&self.file, &mut *memory, event.offset)
            })
            .map_err(io::Error::from),
            _ => self
                .file
                .write_all_at(memory, event.offset)
                .map(|()| memory.len()),
        };
        self.finished.push(Completion { tag, result });
        Ok(())
    }

    fn complete(&mut self, _: &mut Arena, _: usize, done: &mut Vec<Completion>) -> io::Result<()> {
        done.append(&mut self.finished);
        Ok(())
    }
}

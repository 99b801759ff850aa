//! The tuned path: io_uring, with the arena registered so that no I/O has to pin pages.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Once};

use io_uring::{IoUring, opcode, types};

use super::recorder::IoKind;
use super::{Completion, Driver, Request};
use crate::arena::Arena;

pub(super) struct UringDriver {
    ring: IoUring,
    file: Arc<File>,
    registered: bool,
}

impl UringDriver {
    /// Fails where seccomp, a sysctl or an old kernel rules io_uring out.
    pub(super) fn probe() -> io::Result<()> {
        let ring = IoUring::new(1)?;
        // This arrived with plain reads and writes, in Linux 5.6.
        ring.submitter()
            .register_probe(&mut io_uring::Probe::new())?;
        ring.submit().map(drop)
    }

    pub(super) fn new(file: Arc<File>, arena: &Arena, depth: usize) -> io::Result<Self> {
        let entries = depth.next_power_of_two() as u32;
        // Since Linux 5.19, completions can wait for our next system call instead of interrupting.
        let ring = IoUring::builder()
            .setup_coop_taskrun()
            .build(entries)
            .or_else(|_| IoUring::new(entries))?;
        let whole = libc::iovec {
            iov_base: arena.pointer(&(0..arena.len())).cast(),
            iov_len: arena.len(),
        };
        // SAFETY: The range is one live mapping. Registering only pins it: the kernel touches it
        // for requests alone, and `push` makes its caller keep the mapping for those.
        let registration = unsafe { ring.submitter().register_buffers(&[whole]) };
        if let Err(cause) = &registration {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| {
                tracing::warn!(
                    "I/O buffers cannot be registered ({cause}), which costs a little speed; \
                     raise the limit on locked memory (ulimit -l)"
                );
            });
        }
        Ok(Self {
            ring,
            file,
            registered: registration.is_ok(),
        })
    }

    fn enter(&mut self, at_least: usize) -> io::Result<()> {
        match self.ring.submit_and_wait(at_least) {
            Err(error) if !is_transient(&error) => Err(error),
            _ => Ok(()),
        }
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock
    )
}

impl Driver for UringDriver {
    unsafe fn push(&mut self, arena: &mut Arena, request: Request) -> io::Result<()> {
        let Request { tag, event, memory } = request;
        let file = types::Fd(self.file.as_raw_fd());
        let (start, bytes, at) = (arena.pointer(&memory), event.bytes, event.offset);
        let entry = match (event.kind, self.registered) {
            (IoKind::Read, true) => opcode::ReadFixed::new(file, start, bytes, 0)
                .offset(at)
                .build(),
            (IoKind::Read, false) => opcode::Read::new(file, start, bytes).offset(at).build(),
            (_, true) => opcode::WriteFixed::new(file, start, bytes, 0)
                .offset(at)
                .build(),
            (_, false) => opcode::Write::new(file, start, bytes).offset(at).build(),
        };
        let entry = entry.user_data(tag as u64);
        // SAFETY: The entry names the file, which `self` keeps open, and `memory`, which the
        // caller keeps mapped and otherwise unused until the entry completes.
        while unsafe { self.ring.submission().push(&entry) }.is_err() {
            self.enter(0)?;
        }
        Ok(())
    }

    fn complete(
        &mut self,
        _: &mut Arena,
        at_least: usize,
        done: &mut Vec<Completion>,
    ) -> io::Result<()> {
        if !self.ring.submission().is_empty() || self.ring.completion().len() < at_least {
            self.enter(at_least)?;
        }
        done.extend(self.ring.completion().map(|entry| {
            Completion {
                tag: entry.user_data() as usize,
                result: usize::try_from(entry.result())
                    .map_err(|_| io::Error::from_raw_os_error(-entry.result())),
            }
        }));
        Ok(())
    }
}

//! A forwarder that counts the bytes on their way to a daemon and back.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

pub(crate) struct Traffic {
    pub(crate) address: SocketAddr,
    bytes: Arc<[AtomicUsize; 2]>,
}

impl Traffic {
    pub(crate) fn before(daemon: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let (address, bytes) = (listener.local_addr()?, Arc::<[AtomicUsize; 2]>::default());
        let counts = Arc::clone(&bytes);
        // A failure here reaches the benchmark as a broken connection.
        thread::spawn(move || -> io::Result<()> {
            loop {
                let ends = [listener.accept()?.0, TcpStream::connect(daemon)?];
                for way in 0..2 {
                    let (from, to) = (ends[way].try_clone()?, ends[1 - way].try_clone()?);
                    let counts = Arc::clone(&counts);
                    thread::spawn(move || forward(from, to, &counts[way]));
                }
            }
        });
        Ok(Self { address, bytes })
    }

    /// To the daemon and from it, since the last call.
    pub(crate) fn take(&self) -> [usize; 2] {
        (self.bytes.each_ref()).map(|count| count.swap(0, Ordering::Relaxed))
    }
}

fn forward(mut from: TcpStream, mut to: TcpStream, count: &AtomicUsize) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = vec![0; 64 << 10];
    while let Ok(bytes @ 1..) = from.read(&mut buffer) {
        count.fetch_add(bytes, Ordering::Relaxed);
        to.write_all(&buffer[..bytes])?;
    }
    to.shutdown(Shutdown::Write)
}

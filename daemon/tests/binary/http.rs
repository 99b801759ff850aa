//! HTTP by hand, so that a test decides what is sent and when.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use serde_json::Value;

use crate::support::{Daemon, assert_contains};

/// So that a daemon that wrongly waits fails a test, and does not hang it.
const SILENCE_MAX: Duration = Duration::from_secs(120);

pub(crate) struct Connection(BufReader<TcpStream>);

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) head: String,
    pub(crate) body: Vec<u8>,
    pub(crate) text: String,
    pub(crate) json: Value,
}

impl Connection {
    pub(crate) fn open(daemon: &Daemon) -> Self {
        let stream = TcpStream::connect(&daemon.address).unwrap();
        stream.set_read_timeout(Some(SILENCE_MAX)).unwrap();
        Self(BufReader::new(stream))
    }

    /// Sends a request's head. `target` is the method and the path.
    pub(crate) fn start(daemon: &Daemon, target: &str, headers: &[&str]) -> Self {
        let mut connection = Self::open(daemon);
        let headers: String = headers.iter().flat_map(|line| [line, "\r\n"]).collect();
        connection.send(format!(
            "{target} HTTP/1.1\r\nhost: localhost\r\n{headers}\r\n"
        ));
        connection
    }

    /// Sends a request's head, and returns once the daemon waits for the body.
    pub(crate) fn admitted(daemon: &Daemon, target: &str, body_bytes: usize) -> Self {
        let length = format!("content-length: {body_bytes}");
        let mut connection = Self::start(daemon, target, &[&length, "expect: 100-continue"]);
        assert_eq!(connection.reply().status, 100);
        connection
    }

    pub(crate) fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    /// Sends a byte every so often until the daemon has something to say, or has closed.
    pub(crate) fn trickle(&mut self) {
        let mut stream = self.0.get_ref();
        (stream.set_read_timeout(Some(Duration::from_millis(700)))).unwrap();
        let mut sent = 0;
        while (stream.peek(&mut [0])).is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            let _ = stream.write_all(b"x");
            sent += 1;
            assert!(sent < 70, "the daemon puts up with a trickle");
        }
        stream.set_read_timeout(Some(SILENCE_MAX)).unwrap();
    }

    /// The reply's status, with the rest of it left unread.
    pub(crate) fn status(&mut self) -> u16 {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        line["HTTP/1.1 ".len()..][..3].parse().unwrap()
    }

    /// Waits for the next byte, and tells whether the connection ended first.
    pub(crate) fn is_closed(&mut self) -> bool {
        let was_reset = |error: std::io::Error| error.kind() == ErrorKind::ConnectionReset;
        self.0.fill_buf().map_or_else(was_reset, <[u8]>::is_empty)
    }

    pub(crate) fn stop_sending(&mut self) {
        self.0.get_mut().shutdown(Shutdown::Write).unwrap();
    }

    /// Reads a whole reply that comes in chunks.
    pub(crate) fn chunk_sizes(mut self) -> Vec<usize> {
        assert_eq!(self.reply().status, 200);
        let next = || {
            let mut line = String::new();
            self.0.read_line(&mut line).unwrap();
            let size = usize::from_str_radix(line.trim(), 16).unwrap();
            self.0.read_exact(&mut vec![0; size + 2]).unwrap();
            (size > 0).then_some(size)
        };
        std::iter::from_fn(next).collect()
    }

    pub(crate) fn reply(&mut self) -> Reply {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(self.0.read_line(&mut head).unwrap(), 0, "no reply came");
        }
        let mut lines = head.lines();
        let length = lines.find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        self.0.read_exact(&mut body).unwrap();
        Reply {
            status: head["HTTP/1.1 ".len()..][..3].parse().unwrap(),
            json: serde_json::from_slice(&body).unwrap_or_default(),
            text: String::from_utf8_lossy(&body).into_owned(),
            body,
            head,
        }
    }
}

/// Sends a whole request before it reads, as Python's clients do.
pub(crate) fn request(daemon: &Daemon, target: &str, body: impl AsRef<[u8]>) -> Reply {
    request_with(daemon, target, &[], body)
}

/// Like [`request`], with an API key.
pub(crate) fn request_as(
    daemon: &Daemon,
    key: &str,
    target: &str,
    body: impl AsRef<[u8]>,
) -> Reply {
    request_with(daemon, target, &[&format!("api-key: {key}")], body)
}

/// Like [`request`], with more headers, such as `api-key: KEY`.
pub(crate) fn request_with(
    daemon: &Daemon,
    target: &str,
    headers: &[&str],
    body: impl AsRef<[u8]>,
) -> Reply {
    let length = format!("content-length: {}", body.as_ref().len());
    let mut connection = Connection::start(daemon, target, &[headers, &[&length]].concat());
    connection.send(body);
    connection.reply()
}

impl Reply {
    /// The result in Qdrant's envelope of a success.
    #[track_caller]
    pub(crate) fn result(&self) -> &Value {
        assert_eq!(self.status, 200, "{}", self.json);
        assert_eq!(self.json["status"], "ok");
        assert!(self.json["time"].is_number());
        &self.json["result"]
    }

    /// Checks that this is Qdrant's envelope of an error, which names `cause`.
    #[track_caller]
    pub(crate) fn assert_refusal(&self, status: u16, cause: &str) {
        assert_eq!(self.status, status, "{}", self.json);
        assert_contains(&self.head, "content-type: application/json");
        assert_contains(self.json["status"]["error"].as_str().unwrap(), cause);
        assert!(self.json["time"].is_number());
    }
}

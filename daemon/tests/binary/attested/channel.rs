//! Attested TLS by hand, for what the real client would never send.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use rustls::{ClientConfig, ClientConnection, StreamOwned};
use serde_json::json;
use sottovec_attestation::channel::{Session, client_config};

use crate::http::Reply;

/// So that a peer that wrongly waits fails a test, and does not hang it.
pub(super) const SILENCE_MAX: Duration = Duration::from_secs(60);

pub(super) struct Channel {
    stream: BufReader<StreamOwned<ClientConnection, TcpStream>>,
    pub(super) session: Session,
}

impl Channel {
    pub(super) fn open(address: &str) -> Self {
        Self::open_with(address, client_config()).unwrap()
    }

    pub(super) fn open_with(address: &str, config: Arc<ClientConfig>) -> std::io::Result<Self> {
        let mut socket = TcpStream::connect(address)?;
        socket.set_read_timeout(Some(SILENCE_MAX))?;
        socket.set_nodelay(true)?;
        let mut tls = ClientConnection::new(config, "any".try_into().unwrap()).unwrap();
        while tls.is_handshaking() {
            tls.complete_io(&mut socket)?;
        }
        Ok(Self {
            session: Session::of_client(&tls).unwrap(),
            stream: BufReader::new(StreamOwned::new(tls, socket)),
        })
    }

    pub(super) fn attest(&mut self, nonce: [u8; 32]) -> Reply {
        let body = json!({"nonce": hex::encode(nonce)});
        self.request("POST /channel/attest", "", &body.to_string())
    }

    /// `target` is the method and the path.
    pub(super) fn request(&mut self, target: &str, api_key: &str, body: &str) -> Reply {
        let request = format!(
            "{target} HTTP/1.1\r\nhost: test\r\napi-key: {api_key}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        self.stream.get_mut().write_all(request.as_bytes()).unwrap();
        let Message { head, body } = Message::read(&mut self.stream).expect("no reply came");
        Reply {
            status: head["HTTP/1.1 ".len()..][..3].parse().unwrap(),
            json: serde_json::from_str(&body).unwrap_or_default(),
            body: body.clone().into(),
            text: body,
            head,
        }
    }
}

/// A request or a reply of HTTP.
pub(super) struct Message {
    pub(super) head: String,
    pub(super) body: String,
}

impl Message {
    /// `None` unless a whole one comes.
    pub(super) fn read(from: &mut impl BufRead) -> Option<Self> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            from.read_line(&mut head).ok().filter(|&read| read > 0)?;
        }
        let length = (head.lines()).find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        from.read_exact(&mut body).ok()?;
        let body = String::from_utf8_lossy(&body).into_owned();
        Some(Self { head, body })
    }
}

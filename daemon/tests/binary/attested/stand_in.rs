//! A server in a daemon's place, which answers as a test says and keeps all that it is sent.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::mem;
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use hex::FromHex;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};
use sottovec_attestation::Evidence;
use sottovec_attestation::channel::{Identity, Session};
use sottovec_attestation::guest::Tee;
use sottovec_attestation::simulator::Simulator;
use sottovec_client::wire::{Attestation, HEAD_HEADER, Head};

use super::channel::{Message, SILENCE_MAX};
use crate::deployment::Deployment;

pub(super) const ATTEST: &str = "POST /channel/attest ";

pub(super) struct StandIn {
    pub(super) address: String,
    connections: Arc<Mutex<Vec<JoinHandle<Vec<u8>>>>>,
}

impl StandIn {
    /// A guest with the owner's image and a healthy chip, until `change` has been made.
    pub(super) fn guest(owner: &Deployment, change: fn(&mut Simulator)) -> Self {
        let evidence = guest(owner, change);
        Self::attesting(Identity::generate(), move |session, nonce| {
            attestation(evidence(session.report_data(&nonce)))
        })
    }

    /// Gives the whole reply to a request for a report, and agrees to every other.
    pub(super) fn attesting(
        identity: impl Into<Arc<Identity>>,
        attest: impl Fn(&Session, [u8; 32]) -> String + Send + Sync + 'static,
    ) -> Self {
        let identity = identity.into();
        Self::with_tls(identity.server_config(), move |tls, request| {
            let session = Session::of_server(tls, &identity).unwrap();
            nonce(request).map_or_else(agreement, |nonce| attest(&session, nonce))
        })
    }

    pub(super) fn with_tls(
        config: Arc<ServerConfig>,
        answer: impl Fn(&ServerConnection, &Message) -> String + Send + Sync + 'static,
    ) -> Self {
        Self::start(move |socket| {
            let tls = ServerConnection::new(Arc::clone(&config)).unwrap();
            let mut reader = BufReader::new(Recorded::new(StreamOwned::new(tls, socket)));
            while let Some(request) = Message::read(&mut reader) {
                let stream = &mut reader.get_mut().stream;
                let reply = answer(&stream.conn, &request);
                let _ = stream.write_all(reply.as_bytes());
            }
            reader.into_inner().heard
        })
    }

    /// It has no TLS, and agrees to whatever comes first.
    pub(super) fn plain() -> Self {
        Self::start(|socket| {
            let mut recorded = Recorded::new(socket);
            let _ = recorded.read(&mut [0]);
            let _ = recorded.stream.write_all(agreement().as_bytes());
            let _ = io::copy(&mut recorded, &mut io::sink());
            recorded.heard
        })
    }

    fn start(serve: impl Fn(TcpStream) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let stand_in = Self {
            address: listener.local_addr().unwrap().to_string(),
            connections: Arc::default(),
        };
        let (connections, serve) = (Arc::clone(&stand_in.connections), Arc::new(serve));
        thread::spawn(move || {
            for socket in listener.incoming() {
                let (socket, serve) = (socket.unwrap(), Arc::clone(&serve));
                socket.set_read_timeout(Some(SILENCE_MAX)).unwrap();
                socket.set_nodelay(true).unwrap();
                // Locked first, so that no client is answered before its connection is listed.
                let mut connections = connections.lock().unwrap();
                connections.push(thread::spawn(move || serve(socket)));
            }
        });
        stand_in
    }

    /// Waits for the connections since the last call to close, and gives all that came in each.
    pub(super) fn heard(&self) -> Vec<String> {
        let connections = mem::take(&mut *self.connections.lock().unwrap());
        let heard = connections.into_iter().map(|one| one.join().unwrap());
        (heard.map(|bytes| String::from_utf8_lossy(&bytes).into_owned())).collect()
    }
}

struct Recorded<S> {
    stream: S,
    heard: Vec<u8>,
}

impl<S> Recorded<S> {
    fn new(stream: S) -> Self {
        let heard = Vec::new();
        Self { stream, heard }
    }
}

impl<S: Read> Read for Recorded<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.stream.read(buffer).inspect_err(|error| {
            assert_ne!(error.kind(), ErrorKind::WouldBlock, "it was never closed");
        })?;
        self.heard.extend(&buffer[..read]);
        Ok(read)
    }
}

/// Gives the evidence, over any `report_data`, of the owner's guest after `change`.
pub(super) fn guest(
    owner: &Deployment,
    change: fn(&mut Simulator),
) -> impl Fn([u8; 64]) -> Evidence + use<> {
    let mut simulator = Simulator::new(FromHex::from_hex(&owner.host_data).unwrap());
    change(&mut simulator);
    let simulator = Mutex::new(simulator);
    move |report_data| simulator.lock().unwrap().evidence(&report_data).unwrap()
}

/// `None` unless it is a request for a report.
pub(super) fn nonce(request: &Message) -> Option<[u8; 32]> {
    request.head.strip_prefix(ATTEST)?;
    let body: Value = serde_json::from_str(&request.body).unwrap();
    Some(FromHex::from_hex(body["nonce"].as_str().unwrap()).unwrap())
}

pub(super) fn attestation(evidence: Evidence) -> String {
    let result = Attestation::Snp {
        report: evidence.report,
        certificates: evidence.endorsements.into(),
        role: Default::default(),
    };
    reply(200, &json!({"result": result}).to_string())
}

/// It passes for the admin's number, so a client goes on to its real request.
pub(super) fn agreement() -> String {
    reply(200, r#"{"result": 0, "status": "ok", "time": 0}"#)
}

pub(super) fn reply(status: u16, body: &str) -> String {
    let (head, length) = (Head::default(), body.len());
    format!(
        "HTTP/1.1 {status} \r\n{HEAD_HEADER}: {head}\r\nsottovec-length: {length}\r\n\
         content-length: {length}\r\n\r\n{body}"
    )
}

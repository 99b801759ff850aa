//! The client, against scripted servers on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread::{self, JoinHandle};

use sottovec_client::api::{CollectionOptions, Distance, Hit, PointId, Query};
use sottovec_client::rows::Row;
use sottovec_client::{Client, ClientError, PointFile};

const DONE: &str = r#"{"result":true,"status":"ok","time":0}"#;
const REFUSED: &str = r#"{"status":{"error":"not now"},"time":0}"#;

/// The server's end of one connection.
struct Peer(BufReader<TcpStream>);

impl Peer {
    fn accept(listener: &TcpListener) -> Self {
        Self(BufReader::new(listener.accept().unwrap().0))
    }

    fn read_head(&mut self) -> String {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(self.0.read_line(&mut head).unwrap(), 0, "no request came");
        }
        head
    }

    fn read_body(&mut self, head: &str) -> Vec<u8> {
        let mut lines = head.lines();
        let length = lines.find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        self.0.read_exact(&mut body).unwrap();
        body
    }

    fn write(&mut self, text: &str) {
        self.0.get_mut().write_all(text.as_bytes()).unwrap();
    }

    fn reply(&mut self, status: u16, body: &str) {
        let length = body.len();
        self.write(&format!(
            "HTTP/1.1 {status} X\r\ncontent-length: {length}\r\n\r\n{body}"
        ));
    }

    fn answer(&mut self, status: u16, reply: &str) -> (String, Vec<u8>) {
        let head = self.read_head();
        let body = self.read_body(&head);
        self.reply(status, reply);
        (head, body)
    }
}

fn scripted(script: impl FnOnce(TcpListener) + Send + 'static) -> (Client, JoinHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = Client::new(&format!("http://{}", listener.local_addr().unwrap())).unwrap();
    (client, thread::spawn(move || script(listener)))
}

fn two_vectors() -> PointFile {
    let words = [2, 1, 1.5f32.to_bits(), 2.5f32.to_bits()];
    PointFile::from_bytes("v.fbin", words.map(u32::to_le_bytes).concat(), None).unwrap()
}

#[tokio::test]
async fn a_query_goes_out_in_qdrants_shape() {
    let (client, server) = scripted(|listener| {
        let found =
            r#"{"result":{"points":[{"id":18446744073709551615,"version":0,"score":0.5}]}}"#;
        let (head, body) = Peer::accept(&listener).answer(200, found);
        assert!(head.starts_with("POST /collections/a%20%C3%A9%2F/points/query HTTP/1.1"));
        assert_eq!(
            String::from_utf8(body).unwrap(),
            r#"{"query":[0.1],"limit":3,"offset":0,"with_vector":false,"params":{"effort":9}}"#
        );
    });
    let mut query = Query::new(vec![0.1], 3);
    query.effort = Some(9);
    let hits = client.query("a é/", &query).await.unwrap();
    assert_eq!(hits, [Hit::new(PointId::Integer(u64::MAX), 0.5)]);
    server.join().unwrap();
}

#[tokio::test]
async fn a_connection_is_kept_through_503s_and_replaced_once_closed() {
    let (client, server) = scripted(|listener| {
        let mut first = Peer::accept(&listener);
        first.answer(503, REFUSED);
        first.answer(503, REFUSED);
        first.answer(200, DONE);
        drop(first);
        Peer::accept(&listener).answer(200, DONE);
    });
    client.wait_until_ready().await.unwrap();
    client.wait_until_ready().await.unwrap();
    server.join().unwrap();
}

#[tokio::test]
async fn rows_are_sent_only_when_the_daemon_asks() {
    let (client, server) = scripted(|listener| {
        let mut loading = Peer::accept(&listener);
        loading.read_head();
        loading.reply(503, REFUSED);
        assert_eq!(loading.0.read_to_end(&mut Vec::new()).unwrap(), 0);

        let mut ready = Peer::accept(&listener);
        let head = ready.read_head();
        let path = "/collections/c/import?points=2&dimension=1&distance=Dot&profile=default";
        assert!(head.starts_with(&format!("PUT {path} ")), "{head}");
        ready.write("HTTP/1.1 100 Continue\r\n\r\n");
        let rows = [1.5f32, 2.5].map(f32::to_le_bytes).concat();
        assert_eq!(ready.read_body(&head), rows);
        // Once rows have been sent, not even a 503 makes the client start again.
        ready.reply(503, REFUSED);
    });
    let options = CollectionOptions::new(Distance::Dot);
    let error = client.import("c", &two_vectors(), &options).await;
    let error = error.unwrap_err();
    assert_eq!(error.status(), Some(503));
    assert_eq!(error.to_string(), "not now");
    server.join().unwrap();
}

#[tokio::test]
async fn an_export_that_ends_early_is_an_error() {
    let (client, server) = scripted(|listener| {
        let head = "HTTP/1.1 200 X\r\ncontent-type: application/octet-stream\r\n\
                    sottovec-dimension: 1\r\nsottovec-payload-bytes: 0\r\n\
                    transfer-encoding: chunked\r\n\r\n";
        let (point, padding) = (format!("\x01{}", "\0".repeat(20)), "\0".repeat(21));
        for end in ["0\r\n\r\n", "", "1\r\n\x01\r\n0\r\n\r\n"] {
            let mut peer = Peer::accept(&listener);
            peer.read_head();
            peer.write(&format!("{head}2a\r\n{point}{padding}\r\n{end}"));
        }
    });
    let mut ids = Vec::new();
    let visit = |point: Row<'_>| {
        ids.push(point.id);
        Ok(())
    };
    client.export("c", visit).await.unwrap();
    assert_eq!(ids, [PointId::Integer(0)]);
    for cause in ["broke off", "not a sottovec daemon's"] {
        let error = client.export("c", |_| Ok(())).await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    server.join().unwrap();
}

#[tokio::test]
async fn something_that_is_not_a_daemon_gives_an_error() {
    let (client, server) = scripted(|listener| {
        let mut web_server = Peer::accept(&listener);
        web_server.answer(200, "<html>");
        web_server.read_head();
        web_server.write(
            "HTTP/1.1 307 X\r\nlocation: /moved\r\ncontent-length: 0\r\nconnection: close\r\n\r\n",
        );
        let mut other = Peer::accept(&listener);
        other.read_head();
        other.write("220 mail service ready\r\n");
    });
    for expected in ["status 200", "status 307", "the connection to"] {
        let message = client.wait_until_ready().await.unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    server.join().unwrap();
}

#[tokio::test]
async fn a_port_where_nothing_listens_gives_an_error() {
    // Bound, so that nobody else has the port, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let client = Client::new(&format!("http://{}", socket.local_addr().unwrap())).unwrap();
    let error = client.wait_until_ready().await.unwrap_err();
    assert!(matches!(error, ClientError::Unreachable { .. }), "{error}");
}

#[test]
fn a_bad_url_is_refused_with_its_fault() {
    for (url, fault) in [
        ("", "malformed"),
        ("http://a b", "malformed"),
        ("localhost:6333", "http://"),
        ("ftp://localhost", "https://"),
        ("http://:6333", "no host"),
        ("http://me:secret@localhost", "user name"),
        ("http://localhost/collections", "path"),
        ("http://localhost:65536", "port"),
    ] {
        let message = Client::new(url).unwrap_err().to_string();
        let (cause, _remedy) = message.split_once(';').unwrap();
        assert!(cause.contains(fault), "{url}: {message}");
    }
    for url in ["http://localhost", "http://[::1]:1/", "HTTP://127.0.0.1:1"] {
        Client::new(url).unwrap();
    }
}

//! The routes that store and score ciphertext, driven by the schemes' own client.

use std::io;
use std::thread;

use serde_json::json;
use sottovec_client::wire::Head;
use sottovec_cryptoschemes::{
    Backend, Error, Index, Link, Metric, Point, Reply, Route, Search, Settings,
};

use crate::http::{self, request_as, request_with};
use crate::support::{ADMIN_KEY, Daemon, Sandbox, assert_contains, random_rows, succeeded};
use crate::tenants::{SETTINGS, add};

const DIMENSION: usize = 16;
const C: &str = "/collections/telling-name";

/// The collection [`C`] of whoever has the key.
#[derive(Clone, Copy)]
struct Remote<'a>(&'a Daemon<'a>, &'a str);

impl Remote<'_> {
    fn send(self, method: &str, route: &str, body: impl AsRef<[u8]>) -> http::Reply {
        request_as(self.0, self.1, &format!("{method} {C}{route}"), body)
    }

    fn create(self, backend: Backend) -> Index {
        let index = Index::create(&Settings::new(backend, Metric::Euclid, DIMENSION)).unwrap();
        let created = self.send("PUT", "/ciphertext", index.header());
        assert_eq!(created.result(), true);
        index
    }

    fn upsert(self, index: &Index, first: usize, rows: &[Vec<f32>]) -> Result<(), Error> {
        let point = |(number, row): (usize, &Vec<f32>)| Ok(Point::new(id(number), row.clone()));
        let points = (first..).zip(rows).map(point);
        index
            .writer(&self, &mut Vec::new())?
            .upsert(points)
            .map(drop)
    }

    /// A collection whose points are `rows`, of which some are in its snapshot and some in its log.
    fn fill(self, backend: Backend, rows: &[Vec<f32>]) -> Index {
        let (index, half) = (self.create(backend), rows.len() / 2);
        self.upsert(&index, 0, &rows[..half]).unwrap();
        assert_eq!(self.send("POST", "/compact", "").result(), true);
        self.upsert(&index, half, &rows[half..]).unwrap();
        index
    }

    #[track_caller]
    fn assert_finds(self, index: &Index, rows: &[Vec<f32>], number: usize) {
        let search = Search::new(rows[number].clone(), 1);
        let (hits, _) = index.search(&self, &search).unwrap();
        assert_eq!(hits[0].point.id, id(number));
    }

    #[track_caller]
    fn assert_is_whole(self, index: &Index, rows: &[Vec<f32>]) {
        self.assert_finds(index, rows, 0);
        self.assert_finds(index, rows, rows.len() - 1);
    }
}

impl Link for Remote<'_> {
    fn exchange(
        &self,
        route: Route,
        message: Vec<u8>,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<Reply, Error> {
        let path = format!("/ciphertext/{route:?}").to_lowercase();
        let found = self.send("POST", &path, message);
        meanwhile();
        if found.status != 200 {
            let refusal = format!("{} {}", found.status, found.text);
            return Err(Error::external(io::Error::other(refusal)));
        }
        assert_contains(&found.head, "content-type: application/octet-stream");
        let micros = header(&found, "sottovec-compute-us").map(str::len);
        assert_eq!(micros, (route == Route::Query).then_some(10));
        let mut reply = Reply::default();
        reply.body = found.body;
        Ok(reply)
    }
}

fn id(number: usize) -> [u8; 17] {
    let mut id = [1; 17];
    id[9..].copy_from_slice(&(number as u64).to_be_bytes());
    id
}

fn header<'a>(reply: &'a http::Reply, name: &str) -> Option<&'a str> {
    let mut headers = reply.head.lines().filter_map(|line| line.split_once(": "));
    headers.find_map(|(found, value)| (found == name).then_some(value))
}

fn rows() -> Vec<Vec<f32>> {
    random_rows(1, 100, DIMENSION)
}

#[test]
fn every_backend_keeps_its_writes_through_a_kill() {
    for &backend in Backend::ALL {
        let (sandbox, rows) = (Sandbox::new(), rows());
        let daemon = sandbox.serve_with_keys("");
        let index = Remote(&daemon, ADMIN_KEY).fill(backend, &rows);
        Remote(&daemon, ADMIN_KEY).assert_is_whole(&index, &rows);
        assert!(!daemon.kill().contains("telling-name"));

        let daemon = sandbox.serve_with_keys("");
        let remote = Remote(&daemon, ADMIN_KEY);
        let described = remote.send("GET", "/ciphertext", "");
        assert_eq!(described.result()["backend"], backend.to_string());
        assert_eq!(described.result()["index"].as_str().unwrap().len(), 32);
        remote.assert_is_whole(&index, &rows);
        remote.upsert(&index, 100, &rows[..1]).unwrap();
    }
}

#[test]
fn a_tenants_table_is_its_own_and_outlasts_a_rotation_and_a_restore() {
    let (sandbox, rows) = (Sandbox::new(), rows());
    let daemon = sandbox.serve_with_keys("");
    let (ann, bob) = (add(&daemon, "ann"), add(&daemon, "bob"));
    let anns = Remote(&daemon, &ann).fill(Backend::Emvp, &rows);
    let admins = Remote(&daemon, ADMIN_KEY).fill(Backend::Sealed, &rows);
    (Remote(&daemon, &bob).send("GET", "/ciphertext", "")).assert_refusal(404, "does not exist");
    let foreign = Remote(&daemon, ADMIN_KEY).upsert(&anns, 0, &rows[..1]);
    assert_contains(&foreign.unwrap_err().to_string(), "409");

    let rotated = succeeded(daemon.run_as(&ann, "tenant rotate"));
    let ann = rotated.trim();
    Remote(&daemon, ann).assert_is_whole(&anns, &rows);
    succeeded(daemon.run_as(ADMIN_KEY, "backup b"));

    let new = sandbox.serve_with_keys("--volume new --key-file new.key");
    succeeded(new.run_as(ADMIN_KEY, "restore b --key-file home/volume.key"));
    Remote(&new, ADMIN_KEY).assert_is_whole(&admins, &rows);
    Remote(&new, ann).assert_is_whole(&anns, &rows);
}

#[test]
fn a_write_past_the_quota_is_refused_and_searches_go_on() {
    let (sandbox, rows) = (Sandbox::new(), rows());
    let daemon = sandbox.serve_with_keys("");
    let ann = add(&daemon, "ann --space 1MiB");
    let remote = Remote(&daemon, &ann);
    let index = remote.fill(Backend::Plaintext, &rows);
    let refused = remote.upsert(&index, 100, &random_rows(2, 20_000, DIMENSION));
    assert_contains(&refused.unwrap_err().to_string(), "507");
    remote.assert_is_whole(&index, &rows);
    assert_eq!(remote.send("DELETE", "", "").result(), true);
}

#[test]
fn each_kind_of_collection_refuses_the_routes_of_the_other() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    let remote = Remote(&daemon, ADMIN_KEY);
    let with_backend = |name| SETTINGS.replacen('{', &format!(r#"{{"backend": "{name}", "#), 1);
    (remote.send("PUT", "", with_backend("emvp"))).assert_refusal(400, "import --backend");
    let import = remote.send("PUT", "/import?points=1&dimension=1&backend=emvp", "0000");
    import.assert_refusal(400, "sottovec proxy");

    let index = remote.create(Backend::Emvp);
    (remote.send("PUT", "/ciphertext", index.header())).assert_refusal(409, "exists");
    remote
        .send("PUT", "", SETTINGS)
        .assert_refusal(409, "exists");
    for (method, route) in [("GET", ""), ("GET", "/export"), ("POST", "/points/count")] {
        (remote.send(method, route, "")).assert_refusal(400, "encrypted by its client");
    }
    assert_eq!(remote.send("GET", "/exists", "").result()["exists"], true);
    let listed = request_as(&daemon, ADMIN_KEY, "GET /collections", "");
    assert_eq!(listed.result()["collections"][0]["name"], "telling-name");
    assert_eq!(remote.send("DELETE", "", "").result(), true);

    remote.send("PUT", "", with_backend("oblivious")).result();
    let oblivious = json!({"backend": "oblivious", "index": null});
    assert_eq!(remote.send("GET", "/ciphertext", "").result(), &oblivious);
    for route in ["/ciphertext/write", "/ciphertext/query", "/ciphertext/read"] {
        (remote.send("POST", route, "")).assert_refusal(400, "oblivious backend");
    }
}

#[test]
fn malformed_bodies_are_refused_and_trailing_spaces_count() {
    let (sandbox, rows) = (Sandbox::new(), rows());
    let daemon = sandbox.serve_with_keys("");
    let remote = Remote(&daemon, ADMIN_KEY);
    (remote.send("PUT", "/ciphertext", "")).assert_refusal(400, "malformed");
    let index = remote.fill(Backend::Emvp, &rows);
    let padded = [&index.header()[..], b" "].concat();
    let other = request_as(&daemon, ADMIN_KEY, "PUT /collections/d/ciphertext", padded);
    other.assert_refusal(400, "malformed");

    let described = remote.send("GET", "/ciphertext", "");
    let id = hex::decode(described.result()["index"].as_str().unwrap()).unwrap();
    for route in ["/ciphertext/write", "/ciphertext/query", "/ciphertext/read"] {
        for body in [Vec::new(), id.clone(), [&id[..], &[0xff; 200_000]].concat()] {
            (remote.send("POST", route, body)).assert_refusal(400, "malformed");
        }
    }
    remote.assert_is_whole(&index, &rows);
}

#[test]
fn a_reply_has_the_logs_head_and_one_that_the_log_lacks_is_refused() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    Remote(&daemon, ADMIN_KEY).fill(Backend::Plaintext, &rows());
    let describe = |log_head: &[&str]| {
        let key = format!("api-key: {ADMIN_KEY}");
        let catalogue = format!("sottovec-head: {}", Head::default());
        let headers = [&[&key[..], &catalogue], log_head].concat();
        request_with(&daemon, &format!("GET {C}/ciphertext"), &headers, "")
    };
    let reply = describe(&[]);
    let head = header(&reply, "sottovec-log-head").unwrap();
    describe(&[&format!("sottovec-log-head: {head}")]).result();
    let later = format!("sottovec-log-head: {head}0");
    describe(&[&later]).assert_refusal(412, "rolled back");
}

#[test]
fn queries_that_come_together_share_passes_and_get_their_own_answers() {
    const CLIENTS: usize = 16;
    let (sandbox, rows) = (Sandbox::new(), random_rows(1, 2_000, DIMENSION));
    let daemon = sandbox.serve_with_keys("");
    let remote = Remote(&daemon, ADMIN_KEY);
    let index = remote.fill(Backend::Emvp, &rows);
    let counted = |name: &str| {
        let metrics = request_as(&daemon, ADMIN_KEY, "GET /metrics", "").text;
        assert!(!metrics.contains("telling-name"));
        let value = metrics.lines().find_map(|line| line.strip_prefix(name));
        value.unwrap().trim().parse::<usize>().unwrap()
    };
    let has_batched = (1..200).any(|rounds| {
        thread::scope(|scope| {
            let (index, rows) = (&index, &rows);
            for client in 0..CLIENTS {
                scope.spawn(move || remote.assert_finds(index, rows, client));
            }
            remote
                .upsert(index, 5_000, &[vec![9.0; DIMENSION]])
                .unwrap();
        });
        let queries = counted("sottovec_scored_queries_total");
        assert!(queries >= rounds * CLIENTS);
        counted("sottovec_scoring_passes_total") < queries
    });
    assert!(has_batched);
}

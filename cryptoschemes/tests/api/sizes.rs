//! The sizes of real messages, at 768 dimensions unless a test says otherwise.

use sottovec_cryptoschemes::{Backend, Metric, Search, Settings};

use crate::support::wire::Request;
use crate::support::{Rig, paper, points, vector};

const D: usize = 768;
/// The points stored, the clusters probed, and the hits wanted.
const N: usize = 36;
const PROBES: usize = 5;
const K: usize = 10;

#[derive(Debug, PartialEq)]
struct Sizes {
    query: usize,
    response: usize,
    setup: usize,
    scanned: usize,
}

/// With the number of rows probed, which the paper writes as p·m.
fn measure(settings: &Settings, limit: usize) -> (Sizes, usize) {
    let mut rig = Rig::with(settings);
    rig.import(&points(0..N as u64, settings.dimension));
    let setup = rig
        .server
        .take_segments()
        .iter()
        .map(|all| all.ciphertext.len())
        .sum();
    assert_eq!(rig.server.table().ciphertext_bytes(), setup as u64);

    let mut search = Search::new(vector(99, settings.dimension), limit);
    search.probes = Some(PROBES);
    let (_, costs) = rig.index.search(&rig.server, &search).unwrap();
    let [seen] = &rig.server.take_seen()[..] else {
        panic!("a search is one exchange");
    };
    let Request::Query { probes, encoded } = seen.request() else {
        panic!("no query was sent");
    };
    let rows = probes.iter().map(|probe| probe.rows.len()).sum();
    assert_eq!((costs.clusters, costs.rows), (PROBES, rows));
    assert_eq!(seen.message.len(), 25 + 16 * PROBES + encoded.len());
    assert_eq!(
        [costs.query_bytes, costs.sent_bytes, costs.received_bytes],
        [encoded.len(), seen.message.len(), seen.reply.len()]
    );
    let sizes = Sizes {
        query: encoded.len(),
        response: seen.reply.len(),
        setup,
        scanned: costs.scanned_bytes,
    };
    (sizes, rows)
}

/// Of arXiv:2608.01192, with the symbols of its Table 6.
#[test]
fn the_paper_profile_has_the_sizes_of_table_7() {
    let (f, n_emvp, s_emvp, n_bntm) = (8, 1292, 76, 1024);
    for backend in [
        Backend::Plaintext,
        Backend::Sap,
        Backend::Emvp,
        Backend::Bntm,
    ] {
        let (sizes, pm) = measure(&paper(backend, Metric::Cosine, D), K);
        let [query, response, setup, scanned] = match backend {
            // The table has no setup for it. Here each row is uploaded with its id.
            Backend::Plaintext => [4 * D, K * (4 + 4), N * (4 * D + 17), pm * 4 * D],
            Backend::Sap => [f * D, K * (4 + 4), N * f * D, pm * 4 * D],
            Backend::Emvp => [f * n_emvp, pm * s_emvp * f, N * n_emvp * f, pm * n_emvp * f],
            _ => [f * n_bntm, pm * f, N * n_bntm * f, pm * n_bntm * f],
        };
        assert_eq!(
            sizes,
            Sizes {
                query,
                response,
                setup,
                scanned
            },
            "{backend}"
        );
    }
}

#[test]
fn hardened_emvp_and_bntm_have_their_documented_sizes() {
    for (backend, dimension, row, response_per_row) in [
        (Backend::Emvp, 128, 3712, 116),
        (Backend::Emvp, 384, 4736, 148),
        (Backend::Emvp, 768, 6272, 196),
        (Backend::Emvp, 1536, 9344, 292),
        (Backend::Bntm, 128, 1024, 4),
        (Backend::Bntm, 384, 1536, 4),
        (Backend::Bntm, 768, 3072, 4),
        (Backend::Bntm, 1536, 6144, 4),
    ] {
        let (sizes, rows) = measure(&Settings::new(backend, Metric::Cosine, dimension), K);
        let expected = Sizes {
            query: row,
            response: rows * response_per_row,
            setup: N * row,
            scanned: rows * row,
        };
        assert_eq!(sizes, expected, "{backend} at {dimension}");
    }
}

#[test]
fn hardened_sap_returns_four_rows_for_each_hit() {
    let (sizes, rows) = measure(&Settings::new(Backend::Sap, Metric::Cosine, D), 2);
    let expected = Sizes {
        query: 4 * D,
        response: 4 * 2 * (4 * D + 24),
        setup: N * (4 * D + 16),
        scanned: rows * 4 * D,
    };
    assert_eq!(sizes, expected);
}

#[test]
fn sealed_download_sends_no_query_and_two_bytes_for_a_component() {
    let (sizes, rows) = measure(&Settings::new(Backend::Sealed, Metric::Cosine, D), K);
    // Each of the six clusters is one chunk, with one tag.
    let expected = Sizes {
        query: 0,
        response: rows * 2 * D + PROBES * 16,
        setup: N * 2 * D + 6 * 16,
        scanned: rows * 2 * D + PROBES * 16,
    };
    assert_eq!(sizes, expected);
}

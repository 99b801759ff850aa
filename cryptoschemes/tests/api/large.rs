//! Searches and downloads that are too large for one reply.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sottovec_cryptoschemes::{Backend, EmvpCode, ErrorKind, Metric, Search, Settings};

use crate::support::wire::Request;
use crate::support::{Rig, are_alike, failure, hits, points};

/// Each row takes 32 KB, and adds 16 KB to an answer.
fn wasteful() -> Rig {
    let mut settings = Settings::new(Backend::Emvp, Metric::Euclid, 2);
    settings.emvp_code = Some(EmvpCode::new(8000, 2));
    Rig::with(&settings)
}

#[test]
fn a_search_of_several_requests_sends_one_encoding_and_verifies_every_reply() {
    let (mut rig, mut search) = (wasteful(), Search::new(vec![0.0; 2], 2200));
    rig.import(&points(0..2200, 2));
    rig.server.take_seen();
    search.probes = Some(usize::MAX);
    assert_eq!(hits(&rig.index, &rig.server, &search).unwrap().len(), 2200);
    let requests = Vec::from_iter(rig.server.take_seen().iter().map(|seen| seen.request()));
    let [
        Request::Query { encoded: first, .. },
        Request::Query {
            encoded: second, ..
        },
    ] = &requests[..]
    else {
        panic!("35 MB take two replies");
    };
    assert!(first == second);

    let replies = AtomicUsize::new(0);
    let link = rig
        .server
        .tampering(|_, reply| reply[0] ^= u8::from(replies.fetch_add(1, Relaxed) == 1));
    assert_eq!(
        failure(hits(&rig.index, &link, &search)),
        Some(ErrorKind::Cheated)
    );
}

#[test]
fn a_large_cluster_is_downloaded_in_pieces() {
    let (mut rig, stored) = (wasteful(), points(0..600, 2));
    rig.upsert(&stored);
    rig.server.take_seen();
    assert!(are_alike(&rig.export(), &stored));
    assert_eq!(rig.server.take_seen().len(), 2);
}

//! No mask, nonce or key serves twice, whatever befalls an index. `tests/fork.rs` adds a fork.

use std::collections::HashSet;

use sottovec_cryptoschemes::{Backend, ErrorKind, Parts, Point, Search};

use crate::support::field::overlap;
use crate::support::stored::INDEX_ID;
use crate::support::wire::Segment;
use crate::support::{
    Rig, VERIFIED, distance, each, failure, hits, id, open, point, points, vector,
};

const DIMENSION: usize = 24;

/// Their first 16 components are zero, so the ciphertext there is the bare mask. Their attachments
/// are all the same.
fn revealing(numbers: std::ops::Range<u64>) -> Vec<Point> {
    let mut points = points(numbers, DIMENSION);
    for point in &mut points {
        point.vector[..16].fill(0.0);
        point.attachment = vec![0; 16];
    }
    points
}

/// All that is uploaded while one point is stored again and again, in every way that could make a
/// counter or a generator repeat itself. It gives the number of points that were upserted too.
fn history(backend: Backend) -> (Vec<Segment>, usize) {
    let (mut rig, same) = (Rig::new(backend, DIMENSION), revealing(0..1));
    let mut segments = Vec::new();
    let mut store_again = |rig: &mut Rig| {
        rig.upsert(&same);
        segments.extend(rig.server.take_segments());
    };
    rig.import(&revealing(0..20));
    let mut backups = [rig.copy(), rig.copy()];
    store_again(&mut rig);
    store_again(&mut rig);
    rig.writer().compact().unwrap();
    store_again(&mut rig);
    let mut restarted = rig.copy();
    store_again(&mut restarted);
    restarted.writer().clear().unwrap();
    restarted.upsert(&revealing(0..130));
    store_again(&mut restarted);
    // Both sides are restored, and then only the client, whose write is seen though it is refused.
    store_again(&mut backups[0]);
    let Rig { index, journal, .. } = &mut backups[1];
    let refused = index
        .writer(&rig.server, journal)
        .unwrap()
        .upsert(each(&same));
    assert_eq!(failure(refused), Some(ErrorKind::Conflict));
    store_again(&mut rig);
    (segments, 20 + 130 + 8)
}

#[test]
fn no_two_rows_of_emvp_or_bntm_ever_share_a_mask() {
    for backend in [Backend::Emvp, Backend::Bntm] {
        let rows = Vec::from_iter(history(backend).0.iter().flat_map(Segment::rows));
        for (at, row) in rows.iter().enumerate() {
            assert!(
                !rows[..at].iter().any(|other| overlap(row, other)),
                "{backend}"
            );
        }
    }
}

#[test]
fn no_two_upserts_of_sap_ever_share_a_nonce() {
    let (segments, upserted) = history(Backend::Sap);
    let rows = segments.iter().flat_map(Segment::rows);
    let nonces: HashSet<_> = rows.map(|row| row[4 * DIMENSION..].to_vec()).collect();
    assert_eq!(nonces.len(), upserted);
}

#[test]
fn no_two_sealed_chunks_ever_share_a_key_and_a_nonce() {
    let (segments, chunk_bytes) = (history(Backend::Sealed).0, 64 * 2 * DIMENSION + 16);
    let chunks = segments
        .iter()
        .flat_map(|segment| segment.ciphertext.chunks(chunk_bytes));
    // An attachment's keystream is bare after its length, and must differ from the chunks' too.
    let attachments = segments.iter().flat_map(|segment| &segment.attachments);
    assert_distinct(
        chunks
            .chain(attachments.map(Vec::as_slice))
            .map(|sealed| &sealed[4..20]),
    );
}

#[test]
fn no_two_attachments_ever_share_a_key_and_a_nonce() {
    for &backend in Backend::ALL {
        let segments = history(backend).0;
        let attachments = segments.iter().flat_map(|segment| &segment.attachments);
        assert_distinct(attachments.map(|sealed| &sealed[..16]));
    }
}

fn assert_distinct<'a>(mut keystreams: impl Iterator<Item = &'a [u8]>) {
    let mut seen = HashSet::new();
    assert!(keystreams.all(|keystream| seen.insert(keystream)));
    assert!(seen.len() > 150);
}

#[test]
fn two_builds_share_their_partition_and_no_ciphertext() {
    let build = |backend| {
        let mut rig = Rig::new(backend, DIMENSION);
        rig.import(&revealing(0..100));
        let segments = rig.server.take_segments();
        let sizes = segments
            .iter()
            .map(|segment| (segment.cluster, segment.attachments.len()));
        let mut ids = rig.export().into_iter().map(|point| point.id);
        let members = sizes.map(|(cluster, size)| {
            (
                cluster,
                std::collections::BTreeSet::from_iter(ids.by_ref().take(size)),
            )
        });
        (Vec::from_iter(members), segments)
    };
    let (partition, _) = build(Backend::Plaintext);
    assert_eq!(partition.len(), 10);
    for backend in VERIFIED.into_iter().chain([Backend::Sap]) {
        let [(first, ours), (second, theirs)] = [backend; 2].map(build);
        assert!(first == partition && second == partition, "{backend}");
        for (ours, theirs) in ours.iter().zip(theirs) {
            assert!(
                !overlap(&ours.ciphertext[..32], &theirs.ciphertext[..32]),
                "{backend}"
            );
        }
    }
}

/// Otherwise the row of a hit whose attachment is fetched would tell its id.
#[test]
fn new_rows_are_not_stored_in_the_order_of_their_ids() {
    let order = || {
        let mut rig = Rig::new(Backend::Sealed, 2);
        rig.upsert(&crate::support::points(0..30, 2));
        Vec::from_iter(rig.export().iter().map(|point| point.id))
    };
    assert_ne!(order(), order());
}

#[test]
fn another_key_decodes_nothing_even_with_the_manifest() {
    let x = vector(1, DIMENSION);
    for backend in VERIFIED.into_iter().chain([Backend::Sap]) {
        let mut rig = Rig::new(backend, DIMENSION);
        rig.upsert(&[point(1, &x), revealing(2..3).remove(0)]);
        let mut key = Rig::new(backend, DIMENSION).index.key();
        key[INDEX_ID].copy_from_slice(&rig.index.key()[INDEX_ID]);
        let thief = open(&key, &rig.journal).unwrap();
        let retrieve = |number, vectors, attachments| {
            thief.retrieve(
                &rig.server,
                &[id(number)],
                Parts {
                    vectors,
                    attachments,
                },
            )
        };
        assert_eq!(failure(retrieve(2, false, true)), Some(ErrorKind::Cheated));
        if backend == Backend::Sap {
            assert!(distance(&retrieve(1, true, false).unwrap()[0].vector, &x) > 1.0);
        } else {
            assert_eq!(failure(retrieve(1, true, false)), Some(ErrorKind::Cheated));
            let found = hits(&thief, &rig.server, &Search::new(x.clone(), 1));
            assert_eq!(failure(found), Some(ErrorKind::Cheated));
        }
    }
}

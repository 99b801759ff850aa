//! Indexes that an earlier release wrote. Never change these files: users have ones like them.
//!
//! Each holds a key, a header, a journal and a table's stored writes, every item after its length.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;

use sottovec_cryptoschemes::{Backend, Point, Route};

use crate::support::faults::{Network, NetworkFault};
use crate::support::wire::{Request, counted, uncounted};
use crate::support::{Rig, Server, Via, are_alike, distance, each, open, point};

/// The format that this release writes.
const FORMAT: u32 = 1;

fn path(format: u32, backend: Backend) -> PathBuf {
    let name = format!("tests/fixtures/format-{format}-{backend}.index");
    [env!("CARGO_MANIFEST_DIR"), &name].iter().collect()
}

/// They come from no generator, since one may change between releases.
fn points(numbers: Range<u64>) -> Vec<Point> {
    let numbered = |number: u64| {
        let component = |factor: u64| ((number + 1) * factor % 19) as f32 / 9.0 - 1.0;
        let mut point = point(number, &[2, 7, 11, 17].map(component));
        point.attachment = b"text".repeat(number as usize % 3);
        point
    };
    numbers.map(numbered).collect()
}

#[test]
fn an_index_of_any_earlier_format_is_opened_searched_and_written_to() {
    for format in 1..=FORMAT {
        for &backend in Backend::ALL {
            let file = uncounted(&fs::read(path(format, backend)).unwrap());
            let [key, header, journal, stored] = file.try_into().unwrap();
            let journal = uncounted(&journal);
            let mut rig = Rig {
                index: open(&key, &journal).unwrap(),
                server: Server::new(&header, &uncounted(&stored)),
                journal,
            };
            let (settings, status) = (rig.index.settings(), rig.index.status());
            assert_eq!((settings.backend, &*settings.notes), (backend, ""));
            assert!(!settings.insecure && status.is_in_doubt && status.probes == Some(2));
            assert_holds(&mut rig, &points(1..5));
            rig.upsert(&points(5..7));
            rig.writer().compact().unwrap();
            assert_holds(&mut rig, &points(1..7));
        }
    }
}

fn assert_holds(rig: &mut Rig, expected: &[Point]) {
    assert!(are_alike(&rig.export(), expected));
    let query = [0.5, -0.25, 0.0, 1.0];
    let found = rig.search(&query, 10);
    assert_eq!(found.len(), expected.len());
    for (number, score) in found {
        let stored = &points(number..number + 1)[0];
        assert!((score - distance(&stored.vector, &query)).abs() < 1e-3);
    }
}

/// They have every kind of record, edit and change, and end with a write that is in doubt.
#[test]
#[ignore = "it writes the fixtures of a new format"]
fn the_fixtures_of_a_new_format_replace_no_file() {
    for &backend in Backend::ALL {
        let (mut rig, mut rewritten) = (Rig::new(backend, 4), Vec::new());
        rig.upsert(&points(8..10));
        rig.delete([8]);
        rig.writer().rewrite_journal(&mut rewritten).unwrap();
        rig.journal = rewritten;
        rig.server.merge();
        rig.writer().clear().unwrap();
        rig.import(&points(0..4));
        rig.upsert(&points(3..4));
        rig.delete([0]);
        rig.writer().set_probes(Some(2)).unwrap();

        let lossy = Via(|route: Route, message: Vec<u8>| {
            let is_part = matches!(Request::parse(&message), Request::Part(_));
            let fault = is_part.then_some(NetworkFault::DropRequest);
            Network::default().carry(&rig.server, route, message, fault)
        });
        let mut writer = rig.index.writer(&lossy, &mut rig.journal).unwrap();
        assert!(writer.upsert(each(&points(7..8))).is_err());
        drop(writer);
        rig.upsert(&points(4..5));
        rig.journal.pop();

        let (journal, stored) = (counted(&rig.journal), counted(&rig.server.stored()));
        let items = [
            rig.index.key().to_vec(),
            rig.index.header(),
            journal,
            stored,
        ];
        let mut file = File::create_new(path(FORMAT, backend)).unwrap();
        file.write_all(&counted(&items)).unwrap();
    }
}

//! `demo`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::{Sandbox, assert_contains, failed, random_rows, succeeded};

/// What follows `label` on its line of the report.
fn after<'a>(report: &'a str, label: &str) -> &'a str {
    let mut lines = report.lines();
    let found = lines.find_map(|line| line.trim().strip_prefix(label));
    found.expect(label).trim()
}

fn assert_nothing_is_left(sandbox: &Sandbox) {
    assert_eq!(sandbox.path("tmp").read_dir().unwrap().count(), 0);
    assert!(!sandbox.path("home").exists());
}

#[test]
fn the_sample_is_searched_obliviously_and_nothing_is_left() {
    let sandbox = Sandbox::new();
    let report = succeeded(sandbox.run("demo"));
    assert_nothing_is_left(&sandbox);

    assert_contains(&report, "Nearest to \"a large wild cat\"");
    let mut hits = report
        .lines()
        .skip_while(|line| !line.contains("wild cat"))
        .skip(1);
    assert_contains(hits.next().unwrap(), "cat");
    assert_contains(
        after(&report, "Volume"),
        sandbox.path("tmp").to_str().unwrap(),
    );
    let recall: f64 = after(&report, "Recall@10")[..5].parse().unwrap();
    assert!(recall >= 0.95, "{report}");

    let words = after(&report, "slot reads").split_whitespace();
    let slot_reads: Vec<usize> = words.filter_map(|word| word.parse().ok()).collect();
    assert!(slot_reads[0] > 0, "{report}");
    assert_eq!(slot_reads, [slot_reads[0]; 3], "{report}");
    // Chance alone gives a few percent, and an index without ORAM would give 100.
    for overlap in after(&report, "overlap with last").split_whitespace() {
        let percent: f64 = overlap.trim_end_matches('%').parse().unwrap();
        assert!(percent < 25.0, "{report}");
    }
}

#[test]
fn a_file_of_any_size_can_be_searched() {
    let sandbox = Sandbox::new();
    // Among copies of one vector, any ten are the right answer.
    for rows in [random_rows(1, 1, 3), vec![vec![1.0, 2.0]; 40]] {
        sandbox.write_fbin("\u{1b}[2J.fbin", &rows);
        let report = succeeded(sandbox.run("demo \u{1b}[2J.fbin"));
        assert!(after(&report, "Recall@10").starts_with("1.000"), "{report}");
        assert!(!report.contains('\u{1b}'));
    }
    sandbox.write("t.csv", "id,title,vector\na.pdf,\u{1b}owl,\"[1, 2]\"");
    assert_contains(
        &succeeded(sandbox.run("demo t.csv")),
        r#"{"id":"a.pdf","title":"\u001bowl"}"#,
    );
    failed(sandbox.run("demo \u{1b}.npy"), 1, r"\u{1b}.npy");
    assert_nothing_is_left(&sandbox);
}

#[test]
fn a_killed_demo_leaves_nothing() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("demo");
    let mut demo = command.stdout(Stdio::piped()).spawn().unwrap();
    // The first line comes once the volume is open.
    let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines();
    lines.next().unwrap().unwrap();
    demo.kill().unwrap();
    demo.wait().unwrap();
    assert_nothing_is_left(&sandbox);
}

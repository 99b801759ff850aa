//! Reading `.jsonl` files, of points and of payloads.

mod support;

use std::fs;

use proptest::prelude::*;
use serde_json::{Value, json};
use sottovec_client::api::{Point, PointId};
use sottovec_client::{PointFile, Vectors};

use self::support::{assert_refused, read, read_with, utf16};

const CLEAN: &str = r#"{"id": 7, "vector": [0.5, -2], "payload": {"word": "é"}}
{"id": 9, "vector": [3, 4.5]}
"#;

fn clean() -> Value {
    json!([
        {"id": 7, "vector": [0.5, -2.0], "payload": {"word": "é"}},
        {"id": 9, "vector": [3.0, 4.5]},
    ])
}

#[test]
fn other_ways_to_save_the_lines_give_the_same_points() {
    let marked = format!("\u{feff}{CLEAN}");
    for file in [
        marked.clone().into_bytes(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        CLEAN.replace('\n', "\r\n").into(),
        CLEAN.replace('\n', "\r").into(),
        CLEAN.replace('\n', ",\n \n\u{feff}").into(),
        CLEAN.trim().into(),
        format!("```jsonl\n// A comment\n{CLEAN}```\n").into(),
    ] {
        assert_eq!(read("v.JSONL", &file), Ok(clean()), "{file:?}");
    }
}

#[test]
fn other_ways_to_spell_a_point_give_the_same_points() {
    for (from, to) in [
        (r#""payload": {"word": "é"}"#, r#""word": "\u00e9""#),
        (r#"{"word": "é"}"#, r#""{\"word\": \"é\"}""#),
        ("4.5]", r#"4.5], "payload": null"#),
        ("vector", "Embedding"),
        ("vector", "the only list"),
        ("[0.5, -2]", r#"["0.5", "-2"]"#),
        ("[0.5, -2]", r#""[5e-1, -2]""#),
        (
            "[0.5, -2]",
            r#"{"": [0.5, -2], "bm25": {"indices": [1], "values": [2]}}"#,
        ),
        (": 7", ": 7.0"),
        (": 7", r#": "7""#),
    ] {
        assert_eq!(
            read("v.jsonl", CLEAN.replace(from, to)),
            Ok(clean()),
            "{to}"
        );
    }
    let numbered = json!([{"id": 0, "vector": [1.0, 2.0]}]);
    assert_eq!(read("v.jsonl", "[1, 2]"), Ok(numbered.clone()));
    assert_eq!(read("v.jsonl", r#"{"x10": 2, "x9": 1}"#), Ok(numbered));
}

#[test]
fn a_bad_line_is_refused_with_its_number_and_its_fault() {
    for (line, fault) in [
        (r#"{"id": 2, "vector": [1, 2]"#, "EOF"),
        (r#"[{"id": 2, "vector": [1, 2]}]"#, "jq -c"),
        (r#"{"id": 2}"#, "no list"),
        (r#"{"id": 2, "vector": 1}"#, "no list"),
        (r#"{"id": 2, "vector": []}"#, "1 to 65536"),
        (r#"{"id": 2, "vector": [1]}"#, "the first has 2"),
        (r#"{"id": 2, "vector": [1, 1e39]}"#, "component 1"),
        (r#"{"id": 2, "vector": [null, 1]}"#, "component 0"),
        (r#"{"id": 2, "vector": [NaN, 1]}"#, "NaN at column 22"),
        (r#"{"id": 2, "vector": [[1], [2]]}"#, "component 0"),
        (r#"{"id": 2, "vector": {"": [1, 2], "b": [3]}}"#, "named"),
        (r#"{"id": 2, "vector": {"other": [1, 2]}}"#, "named"),
        (r#"{"id": "a.pdf", "vector": [1, 2]}"#, "--no-ids"),
        (r#"{"id": -1, "vector": [1, 2]}"#, "point id"),
        (
            r#"{"id": 18446744073709551616, "vector": [1, 2]}"#,
            "point id",
        ),
        (r#"{"vector": [1, 2]}"#, "some do not"),
        (r#"{"id": 2, "vector": [1, 2], "payload": 3}"#, "`payload`"),
        (
            r#"{"id": 2, "vector": [1, 2], "a": 1, "payload": {"a": 1}}"#,
            "two places",
        ),
    ] {
        let file = format!("{{\"id\": 1, \"vector\": [1, 2]}}\n\n{line}\n");
        assert_refused(read("v.jsonl", file), &["v.jsonl: line 3: ", fault]);
    }
    assert_refused(read("v.jsonl", "\n"), &["no points"]);
    let late_id = "{\"vector\": [1]}\n{\"id\": 1, \"vector\": [1]}";
    assert_refused(read("v.jsonl", late_id), &["line 2", "some do not"]);
    let two_lists = r#"{"a": [1], "b": [2]}"#;
    assert_refused(
        read("v.jsonl", two_lists),
        &["\"a\"", "\"b\"", "--vector-column"],
    );
    let limited = read_with("v.jsonl", CLEAN, |options| {
        options.payload_bytes_max = Some(12)
    });
    assert_refused(limited, &["line 1", "takes 13 bytes"]);
}

#[test]
fn ids_that_no_point_can_have_may_go_into_the_payload_and_do_not_stop_a_query() {
    let line = r#"{"id": "a.pdf", "vector": [1, 2]}"#;
    let points = read_with("v.jsonl", line, |options| options.no_ids = true).unwrap();
    assert_eq!(
        points,
        json!([{"id": 0, "vector": [1.0, 2.0], "payload": {"id": "a.pdf"}}])
    );

    let file = tempfile::NamedTempFile::with_suffix(".jsonl").unwrap();
    fs::write(&file, line.replace('}', r#", "payload": 3}"#)).unwrap();
    assert_eq!(Vectors::open(&file).unwrap().row(0), [1.0, 2.0]);
}

#[test]
fn no_key_has_a_special_meaning_and_no_depth_overflows_the_stack() {
    let line = |value: &str| format!(r#"{{"vector": [1], "a": {value}}}"#);
    let special = r#"{"$serde_json::private::RawValue": "{}"}"#;
    let file = PointFile::from_bytes("v.jsonl", "[1]", Some(special)).unwrap();
    assert_eq!(file.points().next().unwrap().unwrap().payload.len(), 1);
    let deep = "[".repeat(10_000) + &"]".repeat(10_000);
    assert_refused(read("v.jsonl", line(&deep)), &["line 1", "too deeply"]);
}

#[test]
fn a_file_of_payloads_needs_a_line_for_each_row() {
    let with_payloads = |lines: &str| {
        let file = tempfile::NamedTempFile::with_suffix("payloads.jsonl").unwrap();
        fs::write(&file, lines).unwrap();
        read_with("v.jsonl", CLEAN, |options| {
            options.payloads = Some(file.path().into())
        })
    };
    let points = with_payloads("\u{feff}{\"id\": 1}\r\n\r\nnull").unwrap();
    assert_eq!(points[0]["payload"], json!({"id": 1, "word": "é"}));
    assert_eq!(points[1], clean()[1]);
    for (lines, fault) in [
        ("{}", "the file ends after 1 payloads"),
        ("{}\n{}\n{}", "line 3: this payload has no vector"),
        ("{}\n[1]", "line 2: this is not an object"),
        ("{\"word\": 1}\n{}", "line 1: the payload gets \"word\""),
    ] {
        assert_refused(with_payloads(lines), &[&format!("payloads.jsonl: {fault}")]);
    }
}

proptest! {
    #[test]
    fn a_written_point_reads_back_bit_for_bit(bits in any::<(u32, u64)>()) {
        // A parser that goes through f64 changes the second.
        let (vector, double) = ([bits.0, 0x15ae_43fd].map(f32::from_bits), f64::from_bits(bits.1));
        prop_assume!(vector[0].is_finite() && double.is_finite());
        let mut point = Point::new(PointId::Integer(bits.1), vector.into());
        point.payload.insert("numbers".into(), json!([double, bits.1, bits.1 as i64]));
        let line = serde_json::to_string(&point).unwrap();
        let found = PointFile::from_bytes("v.jsonl", line.clone(), None)?.points().next().unwrap()?;
        prop_assert_eq!(serde_json::to_string(&found).unwrap(), line);
    }
}

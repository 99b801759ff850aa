//! Files that could be misread: each gives the points of a clean file, or names its doubt.

mod support;

use std::fs;
use std::sync::Arc;

use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::{Value, json};
use sottovec_client::{FileOptions, PointFile};

use self::support::{assert_refused, read, read_with, utf16};

fn first(table: &str) -> Value {
    read("t.csv", table).unwrap()[0].take()
}

fn notes(table: &str) -> String {
    let file = PointFile::from_bytes("t.csv", table.to_owned(), None);
    file.unwrap().notes().join("\n")
}

#[test]
fn a_thousands_mark_is_not_taken_for_a_decimal_mark() {
    for (table, number) in [
        ("1\t[0.5, 0.25]\t1,234", json!(1234)),
        ("1;\"[0,5; 0,25]\";1.234", json!(1234)),
        ("1;[0.5, 0.25];12,5", json!(12.5)),
        ("1,[1, 2],1.234", json!(1.234)),
    ] {
        assert_eq!(first(table)["payload"]["column_3"], number, "{table}");
    }
    let table = "a,b\n\"1,234\",\"2,000\"";
    assert_refused(read("t.csv", table), &["line 2", "--decimal"]);
    for (comma, vector) in [(false, [1234.0, 2000.0]), (true, [1.234, 2.0])] {
        let points = read_with("t.csv", table, |o| o.decimal_comma = Some(comma));
        assert_eq!(points.unwrap()[0]["vector"], json!(vector));
    }
}

#[test]
fn a_list_may_have_decimal_commas() {
    let (table, point) = ("1;\"[0,5, 0,25]\"", json!({"id": 1, "vector": [0.5, 0.25]}));
    assert_refused(read("t.csv", table), &["line 1", "--decimal"]);
    let points = read_with("t.csv", table, |o| o.decimal_comma = Some(true));
    assert_eq!(points.unwrap()[0], point);
    assert_eq!(first("1;\"0,5 0,25\""), point);
    assert_eq!(
        read("v.jsonl", "[1,2, 3]").unwrap()[0]["vector"],
        json!([1.0, 2.0, 3.0])
    );
}

#[test]
fn flags_for_other_columns_leave_the_ids_alone() {
    let table = "10,0.5,0.25,a\n11,1.5,0.75,b\n12,2.5,0.5,c";
    let ignored = read_with("t.csv", table, |o| o.ignore_columns = vec!["4".into()]);
    assert_eq!(
        ignored.unwrap()[0],
        json!({"id": 10, "vector": [0.5, 0.25]})
    );
    let named = read_with("t.csv", table, |o| o.vector_column = Some("2..3".into()));
    assert_eq!(named.unwrap()[0], first(table));
}

#[test]
fn a_bad_first_row_is_neither_header_nor_title() {
    for (table, parts) in [
        ("nan,nan,nan\n0.5,0.25,1.5", &["line 1", "\"nan\""][..]),
        ("cat,\"[nan, nan]\"\ndog,[0.5, 1]", &["line 1", "\"nan\""]),
        ("cat,,,\ndog,0.5,0.25,1.5", &["line 1", "--skip-lines 1"]),
        ("word,x0,x1\ncat,,\ndog,0.5,1.5", &["line 2", "\"x0\""]),
        ("a,b\nc,d\n0.5,1.5", &["line 1", "--skip-lines 1"]),
        ("1,2,3\n0.5,0.25,1.5", &["line 1", "--header"]),
        ("word,1,2,3\ncat,0.5,0.25,1.5", &["line 1", "--header"]),
    ] {
        assert_refused(read("t.csv", table), parts);
    }
}

#[test]
fn a_title_is_skipped_with_a_note() {
    for (title, table) in [
        ("My vectors, v2", "0.5,0.25,1.5"),
        ("Embeddings, final", "0.5,0.25,1.5"),
        ("My embeddings", "vec\n\"[0.5, 0.25]\""),
        ("Embeddings, final", "text,vec\ncat,\"[0.5, 0.25]\""),
        ("Embeddings", "x0,x1,x2\n0.5,0.25,1.5"),
        ("2024", "x0,x1,x2\n0.5,0.25,1.5"),
    ] {
        let titled = format!("{title}\n{table}");
        assert_eq!(
            read("t.csv", &titled),
            Ok(json!([first(table)])),
            "{titled}"
        );
        assert!(notes(&titled).contains("line 1 is skipped"), "{titled}");
    }
}

#[test]
fn stray_quotes_swallow_no_rows() {
    let table = "1\t\"We will go.\t[0.5, 0.25]\n2\tYes.\t[0.1, 0.2]\n3\tCome now.\"\t[0.3, 0.4]";
    assert_refused(read("t.tsv", table), &["line 1", "line 3", "quote"]);
    assert_eq!(first("1,[0.5],\"a\n2,b\"")["payload"]["column_3"], "a\n2,b");
}

#[test]
fn whole_numbers_do_not_slip_into_a_vector() {
    for (table, flag) in [
        (
            "doc_id,x,y,z,year\n101,0.5,0.25,0.1,2020",
            "--vector-column x..z",
        ),
        ("1,0.5,0.25\n1,0.1,0.2\n2,0.3,0.4", "column_2..column_3"),
        ("0.5,0.25,1\n0.1,0.2,0", "column_1..column_2"),
    ] {
        assert_refused(read("t.csv", table), &["whole numbers", flag]);
    }
    let image = "0,0.5,0\n0,0.25,0\n0,1,0";
    assert_eq!(first(image)["vector"], json!([0.0, 0.5, 0.0]));
    assert!(notes(image).contains("columns column_1..column_3"));
    let siblings = first("embedding,embedding.1,embedding.2\n0.5,0.25,1.5");
    assert_eq!(siblings["vector"], json!([0.5, 0.25, 1.5]));
}

#[test]
fn integers_do_not_slip_into_a_parquet_vector() {
    let schema = "message m { required int64 doc_id; required float x; required float y; }";
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let file = writer.into_inner().unwrap();
    assert_refused(
        read("t.parquet", file),
        &["\"doc_id\"", "--vector-column x..y"],
    );
}

#[test]
fn a_flag_is_applied_or_refused() {
    let payloads = tempfile::NamedTempFile::with_suffix("p.jsonl").unwrap();
    fs::write(&payloads, "\n{\"a\": \"é\", \"b\": 1}").unwrap();
    let with = |name, contents: &[u8], set: fn(&mut FileOptions)| {
        let points = read_with(name, contents, |options| {
            options.payloads = Some(payloads.path().into());
            set(options);
        });
        points.map(|mut points| points[0]["payload"].take())
    };
    let matrix = |set| with("v.u8bin", &[1, 0, 0, 0, 1, 0, 0, 0, 7], set);
    assert_eq!(
        matrix(|o| o.ignore_columns = vec!["b".into()]),
        Ok(json!({"a": "é"}))
    );
    assert_refused(matrix(|o| o.ignore_columns = vec!["c".into()]), &["\"c\""]);
    assert_refused(matrix(|o| o.id_column = Some("b".into())), &["--id-column"]);
    assert_refused(
        matrix(|o| o.payload_bytes_max = Some(9)),
        &["p.jsonl: line 2"],
    );
    let latin = with("t.csv", b"[1]", |o| o.encoding = Some("latin1".into()));
    assert_eq!(latin.unwrap()["a"], "é");

    let lines = "Title\n{\"vector\": [1], \"payload\": {\"a\": 1, \"b\": 2}}";
    let points = read_with("v.jsonl", lines, |options| {
        (options.skip_lines, options.ignore_columns) = (Some(1), vec!["b".into()]);
    });
    assert_eq!(points.unwrap()[0]["payload"], json!({"a": 1}));
    let points = read_with("t.csv", ",vector\n-5,[1]", |o| o.no_ids = true);
    assert_eq!(points.unwrap()[0]["payload"], json!({"index": -5}));
}

#[test]
fn what_a_daemon_would_refuse_is_refused_with_its_line() {
    let nested = |depth| {
        let value = "[".repeat(depth) + &"]".repeat(depth);
        read("v.jsonl", format!(r#"{{"vector": [1], "a": {value}}}"#))
    };
    assert!(nested(63).is_ok());
    assert_refused(nested(64), &["line 1", "64 deep"]);
    let line = r#"{"vector": {"": [1], "s": {"indices": [4, 4], "values": [1, 2]}}}"#;
    assert_refused(read("v.jsonl", line), &["line 1", "index 4 twice"]);
}

#[test]
fn half_a_utf16_character_is_refused() {
    let mut file = utf16("\u{feff}vector,w\r\n[1],", u16::to_le_bytes);
    file.extend([0x00, 0xd8, b'a', 0]);
    assert_refused(read("t.csv", file), &["line 2", "UTF-16"]);
}

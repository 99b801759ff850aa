//! Reading Parquet files. `parquet/make.py` wrote them, with pyarrow and pandas.

#[expect(dead_code, reason = "Parquet has no UTF-16")]
mod support;

use std::fs;

use serde_json::json;
use sottovec_client::PointFile;

use self::support::{assert_refused, read, read_with};

const SAME_POINTS: [&str; 5] = [
    "snappy-list-f32",
    "zstd-fixed-f16",
    "gzip-large-f64",
    "plain-delta",
    "pandas",
];

fn file(name: &str) -> Vec<u8> {
    let folder = env!("CARGO_MANIFEST_DIR");
    fs::read(format!("{folder}/tests/parquet/{name}.parquet")).unwrap()
}

#[test]
fn every_writer_gives_the_same_points() {
    let points = json!([
        {"id": 7, "vector": [0.5, -2.25], "payload": {"word": "é"}},
        {"id": 9, "vector": [0.125, 4.5], "payload": {"word": "owl"}},
        {"id": 2, "vector": [3.0, 0.0]},
    ]);
    for name in SAME_POINTS {
        assert_eq!(read("t.PARQUET", file(name)), Ok(points.clone()), "{name}");
    }
}

#[test]
fn columns_of_every_type_become_the_payload() {
    let refusal = ["row 1 (from 0)", "--ignore-column \"image\""];
    assert_refused(read("t.parquet", file("payloads")), &refusal);
    let points = read_with("t.parquet", file("payloads"), |options| {
        options.ignore_columns.push("image".into());
    });
    let first = json!({
        "k": 1, "unsigned": u64::MAX, "small": u32::MAX, "single": 0.1, "money": -12.5,
        "day": "2024-01-31", "local": "2024-01-31T12:00:00.500", "utc": "2024-01-31T12:00:00.500Z",
        "grid": [[1, null], [], null, [2]],
        "parts": [{"a": "x", "b": [1, 2]}, null, {"a": null, "b": []}],
        "maps": {"m": {"5": [true]}, "n": null},
    });
    let uuid = |last| format!("00000000-0000-0000-0000-00000000000{last}");
    let expected = json!([
        {"id": uuid(1), "vector": [1.0, -2.0], "payload": first},
        {"id": uuid(2), "vector": [3.0, 4.0], "payload": {"grid": [], "maps": {}}},
    ]);
    assert_eq!(points, Ok(expected));
}

#[test]
fn each_fault_is_named() {
    for (name, parts) in [
        ("brotli", &["BROTLI", "snappy"][..]),
        ("null-component", &["row 1 (from 0)", "component 1", "null"]),
        ("long-row", &["impossible size"]),
    ] {
        assert_refused(read("t.parquet", file(name)), parts);
    }
    assert_refused(read("t.parquet", &file("pandas")[..900]), &["cut off"]);
}

#[test]
fn a_schema_of_any_depth_is_refused_without_overflowing_the_stack() {
    const DEPTH: usize = 1 << 12;
    // In Thrift's compact form: a required group "a" of one child, and a required int32 "a".
    let (group, leaf) = (
        b"\x35\x00\x18\x01a\x15\x02\x00",
        b"\x15\x02\x25\x00\x18\x01a\x00",
    );
    let version_and_schema_of_4097 = b"\x15\x02\x19\xfc\x81\x20";
    let no_rows = b"\x16\x00\x19\x0c\x00";
    let footer = [
        &version_and_schema_of_4097[..],
        &group.repeat(DEPTH),
        leaf,
        no_rows,
    ]
    .concat();
    let length = (footer.len() as u32).to_le_bytes();
    let file = [b"PAR1", &footer[..], &length, b"PAR1"].concat();
    assert_refused(read("t.parquet", file), &["nest too deeply"]);
}

#[test]
fn a_damaged_byte_anywhere_gives_an_error_or_points() {
    for name in &SAME_POINTS[..4] {
        let whole = file(name);
        for (place, flip) in (0..whole.len()).flat_map(|place| [(place, 0x02), (place, 0xfc)]) {
            let mut damaged = whole.clone();
            damaged[place] ^= flip;
            if let Ok(file) = PointFile::from_bytes("t.parquet", damaged, None) {
                assert_eq!(file.points().filter(Result::is_ok).count(), file.rows());
            }
        }
    }
}

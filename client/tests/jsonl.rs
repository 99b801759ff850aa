//! Reading `.jsonl` files.

use proptest::prelude::*;
use sottovec_client::api::{Point, PointId};
use sottovec_client::{FileError, Vectors};

fn read(contents: impl Into<Vec<u8>>) -> Result<Vectors, FileError> {
    Vectors::from_bytes("v.jsonl", contents.into())
}

#[test]
fn a_byte_order_mark_crlf_and_blank_lines_are_tolerated() {
    let text = "\u{feff}{\"vector\": [1, -2e0 ]}\r\n\r\n \n{\"vector\":[3,4.5],\"payload\":{ }}";
    let vectors = read(text).unwrap();
    assert_eq!((vectors.rows(), vectors.dimension()), (2, 2));
    assert_eq!([vectors.row(0), vectors.row(1)], [[1.0, -2.0], [3.0, 4.5]]);
}

#[test]
fn a_bad_line_is_refused_with_its_number_and_its_fault() {
    for (line, fault) in [
        (r#"{"id": 2, "vector": [1, 2]"#, "EOF"),
        (r#"[2, [1, 2], null]"#, "not a JSON object"),
        (r#"{"id": 2}"#, "`vector`"),
        (r#"{"id": 2, "vector": 1}"#, "not a list"),
        (r#"{"id": 2, "vector": []}"#, "1 to 65536"),
        (r#"{"id": 2, "vector": [1]}"#, "the first has 2"),
        (r#"{"id": 2, "vector": [1, 1e39]}"#, "component 1"),
        (r#"{"id": 2, "vector": [null, 1]}"#, "component 0"),
        (r#"{"id": 2, "vector": [[1, 2]]}"#, "component 0"),
        (r#"{"id": "a.pdf", "vector": [1, 2]}"#, "point id"),
        (r#"{"vector": [1, 2]}"#, "some do not"),
        (
            r#"{"id": 2, "vector": [1, 2], "payload": {"a": 1}}"#,
            "`payload`",
        ),
        (r#"{"id": 2, "vector": [1, 2], "text": ""}"#, "`text`"),
    ] {
        let file = format!("{{\"id\": 1, \"vector\": [1, 2]}}\n\n{line}\n");
        let message = read(file).unwrap_err().to_string();
        assert!(message.starts_with("v.jsonl: line 3: "), "{message}");
        assert!(message.contains(fault), "{message}");
    }
    assert!(read("\n").unwrap_err().to_string().contains("no points"));
}

proptest! {
    #[test]
    fn a_written_point_reads_back_bit_for_bit(bits in any::<u32>()) {
        // A parser that goes through f64 changes the second.
        let vector = [bits, 0x15ae_43fd].map(f32::from_bits);
        prop_assume!(vector[0].is_finite());
        let line = serde_json::to_vec(&Point::new(PointId::Integer(0), vector.into())).unwrap();
        let found = read(line).unwrap().row(0);
        prop_assert_eq!([found[0], found[1]].map(f32::to_bits), vector.map(f32::to_bits));
    }
}

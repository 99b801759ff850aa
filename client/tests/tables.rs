//! Reading `.csv` and `.tsv` files as people and programs save them.

mod support;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use sottovec_client::{FileOptions, PointFile};

use self::support::{assert_refused, read, read_with, utf16};

const CLEAN: &str = "id,word,price,x0,x1
7,\"é: \"\"a\"\"\",1234.5,0.5,-2.25
9,owl,20.25,0.125,4.5
";
const PLAIN: &str = "0.5,-2.25,1.5\n0.125,4.5,3\n";

fn clean() -> Value {
    json!([
        {"id": 7, "vector": [0.5, -2.25], "payload": {"word": "é: \"a\"", "price": 1234.5}},
        {"id": 9, "vector": [0.125, 4.5], "payload": {"word": "owl", "price": 20.25}},
    ])
}

fn plain() -> Value {
    json!([{"id": 0, "vector": [0.5, -2.25, 1.5]}, {"id": 1, "vector": [0.125, 4.5, 3.0]}])
}

/// The same table, saved in many ways.
fn resaved(table: &str) -> Vec<Vec<u8>> {
    let german = table.replace(',', ";").replace('.', ",");
    let texts = [
        table.to_owned(),
        table.trim().to_owned(),
        table.replace('\n', "\r\n"),
        table.replace('\n', "\r"),
        table.replace('\n', "\n\n  \n,,,\n"),
        table.replace('\n', ",\n"),
        table.replace(',', " , "),
        table.replace(',', ";"),
        table.replace(',', "\t"),
        table.replace(',', "|"),
        table.replace('-', "\u{2212}"),
        german.replace(';', "\t"),
        german.replace("1234", "1.234"),
        german.replace("1234", "1\u{a0}234"),
        format!("sep=;\n{german}"),
        format!("Embeddings of 2024;;\n;;\n{german}"),
        format!("My embeddings\n\n{table}"),
        format!("# made by a, b and c\n{table}"),
        format!("```csv\n{table}```\n"),
        german,
    ];
    let encodings = texts.into_iter().flat_map(|text| {
        let marked = format!("\u{feff}{text}");
        let wide = [u16::to_le_bytes, u16::to_be_bytes].map(|order| utf16(&marked, order));
        [text.into_bytes(), marked.into_bytes()]
            .into_iter()
            .chain(wide)
    });
    encodings.collect()
}

#[test]
fn however_a_table_is_saved_it_gives_the_same_points() {
    let with_header = |header| format!("{header}\n{PLAIN}");
    for (table, points) in [
        (CLEAN.to_owned(), clean()),
        (PLAIN.to_owned(), plain()),
        (with_header("a,b,c"), plain()),
        (with_header("0,1,2"), plain()),
        (with_header("# x,y,z"), plain()),
    ] {
        for (file, name) in resaved(&table)
            .iter()
            .zip(["t.csv", "t.CSV", "t.tsv"].iter().cycle())
        {
            let text = String::from_utf8_lossy(file);
            assert_eq!(read(name, file), Ok(points.clone()), "{text}");
        }
    }
}

#[test]
fn what_stands_around_the_header_changes_nothing() {
    for table in [
        format!("Exported by,Ann\nRows,2\n\n{CLEAN}"),
        format!("Item,,,Embedding of it,\n{CLEAN}"),
        CLEAN.replace("id,", "ID ,").replace("x1", "X1"),
        CLEAN.replace("1234.5", "\"1,234.5\""),
        CLEAN.replace("7,", "7.0,"),
        // Pandas' index, beside the ids and in their place.
        format!(",{}", CLEAN.replace("\n7", "\n0,7").replace("\n9", "\n1,9")),
        CLEAN.replace("id", ""),
        CLEAN.replace("id", "Unnamed: 0"),
    ] {
        assert_eq!(read("t.csv", &table), Ok(clean()), "{table}");
    }
    let pandas = ",0,1,2\n0,0.5,-2.25,1.5\n1,0.125,4.5,3\n";
    assert_eq!(read("t.csv", pandas), Ok(plain()));
    let sorted_as_text = "d1,d10,d2\n0.5,1.5,-2.25\n0.125,3,4.5\n";
    assert_eq!(read("t.csv", sorted_as_text), Ok(plain()));
}

#[test]
fn a_vector_may_be_one_cell() {
    for list in [
        "\"[0.5, -2.25, 1.5]\"",
        "[0.5,-2.25,1.5]",
        "\"0.5,-2.25,1.5\"",
        "0.5 -2.25 1.5",
        "\"[ 5.0e-01 -2.25\r\n  1.5 ]\"",
        "\"[[0.5, -2.25, 1.5]]\"",
        "\"{0.5,-2.25,1.5}\"",
        "\"(0.5, -2.25, 1.5)\"",
        "\"[0,5; -2,25; 1,5]\"",
        "\"array([0.5, -2.25, 1.5], dtype=float32)\"",
        "\"[np.float32(0.5), np.float32(-2.25), np.float32(1.5)]\"",
    ] {
        let second = "\"[0.125, 4.5, 3]\"";
        for table in [
            format!("id,embedding\n0,{list}\n1,{second}"),
            format!("id;features\n0;{list}\n1;{second}"),
            format!("0,{list}\n1,{second}"),
            format!("vector\n{list}\n{second}"),
            format!("{list}\n{second}"),
        ] {
            assert_eq!(read("t.csv", &table), Ok(plain()), "{table}");
        }
    }
    assert_eq!(read("t.csv", PLAIN.replace(',', " ")), Ok(plain()));
}

#[test]
fn a_table_with_no_header_may_have_ids_and_words() {
    let points = read("t.csv", "5,0.5,1.5\n6,2.5,1\n7,0,0.5\n").unwrap();
    assert_eq!(points[2], json!({"id": 7, "vector": [0.0, 0.5]}));
    let points = read("t.csv", "1,0.5").unwrap();
    assert_eq!(points[0]["vector"], json!([1.0, 0.5]));
    let points = read("t.csv", "5,3,1\n6,2,1\n7,0,0\n").unwrap();
    assert_eq!(points[2], json!({"id": 2, "vector": [7.0, 0.0, 0.0]}));
    let points = read("t.tsv", "id\t0.5\t1\n\"a\" b\t2.5\t1\n").unwrap();
    assert_eq!(points[0]["payload"], json!({"column_1": "id"}));
    assert_eq!(
        points[1],
        json!({"id": 1, "vector": [2.5, 1.0], "payload": {"column_1": "\"a\" b"}})
    );
}

#[test]
fn a_payload_column_has_one_type() {
    let table = "vector,title,zip,big,huge,size,new,tags,text,payload
[1],1984,01234,18446744073709551615,18446744073709551616,n/a,TRUE,\"[\"\"a\"\"]\",\" a\nb \",{\"k\":1}
[2],NA,99999,-9223372036854775808,1,0.1,false,[],,
[3],Emma,,,,,,,,";
    let points = read("t.csv", table).unwrap();
    let first = json!({
        "title": "1984", "zip": "01234", "big": u64::MAX, "huge": "18446744073709551616",
        "new": true, "tags": ["a"], "text": " a\nb ", "k": 1,
    });
    let second = json!({
        "title": "NA", "zip": "99999", "big": i64::MIN, "huge": "1",
        "size": 0.1, "new": false, "tags": [],
    });
    assert_eq!(
        [&points[0]["payload"], &points[1]["payload"]],
        [&first, &second]
    );
}

#[test]
fn a_column_that_a_filter_would_miss_gets_a_note() {
    let notes = |cells: [&str; 2]| {
        let table = format!("vector,c\n[1],{}\n[2],{}\n", cells[0], cells[1]);
        PointFile::from_bytes("t.csv", table, None).unwrap().notes()
    };
    for cells in [
        ["#DIV/0!", "2"],
        ["$1.5", "$2"],
        ["1 kg", "2 kg"],
        ["31/01/2024", "1.2.2024"],
    ] {
        let expected = format!("{:?} on line 2", cells[0]);
        assert!(notes(cells)[0].contains(&expected), "{cells:?}");
    }
    for cells in [["1", "n/a"], ["a", "b"], ["2024-01-31", "2024-02-01 10:00"]] {
        assert_eq!(notes(cells), [""; 0]);
    }
}

#[test]
fn doubt_is_named_with_the_flag_that_settles_it() {
    type Settle = fn(&mut FileOptions);
    let cases: [(&[u8], &[&str], Settle, Value); 10] = [
        (
            b"0,1\n0.5,2",
            &["line 1", "--header"],
            |o| o.header = Some(true),
            json!([0.5, 2.0]),
        ),
        (
            b"0,1,2\n3,4,5",
            &["--header"],
            |o| o.header = Some(false),
            json!([0.0, 1.0, 2.0]),
        ),
        (
            b"7,0.5,2\n3,1,2",
            &["line 1", "--id-column 1"],
            |o| o.id_column = Some("1".into()),
            json!([0.5, 2.0]),
        ),
        (
            b"7,0.5\n3,1",
            &["--vector-column 1..2"],
            |o| o.vector_column = Some("1..2".into()),
            json!([7.0, 0.5]),
        ),
        (
            b"a1,a2,b1,b2\n1,2,3,4",
            &["a1..a2", "b1..b2"],
            |o| o.vector_column = Some("b1..b2".into()),
            json!([3.0, 4.0]),
        ),
        (
            b"a,b\n[1],[2]",
            &["--vector-column"],
            |o| o.ignore_columns = vec!["a".into()],
            json!([2.0]),
        ),
        (
            b"id,x,y\na.pdf,1,2",
            &["line 2", "--no-ids"],
            |o| o.no_ids = true,
            json!([1.0, 2.0]),
        ),
        (
            b"w,vector\ncaf\xe9,[1]",
            &["line 2", "--encoding"],
            |o| o.encoding = Some("windows-1252".into()),
            json!([1.0]),
        ),
        (
            b"[\x001\x00]\x00",
            &["line 1", "utf-16le"],
            |o| o.encoding = Some("utf-16le".into()),
            json!([1.0]),
        ),
        (
            b"g,h\na,b\n1,2",
            &["line 2", "--skip-lines"],
            |o| o.skip_lines = Some(1),
            json!([1.0, 2.0]),
        ),
    ];
    for (table, parts, settle, vector) in cases {
        assert_refused(read("t.csv", table), parts);
        assert_eq!(
            read_with("t.csv", table, settle).unwrap()[0]["vector"],
            vector
        );
    }
    let late_comma = format!("{}1,5;2", "1;2\n".repeat(200));
    assert_refused(read("t.csv", &late_comma), &["line 201", "--decimal comma"]);
    let points = read_with("t.csv", late_comma, |options| {
        options.decimal_comma = Some(true)
    });
    assert_eq!(points.unwrap()[200]["vector"], json!([1.5, 2.0]));
}

#[test]
fn a_bad_row_is_refused_and_never_skipped() {
    for (table, parts) in [
        (
            CLEAN.replace("0.5", "n/a"),
            &["line 2", "\"n/a\"", "\"x0\""][..],
        ),
        (CLEAN.replace(",4.5", ",1e39"), &["line 3", "float32"]),
        (CLEAN.replace("owl", "owl, barn"), &["line 3", "6 cells"]),
        (CLEAN.replace("owl,", ""), &["line 3", "4 cells"]),
        (CLEAN.replace("owl", "\"owl"), &["line 3", "not closed"]),
        (
            CLEAN.replace("9,", "1.23457E+11,"),
            &["line 3", "not a point id"],
        ),
        (
            CLEAN.replace("price", "word"),
            &["\"word\" names two columns"],
        ),
        (
            format!("{CLEAN}Total,,1254.75,0.625,2.25"),
            &["line 4", "\"Total\""],
        ),
        (format!("1,2\n{PLAIN}"), &["line 1", "2 cells"]),
        (
            format!("a,1\nb,{}", PLAIN.replace("\n0", "\nc,0")),
            &["line 1"],
        ),
        (PLAIN.replace("0.5", ""), &["line 1", "column_1"]),
        ("id,vector\n1,\n2,[1]\n3,[2]".into(), &["line 2"]),
        ("id,vector\n1,0.5,2".into(), &["line 2", "3 cells"]),
        ("vector\n[1. 2. ... 9.]".into(), &["line 2", ".tolist()"]),
        (
            "id,word,price\n1,owl,2".into(),
            &["no column looks like a vector"],
        ),
        ("id,x0,x1\n".into(), &["no rows"]),
    ] {
        assert_refused(read("t.csv", &table), parts);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn no_text_causes_a_panic(pieces in vec(select(&[
        ",", ",", ";", "\t", "\n", "\n", "\r", "\"", " ", "[", "]", "0", "1", "0.5", "2,5", "-", "é",
        "id", "vector", "payload", "x1", "x2", "array([", "\u{feff}", "\0", "#", "{", "}", ":",
    ][..]), 0..30)) {
        for name in ["t.csv", "t.jsonl"] {
            if let Ok(file) = PointFile::from_bytes(name, pieces.concat(), None) {
                prop_assert_eq!(file.points().filter(Result::is_ok).count(), file.rows());
            }
        }
    }
}

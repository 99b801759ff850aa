//! The file readers, against files written by a plain encoder.

use std::fs;

use half::f16;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sottovec_client::{FileError, PointFile, Truth, Vectors};

#[derive(Clone, Copy, Debug)]
enum Format {
    Fbin,
    Fvecs,
    Npy {
        version: u8,
        bytes: usize,
        big_endian: bool,
        fortran: bool,
    },
}

impl Format {
    fn name(self) -> &'static str {
        match self {
            Self::Fbin => "v.fbin",
            Self::Fvecs => "v.FVECS",
            Self::Npy { .. } => "v.Npy",
        }
    }

    fn encode(self, rows: &[Vec<f32>]) -> Vec<u8> {
        let (count, dimension) = (rows.len(), rows[0].len());
        let bits = |row: &Vec<f32>| row.iter().map(|x| x.to_bits()).collect::<Vec<_>>();
        match self {
            Self::Fbin => {
                let header = [count as u32, dimension as u32];
                words(header.into_iter().chain(rows.iter().flat_map(bits)))
            }
            Self::Fvecs => words(
                rows.iter()
                    .flat_map(|row| [vec![row.len() as u32], bits(row)].concat()),
            ),
            Self::Npy {
                version,
                bytes,
                big_endian,
                fortran,
            } => {
                let literal = format!(
                    "{{'descr': '{}f{bytes}', 'fortran_order': {}, 'shape': ({count}, {dimension}), }} \n",
                    if big_endian { '>' } else { '<' },
                    if fortran { "True" } else { "False" },
                );
                let mut file = npy(version, &literal);
                for cell in 0..count * dimension {
                    let value = match fortran {
                        true => rows[cell % count][cell / count],
                        false => rows[cell / dimension][cell % dimension],
                    };
                    let mut encoded = match bytes {
                        2 => f16::from_f32(value).to_le_bytes().to_vec(),
                        4 => value.to_le_bytes().to_vec(),
                        _ => f64::from(value).to_le_bytes().to_vec(),
                    };
                    if big_endian {
                        encoded.reverse();
                    }
                    file.extend(encoded);
                }
                file
            }
        }
    }
}

fn words(words: impl IntoIterator<Item = u32>) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

fn npy(version: u8, literal: &str) -> Vec<u8> {
    let length = (literal.len() as u32).to_le_bytes();
    let length = &length[..if version == 1 { 2 } else { 4 }];
    [b"\x93NUMPY", &[version, 0][..], length, literal.as_bytes()].concat()
}

fn read(name: &str, file: Vec<u8>) -> Result<Vec<Vec<f32>>, FileError> {
    let points = PointFile::from_bytes(name, file, None)?.points();
    points.map(|point| Ok(point?.vector().to_vec())).collect()
}

fn formats() -> impl Strategy<Value = Format> {
    let npy = (1..=3u8, 1..=3, any::<bool>(), any::<bool>());
    let npy = npy.prop_map(|(version, power, big_endian, fortran)| Format::Npy {
        version,
        bytes: 1usize << power,
        big_endian,
        fortran,
    });
    prop_oneof![1 => Just(Format::Fbin), 1 => Just(Format::Fvecs), 4 => npy]
}

/// Matrices of values that float16 holds exactly.
fn matrices() -> impl Strategy<Value = Vec<Vec<f32>>> {
    let value = || (-2048..2048i16).prop_map(|sixteenths| f32::from(sixteenths) / 16.0);
    (1..9usize).prop_flat_map(move |dimension| vec(vec(value(), dimension), 1..9))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_format_gives_the_same_vectors(format in formats(), rows in matrices()) {
        prop_assert_eq!(read(format.name(), format.encode(&rows))?, rows);
    }

    #[test]
    fn a_cut_off_file_is_refused(format in formats(), rows in matrices(), cut in any::<usize>()) {
        let mut file = format.encode(&rows);
        let row_bytes = 4 + 4 * rows[0].len();
        file.truncate(1 + cut % (file.len() - 1));
        // Nothing in a .fvecs file tells that whole rows are missing.
        prop_assume!(!matches!(format, Format::Fvecs) || file.len() % row_bytes != 0);
        let message = read(format.name(), file).unwrap_err().to_string();
        prop_assert!(message.contains("cut off"), "{message}");
    }

    #[test]
    fn trailing_bytes_are_refused(format in formats(), rows in matrices(), extra in 1..4usize) {
        let file = [format.encode(&rows), vec![0; extra]].concat();
        let message = read(format.name(), file).unwrap_err().to_string();
        let named = message.contains(&format!("{extra} bytes more")) || message.contains("stray");
        prop_assert!(named, "{message}");
    }

    #[test]
    fn a_value_that_is_not_finite_is_located(
        format in formats(),
        mut rows in matrices(),
        place in any::<(usize, usize)>(),
        (value, name) in prop_oneof![Just((f32::NAN, "NaN")), Just((f32::NEG_INFINITY, "infinite"))],
    ) {
        let (row, column) = (place.0 % rows.len(), place.1 % rows[0].len());
        rows[row][column] = value;
        let message = read(format.name(), format.encode(&rows)).unwrap_err().to_string();
        let expected = format!("row {row}, column {column} (both from 0) is {name}");
        prop_assert!(message.contains(&expected), "{message}");
    }

    #[test]
    fn a_damaged_file_gives_an_error_or_finite_vectors(
        format in formats(),
        rows in matrices(),
        damage in vec((0..90usize, any::<u8>()), 1..4),
    ) {
        let mut file = format.encode(&rows);
        for (place, byte) in damage {
            let place = place % file.len();
            file[place] = byte;
        }
        if let Ok(rows) = read(format.name(), file) {
            prop_assert!(rows.concat().iter().all(|value| value.is_finite()));
        }
    }
}

#[test]
fn each_fault_of_a_file_is_named() {
    let array = |descr: &str, shape: &str| {
        let literal = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}");
        npy(1, &literal)
    };
    let too_large = [array("'<f8'", "(1, 1)"), 1e39f64.to_le_bytes().to_vec()].concat();
    let long_literal = b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec();
    let most_rows = format!("({}, 65536)", u64::MAX);
    let cases = [
        ("v.fbin", vec![], "is empty"),
        ("v.fbin", words([0, 4]), "no rows"),
        ("v.fbin", words([1, 0]), "rows of 0 values"),
        ("v.fbin", words([u32::MAX, u32::MAX]), "may have 1 to 65536"),
        ("v.fbin", words([u32::MAX, 65_536]), "cut off"),
        ("v.fvecs", words([u32::MAX, 0]), "may have 1 to 65536"),
        ("v.fvecs", words([2, 0, 0, 1, 0]), "row 1 has 1 values"),
        ("v.txt", words([1, 1, 0]), ".npy, .parquet, .jsonl"),
        ("v.npy", words([1, 1, 0]), "numpy.save"),
        ("v.npy", npy(4, "{}"), "version 4"),
        ("v.npy", npy(1, "{}"), "plain array"),
        ("v.npy", long_literal, "plain array"),
        ("v.npy", array("[('a', '<f4')]", "(1,)"), "plain array"),
        ("v.npy", array("'<f4'", "(-1, 2)"), "plain array"),
        ("v.npy", array("'<i8'", "(1, 1)"), "astype"),
        ("v.npy", array("'<f4'", "(1, 2, 3)"), "3 axes"),
        ("v.npy", array("'<f4'", "()"), "0 axes"),
        ("v.npy", array("'<f4'", "(0,)"), "no rows"),
        ("v.npy", array("'<f8'", &most_rows), "cut off"),
        ("v.npy", too_large, "too large for float32"),
    ];
    for (name, file, expected) in cases {
        let message = read(name, file).unwrap_err().to_string();
        assert!(message.starts_with(name), "{message}");
        assert!(message.contains(expected), "{message} lacks {expected}");
    }
}

#[test]
fn npy_headers_of_other_writers_are_read() {
    for literal in [
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }",
        "{'descr': '<f4', 'fortran_order': False, 'shape': (1L, 2L), }",
        r#"{"shape":(1,2),"fortran_order":False,"descr":"<f4"}"#,
    ] {
        let file = [npy(1, literal), words([1.5f32, -2.0].map(f32::to_bits))].concat();
        assert_eq!(read("v.npy", file).unwrap(), [[1.5, -2.0]], "{literal}");
    }
}

#[test]
fn bytes_are_widened_by_their_sign() {
    let cells = vec![1, 255, 128, 0];
    let array = |descr| format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': (2, 2)}}");
    let (unsigned, signed) = ([[1.0, 255.0], [128.0, 0.0]], [[1.0, -1.0], [-128.0, 0.0]]);
    for (name, header, expected) in [
        ("v.u8bin", words([2, 2]), unsigned),
        ("v.I8BIN", words([2, 2]), signed),
        ("v.npy", npy(1, &array("|u1")), unsigned),
        ("v.npy", npy(1, &array("|i1")), signed),
    ] {
        let file = [header, cells.clone()].concat();
        assert_eq!(read(name, file).unwrap(), expected, "{name}");
    }
    let file = vec![2, 0, 0, 0, 1, 255, 2, 0, 0, 0, 128, 0];
    assert_eq!(read("v.bvecs", file.clone()).unwrap(), unsigned);
    let message = read("v.bvecs", file[..11].to_vec())
        .unwrap_err()
        .to_string();
    assert!(message.contains("cut off in row 1"), "{message}");
}

#[test]
fn a_path_must_name_a_file_with_contents() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::create_dir(path("folder.npy")).unwrap();
    fs::write(path("empty.npy"), []).unwrap();
    fs::write(path("good.fbin"), Format::Fbin.encode(&[vec![3.0]])).unwrap();

    let refusal = |name| Vectors::open(path(name)).unwrap_err().to_string();
    assert!(refusal("folder.npy").contains("is a directory"));
    assert!(refusal("empty.npy").contains("is empty"));
    assert!(refusal("missing.npy").contains("missing.npy: No such file"));
    assert_eq!(Vectors::open(path("good.fbin")).unwrap().row(0), [3.0]);
}

#[test]
fn truth_files_give_the_same_neighbours() {
    let folder = tempfile::tempdir().unwrap();
    let open = |name, contents: &[u32]| {
        let path = folder.path().join(name);
        fs::write(&path, words(contents.iter().copied())).unwrap();
        Truth::open(path)
    };
    for truth in [
        open("t.ibin", &[2, 2, 5, 6, 7, 8]),
        open("distances.IBIN", &[2, 2, 5, 6, 7, 8, 0, 0, 0, 0]),
        open("t.ivecs", &[2, 5, 6, 2, 7, 8]),
    ] {
        let truth = truth.unwrap();
        assert_eq!((truth.rows(), truth.depth()), (2, 2));
        assert_eq!([truth.row(0), truth.row(1)], [[5, 6], [7, 8]]);
    }
    let refusal = |name, contents| open(name, contents).unwrap_err().to_string();
    assert!(refusal("short.ibin", &[2, 2, 5, 6, 7]).contains("cut off"));
    assert!(refusal("long.ibin", &[2, 2, 5, 6, 7, 8, 0]).contains("4 bytes more"));
    assert!(refusal("t.fbin", &[1, 1, 0]).contains(".ibin or .ivecs"));
}

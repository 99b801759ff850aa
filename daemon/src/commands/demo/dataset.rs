//! What the demo imports and asks: the built-in sample, or a user's file.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use sottovec_client::PointFile;

pub(super) const SAMPLE_LICENCE: &str = include_str!("../../../sample/LICENSE");
const SAMPLE_BASE: &[u8] = include_bytes!("../../../sample/base.npy");
const SAMPLE_PAYLOADS: &[u8] = include_bytes!("../../../sample/payloads.jsonl");
const SAMPLE_QUERIES: &[u8] = include_bytes!("../../../sample/queries.npy");
const SAMPLE_PHRASES: &str = include_str!("../../../sample/queries.jsonl");

/// How many of a file's rows serve as queries.
const FILE_QUERIES_MAX: usize = 20;

pub(super) struct Dataset {
    /// Where the vectors are from.
    pub(super) source: String,
    pub(super) base: PointFile,
    /// At least one.
    pub(super) queries: Vec<LabelledQuery>,
}

pub(super) struct LabelledQuery {
    pub(super) label: String,
    pub(super) vector: Vec<f32>,
}

impl Dataset {
    pub(super) fn sample() -> Result<Self> {
        #[derive(Deserialize)]
        struct Phrase {
            text: String,
        }

        let vectors = PointFile::from_bytes("queries.npy", SAMPLE_QUERIES, None)?;
        let phrases = SAMPLE_PHRASES.lines().map(serde_json::from_str::<Phrase>);
        let queries = phrases.zip(vectors.points()).map(|(phrase, point)| {
            Ok(LabelledQuery {
                label: format!("\"{}\"", phrase?.text),
                vector: point?.vector().to_vec(),
            })
        });
        Ok(Self {
            source: "glosses from WordNet 3.0, © 2006 Princeton University".to_owned(),
            base: PointFile::from_bytes("base.npy", SAMPLE_BASE, Some(SAMPLE_PAYLOADS))?,
            queries: queries.collect::<Result<_>>()?,
        })
    }

    /// Takes evenly spaced rows as the queries.
    pub(super) fn of_file(path: &Path, base: PointFile) -> Result<Self> {
        let spacing = (base.rows() / FILE_QUERIES_MAX).max(1);
        let rows = base.points().enumerate().step_by(spacing);
        let queries = rows.take(FILE_QUERIES_MAX).map(|(row, point)| {
            Ok(LabelledQuery {
                label: format!("row {row}"),
                vector: point?.vector().to_vec(),
            })
        });
        Ok(Self {
            source: format!("{path:?}, whose own rows are the queries"),
            queries: queries.collect::<Result<_>>()?,
            base,
        })
    }
}

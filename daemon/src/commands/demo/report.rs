//! The demo's output, section by section.

use std::io::{Result, Write};
use std::path::Path;
use std::time::Duration;

use bytesize::ByteSize;
use sottovec_disk::IoPath;

use super::LIMIT;
use super::dataset::Dataset;
use super::trace::{Trace, Traffic};
use crate::commands::count;
use crate::commands::workload::Outcome;
use crate::terminal::printable;

const QUERIES_SHOWN: usize = 3;
const HITS_SHOWN: usize = 3;
const OFFSETS_SHOWN: usize = 3;

const WORD_CHARS: usize = 18;
const GLOSS_CHARS: usize = 60;
const COLUMN_CHARS: usize = 24;

pub(super) fn setting(out: &mut dyn Write, url: &str, folder: &Path, io: IoPath) -> Result<()> {
    writeln!(out, "Daemon    {url}, in this process")?;
    writeln!(out, "Volume    a nameless file in {folder:?}, through {io}")?;
    writeln!(
        out,
        "TEE       none: the disk is hidden from the host, but this process's memory is not"
    )
}

pub(super) fn import(out: &mut dyn Write, dataset: &Dataset, took: Duration) -> Result<()> {
    writeln!(out, "Data      {}", dataset.source)?;
    writeln!(
        out,
        "Import    {} of dimension {}, indexed, sealed and shuffled in {:.1} s",
        count(dataset.base.rows(), "vector", "vectors"),
        dataset.base.dimension(),
        took.as_secs_f64(),
    )
}

pub(super) fn searches(
    out: &mut dyn Write,
    dataset: &Dataset,
    outcome: &Outcome,
    recall: f64,
) -> Result<()> {
    let queries = dataset.queries.len();
    let asked = dataset.queries.iter().zip(&outcome.answers);
    for (query, answer) in asked.step_by(queries.div_ceil(QUERIES_SHOWN)) {
        writeln!(out, "\nNearest to {}", printable(&query.label))?;
        for (row, score) in answer.rows().zip(&answer.scores).take(HITS_SHOWN) {
            match dataset.entries.get(row as usize) {
                Some(entry) => {
                    let word = shorten(&entry.word, WORD_CHARS);
                    let gloss = shorten(&entry.gloss, GLOSS_CHARS);
                    writeln!(out, "  {score:6.3}  {word:WORD_CHARS$}  {gloss}")?;
                }
                None => writeln!(out, "  {score:6.3}  row {row}")?,
            }
        }
    }
    writeln!(
        out,
        "\nRecall    {recall:.3} at {LIMIT}, over {}, against an exact scan",
        count(queries, "query", "queries"),
    )?;
    writeln!(
        out,
        "Latency   median {:.2} ms, slowest {:.2} ms, over HTTP",
        outcome.latency_ms(50),
        outcome.latency_ms(100),
    )
}

pub(super) fn host_view(out: &mut dyn Write, headings: &[&str], traces: &[Trace]) -> Result<()> {
    writeln!(out, "\nWhat the host saw on the disk during three searches")?;
    let mut line = |name: &str, cell: &dyn Fn(usize) -> String| {
        write!(out, "  {name:16}")?;
        for column in 0..traces.len() {
            write!(out, "{:>COLUMN_CHARS$}", cell(column))?;
        }
        writeln!(out)
    };
    line("", &|n| shorten(headings[n], COLUMN_CHARS - 1))?;
    line("slot reads", &|n| traffic(traces[n].slot_reads))?;
    line("bucket reads", &|n| traffic(traces[n].bucket_reads))?;
    line("bucket writes", &|n| traffic(traces[n].bucket_writes))?;
    for index in 0..OFFSETS_SHOWN {
        line(if index == 0 { "first slots at" } else { "" }, &|n| {
            let offset = traces[n].slot_offsets.get(index);
            offset.map_or("-".to_owned(), |offset| format!("{offset:#010x}"))
        })?;
    }
    line("as in the first", &|n| match n {
        0 => "-".to_owned(),
        _ => {
            let shared = traces[n].offsets_shared_with(&traces[0]);
            format!("{shared} of {}", traces[n].slot_offsets.len())
        }
    })?;
    writeln!(
        out,
        "\nEvery search reads as many sealed slots, at places that are random whatever is asked.\n\
         Whole buckets are rewritten on a schedule that follows from those reads alone. So the\n\
         host cannot tell which points a search found, or that a query was asked twice."
    )
}

fn traffic(traffic: Traffic) -> String {
    format!("{} ({})", traffic.transfers, ByteSize(traffic.bytes))
}

fn shorten(text: &str, chars_max: usize) -> String {
    let text = printable(text);
    if text.chars().count() <= chars_max {
        return text;
    }
    text.chars().take(chars_max - 1).chain(['…']).collect()
}

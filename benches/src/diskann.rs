//! The plaintext peer: Microsoft's DiskANN, run by `datasets/peer-diskann` on the measured core.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::machine::Cores;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/datasets/peer-diskann");
pub(crate) const HINT_BYTES: usize = 32;

#[derive(Deserialize)]
pub(crate) struct Build {
    pub(crate) wall_s: f64,
    pub(crate) cpu_s: f64,
    pub(crate) peak_rss_bytes: u64,
    pub(crate) disk_index_bytes: u64,
}

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Search {
    pub(crate) list: u32,
    pub(crate) beam: u32,
    pub(crate) recall_at_10: f64,
    pub(crate) qps: f64,
    pub(crate) p99_ms: f64,
    pub(crate) cpu_ms: f64,
    pub(crate) reads_per_query: Option<f64>,
    pub(crate) rss_bytes: u64,
}

pub(crate) struct Peer<'a> {
    pub(crate) cores: &'a Cores,
    pub(crate) python: &'a Path,
    pub(crate) data: &'a Path,
    pub(crate) index: PathBuf,
}

impl Peer<'_> {
    /// Builds the index unless it exists, and finds its fastest setting that reaches `recall`.
    pub(crate) fn tune(&self, recall: f64) -> Result<(Build, Search)> {
        let lists = (10..40).step_by(2).chain((40..=100).step_by(10));
        let (build, searches) = self.run(lists, [4, 8, 16])?;
        let enough = searches
            .into_iter()
            .filter(|search| search.recall_at_10 >= recall);
        let best = enough.max_by(|a, b| a.qps.total_cmp(&b.qps));
        Ok((build, best.context("DiskANN did not reach that recall")?))
    }

    pub(crate) fn measure(&self, setting: &Search) -> Result<Search> {
        let (_, mut searches) = self.run([setting.list], [setting.beam])?;
        searches.pop().context("the peer reported no search")
    }

    fn run(
        &self,
        lists: impl IntoIterator<Item = u32>,
        beams: impl IntoIterator<Item = u32>,
    ) -> Result<(Build, Vec<Search>)> {
        let log = self.index.with_extension("log");
        let mut command = Command::new(self.python);
        command
            .arg(SCRIPT)
            .arg(self.data)
            .arg(&self.index)
            .arg(HINT_BYTES.to_string());
        command
            .arg("--lists")
            .args(lists.into_iter().map(|list| list.to_string()));
        command
            .arg("--beams")
            .args(beams.into_iter().map(|beam| beam.to_string()));
        command.stdout(Stdio::piped()).stderr(File::create(&log)?);
        let output = self.cores.spawn(&mut command)?.wait_with_output()?;
        ensure!(
            output.status.success(),
            "DiskANN failed; see {}",
            log.display()
        );

        let mut lines = str::from_utf8(&output.stdout)?.lines();
        let build = serde_json::from_str(lines.next().unwrap_or_default())?;
        Ok((
            build,
            lines.map(serde_json::from_str).collect::<Result<_, _>>()?,
        ))
    }
}

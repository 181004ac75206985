//! OpenClaw's side, and the generator of both sides' input. Each is a program in `TURNKEEP_PEER`.

use std::cell::RefCell;
use std::collections::hash_map::{Entry, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tempfile::TempDir;

use crate::Result;

pub(crate) struct OpenClaw {
    folder: PathBuf,
    inputs: TempDir,
    runs: RefCell<HashMap<(&'static str, PathBuf), Run>>,
}

/// A timing, with the counts that its case reports.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Run {
    wall_ms: f64,
    pub(crate) messages: usize,
    pub(crate) entries: usize,
    pub(crate) rows: usize,
    pub(crate) tokens: usize,
    pub(crate) tokens_after: usize,
}

impl Run {
    pub(crate) fn median(&self) -> Duration {
        Duration::from_secs_f64(self.wall_ms / 1000.0)
    }
}

/// What OpenClaw rebuilds from a transcript.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Context {
    pub(crate) messages: Vec<Value>,
    pub(crate) thinking_level: String,
}

impl OpenClaw {
    pub(crate) fn find() -> Result<Self> {
        let folder = env::var_os("TURNKEEP_PEER").map(PathBuf::from);
        let folder = folder.filter(|folder| folder.join("openclaw").is_file()).ok_or(
            "set TURNKEEP_PEER to the folder that holds the programs `openclaw` and \
             `workload.py`; docs/performance.md describes them",
        )?;
        Ok(Self { folder, inputs: TempDir::new()?, runs: RefCell::default() })
    }

    /// A transcript with about 250 live messages, whatever its size.
    pub(crate) fn compacted(&self, megabytes: u32) -> Result<PathBuf> {
        self.generate(&format!("compacted-{megabytes}.jsonl"), "transcript", megabytes, &[])
    }

    pub(crate) fn uncompacted(&self, megabytes: u32) -> Result<PathBuf> {
        let name = format!("uncompacted-{megabytes}.jsonl");
        self.generate(&name, "transcript", megabytes, &["--no-compaction"])
    }

    pub(crate) fn store(&self, rows: u32) -> Result<PathBuf> {
        self.generate(&format!("store-{rows}.json"), "store", rows, &[])
    }

    /// Has OpenClaw time a case, on its own copy of `file`. The same work has one figure.
    pub(crate) fn bench(&self, case: &'static str, file: &Path) -> Result<Run> {
        match self.runs.borrow_mut().entry((case, file.to_owned())) {
            Entry::Occupied(known) => Ok(*known.get()),
            Entry::Vacant(new) => Ok(*new.insert(self.ask(&["bench", case], file)?)),
        }
    }

    pub(crate) fn context(&self, transcript: &Path) -> Result<Context> {
        self.ask(&["context"], transcript)
    }

    pub(crate) fn read_store(&self, store: &Path) -> Result<serde_json::Map<String, Value>> {
        self.ask(&["store-read"], store)
    }

    fn ask<T: DeserializeOwned>(&self, words: &[&str], file: &Path) -> Result<T> {
        let answer = output(Command::new(self.folder.join("openclaw")).args(words).arg(file))?;
        Ok(serde_json::from_slice(&answer)?)
    }

    fn generate(&self, name: &str, kind: &str, size: u32, flags: &[&str]) -> Result<PathBuf> {
        let file = self.inputs.path().join(name);
        if !file.exists() {
            let mut generator = Command::new(self.folder.join("workload.py"));
            output(generator.arg(kind).arg(&file).arg(size.to_string()).args(flags))?;
            // Otherwise the disk would still be busy with it during the timing.
            fs::File::open(&file)?.sync_all()?;
        }
        Ok(file)
    }
}

pub(crate) fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().map_err(|error| format!("{command:?}: {error}"))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = [output.stdout, output.stderr].concat();
    Err(format!("{command:?} failed: {}", String::from_utf8_lossy(&said).trim()).into())
}

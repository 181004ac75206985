//! An operator's desk: a home folder of its own, and the command.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const CONFIG: &str = ".openclaw/openclaw.json";
pub(crate) const STORE: &str = ".openclaw/agents/main/sessions/sessions.json";
pub(crate) const MINUTE: u64 = 60_000;
pub(crate) const DAY: u64 = 24 * 60 * MINUTE;

pub(crate) struct Desk(TempDir);

/// What one run of the command came to.
#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Desk {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With the sample transcript as `chat.jsonl`, and the sample store and config in their places.
    pub(crate) fn with_samples() -> Self {
        let desk = Self::new();
        desk.write("chat.jsonl", sample("transcript.jsonl"));
        desk.write(STORE, sample("sessions.json"));
        desk.write(CONFIG, sample("openclaw.json"));
        desk
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    pub(crate) fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Every file under a folder, by its name there, with its content.
    pub(crate) fn files(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let root = self.path(folder);
        let (mut files, mut folders) = (BTreeMap::new(), vec![root.clone()]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_dir() {
                    folders.push(path);
                } else {
                    let name = path.strip_prefix(&root).unwrap().display().to_string();
                    files.insert(name, fs::read(path).unwrap());
                }
            }
        }
        files
    }

    pub(crate) fn command(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_turnkeep"));
        command.args(arguments).current_dir(self.path("")).env_clear().env("TZ", "UTC");
        command.env("HOME", self.path("")).env("USERPROFILE", self.path(""));
        command
    }

    /// Runs a command line whose arguments have no spaces in them.
    pub(crate) fn run(&self, line: &str) -> Run {
        Run::of(&mut self.command(line.split_whitespace()))
    }
}

impl Run {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub(crate) fn text(&self) -> &str {
        assert_eq!(self.status, Some(0), "{self:?}");
        &self.stdout
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(self.text()).unwrap()
    }

    /// The lines of the output, with each run of spaces as one.
    pub(crate) fn lines(&self) -> Vec<String> {
        self.stdout
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect()
    }

    #[track_caller]
    pub(crate) fn shows(&self, part: &str) -> &Self {
        assert!(
            self.lines().iter().any(|line| line.contains(part)),
            "no {part:?} in\n{}",
            self.stdout
        );
        self
    }

    #[track_caller]
    pub(crate) fn fails_with(&self, cause: &str) -> &Self {
        assert!(matches!(self.status, Some(1 | 2)), "{self:?}");
        assert_eq!(self.stderr.lines().count(), 1, "{self:?}");
        assert!(self.stderr.contains(cause), "no {cause:?} in {self:?}");
        self
    }
}

pub(crate) fn sample(name: &str) -> String {
    fs::read_to_string(samples().join(name)).unwrap()
}

pub(crate) fn samples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples")
}

/// The path of a file beside the main agent's store.
pub(crate) fn beside_store(name: &str) -> String {
    STORE.replace("sessions.json", name)
}

pub(crate) fn ago(millis: u64) -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as u64 - millis
}

/// One field of each object in an array.
pub(crate) fn column(objects: &Value, field: &str) -> Value {
    objects.as_array().unwrap().iter().map(|object| object[field].clone()).collect()
}

/// An object's field names, sorted, with a space between them.
pub(crate) fn fields(object: &Value) -> String {
    let mut names: Vec<_> = object.as_object().unwrap().keys().map(String::as_str).collect();
    names.sort_unstable();
    names.join(" ")
}

pub(crate) fn said(id: &str, text: &str) -> Value {
    message(id, json!({ "role": "user", "content": text, "timestamp": 1_780_000_000_000_u64 }))
}

pub(crate) fn message(id: &str, message: Value) -> Value {
    json!({ "type": "message", "id": id, "message": message })
}

/// A transcript in which each entry hangs from the one before.
pub(crate) fn transcript(parent: Option<&str>, entries: impl IntoIterator<Item = Value>) -> String {
    let time = "2026-05-28T20:26:40.000Z";
    let mut header = json!({ "type": "session", "version": 3, "id": "test", "timestamp": time });
    if let Some(parent) = parent {
        header["parentSession"] = parent.into();
    }
    let (mut text, mut previous) = (format!("{header}\n"), Value::Null);
    for mut entry in entries {
        entry["parentId"] = std::mem::replace(&mut previous, entry["id"].clone());
        entry["timestamp"] = time.into();
        text += &format!("{entry}\n");
    }
    text
}

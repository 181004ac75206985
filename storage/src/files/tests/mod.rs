mod leases;
mod locks;
mod logs;
#[cfg(unix)]
mod peer;
#[cfg(unix)]
mod processes;
mod rows;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use futures_lite::future::block_on;
use tempfile::TempDir;
use turnkeep_session_store::{AgentId, Row, SessionKey};

use crate::*;

const LOG: &str = "s1.jsonl";
const LOCK: &str = "s1.jsonl.lock";

/// One `Files` on a state root, called synchronously.
struct Host {
    files: Files,
    agent: AgentId,
    root: PathBuf,
    settings: LockSettings,
    _temporary: Option<TempDir>,
}

impl Host {
    fn new() -> Self {
        let temporary = tempfile::tempdir().unwrap();
        let host = Self::at(&temporary.path().canonicalize().unwrap());
        Self { _temporary: Some(temporary), ..host }
    }

    fn at(root: &Path) -> Self {
        let (files, agent) = (Files::open(root).unwrap(), AgentId::default());
        Self {
            files,
            agent,
            root: root.into(),
            settings: LockSettings::default(),
            _temporary: None,
        }
    }

    /// Shares nothing with this one but the files, as another process would.
    fn rival(&self) -> Self {
        Self::at(&self.root)
    }

    fn impatient(self) -> Self {
        Self { settings: self.settings.with_acquire_timeout(Duration::from_millis(20)), ..self }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.join("agents/main/sessions").join(name)
    }

    fn put_file(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn backdate(&self, name: &str, age: Duration) {
        let file = fs::File::options().write(true).open(self.path(name)).unwrap();
        file.set_modified(SystemTime::now() - age).unwrap();
    }

    fn names(&self) -> Vec<String> {
        let logs = block_on(self.files.list(&self.agent)).unwrap();
        logs.iter().map(|log| log.name().to_owned()).collect()
    }

    fn try_lease(&self, rest: &str) -> Result<Lease, Error> {
        block_on(self.files.lease(LeaseRequest::new(&self.agent, &key(rest), self.settings)))
    }

    fn lease(&self, rest: &str) -> Lease {
        self.try_lease(rest).unwrap()
    }

    fn release(&self, lease: Lease) {
        block_on(self.files.release(lease)).unwrap();
    }

    fn append(&self, lease: &Lease, at: Option<Position>, text: &str) -> Result<Position, Error> {
        block_on(self.files.append(Append::new(lease, LOG, at, text.as_bytes())))
    }

    fn end(&self) -> Option<Position> {
        let chunk = block_on(self.files.read(ReadLog::last(&self.agent, LOG, 0))).unwrap();
        chunk.map(|chunk| chunk.end())
    }

    fn rows(&self) -> Result<Vec<StoredRow>, Error> {
        block_on(self.files.read_rows(ReadRows::all(&self.agent)))
    }

    fn row(&self, rest: &str) -> Option<StoredRow> {
        block_on(self.files.read_rows(ReadRows::one(&self.agent, &key(rest)))).unwrap().pop()
    }

    fn swap(&self, changes: &[RowChange]) -> Result<Vec<Option<RowVersion>>, Error> {
        block_on(self.files.swap_rows(SwapRows::new(&self.agent, changes)))
    }

    /// Reads, edits and swaps a row until no other writer gets in between.
    fn patch(&self, rest: &str, edit: impl Fn(&mut Row)) {
        loop {
            let stored = self.row(rest);
            let version = stored.as_ref().map(StoredRow::version);
            let mut row = stored.map(StoredRow::into_row).unwrap_or_default();
            edit(&mut row);
            match self.swap(&[RowChange::put(key(rest), version, row)]) {
                Err(Error::Conflict { .. }) => {}
                outcome => return drop(outcome.unwrap()),
            }
        }
    }
}

fn key(rest: &str) -> SessionKey {
    SessionKey::for_agent(&AgentId::default(), rest)
}

fn row(json: &str) -> Row {
    Row::parse(json).unwrap()
}

fn count_up(row: &mut Row) {
    row.set("count", row.get::<u64>("count").unwrap_or(0) + 1).unwrap();
}

/// Waits for something that another thread or process will bring about.
#[track_caller]
fn eventually(is_so: impl Fn() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

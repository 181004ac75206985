//! The rows and logs of a backend as plain text, read with none of the library's knowledge of them.

use std::collections::{BTreeMap, BTreeSet};

use futures_lite::future::block_on;
use turnkeep::storage::{Backend, ReadLog, ReadRows};

use crate::words::Marker;

#[derive(Default)]
pub(crate) struct Contents {
    pub(crate) rows: BTreeMap<String, String>,
    /// By name. Names hold random ids, so those of two agents do not meet.
    pub(crate) logs: BTreeMap<String, String>,
}

impl Contents {
    pub(crate) fn of(memory: &impl Backend) -> Self {
        let mut contents = Self::of_logs(memory, |_| true);
        for agent in block_on(memory.agents()).unwrap() {
            for stored in block_on(memory.read_rows(ReadRows::all(&agent))).unwrap() {
                let text = serde_json::to_string(&(stored.key(), stored.row())).unwrap();
                contents.rows.insert(stored.key().to_string(), text);
            }
        }
        contents
    }

    pub(crate) fn of_logs(memory: &impl Backend, is_wanted: impl Fn(&str) -> bool) -> Self {
        let mut contents = Self::default();
        for agent in block_on(memory.agents()).unwrap() {
            let logs = block_on(memory.list(&agent)).unwrap();
            for name in logs.iter().map(|log| log.name()).filter(|name| is_wanted(name)) {
                let whole = block_on(memory.read(ReadLog::last(&agent, name, u64::MAX))).unwrap();
                let text = String::from_utf8(whole.unwrap().into_bytes()).unwrap();
                contents.logs.insert(name.to_owned(), text);
            }
        }
        contents
    }

    /// Each row and log, with its key or name.
    pub(crate) fn all(&self) -> impl Iterator<Item = (&String, &String)> {
        self.rows.iter().chain(&self.logs)
    }

    pub(crate) fn markers(&self) -> BTreeSet<Marker> {
        self.all().flat_map(|(_, text)| Marker::all_in(text)).collect()
    }
}

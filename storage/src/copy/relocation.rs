//! Rewrites the paths in a row so that they resolve in another backend.

use std::collections::BTreeSet;

use serde_json::Value;
use turnkeep_session_store::{AgentId, Row, SessionKey};

use crate::{Backend, Error, Locate};

/// The logs to copy: each one's name at the source, and at the destination.
pub(super) type LogNames = BTreeSet<(String, String)>;

/// The move of one row between two backends.
pub(super) struct Relocation<'a> {
    pub(super) from: &'a dyn Backend,
    pub(super) to: &'a dyn Backend,
    pub(super) agent: &'a AgentId,
    pub(super) key: &'a SessionKey,
}

impl Relocation<'_> {
    /// Returns the row as the destination must have it. Adds to `logs` those that it points at,
    /// which a listing may leave out.
    pub(super) async fn apply(&self, mut row: Row, logs: &mut LogNames) -> Result<Row, Error> {
        self.follow(&mut row, logs).await?;
        for file in checkpoint_files(&row) {
            let mut probe = Row::default();
            probe.set_session_file(&file);
            self.follow(&mut probe, logs).await?;
            if let Some(moved) = probe.session_file().filter(|&moved| moved != file) {
                row = with_path_replaced(&row, &file, moved).unwrap_or(row);
            }
        }
        Ok(row)
    }

    /// Changes the row's `sessionFile` only if the destination would not find the transcript by it.
    async fn follow(&self, row: &mut Row, logs: &mut LogNames) -> Result<(), Error> {
        let Some(name) = self.locate(self.from, row).await? else { return Ok(()) };
        // In files, a row can lead into another agent's folder. Where it cannot, it gets its own copy.
        let local = name.trim_start_matches("../").replace('/', ".");
        for (wanted, is_rewritten) in [(&name, false), (&name, true), (&local, true)] {
            if is_rewritten {
                row.set_session_file(&self.to.layout(self.agent).session_file(wanted));
            }
            if self.locate(self.to, row).await?.as_ref() == Some(wanted) {
                logs.insert((name.clone(), wanted.clone()));
                return Ok(());
            }
        }
        Err(Error::InvalidName { name })
    }

    async fn locate(&self, backend: &dyn Backend, row: &Row) -> Result<Option<String>, Error> {
        backend.locate(Locate::new(self.agent, self.key, row)).await
    }
}

fn checkpoint_files(row: &Row) -> BTreeSet<String> {
    /// A checkpoint's two sides. Its summary is not read, so that odd text in it cannot hide the
    /// paths.
    #[derive(serde::Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Sides {
        pre_compaction: Option<Value>,
        post_compaction: Option<Value>,
    }

    let checkpoints = row.get::<Vec<Sides>>("compactionCheckpoints").unwrap_or_default();
    let sides =
        checkpoints.into_iter().flat_map(|sides| [sides.pre_compaction, sides.post_compaction]);
    sides.filter_map(|side| Some(side?.get("sessionFile")?.as_str()?.to_owned())).collect()
}

/// Replaces a `sessionFile` in the row's text, so that all else keeps its order and spelling.
/// Quotes inside a JSON string are escaped, so only a real field can match.
fn with_path_replaced(row: &Row, old: &str, new: &str) -> Option<Row> {
    let field = |path| format!(r#""sessionFile":{}"#, Value::from(path));
    Row::parse(&row.to_json().replace(&field(old), &field(new))).ok()
}

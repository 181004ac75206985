//! What a backend holds for one agent, in the form that the planner takes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::ErrorKind;
use std::time::SystemTime;

use turnkeep_session_store::{
    AgentId, Inventory, ListedFile, MaintenancePlan, Row, SessionKey, StoreFolder,
};

use crate::{Backend, Error, Locate, LogInfo, ReadLog, ReadRows, RowChange, RowVersion, StoredRow};

pub(super) struct Survey {
    folder: StoreFolder,
    rows: Vec<(SessionKey, Row)>,
    versions: HashMap<SessionKey, RowVersion>,
    logs: Vec<LogInfo>,
    maybe_locked: HashSet<String>,
}

impl Survey {
    pub(super) async fn take(
        backend: &dyn Backend,
        agent: &AgentId,
        now: SystemTime,
    ) -> Result<Self, Error> {
        // Logs first: one that is created between the two reads is then not mistaken for an orphan.
        let mut logs = backend.list(agent).await?;
        let stored = backend.read_rows(ReadRows::all(agent)).await?;

        let folder = StoreFolder::of_store(backend.store_path(agent));
        let listed: HashSet<_> = logs.iter().map(LogInfo::name).collect();
        let mut rows = Vec::with_capacity(stored.len());
        for stored in &stored {
            let row = with_real_transcript(backend, agent, &folder, &listed, stored).await?;
            rows.push((stored.key().clone(), row));
        }
        let mut nested = BTreeMap::new();
        for row in &rows {
            let found = logs_in_subfolders(backend, agent, &folder, &listed, row, now).await?;
            nested.extend(found.into_iter().map(|log| (log.name().to_owned(), log)));
        }
        // Only a listing sees locks, so any log in a subfolder may have one.
        let locked = logs.iter().filter(|log| log.is_locked()).map(|log| log.name().to_owned());
        let maybe_locked = locked.chain(nested.keys().cloned()).collect();
        logs.extend(nested.into_values());
        let versions = stored.iter().map(|row| (row.key().clone(), row.version())).collect();
        Ok(Self { folder, rows, versions, logs, maybe_locked })
    }

    pub(super) fn inventory(&self) -> Inventory {
        self.inventory_with(LogInfo::is_locked)
    }

    pub(super) fn inventory_ignoring_locks(&self) -> Inventory {
        self.inventory_with(|_| false)
    }

    fn inventory_with(&self, is_locked: fn(&LogInfo) -> bool) -> Inventory {
        let listed = |log: &LogInfo| {
            ListedFile::new(log.name(), log.size(), log.modified()).with_locked(is_locked(log))
        };
        Inventory::new(self.folder.clone(), self.rows.iter().cloned(), self.logs.iter().map(listed))
    }

    pub(super) fn may_be_locked(&self, log: &str) -> bool {
        self.maybe_locked.contains(log)
    }

    /// The change that removes a row if it is still as it was surveyed.
    pub(super) fn removal(&self, key: &SessionKey) -> Option<RowChange> {
        Some(RowChange::remove(key.clone(), *self.versions.get(key)?))
    }

    /// The logs that rows written since the survey point at.
    pub(super) async fn adopted_since(
        &self,
        backend: &dyn Backend,
        agent: &AgentId,
    ) -> Result<HashSet<String>, Error> {
        let mut adopted = HashSet::new();
        for stored in backend.read_rows(ReadRows::all(agent)).await? {
            if self.versions.get(stored.key()) != Some(&stored.version()) {
                adopted.extend(logs_of(backend, agent, &stored).await?);
            }
        }
        Ok(adopted)
    }
}

/// The planner goes by a row's text, and would take a transcript that the row reaches by way of a
/// link for an orphan. This gives it a row that names that transcript directly.
async fn with_real_transcript(
    backend: &dyn Backend,
    agent: &AgentId,
    folder: &StoreFolder,
    listed: &HashSet<&str>,
    stored: &StoredRow,
) -> Result<Row, Error> {
    let mut row = stored.row().clone();
    let by_text = match row.session_file() {
        Some(file) => folder.name_of(file),
        None => folder.transcript_name(&row),
    };
    if by_text.is_none_or(|name| !listed.contains(name.as_str())) {
        let real = backend.locate(Locate::new(agent, stored.key(), &row)).await?;
        if let Some(real) = real.filter(|real| Some(real) != folder.transcript_name(&row).as_ref())
        {
            row.set_session_file(&real);
        }
    }
    Ok(row)
}

/// The transcripts that a row keeps in subfolders. A listing passes over those folders, since the
/// rest of what they hold may be anybody's. Their age is unknown, so they count as new.
async fn logs_in_subfolders(
    backend: &dyn Backend,
    agent: &AgentId,
    folder: &StoreFolder,
    listed: &HashSet<&str>,
    (key, row): &(SessionKey, Row),
    now: SystemTime,
) -> Result<Vec<LogInfo>, Error> {
    let files = row.predecessors().into_iter().chain(row.session_file().map(Into::into));
    let names = files.filter_map(|file| folder.name_of(&file));
    let unlisted = names.filter(|name| !listed.contains(name.as_str()));
    let mut logs = Vec::new();
    for name in unlisted.filter(|name| name.contains('/') && !name.starts_with("../")) {
        // A name that is a link may lead to another conversation's file.
        let mut pointer = row.clone();
        pointer.set_session_file(&name);
        if backend.locate(Locate::new(agent, key, &pointer)).await?.as_ref() != Some(&name) {
            continue;
        }
        let size = match backend.read(ReadLog::last(agent, &name, 0)).await {
            Ok(chunk) => chunk.map(|chunk| chunk.end().len()),
            Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotADirectory => None,
            // The error is met again, and reported, by the work that has to remove it.
            Err(Error::Io { .. }) => Some(0),
            Err(error) => return Err(error),
        };
        logs.extend(size.map(|size| LogInfo::new(name, size, now)));
    }
    Ok(logs)
}

async fn logs_of(
    backend: &dyn Backend,
    agent: &AgentId,
    stored: &StoredRow,
) -> Result<impl Iterator<Item = String> + use<>, Error> {
    let transcript = backend.locate(Locate::new(agent, stored.key(), stored.row())).await?;
    Ok(transcript.into_iter().chain(stored.row().skills_prompt_file()))
}

/// Whether a template has put the stores of all agents in one folder, or made them one store.
pub(super) fn shares_folder(backend: &dyn Backend, agent: &AgentId) -> bool {
    let other = AgentId::new(if agent.as_str() == "a" { "b" } else { "a" });
    backend.store_path(agent).parent() == backend.store_path(&other).parent()
}

/// Plans, sparing the logs that other agents' rows point at. Their stores are read only if the
/// plan would otherwise remove a log.
pub(super) async fn plan_among_neighbors(
    backend: &dyn Backend,
    agent: &AgentId,
    mut inventory: Inventory,
    plan: impl Fn(&Inventory) -> MaintenancePlan,
) -> Result<MaintenancePlan, Error> {
    let alone = plan(&inventory);
    if alone.files().is_empty() {
        return Ok(alone);
    }
    for neighbor in backend.agents().await? {
        let store = backend.store_path(&neighbor);
        if store == backend.store_path(agent) {
            continue;
        }
        let rows = match backend.read_rows(ReadRows::all(&neighbor)).await {
            // Rows seldom point into another folder, so one damaged store does not stop them all.
            Err(Error::DamagedStore { .. }) if !shares_folder(backend, agent) => continue,
            rows => rows?.into_iter().map(|stored| (stored.key().clone(), stored.into_row())),
        };
        inventory = inventory.with_neighbor(&StoreFolder::of_store(store), rows);
    }
    Ok(plan(&inventory))
}

//! Reads an agent's rows and logs into the inventory that the planner takes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use turnkeep_session_store::internal::{Record, base};
use turnkeep_session_store::{
    AgentId, Inventory, ListedFile, MaintenancePlan, Row, SessionKey, StoreFolder,
};

use super::PAGE;
use super::paging::RowPages;
use crate::records::{read_whole, with_all_predecessors};
use crate::{
    Backend, Error, ListFolder, Locate, LogInfo, ReadRows, RowChange, RowVersion, StoredRow,
};

/// A snapshot of one agent's rows and log listing.
pub(super) struct Survey {
    folder: StoreFolder,
    rows: Vec<(SessionKey, Row)>,
    versions: HashMap<SessionKey, RowVersion>,
    logs: BTreeMap<String, LogInfo>,
    /// If only some rows were read, the least recency of a row that has been written since.
    since: Option<i64>,
}

impl Survey {
    /// Reads the rows and the listing, and the files in other folders that a row or a record names.
    pub(super) async fn take(backend: &dyn Backend, agent: &AgentId) -> Result<Self, Error> {
        // Logs first: one that is created between the two reads is then not mistaken for an orphan.
        Self::with_logs(backend, agent, backend.list(agent).await?).await
    }

    /// Creates the survey of a large store, which knows only the versions of the rows that may go.
    pub(super) fn of_some_rows(
        folder: StoreFolder,
        versions: HashMap<SessionKey, RowVersion>,
        since: i64,
    ) -> Self {
        Self { folder, rows: Vec::new(), versions, logs: BTreeMap::new(), since: Some(since) }
    }

    /// Takes a survey from a listing that has just been made.
    pub(super) async fn with_logs(
        backend: &dyn Backend,
        agent: &AgentId,
        logs: Vec<LogInfo>,
    ) -> Result<Self, Error> {
        let stored = backend.read_rows(ReadRows::all(agent)).await?;
        let mut survey = Self {
            folder: backend.layout(agent).folder(),
            rows: Vec::with_capacity(stored.len()),
            versions: stored.iter().map(|row| (row.key().clone(), row.version())).collect(),
            logs: BTreeMap::new(),
            since: None,
        };
        survey.add(logs);
        for stored in &stored {
            let row = survey.with_real_transcript(backend, agent, stored).await?;
            survey.rows.push((stored.key().clone(), row));
        }
        survey.add_named_in_other_folders(backend, agent).await?;
        Ok(survey)
    }

    /// Takes a survey that also lists every subfolder and follows links to predecessors.
    pub(super) async fn take_deep(backend: &dyn Backend, agent: &AgentId) -> Result<Self, Error> {
        let mut survey = Self::take(backend, agent).await?;
        survey.add(backend.list_folder(ListFolder::new(agent, "")).await?);
        for (key, row) in &mut survey.rows {
            for name in row.predecessors().iter().filter(|name| !survey.logs.contains_key(*name)) {
                let mut pointer = Row::default();
                pointer.set_session_file(name);
                if let Some(real) = backend.locate(Locate::new(agent, key, &pointer)).await? {
                    row.note_earlier_file(&real);
                }
            }
        }
        Ok(survey)
    }

    pub(super) fn inventory(&self) -> Inventory {
        Inventory::new(
            self.folder.clone(),
            self.rows.iter().cloned(),
            self.logs.values().map(listed),
        )
    }

    /// Returns whether the row is as it was surveyed.
    pub(super) fn has(&self, stored: &StoredRow) -> bool {
        self.versions.get(stored.key()) == Some(&stored.version())
    }

    pub(super) fn is_locked(&self, log: &str) -> bool {
        self.logs.get(log).is_some_and(LogInfo::is_locked)
    }

    /// Returns the change that removes a row if it is still as it was surveyed.
    pub(super) fn removal(&self, key: &SessionKey) -> Option<RowChange> {
        Some(RowChange::remove(key.clone(), *self.versions.get(key)?))
    }

    /// Returns the logs that rows written since the survey point at.
    pub(super) async fn adopted_since(
        &self,
        backend: &dyn Backend,
        agent: &AgentId,
    ) -> Result<HashSet<String>, Error> {
        let mut adopted = HashSet::new();
        let mut pages = self.since.map(|since| RowPages::new(backend, agent, PAGE).since(since));
        let mut rows = match &mut pages {
            Some(pages) => pages.next().await?,
            None => Some(backend.read_rows(ReadRows::all(agent)).await?),
        };
        while let Some(page) = rows.take() {
            for stored in page.iter().filter(|stored| !self.has(stored)) {
                let row = stored.row();
                adopted.extend(backend.locate(Locate::new(agent, stored.key(), row)).await?);
                adopted.extend(row.skills_prompt_file());
                adopted.extend(row.older_predecessors_record().map(String::from));
            }
            if let Some(pages) = &mut pages {
                rows = pages.next().await?;
            }
        }
        Ok(adopted)
    }

    fn add(&mut self, logs: impl IntoIterator<Item = LogInfo>) {
        self.logs.extend(logs.into_iter().map(|log| (log.name().to_owned(), log)));
    }

    /// Returns a copy of the row that names each of its transcripts directly. The planner goes by a
    /// row's text, and would take one reached through a link or a record for an orphan.
    async fn with_real_transcript(
        &self,
        backend: &dyn Backend,
        agent: &AgentId,
        stored: &StoredRow,
    ) -> Result<Row, Error> {
        let mut row = with_all_predecessors(backend, agent, stored.row()).await?;
        let by_text = match row.session_file() {
            Some(file) => self.folder.name_of(file),
            None => self.folder.transcript_name(&row),
        };
        if by_text.is_none_or(|name| !self.logs.contains_key(&name)) {
            let real = backend.locate(Locate::new(agent, stored.key(), &row)).await?;
            let by_text = self.folder.transcript_name(&row);
            if let Some(real) = real.filter(|real| Some(real) != by_text.as_ref()) {
                row.set_session_file(&real);
            }
        }
        Ok(row)
    }

    /// Adds the transcripts that rows and records place in other folders, with their archives. A
    /// listing passes over those folders, since the rest of what they hold may be anybody's.
    async fn add_named_in_other_folders(
        &mut self,
        backend: &dyn Backend,
        agent: &AgentId,
    ) -> Result<(), Error> {
        let in_rows = self.rows.iter().flat_map(|(_, row)| self.folder.names_in_other_folders(row));
        let mut names: Vec<_> = in_rows.collect();
        for name in self.logs.keys().filter(|name| Record::names_another_folder(name)) {
            if let Some(record) = read_whole(backend, agent, name).await? {
                let lines = Record::read(record.bytes());
                names.extend(lines.filter_map(|line| self.folder.name_of(&line.file)));
            }
        }
        let bases: HashSet<_> = names.iter().map(|name| base(name)).collect();
        let folders: BTreeSet<_> =
            names.iter().filter_map(|name| Some(name.rsplit_once('/')?.0)).collect();
        for folder in folders {
            let logs = backend.list_folder(ListFolder::new(agent, folder)).await?.into_iter();
            self.add(logs.filter(|log| bases.contains(base(log.name()))));
        }
        Ok(())
    }
}

pub(super) fn listed(log: &LogInfo) -> ListedFile {
    ListedFile::new(log.name(), log.size(), log.modified()).with_locked(log.is_locked())
}

/// Returns whether a template has put the stores of all agents in one folder, or made them one
/// store.
pub(super) fn shares_folder(backend: &dyn Backend, agent: &AgentId) -> bool {
    let (own, other) = (backend.layout(agent), backend.layout(&other_than(agent)));
    own.store_path().parent() == other.store_path().parent()
}

/// Returns whether other agents have stores of their own in this agent's folder.
pub(super) fn has_stores_beside(backend: &dyn Backend, agent: &AgentId) -> bool {
    shares_folder(backend, agent) && backend.layout(agent) != backend.layout(&other_than(agent))
}

fn other_than(agent: &AgentId) -> AgentId {
    AgentId::new(if agent.as_str() == "a" { "b" } else { "a" })
}

/// Plans, sparing the logs that other agents' rows point at. Their stores are read only if the
/// plan would otherwise remove a log.
pub(super) async fn plan_among_neighbors(
    backend: &dyn Backend,
    agent: &AgentId,
    inventory: &Inventory,
    mut plan: impl FnMut(&Inventory) -> MaintenancePlan,
) -> Result<MaintenancePlan, Error> {
    let alone = plan(inventory);
    if alone.files().is_empty() {
        return Ok(alone);
    }
    let mut inventory = inventory.clone();
    for neighbor in backend.agents().await? {
        let layout = backend.layout(&neighbor);
        if layout == backend.layout(agent) {
            continue;
        }
        let unpack = |stored: StoredRow| (stored.key().clone(), stored.into_row());
        if matches!(backend.count_rows(&neighbor).await?, Some(count) if count > PAGE as u64) {
            let mut pages = RowPages::new(backend, &neighbor, PAGE);
            while let Some(page) = pages.next().await? {
                inventory = inventory.with_neighbor(&layout.folder(), page.into_iter().map(unpack));
            }
            continue;
        }
        let rows = match backend.read_rows(ReadRows::all(&neighbor)).await {
            // Rows seldom point into another folder, so one damaged store does not stop them all.
            Err(Error::DamagedStore { .. }) if !shares_folder(backend, agent) => continue,
            rows => rows?.into_iter().map(unpack),
        };
        inventory = inventory.with_neighbor(&layout.folder(), rows);
    }
    Ok(plan(&inventory))
}

//! Applies maintenance plans to any backend.

mod erase;
mod paging;
mod report;
mod sift;
mod survey;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::SystemTime;

use turnkeep_session_store::{
    AgentId, CronSettings, FileRemoval, Inventory, MaintenanceMode, MaintenancePlan,
    MaintenanceSettings, Pass, RowRemoval, SessionKey,
};

pub use self::erase::Forget;
pub use self::report::MaintenanceReport;
use self::sift::Scope;
use self::survey::{Survey, listed, plan_among_neighbors};
use crate::records::write_records;
use crate::{
    Backend, Error, Lease, LeaseRequest, LockSettings, LogPage, Remove, Rename, RowChange,
    RowVersion, SwapRows,
};

/// The most attempts to plan when sessions keep changing under the plan.
const MAX_PLANS: usize = 8;

/// How many rows of a large store are held at a time.
const PAGE: usize = 250;

/// The key whose lease lets one pass or erase at a time into an agent's store. No conversation has it.
const GATE: &str = "turnkeep:maintenance";

/// The leases that a pass or an erase holds, by key.
type Leases = BTreeMap<SessionKey, Lease>;

/// A runner of retention passes and erases over one agent's rows and logs, on any backend.
/// `turnkeep-session-store` makes the plans.
///
/// Rows go first, in one swap and under their leases, and their files after. So a failure or a
/// crash halfway leaves no row that points at a deleted file. Any process may run it at any
/// time: passes over one agent take turns, and no conversation waits for one.
///
/// ```
/// use std::time::SystemTime;
/// use turnkeep_session_store::{AgentId, MaintenanceSettings, Pass};
/// use turnkeep_storage::{Files, Maintenance};
///
/// # futures_lite::future::block_on(async {
/// # let root = tempfile::tempdir()?;
/// let (files, agent) = (Files::open(root.path())?, AgentId::default());
/// let dry_run = Maintenance::new(&files, &agent, SystemTime::now()).with_dry_run(true);
/// let report = dry_run.run(&MaintenanceSettings::default(), &Pass::cleanup()).await?;
/// assert!(report.plan().is_empty());
/// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
/// ```
///
/// # Order of work
///
/// A pass holds the lease on the key `turnkeep:maintenance`, which keeps other passes and erases
/// out. It writes an ownership record for each file that will lose its row. The rows go next, all
/// in one swap and under their leases, and then their files. A crash in between leaves files that
/// the next pass archives. A session that comes into use meanwhile is left out of the plan. `erase`
/// and `delete_agent` wait for running turns instead, so do not call them while you hold the lease.
/// They remove the files first and the rows last, so calling one again finishes what an
/// interruption left. A file that another agent's row points at is kept, and `delete_agent` refuses
/// if a template puts several agents in one folder.
///
/// On a database with over 1,000 rows or 4,000 logs, a pass reads in pages and holds only what it
/// may remove:
///
/// | When | It reads |
/// | --- | --- |
/// | Always | The rows of automated sessions, and chats older than `pruneAfter`, from an index |
/// | There are such rows, or people's archives expire | The names of all logs |
/// | Something is to be removed, `maxEntries` is set and may be reached, or there is a disk budget | All rows, since any may point at any log |
///
/// After such a pass, turns leave the next one for 3 ms for each row and name that it read, so a
/// store can overshoot its cap for longer. A heartbeat whose key begins as a chat's does, and a
/// chat's file that a crash stranded, may stay until a `clean_up`. An erase, `--fix-missing`,
/// `--fix-dm-scope` and a store that is over its disk budget still hold every row at once.
#[derive(Clone, Debug)]
pub struct Maintenance<'a> {
    backend: &'a dyn Backend,
    agent: &'a AgentId,
    now: SystemTime,
    is_dry_run: bool,
    in_use: Vec<SessionKey>,
    /// The key whose turn has just ended. That turn must not wait for another pass.
    active: Option<SessionKey>,
    lock_settings: LockSettings,
    page: usize,
}

impl<'a> Maintenance<'a> {
    /// Creates a runner for `agent` that measures ages, and stamps archives, by `now`.
    pub fn new(backend: &'a dyn Backend, agent: &'a AgentId, now: SystemTime) -> Self {
        Self {
            backend,
            agent,
            now,
            is_dry_run: false,
            in_use: Vec::new(),
            active: None,
            lock_settings: LockSettings::default(),
            page: PAGE,
        }
    }

    /// Sets whether to stop at the plan, taking no lease and changing nothing.
    #[must_use]
    pub fn with_dry_run(self, is_dry_run: bool) -> Self {
        Self { is_dry_run, ..self }
    }

    /// Adds keys to spare, besides those that are leased.
    #[must_use]
    pub fn with_in_use(mut self, keys: impl IntoIterator<Item = SessionKey>) -> Self {
        self.in_use.extend(keys);
        self
    }

    /// Spares the key whose turn has just ended, and fails as [`Error::Busy`] at once if another pass
    /// is under way, so that the turn is not kept waiting.
    #[doc(hidden)]
    #[must_use]
    pub fn after_turn_of(self, key: SessionKey) -> Self {
        Self { active: Some(key), ..self }
    }

    /// Sets how long to wait for another pass, and how long an erase waits for a turn.
    #[must_use]
    pub fn with_lock_settings(self, lock_settings: LockSettings) -> Self {
        Self { lock_settings, ..self }
    }

    /// Applies the limits on age, number and disk use.
    ///
    /// # Errors
    ///
    /// [`Error::Busy`] if another pass does not end in time. [`Error::Refused`] for a cleanup of a
    /// folder whose store is missing, or was salvaged within the last day.
    pub async fn run(
        &self,
        settings: &MaintenanceSettings,
        pass: &Pass,
    ) -> Result<MaintenanceReport, Error> {
        let plan = |inventory: &Inventory| inventory.plan(settings, pass, self.now);
        if pass.is_cleanup() && !self.check_store().await? {
            let folder = self.backend.layout(self.agent).folder();
            return Ok(self.report(plan(&Inventory::new(folder, [], []))));
        }
        self.tidy(pass.is_enforced(settings), Some((settings, pass)), plan).await
    }

    /// Removes the sessions of cron runs that are past their retention, or in `warn` mode reports them.
    ///
    /// # Errors
    ///
    /// [`Error::Busy`] if another pass does not end in time.
    pub async fn expire_cron_runs(
        &self,
        settings: &CronSettings,
        mode: MaintenanceMode,
    ) -> Result<MaintenanceReport, Error> {
        let plan = |inventory: &Inventory| inventory.plan_cron_retention(settings, mode, self.now);
        self.tidy(mode == MaintenanceMode::Enforce, None, plan).await
    }

    /// Returns whether there is a store, and refuses if its rows cannot show which files are wanted.
    async fn check_store(&self) -> Result<bool, Error> {
        let path = self.backend.layout(self.agent).store_path().to_owned();
        let store = path.display().to_string();
        // A backend without files gives a relative path, and cannot lose its store.
        let is_missing = path.is_absolute() && blocking::unblock(move || !path.exists()).await;
        // Files in a folder that agents share do not show that this agent ever had a store.
        if is_missing && survey::has_stores_beside(self.backend, self.agent) {
            return Ok(false);
        }
        let layout = self.backend.layout(self.agent);
        // A backup's name begins with the store's.
        let name = layout.store_path().file_name().and_then(|name| name.to_str());
        let prefix = name.filter(|_| !is_missing).unwrap_or_default();
        let logs = self.backend.list_page(LogPage::new(self.agent, prefix, usize::MAX)).await?;
        let inventory = Inventory::new(layout.folder(), [], logs.iter().map(listed));
        let reason = match inventory.recent_store_backup(self.now) {
            _ if is_missing && !logs.is_empty() => format!(
                "{store} is missing, so every transcript beside it looks unused; restore it, or \
                 create it with the text {{}} if those conversations are over"
            ),
            Some(backup) => format!(
                "{store} was salvaged less than a day ago, so transcripts may have lost their rows; \
                 restore those from {backup} and move it away, or wait a day"
            ),
            None => return Ok(!is_missing),
        };
        Err(Error::Refused { reason })
    }

    /// Plans and, if enforced, removes what can go without waiting for any turn.
    async fn tidy(
        &self,
        is_enforced: bool,
        scope: Scope<'_>,
        plan: impl Fn(&Inventory) -> MaintenancePlan,
    ) -> Result<MaintenanceReport, Error> {
        if self.is_dry_run || !is_enforced {
            let in_use = self.backend.leased(self.agent).await?;
            return Ok(self.report(self.plan_around(&in_use, scope, &plan).await?.0));
        }
        // Without this, a pass would take another's leases for sessions in use, and remove others
        // in their place.
        let gate = self.enter().await?;
        let report = self.tidy_within(&gate, scope, plan).await;
        self.release([gate]).await;
        report
    }

    async fn enter(&self) -> Result<Lease, Error> {
        let key = SessionKey::new(GATE);
        let request = if self.active.is_none() {
            self.request(&key)
        } else {
            self.request(&key).without_waiting()
        };
        self.backend.lease(request).await.map_err(|error| match error {
            Error::Busy { waited, .. } => {
                Error::Busy { what: format!("the maintenance of agent {}", self.agent), waited }
            }
            error => error,
        })
    }

    async fn tidy_within(
        &self,
        gate: &Lease,
        scope: Scope<'_>,
        plan: impl Fn(&Inventory) -> MaintenancePlan,
    ) -> Result<MaintenanceReport, Error> {
        let mut leases = Leases::new();
        let removed = self.remove_idle_rows(gate, scope, plan, &mut leases).await;
        self.release(leases.into_values()).await;
        let (plan, survey) = removed?;
        if plan.files().is_empty() && plan.spent_records().is_empty() {
            return Ok(self.report(plan));
        }

        if plan.files().iter().any(|file| file.name().ends_with(".tmp")) {
            self.wait_for_store_writers().await?;
        }
        let adopted = survey.adopted_since(self.backend, self.agent).await?;
        let (mut spared_files, mut setbacks) = (Vec::new(), Vec::new());
        for file in plan.files() {
            if adopted.contains(file.name()) {
                spared_files.push(file.name().to_owned());
                continue;
            }
            match self.remove_file(file).await {
                Err(Error::Busy { .. } | Error::Conflict { .. }) => {
                    spared_files.push(file.name().to_owned());
                }
                // The rows have gone, so to stop here would strand the files that come after.
                Err(error @ (Error::Io { .. } | Error::InvalidName { .. })) => {
                    tracing::warn!(error.type = error.kind(), "maintenance could not remove a file");
                    setbacks.push(error);
                }
                outcome => outcome?,
            }
        }
        // A file that stayed may still need its record, which the next pass will see.
        if spared_files.is_empty() && setbacks.is_empty() {
            for name in plan.spent_records().iter().filter(|name| !adopted.contains(*name)) {
                match self.backend.remove(Remove::new(self.agent, name)).await {
                    Ok(_) | Err(Error::Busy { .. }) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(MaintenanceReport { spared_files, setbacks, ..self.report(plan) })
    }

    async fn plan_around(
        &self,
        leased: &[SessionKey],
        scope: Scope<'_>,
        plan: impl Fn(&Inventory) -> MaintenancePlan,
    ) -> Result<(MaintenancePlan, Survey), Error> {
        let spare = |inventory: Inventory| {
            let in_use = leased.iter().chain(&self.in_use).cloned();
            inventory.with_in_use(in_use).with_active(self.active.clone())
        };
        let (inventory, survey) = self.survey(scope, spare, &plan).await?;
        Ok((plan_among_neighbors(self.backend, self.agent, &inventory, plan).await?, survey))
    }

    async fn remove_idle_rows(
        &self,
        gate: &Lease,
        scope: Scope<'_>,
        plan: impl Fn(&Inventory) -> MaintenancePlan,
        leases: &mut Leases,
    ) -> Result<(MaintenancePlan, Survey), Error> {
        let mut in_use = self.backend.leased(self.agent).await?;
        for _ in 0..MAX_PLANS {
            let (plan, survey) = self.plan_around(&in_use, scope, &plan).await?;
            // Before the rows are leased, so that no turn waits for these writes.
            write_records(self.backend, gate, plan.new_records()).await?;
            let busy = self.try_leases(plan.rows(), leases).await?;
            if busy.is_empty() && self.remove_rows(&plan, &survey, gate).await? {
                return Ok((plan, survey));
            }
            self.release(std::mem::take(leases).into_values()).await;
            in_use.extend(busy);
        }
        Err(self.unsettled())
    }

    /// Leases the rows that are free, and returns the keys of the others.
    async fn try_leases(
        &self,
        rows: &[RowRemoval],
        leases: &mut Leases,
    ) -> Result<Vec<SessionKey>, Error> {
        let mut busy = Vec::new();
        for key in rows.iter().map(RowRemoval::key) {
            match self.backend.lease(self.request(key).without_waiting()).await {
                Ok(lease) => drop(leases.insert(key.clone(), lease)),
                Err(Error::Busy { .. }) => busy.push(key.clone()),
                Err(error) => return Err(error),
            }
        }
        Ok(busy)
    }

    /// Returns false, with nothing removed, if one of the rows has changed since the survey.
    async fn remove_rows(
        &self,
        plan: &MaintenancePlan,
        survey: &Survey,
        gate: &Lease,
    ) -> Result<bool, Error> {
        let changes: Vec<_> =
            plan.rows().iter().filter_map(|row| survey.removal(row.key())).collect();
        if changes.is_empty() {
            return Ok(true);
        }
        match self.backend.swap_rows(SwapRows::new(self.agent, &changes).with_lease(gate)).await {
            Err(Error::Conflict { .. }) => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    /// Waits for store writes in flight, by submitting a swap that must conflict.
    ///
    /// Swaps are serialised, so each temporary store that was listed before it is then either in
    /// place or left by a writer that died. No clock could show that as surely.
    async fn wait_for_store_writers(&self) -> Result<(), Error> {
        let no_such_row = [RowChange::remove(SessionKey::new(GATE), RowVersion::new(0))];
        match self.backend.swap_rows(SwapRows::new(self.agent, &no_such_row)).await {
            Ok(_) | Err(Error::Conflict { .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    async fn remove_file(&self, file: &FileRemoval) -> Result<(), Error> {
        let Some(archive) = file.archive_as() else {
            return self.backend.remove(Remove::new(self.agent, file.name())).await.map(drop);
        };
        match self.backend.rename(Rename::new(self.agent, file.name(), archive)).await {
            Err(Error::NotFound { .. }) => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    async fn release(&self, leases: impl IntoIterator<Item = Lease, IntoIter: Send>) {
        for lease in leases {
            // The work is done, and a lease that cannot be released expires.
            if let Err(error) = self.backend.release(lease).await {
                tracing::warn!(error.type = error.kind(), "could not release a lease after maintenance");
                return;
            }
        }
    }

    fn request<'k>(&'k self, key: &'k SessionKey) -> LeaseRequest<'k> {
        LeaseRequest::new(self.agent, key, self.lock_settings)
    }

    fn report(&self, plan: MaintenancePlan) -> MaintenanceReport {
        let is_applied = !self.is_dry_run && plan.is_enforced();
        MaintenanceReport { plan, is_applied, spared_files: Vec::new(), setbacks: Vec::new() }
    }

    fn unsettled(&self) -> Error {
        Error::Conflict { what: format!("the store of agent {}", self.agent) }
    }
}

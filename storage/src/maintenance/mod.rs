//! Applies maintenance plans to any backend.

mod report;
mod survey;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::SystemTime;

use turnkeep_session_store::{
    AgentId, CronSettings, FileRemoval, Inventory, MaintenancePlan, MaintenanceSettings, Pass,
    RowRemoval, SessionKey,
};

pub use self::report::MaintenanceReport;
use self::survey::{Survey, plan_among_neighbors};
use crate::{Backend, Error, Lease, LeaseRequest, LockLog, LockSettings, Remove, Rename, SwapRows};

/// How often to plan afresh when sessions keep changing under the plan.
const MAX_PLANS: usize = 8;

type Leases = BTreeMap<SessionKey, Lease>;

/// Removes one agent's old rows and logs, by the plans of `turnkeep-session-store`.
///
/// Rows go first, in one swap and under their leases, and their files after. So a failure or a
/// crash halfway leaves no row that points at a deleted file, and any process may run it at any time.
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
#[derive(Clone, Debug)]
pub struct Maintenance<'a> {
    backend: &'a dyn Backend,
    agent: &'a AgentId,
    now: SystemTime,
    is_dry_run: bool,
    in_use: Vec<SessionKey>,
    lock_settings: LockSettings,
}

impl<'a> Maintenance<'a> {
    /// Maintenance of `agent` that measures ages, and stamps archives, by `now`.
    pub fn new(backend: &'a dyn Backend, agent: &'a AgentId, now: SystemTime) -> Self {
        let lock_settings = LockSettings::default();
        Self { backend, agent, now, is_dry_run: false, in_use: Vec::new(), lock_settings }
    }

    /// Only plans, taking no lease and changing nothing.
    #[must_use]
    pub fn with_dry_run(self, is_dry_run: bool) -> Self {
        Self { is_dry_run, ..self }
    }

    /// Spares these keys as well as those that are leased.
    #[must_use]
    pub fn with_in_use(mut self, keys: impl IntoIterator<Item = SessionKey>) -> Self {
        self.in_use.extend(keys);
        self
    }

    /// Sets how long [`erase`](Self::erase) and [`delete_agent`](Self::delete_agent) wait.
    #[must_use]
    pub fn with_lock_settings(self, lock_settings: LockSettings) -> Self {
        Self { lock_settings, ..self }
    }

    /// Applies the limits on age, number and disk use.
    pub async fn run(
        &self,
        settings: &MaintenanceSettings,
        pass: &Pass,
    ) -> Result<MaintenanceReport, Error> {
        self.tidy(|inventory| inventory.plan(settings, pass, self.now)).await
    }

    /// Removes the sessions of cron runs that are past their retention.
    pub async fn expire_cron_runs(
        &self,
        settings: &CronSettings,
    ) -> Result<MaintenanceReport, Error> {
        self.tidy(|inventory| inventory.plan_cron_retention(settings, self.now)).await
    }

    /// Deletes one conversation's row, transcript, predecessors, archives and sidecars.
    /// Waits for the key's lease, which the caller must therefore not hold. If it is interrupted,
    /// calling it again removes the rest.
    pub async fn erase(&self, key: &SessionKey) -> Result<MaintenanceReport, Error> {
        self.destroy(key, |inventory| inventory.plan_erase(key)).await
    }

    /// Deletes every row and log of the agent, after waiting for its running turns.
    /// Refuses if other agents keep their sessions in the same folder.
    pub async fn delete_agent(&self) -> Result<MaintenanceReport, Error> {
        if survey::shares_folder(self.backend, self.agent) {
            let store = self.backend.store_path(self.agent);
            let reason = format!(
                "other agents keep sessions beside {}; erase the sessions of {} one by one",
                store.display(),
                self.agent
            );
            return Err(Error::Refused { reason });
        }
        let main = SessionKey::for_agent(self.agent, "main");
        self.destroy(&main, |inventory| inventory.plan_delete_agent()).await
    }

    /// Removes what can go without waiting for anybody.
    async fn tidy(
        &self,
        plan: impl Fn(&Inventory) -> MaintenancePlan,
    ) -> Result<MaintenanceReport, Error> {
        let mut leases = Leases::new();
        let removed = self.remove_idle_rows(plan, &mut leases).await;
        self.release(leases).await;
        let (plan, survey) = removed?;
        if !self.applies(&plan) || plan.files().is_empty() {
            return Ok(self.report(plan));
        }

        let adopted = survey.adopted_since(self.backend, self.agent).await?;
        let (mut spared_files, mut setbacks) = (Vec::new(), Vec::new());
        for file in plan.files() {
            if adopted.contains(file.name()) {
                spared_files.push(file.name().to_owned());
                continue;
            }
            match self.remove_file(file, None).await {
                Err(Error::Busy { .. } | Error::Conflict { .. }) => {
                    spared_files.push(file.name().to_owned());
                }
                // The rows have gone, so to stop here would strand the files that come after.
                Err(error @ (Error::Io { .. } | Error::InvalidName { .. })) => {
                    tracing::warn!(%error, "maintenance could not remove a file");
                    setbacks.push(error);
                }
                outcome => outcome?,
            }
        }
        Ok(MaintenanceReport { spared_files, setbacks, ..self.report(plan) })
    }

    async fn remove_idle_rows(
        &self,
        plan: impl Fn(&Inventory) -> MaintenancePlan,
        leases: &mut Leases,
    ) -> Result<(MaintenancePlan, Survey), Error> {
        let mut in_use = self.backend.leased(self.agent).await?;
        in_use.extend_from_slice(&self.in_use);
        for _ in 0..MAX_PLANS {
            let survey = Survey::take(self.backend, self.agent, self.now).await?;
            let inventory = survey.inventory().with_in_use(in_use.iter().cloned());
            let plan = plan_among_neighbors(self.backend, self.agent, inventory, &plan).await?;
            if !self.applies(&plan) {
                return Ok((plan, survey));
            }
            let busy = self.try_leases(plan.rows(), leases).await?;
            if busy.is_empty() && self.remove_rows(&plan, &survey, None).await? {
                return Ok((plan, survey));
            }
            in_use.extend(busy);
        }
        Err(self.unsettled())
    }

    /// Leases the rows that are free, and gives the keys of the others.
    async fn try_leases(
        &self,
        rows: &[RowRemoval],
        leases: &mut Leases,
    ) -> Result<Vec<SessionKey>, Error> {
        let mut busy = Vec::new();
        for key in rows.iter().map(RowRemoval::key) {
            if leases.contains_key(key) {
                continue;
            }
            match self.backend.lease(self.request(key).without_waiting()).await {
                Ok(lease) => drop(leases.insert(key.clone(), lease)),
                Err(Error::Busy { .. }) => busy.push(key.clone()),
                Err(error) => return Err(error),
            }
        }
        Ok(busy)
    }

    /// Removes all that is planned, waiting for whoever uses it. The lease on `first` is taken
    /// first, and is the one that the files are removed under.
    async fn destroy(
        &self,
        first: &SessionKey,
        plan: impl Fn(&Inventory) -> MaintenancePlan,
    ) -> Result<MaintenanceReport, Error> {
        if self.is_dry_run {
            return Ok(self.report(self.plan_destruction(plan).await?.0));
        }
        let lease = self.backend.lease(self.request(first)).await?;
        let mut others = Leases::new();
        let destroyed = self.destroy_under(&lease, &mut others, plan).await;
        others.insert(first.clone(), lease);
        self.release(others).await;
        Ok(self.report(destroyed?))
    }

    async fn destroy_under(
        &self,
        lease: &Lease,
        others: &mut Leases,
        plan: impl Fn(&Inventory) -> MaintenancePlan,
    ) -> Result<MaintenancePlan, Error> {
        let mut first_applied = None;
        for _ in 0..MAX_PLANS {
            let (plan, survey) = self.plan_destruction(&plan).await?;
            let keys = plan.rows().iter().map(RowRemoval::key);
            let unleased: Vec<_> =
                keys.filter(|key| *key != lease.key() && !others.contains_key(key)).collect();
            for key in &unleased {
                others.insert((*key).clone(), self.backend.lease(self.request(key)).await?);
            }
            // The turns that were waited for may have written more.
            if !unleased.is_empty() {
                continue;
            }
            // A file that stays locked stops the erase before anything has gone.
            for file in plan.files().iter().filter(|file| survey.may_be_locked(file.name())) {
                self.backend.lock_log(LockLog::new(lease, file.name())).await?;
            }
            // Only the row leads to the files, so it goes last, and an erase can be repeated.
            for file in plan.files() {
                self.remove_file(file, Some(lease)).await?;
            }
            let is_done = self.remove_rows(&plan, &survey, Some(lease)).await?;
            let applied = first_applied.take().unwrap_or(plan);
            if is_done {
                return Ok(applied);
            }
            first_applied = Some(applied);
        }
        Err(self.unsettled())
    }

    /// Locked files are planned for too, since their locks will be waited for.
    async fn plan_destruction(
        &self,
        plan: impl Fn(&Inventory) -> MaintenancePlan,
    ) -> Result<(MaintenancePlan, Survey), Error> {
        let survey = Survey::take(self.backend, self.agent, self.now).await?;
        let inventory = survey.inventory_ignoring_locks();
        Ok((plan_among_neighbors(self.backend, self.agent, inventory, plan).await?, survey))
    }

    /// Returns false, with nothing removed, if one of the rows has changed since the survey.
    async fn remove_rows(
        &self,
        plan: &MaintenancePlan,
        survey: &Survey,
        lease: Option<&Lease>,
    ) -> Result<bool, Error> {
        let changes: Vec<_> =
            plan.rows().iter().filter_map(|row| survey.removal(row.key())).collect();
        if changes.is_empty() {
            return Ok(true);
        }
        let swap = SwapRows::new(self.agent, &changes);
        match self.backend.swap_rows(lease.map_or(swap, |lease| swap.with_lease(lease))).await {
            Err(Error::Conflict { .. }) => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    async fn remove_file(&self, file: &FileRemoval, lease: Option<&Lease>) -> Result<(), Error> {
        let Some(archive) = file.archive_as() else {
            let remove = Remove::new(self.agent, file.name());
            let remove = lease.map_or(remove, |lease| remove.with_lease(lease));
            return self.backend.remove(remove).await.map(drop);
        };
        let rename = Rename::new(self.agent, file.name(), archive);
        match self.backend.rename(lease.map_or(rename, |lease| rename.with_lease(lease))).await {
            Err(Error::NotFound { .. }) => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    async fn release(&self, leases: Leases) {
        for lease in leases.into_values() {
            // The work is done, and a lease that cannot be released expires.
            if let Err(error) = self.backend.release(lease).await {
                tracing::warn!(%error, "could not release a lease after maintenance");
                return;
            }
        }
    }

    fn request<'k>(&'k self, key: &'k SessionKey) -> LeaseRequest<'k> {
        LeaseRequest::new(self.agent, key, self.lock_settings)
    }

    fn applies(&self, plan: &MaintenancePlan) -> bool {
        !self.is_dry_run && plan.is_enforced()
    }

    fn report(&self, plan: MaintenancePlan) -> MaintenanceReport {
        let is_applied = self.applies(&plan);
        MaintenanceReport { plan, is_applied, spared_files: Vec::new(), setbacks: Vec::new() }
    }

    fn unsettled(&self) -> Error {
        Error::Conflict { what: format!("the store of agent {}", self.agent) }
    }
}

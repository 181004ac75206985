//! Erases a conversation or an agent, and fails unless all of it has gone.
//!
//! Only the rows and the records lead to the files, so they go last, and an erase that failed or was
//! interrupted can be repeated.

use std::collections::HashSet;

use turnkeep_session_store::internal::{Erasure, RECORD_FOLDER, TranscriptOrigin};
use turnkeep_session_store::{Inventory, MaintenancePlan, RowRemoval, SessionKey};
use turnkeep_transcript::{ScanStep, find_header};

use super::survey::{self, Survey, plan_among_neighbors};
use super::{Leases, MAX_PLANS, Maintenance, MaintenanceReport};
use crate::records::{read_whole, write_records};
use crate::{Append, Error, Lease, LockLog, Pending, ReadLog, Remove, Rename};

/// A callback that erases a conversation's copies outside the backend, given its key and the ids of
/// its sessions. It is called while no turn of that conversation can run.
pub type Forget<'a> = dyn Fn(SessionKey, Vec<String>) -> Pending<'a, ()> + Sync + 'a;

impl Maintenance<'_> {
    /// Deletes one conversation with its threads, subagents, branches and cron runs: their rows,
    /// transcripts, archives, sidecars and temporary files, and their rows in backups of the store.
    ///
    /// It waits for their leases, which the caller must therefore not hold. It calls `forget` with
    /// each conversation's key and session ids, to erase copies kept outside the backend.
    ///
    /// # Errors
    ///
    /// [`Error::NotErased`] names what is left. [`Error::Busy`] if a turn or a lock does not end in time.
    pub async fn erase(
        &self,
        key: &SessionKey,
        forget: &Forget<'_>,
    ) -> Result<MaintenanceReport, Error> {
        self.destroy(key, Erasure::of_conversation(key), forget).await
    }

    /// Deletes every row and log of the agent, after waiting for its running turns.
    ///
    /// # Errors
    ///
    /// Those of [`erase`](Self::erase), and [`Error::Refused`] if other agents keep their sessions
    /// in the same folder.
    pub async fn delete_agent(&self, forget: &Forget<'_>) -> Result<MaintenanceReport, Error> {
        if survey::shares_folder(self.backend, self.agent) {
            let layout = self.backend.layout(self.agent);
            let reason = format!(
                "other agents keep sessions beside {}; erase the sessions of {} one by one",
                layout.store_path().display(),
                self.agent
            );
            return Err(Error::Refused { reason });
        }
        self.destroy(&SessionKey::for_agent(self.agent, "main"), Erasure::of_agent(), forget).await
    }

    /// Returns those of `keys`, which are another agent's, that a subagent in this store came from.
    ///
    /// # Errors
    ///
    /// Whatever reading the store fails with.
    #[doc(hidden)]
    pub async fn parents_among(&self, keys: &[SessionKey]) -> Result<Vec<SessionKey>, Error> {
        Ok(Survey::take(self.backend, self.agent).await?.inventory().parents_among(keys))
    }

    async fn destroy(
        &self,
        first: &SessionKey,
        erasure: Erasure,
        forget: &Forget<'_>,
    ) -> Result<MaintenanceReport, Error> {
        let mut eraser = Eraser {
            maintenance: self,
            erasure,
            forget,
            leases: Leases::new(),
            forgotten: HashSet::new(),
            backups: HashSet::new(),
            applied: None,
        };
        if self.is_dry_run {
            return Ok(self.report(eraser.plan().await?.0));
        }
        let outcome = eraser.run(first).await;
        // A lease names its key, so one that stays is something left.
        let mut released = Ok(());
        for lease in eraser.leases.into_values() {
            released = released.and(self.backend.release(lease).await);
        }
        let plan = outcome?;
        released.map(|()| self.report(plan))
    }
}

/// The state of one erase.
struct Eraser<'a, 'f> {
    maintenance: &'a Maintenance<'a>,
    erasure: Erasure,
    forget: &'a Forget<'f>,
    leases: Leases,
    forgotten: HashSet<SessionKey>,
    /// The backups of the store that have been read.
    backups: HashSet<String>,
    /// The first plan that was applied, which is the one to report.
    applied: Option<MaintenancePlan>,
}

/// The outcome of one round of planning and removing.
enum Round {
    /// These conversations must be leased first.
    Lease(Vec<SessionKey>),
    /// Something was removed, and a fork may have been made meanwhile.
    LookAgain,
    Done(MaintenancePlan),
}

impl Eraser<'_, '_> {
    async fn run(&mut self, first: &SessionKey) -> Result<MaintenancePlan, Error> {
        let maintenance = self.maintenance;
        let mut wanted = vec![first.clone()];
        for _ in 0..MAX_PLANS {
            // Turns are waited for outside the gate, so that a slow one holds up no other erase.
            for key in std::mem::take(&mut wanted) {
                let lease = maintenance.backend.lease(maintenance.request(&key)).await?;
                self.leases.insert(key, lease);
            }
            let gate = maintenance.enter().await?;
            let round = self.round(&gate).await;
            maintenance.release([gate]).await;
            match round? {
                Round::Lease(keys) => wanted = keys,
                Round::LookAgain => {}
                Round::Done(plan) => return Ok(plan),
            }
        }
        Err(maintenance.unsettled())
    }

    async fn round(&mut self, gate: &Lease) -> Result<Round, Error> {
        let Maintenance { backend, agent, .. } = *self.maintenance;
        let (plan, survey, inventory) = self.plan().await?;
        // Parents come first, as in every erase, so two of them cannot wait for each other.
        let with_rows: HashSet<_> = plan.rows().iter().map(RowRemoval::key).collect();
        let keys = self.erasure.conversations().map(|(key, _)| key);
        let unleased = keys.filter(|key| with_rows.contains(key) && !self.leases.contains_key(key));
        let unleased: Vec<_> = unleased.cloned().collect();
        if !unleased.is_empty() {
            return Ok(Round::Lease(unleased));
        }
        if plan.is_empty()
            && let Some(applied) = self.applied.take()
        {
            // An earlier attempt may have removed everything and failed to sync. Removing a name that
            // is not there has its folder synced.
            let unused = backend.layout(agent).temp_name();
            let mut names = vec![format!("{RECORD_FOLDER}{unused}"), unused];
            names.extend_from_slice(plan.spent_records());
            let mut left = self.remove_all(gate, &names).await?;
            let shared = self.erasure.shared_files().iter();
            left.extend(
                shared.map(|name| format!("{name} is another conversation's transcript too")),
            );
            return finish(left).map(|()| Round::Done(applied));
        }

        // A file that stays locked stops the erase before anything has gone.
        for file in plan.files().iter().filter(|file| survey.is_locked(file.name())) {
            backend.lock_log(LockLog::new(gate, file.name())).await?;
        }
        for name in plan.spent_records() {
            if let Some(record) = read_whole(backend, agent, name).await? {
                self.erasure.note_record(record.bytes());
            }
        }
        let mut left = self.forget_elsewhere().await;
        for name in self.erasure.store_backups(&inventory) {
            note_failure(self.redact(gate, &name).await, &name, &mut left)?;
        }
        let mut names = self.erasure.store_drafts();
        if !names.is_empty() {
            self.maintenance.wait_for_store_writers().await?;
        }
        names.extend(plan.files().iter().map(|file| file.name().to_owned()));
        left.extend(self.remove_all(gate, &names).await?);
        finish(left)?;

        write_records(backend, gate, plan.new_records()).await?;
        // A row may be all that leads to its children's records. One that stays stops the rest.
        for name in plan.spent_records() {
            finish(self.remove_all(gate, std::slice::from_ref(name)).await?)?;
        }
        self.maintenance.remove_rows(&plan, &survey, gate).await?;
        self.applied.get_or_insert(plan);
        Ok(Round::LookAgain)
    }

    async fn plan(&mut self) -> Result<(MaintenancePlan, Survey, Inventory), Error> {
        let Maintenance { backend, agent, .. } = *self.maintenance;
        let survey = Survey::take_deep(backend, agent).await?;
        let inventory = survey.inventory();
        for name in self.erasure.store_backups(&inventory) {
            if self.backups.insert(name.clone())
                && let Some(backup) = read_whole(backend, agent, &name).await?
            {
                self.erasure.note_backup(backup.bytes());
            }
        }
        for name in self.erasure.unknown_origins(&inventory) {
            let origin = self.read_origin(&name).await?;
            self.erasure.note_origin(name, origin);
        }
        let plan = |inventory: &Inventory| self.erasure.plan(inventory);
        Ok((plan_among_neighbors(backend, agent, &inventory, plan).await?, survey, inventory))
    }

    async fn read_origin(&self, log: &str) -> Result<Option<TranscriptOrigin>, Error> {
        let Maintenance { backend, agent, .. } = *self.maintenance;
        let mut scan = find_header();
        loop {
            let request = match scan.step() {
                Ok(ScanStep::Read(range)) => ReadLog::range(agent, log, range),
                Ok(ScanStep::ReadLast(count)) => ReadLog::last(agent, log, count),
                Ok(ScanStep::Done(Some(header))) => {
                    return Ok(Some(TranscriptOrigin {
                        key: header.session_key().map(SessionKey::new),
                        parent_key: header.parent_key().map(SessionKey::new),
                        parent_file: header.parent_session().map(String::from),
                    }));
                }
                _ => return Ok(None),
            };
            let Some(chunk) = backend.read(request).await? else { return Ok(None) };
            let len = chunk.end().len();
            scan.feed(chunk.into_bytes(), len);
        }
    }

    /// Erases the copies outside the backend, and returns those that are left.
    async fn forget_elsewhere(&mut self) -> Vec<String> {
        let mut left = Vec::new();
        for (key, sessions) in Vec::from_iter(self.erasure.conversations()) {
            if self.forgotten.insert(key.clone()) {
                match (self.forget)(key.clone(), sessions).await {
                    Ok(()) => {}
                    Err(Error::NotErased { left: copies }) => left.extend(copies),
                    Err(error) => left.push(format!("a copy of {key}: {error}")),
                }
            }
        }
        left
    }

    /// Replaces a backup of the store with one that has the other conversations' rows alone.
    async fn redact(&self, gate: &Lease, name: &str) -> Result<(), Error> {
        let Maintenance { backend, agent, .. } = *self.maintenance;
        let Some(backup) = read_whole(backend, agent, name).await? else { return Ok(()) };
        let Some(redacted) = self.erasure.redact(backup.bytes()) else { return Ok(()) };
        let temporary = backend.layout(agent).temp_name();
        backend.append(Append::new(gate, &temporary, None, &redacted)).await?;
        let rename = Rename::new(agent, &temporary, name).replacing(backup.end());
        backend.rename(rename.with_lease(gate)).await.map(drop)
    }

    /// Removes the logs, and returns those that are left, each with the reason.
    async fn remove_all(&self, gate: &Lease, names: &[String]) -> Result<Vec<String>, Error> {
        let Maintenance { backend, agent, .. } = *self.maintenance;
        let mut left = Vec::new();
        for name in names {
            let removed = backend.remove(Remove::new(agent, name).with_lease(gate)).await;
            note_failure(removed.map(drop), name, &mut left)?;
        }
        backend.sync(gate).await.map(|()| left)
    }
}

/// Notes a failure that concerns one file, so that the erase can go on with the others.
fn note_failure(
    outcome: Result<(), Error>,
    name: &str,
    left: &mut Vec<String>,
) -> Result<(), Error> {
    match outcome {
        Err(Error::Io { cause, .. }) => left.push(format!("{name}: {cause}")),
        Err(error @ (Error::InvalidName { .. } | Error::Busy { .. } | Error::Conflict { .. })) => {
            left.push(error.to_string());
        }
        outcome => outcome?,
    }
    Ok(())
}

fn finish(left: Vec<String>) -> Result<(), Error> {
    if left.is_empty() { Ok(()) } else { Err(Error::NotErased { left }) }
}

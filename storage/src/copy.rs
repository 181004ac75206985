//! Copying all that one backend holds to another.

mod relocation;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::HashMap;
use std::ops::Range;

use turnkeep_session_store::{AgentId, LockSettings, Row, SessionKey};

use self::relocation::{LogNames, Relocation};
use crate::{
    Append, Backend, Error, Lease, LeaseRequest, Position, ReadLog, ReadRows, RowChange, SwapRows,
};

/// How much of a log is in memory at once.
const BYTES_PER_STEP: u64 = 1 << 20;
/// Files keeps a lock open for each log written under a lease, until the lease ends.
const LOGS_PER_LEASE: usize = 64;
/// Large, because Files rewrites its whole store for each swap.
const ROWS_PER_SWAP: usize = 8192;

/// The progress counters of a [`copy`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CopyReport {
    agents: u64,
    logs: u64,
    bytes: u64,
    bytes_present: u64,
    rows: u64,
    rows_present: u64,
}

impl CopyReport {
    /// Returns the number of agents that are now complete at the destination.
    pub fn agents(&self) -> u64 {
        self.agents
    }

    /// Returns the number of logs that are now complete at the destination.
    pub fn logs(&self) -> u64 {
        self.logs
    }

    /// Returns the number of log bytes that this run wrote.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Returns the number of log bytes that were compared and found to be there already.
    pub fn bytes_present(&self) -> u64 {
        self.bytes_present
    }

    /// Returns the number of rows that this run wrote.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Returns the number of rows that the destination already had.
    pub fn rows_present(&self) -> u64 {
        self.rows_present
    }
}

/// Copies every agent's logs and rows from one backend to another, calling `progress` after each step.
///
/// The source is only read. Logs keep their names and bytes, and rows their order and fields; only a
/// `sessionFile` that would not lead to its transcript at the destination is changed so that it does. An
/// agent's rows go last, so that none appears before its transcript.
///
/// If it fails or is dropped, run it again: what is there already is compared, not written. Stop the
/// writers of both backends first.
///
/// # Errors
///
/// [`Error::Refused`] if the destination has other data under a key or a name of the source.
/// Nothing is ever overwritten. [`Error::Conflict`] if a log changes during the copy, and any error
/// of either backend.
///
/// ```
/// use turnkeep_storage::{Memory, copy};
///
/// # futures_lite::future::block_on(async {
/// let (from, to) = (Memory::new(), Memory::new());
/// let report = copy(&from, &to, |so_far| println!("{} bytes", so_far.bytes())).await?;
/// assert_eq!(report.rows(), 0);
/// # Ok::<(), turnkeep_storage::Error>(()) }).unwrap();
/// ```
pub async fn copy(
    from: &dyn Backend,
    to: &dyn Backend,
    mut progress: impl FnMut(&CopyReport) + Send,
) -> Result<CopyReport, Error> {
    let mut copier = Copier { from, to, report: CopyReport::default(), progress: &mut progress };
    for agent in from.agents().await? {
        copier.copy_agent(&agent).await?;
    }
    Ok(copier.report)
}

/// The state of one run of [`copy`].
struct Copier<'a> {
    from: &'a dyn Backend,
    to: &'a dyn Backend,
    report: CopyReport,
    progress: &'a mut (dyn FnMut(&CopyReport) + Send),
}

/// The rows and logs to copy for one agent, worked out before any of them is written.
#[derive(Default)]
struct Plan {
    new_rows: Vec<RowChange>,
    rows_present: u64,
    logs: LogNames,
}

impl Copier<'_> {
    fn advance(&mut self, step: impl FnOnce(&mut CopyReport)) {
        step(&mut self.report);
        (self.progress)(&self.report);
    }

    async fn copy_agent(&mut self, agent: &AgentId) -> Result<(), Error> {
        let Plan { new_rows, rows_present, logs } = self.plan(agent).await?;

        let key = SessionKey::new(&format!("agent:{agent}:turnkeep.copy"));
        for names in Vec::from_iter(logs).chunks(LOGS_PER_LEASE) {
            let lease =
                self.to.lease(LeaseRequest::new(agent, &key, LockSettings::default())).await?;
            let copied = self.copy_logs(&lease, names).await;
            // Also after a failure, or the next run might have to wait for this lease to expire.
            let released = self.to.release(lease).await;
            copied.and(released)?;
        }

        self.report.rows_present += rows_present;
        for changes in new_rows.chunks(ROWS_PER_SWAP) {
            self.to.swap_rows(SwapRows::new(agent, changes)).await?;
            self.advance(|report| report.rows += changes.len() as u64);
        }
        self.advance(|report| report.agents += 1);
        Ok(())
    }

    async fn plan(&mut self, agent: &AgentId) -> Result<Plan, Error> {
        let present = self.to.read_rows(ReadRows::all(agent)).await?;
        let present: HashMap<_, _> =
            present.iter().map(|stored| (stored.key(), stored.row())).collect();
        let mut plan = Plan::default();
        for stored in self.from.read_rows(ReadRows::all(agent)).await? {
            let key = stored.key().clone();
            let relocation = Relocation { from: self.from, to: self.to, agent, key: &key };
            let row = relocation.apply(stored.into_row(), &mut plan.logs).await?;
            match present.get(&key) {
                None => plan.new_rows.push(RowChange::put(key, None, row)),
                Some(&there) if is_same_row(there, &row) => plan.rows_present += 1,
                Some(_) => return Err(differs(agent, &format!("row for {key}"))),
            }
        }
        let listed = self.from.list(agent).await?;
        plan.logs.extend(listed.iter().map(|log| (log.name().to_owned(), log.name().to_owned())));
        Ok(plan)
    }

    async fn copy_logs(&mut self, lease: &Lease, names: &[(String, String)]) -> Result<(), Error> {
        for (name, new_name) in names {
            // A row's transcript need not exist.
            if let Some(source) = Log::find(self.from, lease.agent(), name).await? {
                self.copy_log(lease, &source, new_name).await?;
            }
        }
        self.to.sync(lease).await
    }

    async fn copy_log(&mut self, lease: &Lease, source: &Log<'_>, name: &str) -> Result<(), Error> {
        let mut end = None;
        if let Some(target) = Log::find(self.to, source.agent, name).await? {
            self.check_is_start_of(&target, source).await?;
            // Rewrites nothing, but brings bytes that an interrupted run never synced under this lease.
            end = Some(self.to.append(Append::new(lease, name, Some(target.end), &[])).await?);
        }
        while end.is_none_or(|end| end.len() < source.end.len()) {
            let start = end.map_or(0, Position::len);
            let bytes = source.read(step(start, source.end.len())).await?;
            end = Some(self.to.append(Append::new(lease, name, end, &bytes)).await?);
            self.advance(|report| report.bytes += bytes.len() as u64);
        }
        self.advance(|report| report.logs += 1);
        Ok(())
    }

    async fn check_is_start_of(&mut self, target: &Log<'_>, source: &Log<'_>) -> Result<(), Error> {
        let different = || differs(source.agent, &format!("log named {:?}", target.name));
        if target.end.len() > source.end.len() {
            return Err(different());
        }
        for start in (0..target.end.len()).step_by(BYTES_PER_STEP as usize) {
            let range = step(start, target.end.len());
            let bytes = target.read(range.clone()).await?;
            if bytes != source.read(range).await? {
                return Err(different());
            }
            self.advance(|report| report.bytes_present += bytes.len() as u64);
        }
        Ok(())
    }
}

/// A log, pinned to the end that it had when first read.
struct Log<'a> {
    backend: &'a dyn Backend,
    agent: &'a AgentId,
    name: &'a str,
    end: Position,
}

impl<'a> Log<'a> {
    async fn find(
        backend: &'a dyn Backend,
        agent: &'a AgentId,
        name: &'a str,
    ) -> Result<Option<Self>, Error> {
        let chunk = backend.read(ReadLog::last(agent, name, 0)).await?;
        Ok(chunk.map(|chunk| Self { backend, agent, name, end: chunk.end() }))
    }

    async fn read(&self, range: Range<u64>) -> Result<Vec<u8>, Error> {
        let len = range.end - range.start;
        match self
            .backend
            .read(ReadLog::range(self.agent, self.name, range).extending(self.end))
            .await?
        {
            Some(chunk) if chunk.bytes().len() as u64 == len => Ok(chunk.into_bytes()),
            _ => Err(Error::log_changed(self.name)),
        }
    }
}

fn step(start: u64, len: u64) -> Range<u64> {
    start..len.min(start.saturating_add(BYTES_PER_STEP))
}

/// Compares rows, ignoring a long skills prompt, which `Files` moves out of the row.
fn is_same_row(one: &Row, other: &Row) -> bool {
    let without_prompt = |row: &Row| {
        let mut row = row.clone();
        row.take_skills_prompt();
        row
    };
    one == other || without_prompt(one) == without_prompt(other)
}

fn differs(agent: &AgentId, what: &str) -> Error {
    let reason = format!(
        "the destination already has a different {what} (agent {agent}), which was left as it is; \
         remove it there, or copy to an empty destination"
    );
    Error::Refused { reason }
}

//! The steps before a turn: find the key, lease it, and store what was decided about its session.

use std::sync::Arc;
use std::time::SystemTime;

use turnkeep_session_store::{
    AgentId, ArchiveReason, Arrival, Inbound, Opening, ParentSize, Route, Row, SessionKey, Start,
    archive_name,
};
use turnkeep_storage::{self as storage, Lease};
use turnkeep_transcript::{Branch, Header, fork, last_usage};

use crate::Error;
use crate::shared::{Shared, new_session_id};
use crate::stored::{Log, MAX_SWAP_ATTEMPTS, RowCell};

/// What brings a turn about.
#[derive(Clone, Copy)]
pub(crate) enum Cause<'a> {
    Message(&'a Inbound),
    Background,
    Reset,
    CronRun,
}

/// The key that a route leads to, given who is there already, and the row under it.
pub(crate) async fn follow(
    shared: &Shared,
    agent: &AgentId,
    route: &Route<'_>,
) -> Result<RowCell, Error> {
    let usual = RowCell::read(&shared.storage, agent, route.key()).await?;
    let Some(separate_key) = route.separate_key() else { return Ok(usual) };
    let separate = RowCell::read(&shared.storage, agent, separate_key).await?;
    let is_usual = route.choose(usual.get(), separate.get().is_some()) == route.key();
    Ok(if is_usual { usual } else { separate })
}

/// Leases the message's key. Someone else may claim it during the wait, which changes the answer.
pub(crate) async fn lease_route(
    shared: &Shared,
    inbound: &Inbound,
) -> Result<(Lease, RowCell), Error> {
    let (agent, route) = (inbound.agent(), shared.config.session().route(inbound));
    let mut key = route.key().clone();
    loop {
        let lease = shared.lease(agent, &key).await?;
        let row = follow(shared, agent, &route).await?;
        if *row.key() == key {
            return Ok((lease, row));
        }
        key = row.key().clone();
    }
}

/// Decides which session the leased key leads to, and stores that.
pub(crate) async fn open(
    shared: &Arc<Shared>,
    lease: &Lease,
    cell: &mut RowCell,
    cause: Cause<'_>,
) -> Result<Opening, Error> {
    for _ in 1..MAX_SWAP_ATTEMPTS {
        match open_once(shared, lease, cell, cause).await {
            Err(error) if error.is_conflict() => cell.reread(&shared.storage).await?,
            opened => return opened,
        }
    }
    open_once(shared, lease, cell, cause).await
}

async fn open_once(
    shared: &Arc<Shared>,
    lease: &Lease,
    cell: &mut RowCell,
    cause: Cause<'_>,
) -> Result<Opening, Error> {
    let (old_row, now) = (cell.get().cloned(), shared.now());
    let old_log = async || match &old_row {
        Some(row) => shared.storage.locate(lease.agent(), lease.key(), row).await,
        None => Ok(None),
    };
    let mut arrival = Arrival::new(lease.key(), old_row.as_ref(), new_session_id(), now);
    if arrival.needs_header()
        && let Some(log) = old_log().await?
        && let Some(header) = readable(log.run(Branch::resume()).await)?.header()
    {
        arrival = arrival.with_header(header.id(), header.timestamp());
    }
    let (settings, zone) = (shared.config.session(), &*shared.zone);
    let opening = match cause {
        Cause::Message(inbound) => arrival.with_inbound(inbound).open(settings, zone),
        Cause::Background => arrival.open(settings, zone),
        Cause::Reset => arrival.with_manual_reset().open(settings, zone),
        Cause::CronRun => arrival.open_isolated_run(),
    };

    let parent = match cause {
        Cause::Message(inbound) if opening.wants_fork() => {
            Parent::of_thread(shared, inbound).await?
        }
        _ => None,
    };
    let ended = match opening.start() {
        Start::RolledOver(_) => old_log().await?,
        _ => None,
    };
    store_row(shared, lease, cell, &opening, parent.as_ref(), now).await?;
    if let Some(log) = ended {
        archive(&log, lease, now).await;
    }
    Ok(opening)
}

/// A transcript that cannot be read must not stand in the way of the reset that would end it.
fn readable(resumed: Result<Branch, Error>) -> Result<Branch, Error> {
    match resumed {
        Err(Error::Transcript { .. }) => Ok(Branch::empty()),
        resumed => resumed,
    }
}

/// The row has moved on by now. If this fails the old transcript keeps its name, and cleanup
/// treats it as it treats any file that no row refers to.
async fn archive(log: &Log, lease: &Lease, now: SystemTime) {
    match log.rename(lease, &archive_name(log.name(), ArchiveReason::Reset, now), None).await {
        Ok(_) | Err(storage::Error::NotFound { .. }) => {}
        Err(error) => tracing::warn!(%error, "the transcript of an ended session was not archived"),
    }
}

/// Writes the fork, if there is one, and then the row that refers to it.
pub(crate) async fn store_row(
    shared: &Shared,
    lease: &Lease,
    cell: &mut RowCell,
    opening: &Opening,
    parent: Option<&Parent>,
    now: SystemTime,
) -> Result<(), Error> {
    let mut row = opening.row().clone();
    if let Some(Parent(source)) = parent {
        let header = Header::new(opening.session_id().as_str(), &shared.workspace, now);
        let (copied, copy) =
            source.copy(lease, fork(header.with_parent_session(&source.session_file()))).await?;
        row.set_session_file(&copy.keep_as(lease, copied.file_name(), None).await?.session_file());
        row.void_context_size();
    } else if let Some(name) = opening.new_transcript() {
        row.set_session_file(&shared.backend().session_file(lease.agent(), name));
    }
    let is_added = cell.get().is_none();
    cell.put(&shared.storage, Some(lease), row).await?;
    if is_added {
        shared.note_row_added(lease.agent());
    }
    Ok(())
}

/// A transcript that may be forked.
pub(crate) struct Parent(Log);

impl Parent {
    pub(crate) async fn if_small_enough(log: Log, row: Row) -> Result<Option<Self>, Error> {
        let Some(end) = log.end().await? else { return Ok(None) };
        let mut size = ParentSize::of(&row);
        if size.needs_transcript() {
            let usage = log.run(last_usage()).await?.and_then(|item| item.message().usage());
            let usage = usage.map_or(0, |usage| usage.prompt().saturating_add(usage.output()));
            size = size.with_transcript_bytes(end.len()).with_last_usage(usage);
        }
        Ok(size.allows_fork().then_some(Self(log)))
    }

    async fn of_thread(shared: &Shared, inbound: &Inbound) -> Result<Option<Self>, Error> {
        let (agent, route) = (inbound.agent(), shared.config.session().route(inbound));
        let Some(parent) = route.parent() else { return Ok(None) };
        let cell = follow(shared, agent, parent).await?;
        let Some(row) = cell.get() else { return Ok(None) };
        match shared.storage.locate(agent, cell.key(), row).await? {
            Some(log) => Self::if_small_enough(log, row.clone()).await,
            None => Ok(None),
        }
    }
}

/// Gives a cron run a row of its own, which keeps its transcript after the job's row has moved on.
pub(crate) async fn list_cron_run(
    shared: &Shared,
    agent: &AgentId,
    run_key: &SessionKey,
    row: Row,
) -> Result<(), Error> {
    RowCell::read(&shared.storage, agent, run_key).await?.put(&shared.storage, None, row).await?;
    shared.note_row_added(agent);
    Ok(())
}

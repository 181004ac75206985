//! The steps before a turn: find the key, lease it, and store what was decided about its session.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use turnkeep_session_store::{AgentId, Arrival, Inbound, Opening, Route, Row, SessionKey};
use turnkeep_storage::{self as storage, Lease};
use turnkeep_transcript::find_header;

use crate::conversation::UNFINISHED_FIELD;
use crate::fork::Parent;
use crate::shared::{Shared, new_session_id};
use crate::stored::{MAX_SWAP_ATTEMPTS, RowCell};
use crate::{Error, archiving};

/// What brings a turn about.
#[derive(Clone, Copy)]
pub(crate) enum Cause<'a> {
    Message(&'a Inbound),
    Background,
    Compaction,
    Reset,
    CronRun,
}

/// The key that a route leads to, given who is there already, and the row under it.
pub(crate) async fn follow(shared: &Shared, route: &Route<'_>) -> Result<RowCell, Error> {
    let usual = RowCell::read(&shared.storage, route.agent(), route.key()).await?;
    let Some(separate_key) = route.separate_key() else { return Ok(usual) };
    let separate = RowCell::read(&shared.storage, route.agent(), separate_key).await?;
    let is_usual = route.choose(usual.get(), separate.get().is_some()) == route.key();
    Ok(if is_usual { usual } else { separate })
}

/// Leases the message's key. Someone else may claim it during the wait, which changes the answer.
///
/// The usual key is asked for before anything is read, which keeps turns in their order.
pub(crate) async fn lease_route(
    shared: &Shared,
    inbound: &Inbound,
) -> Result<(Lease, RowCell), Error> {
    let route = shared.config.session().route(inbound);
    let mut key = route.key().clone();
    loop {
        let lease = match shared.lease(route.agent(), &key).await {
            // The key that is busy may turn out to be another sender's.
            busy @ Err(storage::Error::Busy { .. }) => busy,
            lease => Ok(lease?),
        };
        let row = follow(shared, &route).await?;
        if *row.key() == key {
            return Ok((lease?, row));
        }
        key = row.key().clone();
    }
}

/// What was decided and stored, and the failures that did not stand in its way.
pub(crate) struct Opened {
    pub(crate) opening: Opening,
    pub(crate) setbacks: Vec<Error>,
}

/// Decides which session the leased key leads to, and stores that.
pub(crate) async fn open(
    shared: &Arc<Shared>,
    lease: &Lease,
    cell: &mut RowCell,
    cause: Cause<'_>,
) -> Result<Opened, Error> {
    let mut attempts = 1..MAX_SWAP_ATTEMPTS;
    let mut opened = loop {
        match open_once(shared, lease, cell, cause).await {
            Err(error) if error.is_conflict() && attempts.next().is_some() => {
                cell.reread(&shared.storage).await?;
            }
            opened => break opened?,
        }
    };
    opened.setbacks.extend(archiving::catch_up(shared, lease, cell).await.err());
    Ok(opened)
}

async fn open_once(
    shared: &Arc<Shared>,
    lease: &Lease,
    cell: &mut RowCell,
    cause: Cause<'_>,
) -> Result<Opened, Error> {
    let now = shared.now();
    let arrival = arrival(shared, lease.agent(), lease.key(), cell.get(), now).await?;
    let (settings, zone) = (shared.config.session(), &*shared.zone);
    let opening = match cause {
        Cause::Message(inbound) => arrival.with_inbound(inbound).open(settings, zone),
        Cause::Background | Cause::Compaction => arrival.open(settings, zone),
        Cause::Reset => arrival.with_manual_reset().open(settings, zone),
        Cause::CronRun => arrival.open_isolated_run(),
    };

    let (mut row, mut setbacks) = (new_row(shared, lease, &opening), Vec::new());
    if let Cause::Message(inbound) = cause
        && opening.wants_fork()
    {
        match fork_thread(shared, lease, inbound, &mut row, now).await {
            // A parent that cannot be read must not keep all its threads from starting.
            Err(error) if is_unreadable(&error) => setbacks.push(error),
            forked => forked?,
        }
    }
    if let Some(old) = cell.get() {
        archiving::note(shared, lease, old, &mut row, opening.started()).await?;
    }
    if !matches!(cause, Cause::Compaction | Cause::Reset) {
        row.set(UNFINISHED_FIELD, true)?;
    }
    store_row(shared, lease, cell, row).await?;
    Ok(Opened { opening, setbacks })
}

fn is_unreadable(error: &Error) -> bool {
    matches!(error, Error::Transcript { .. } | Error::Storage(storage::Error::InvalidName { .. }))
}

/// Looks in the transcript's header where the row is too old to say when its session began.
async fn arrival<'a>(
    shared: &Shared,
    agent: &AgentId,
    key: &'a SessionKey,
    row: Option<&'a Row>,
    now: SystemTime,
) -> Result<Arrival<'a>, Error> {
    let arrival = Arrival::new(key, row, new_session_id(), now);
    let Some(row) = row.filter(|_| arrival.needs_header()) else { return Ok(arrival) };
    let Some(log) = shared.storage.locate(agent, key, row).await? else { return Ok(arrival) };
    let header = match log.run(find_header()).await {
        // A transcript that cannot be read must not stand in the way of the reset that would end it.
        Err(error) if is_unreadable(&error) => None,
        header => header?,
    };
    // A timestamp that does not parse reads as the epoch.
    Ok(match header.filter(|header| header.timestamp() > UNIX_EPOCH) {
        Some(header) => arrival.with_header(header.id(), header.timestamp()),
        None => arrival,
    })
}

/// The row as background work would leave it, which is sure to say when its session began.
pub(crate) async fn with_start(
    shared: &Shared,
    agent: &AgentId,
    key: &SessionKey,
    row: &Row,
) -> Result<Row, Error> {
    if row.session_id().is_none() || row.session_started_at().is_some() {
        return Ok(row.clone());
    }
    let arrival = arrival(shared, agent, key, Some(row), shared.now()).await?;
    Ok(arrival.open(shared.config.session(), &*shared.zone).into_row())
}

/// The row that was decided on, with a new session's transcript named as the backend names it.
pub(crate) fn new_row(shared: &Shared, lease: &Lease, opening: &Opening) -> Row {
    let mut row = opening.row().clone();
    if let Some(name) = opening.new_transcript() {
        row.set_session_file(&shared.backend().session_file(lease.agent(), name));
    }
    row
}

pub(crate) async fn store_row(
    shared: &Shared,
    lease: &Lease,
    cell: &mut RowCell,
    row: Row,
) -> Result<(), Error> {
    let is_added = cell.get().is_none();
    cell.put(&shared.storage, Some(lease), row).await?;
    if is_added {
        shared.note_row_added(lease.agent());
    }
    Ok(())
}

async fn fork_thread(
    shared: &Shared,
    lease: &Lease,
    inbound: &Inbound,
    row: &mut Row,
    now: SystemTime,
) -> Result<(), Error> {
    let route = shared.config.session().route(inbound);
    let Some(around) = route.parent() else { return Ok(()) };
    let cell = follow(shared, around).await?;
    if let Some(parent_row) = cell.get()
        && let Some(log) = shared.storage.locate(route.agent(), cell.key(), parent_row).await?
        && let Some(parent) = Parent::if_small_enough(log, parent_row.clone()).await?
    {
        parent.fork_into(shared, lease, row, now).await?;
    }
    Ok(())
}

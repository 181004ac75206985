//! The steps before a turn: decide which session a leased key leads to, and store that.

mod archiving;
pub(crate) mod cron;
pub(crate) mod fork;
pub(crate) mod routing;

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use turnkeep_context::HostOperation;
use turnkeep_session_store::internal::RowFlag;
use turnkeep_session_store::{Inbound, OpenDecision, OpenInput, Route, Row, Start};
use turnkeep_storage::Lease;
use turnkeep_storage::internal::write_records;
use turnkeep_transcript::find_header;

use crate::Error;
use crate::session::{LeasedSession, carry_over_reset};
use crate::sessions::open::fork::Parent;
use crate::sessions::shared::{Shared, new_session_id};
use crate::store::{MAX_SWAP_ATTEMPTS, RowCell, RowWrite, bill, bound_lineage};

/// The reason for which a session is opened.
#[derive(Clone, Copy)]
pub(crate) enum TurnKind<'a> {
    Message(&'a Inbound),
    Background,
    Compaction,
    Reset,
    CronRun,
}

impl TurnKind<'_> {
    /// Returns the operation for which the engine's requirements are checked.
    pub(crate) fn operation(self) -> HostOperation {
        match self {
            Self::Compaction => HostOperation::ManualCompact,
            _ => HostOperation::AgentRun,
        }
    }

    pub(crate) fn is_heartbeat(self) -> bool {
        matches!(self, Self::Message(inbound) if inbound.is_heartbeat())
    }
}

/// The stored decision on which session to open, and the non-fatal errors on the way.
pub(crate) struct Opened {
    pub(crate) opening: OpenDecision,
    pub(crate) setbacks: Vec<Error>,
}

/// Decides which session the leased key leads to, and stores that.
pub(crate) async fn open(
    shared: &Arc<Shared>,
    lease: &Lease,
    cell: &mut RowCell,
    route: &Route<'_>,
    kind: TurnKind<'_>,
) -> Result<Opened, Error> {
    let mut attempts = 1..MAX_SWAP_ATTEMPTS;
    let mut opened = loop {
        match open_once(shared, lease, cell, route, kind).await {
            Err(error) if error.is_conflict() && attempts.next().is_some() => {
                cell.reread().await?;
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
    route: &Route<'_>,
    kind: TurnKind<'_>,
) -> Result<Opened, Error> {
    let now = shared.now();
    let arrival = arrival(cell, now).await?;
    let (settings, zone) = (shared.config.session(), &*shared.zone);
    let opening = match kind {
        TurnKind::Message(inbound) => arrival.with_inbound(inbound).open(settings, zone),
        TurnKind::Background | TurnKind::Compaction => arrival.open(settings, zone),
        TurnKind::Reset => arrival.with_manual_reset().open(settings, zone),
        TurnKind::CronRun => arrival.open_isolated_run(),
    };

    let (mut row, mut setbacks) = (new_row(shared, lease, &opening), Vec::new());
    let prepared = match (opening.started(), route.parent(), cell.get()) {
        (Start::New, Some(_), _) => {
            begin_child(shared, lease, route, &opening, &mut row, now).await
        }
        (Start::RolledOver(reason), _, Some(old)) if reason.is_timed() => {
            carry_over_reset(shared, lease, old, &mut row).await
        }
        _ => Ok(()),
    };
    match prepared {
        // A transcript that cannot be read must not keep the sessions that follow it from starting.
        Err(error) if error.is_unreadable() => setbacks.push(error),
        prepared => prepared?,
    }

    let (key, folder) = (lease.key(), shared.folder(lease.agent()));
    let mut records = Vec::new();
    if let Some(old) = cell.get() {
        archiving::note(shared, lease, old, &mut row, opening.started()).await?;
        if let Start::RolledOver(_) = opening.started() {
            bill::carry_over_reset(old, cell.transcript().await?.as_ref(), &mut row).await?;
        }
        if matches!(kind, TurnKind::CronRun) && !cron::shares_session(shared, lease, old).await? {
            records = old.ownership_records(key, &folder);
        }
    }
    // A reset or a compaction may name the key as a list shows it, which says nothing of its spelling.
    let is_turn = !matches!(kind, TurnKind::Compaction | TurnKind::Reset);
    if is_turn || cell.get().is_none() {
        route.claim(&mut row);
    }
    if is_turn {
        row.set_flag(RowFlag::TurnUnfinished, true);
    }
    records.extend(bound_lineage(cell.get(), &mut row, key, &folder)?);
    write_records(shared.backend(), lease, &records).await?;
    if is_turn && records.is_empty() && opening.started() == Start::Continued {
        // The turn's messages need not survive a power cut before it finishes, so nor need this.
        cell.put_as(RowWrite::Provisional, Some(lease), row).await?;
    } else {
        store_row(shared, lease, cell, row).await?;
    }
    Ok(Opened { opening, setbacks })
}

/// Returns the input of the decision, reading the header if the row lacks a start time.
async fn arrival(cell: &RowCell, now: SystemTime) -> Result<OpenInput<'_>, Error> {
    let arrival = OpenInput::new(cell.key(), cell.get(), new_session_id(), now);
    if !arrival.needs_header() {
        return Ok(arrival);
    }
    let Some(log) = cell.transcript().await? else { return Ok(arrival) };
    let header = match log.run(find_header()).await {
        // A transcript that cannot be read must not stand in the way of the reset that would end it.
        Err(error) if error.is_unreadable() => None,
        header => header?,
    };
    // A timestamp that does not parse reads as the epoch.
    Ok(match header.filter(|header| header.timestamp() > UNIX_EPOCH) {
        Some(header) => arrival.with_header(header.id(), header.timestamp()),
        None => arrival,
    })
}

/// Returns the row with its session's start time filled in, as a background turn would leave it.
pub(crate) async fn with_start(shared: &Shared, cell: &RowCell) -> Result<Row, Error> {
    let row = cell.existing()?;
    if row.session_id().is_none() || row.session_started_at().is_some() {
        return Ok(row.clone());
    }
    let arrival = arrival(cell, shared.now()).await?;
    Ok(arrival.open(shared.config.session(), &*shared.zone).into_row())
}

/// Returns the decided row, with a new session's transcript named as the backend names it.
pub(crate) fn new_row(shared: &Shared, lease: &Lease, opening: &OpenDecision) -> Row {
    let mut row = opening.row().clone();
    if let Some(name) = opening.new_transcript() {
        row.set_session_file(&shared.backend().layout(lease.agent()).session_file(name));
    }
    row
}

pub(crate) async fn store_row(
    shared: &Shared,
    lease: &Lease,
    cell: &mut RowCell,
    row: Row,
) -> Result<(), Error> {
    if cell.get().is_none() {
        shared.note_row_added(lease.agent(), lease.key(), &row);
    }
    cell.put(Some(lease), row).await
}

/// Links a new conversation to its parent, and copies that one's history unless it is to start empty.
async fn begin_child(
    shared: &Arc<Shared>,
    lease: &Lease,
    route: &Route<'_>,
    opening: &OpenDecision,
    row: &mut Row,
    now: SystemTime,
) -> Result<(), Error> {
    let Some(parent) = route.parent() else { return Ok(()) };
    let mut cell = routing::follow(shared, parent).await?;
    if cell.key() == lease.key() || cell.agent() != lease.agent() {
        return Ok(());
    }
    if route.is_inside_parent() {
        if cell.get().is_none() && parent.key() != lease.key() {
            cell = reserve(shared, lease, parent, cell).await?;
        }
        row.set_parent_session_key(cell.key());
    }
    if opening.wants_fork() && cell.get().is_some_and(|row| row.has_flag(RowFlag::MoveUnfinished)) {
        complete_move(shared, parent).await?;
    }
    if opening.wants_fork()
        && let Some(log) = cell.transcript().await?
        && let Some(source) = Parent::of(log).await?
    {
        row.set_parent_session_key(cell.key());
        source.fork_into(shared, lease, row, now).await?;
    }
    Ok(())
}

/// Completes a parent's edit, so that its fork does not copy what the host has kept from the model.
async fn complete_move(shared: &Arc<Shared>, parent: &Route<'_>) -> Result<(), Error> {
    let (lease, cell) = routing::lease(shared, parent).await?;
    if cell.get().is_none() {
        return Ok(shared.backend().release(lease).await?);
    }
    let mut session = LeasedSession::resume(shared, lease, cell).await?;
    session.complete_move().await?;
    session.release().await
}

/// Keeps a key that has no row for the sender of a thread in it, and returns the place that is theirs.
///
/// It holds that key's lease, or a sender whose id folds to the same key could take it meanwhile.
async fn reserve(
    shared: &Shared,
    thread: &Lease,
    chat: &Route<'_>,
    found: RowCell,
) -> Result<RowCell, Error> {
    if chat.reservation(found.key()).is_none() {
        return Ok(found);
    }
    let (lease, cell) = routing::lease(shared, chat).await?;
    let reservation = chat.reservation(cell.key()).filter(|_| cell.get().is_none());
    write_records(shared.backend(), thread, reservation.as_slice()).await?;
    shared.backend().release(lease).await?;
    Ok(cell)
}

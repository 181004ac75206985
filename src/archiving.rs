//! Sets the transcripts of an ended session aside.
//!
//! The row moves on first, so that it never names a file that has gone. It lists what is still to be
//! archived until that is done, so the key's next turn completes what a failure or a crash cut short.

use turnkeep_session_store::{ArchiveReason, Row, Start, archive_name};
use turnkeep_storage::{self as storage, Lease, LockLog, with_all_predecessors};

use crate::shared::Shared;
use crate::stored::RowCell;
use crate::{Error, cron};

const UNARCHIVED_FIELD: &str = "turnkeepUnarchived";

fn unarchived(row: &Row) -> Vec<String> {
    row.get(UNARCHIVED_FIELD).unwrap_or_default()
}

/// Lists in `new` what is left to archive once it has replaced `old`. Waits for another program
/// that is writing the ended transcript, while giving up still leaves the session as it was.
pub(crate) async fn note(
    shared: &Shared,
    lease: &Lease,
    old: &Row,
    new: &mut Row,
    start: Start,
) -> Result<(), Error> {
    let mut names = unarchived(old);
    if let Start::RolledOver(_) = start
        && !cron::shares_session(shared, lease.agent(), lease.key(), old).await?
    {
        names.extend(
            with_all_predecessors(shared.backend(), lease.agent(), old).await?.predecessors(),
        );
        if let Some(log) = shared.storage.locate(lease.agent(), lease.key(), old).await? {
            match shared.backend().lock_log(LockLog::new(lease, log.name())).await {
                // A reset is the way out of a row whose file is out of bounds.
                Err(storage::Error::InvalidName { .. }) => {}
                locked => names.push(locked.map(|()| log.name().to_owned())?),
            }
        }
    }
    // No listing leads to an archive in a subfolder.
    names.iter().filter(|name| name.contains('/')).for_each(|name| new.note_earlier_file(name));
    if !names.is_empty() {
        new.set(UNARCHIVED_FIELD, names)?;
    }
    Ok(())
}

/// Archives what the row lists, and takes the list off it.
pub(crate) async fn catch_up(
    shared: &Shared,
    lease: &Lease,
    cell: &mut RowCell,
) -> Result<(), Error> {
    let Some(row) = cell.get().filter(|row| row.contains(UNARCHIVED_FIELD)) else { return Ok(()) };
    // Someone may have pointed the row back at an old transcript by hand.
    let mut live = row.predecessors();
    let current = shared.storage.locate(lease.agent(), lease.key(), row).await?;
    live.extend(current.map(|log| log.name().to_owned()));

    for name in unarchived(row).into_iter().filter(|name| !live.contains(name)) {
        let log = shared.storage.log(lease.agent(), &name);
        shared.sessions.take(log.id());
        let archive = archive_name(&name, ArchiveReason::Reset, shared.now());
        match log.rename(lease, &archive, None).await {
            Err(storage::Error::NotFound { .. } | storage::Error::InvalidName { .. }) => {}
            renamed => _ = renamed?,
        }
    }
    cell.update(&shared.storage, Some(lease), |stored| {
        Ok(stored.cloned().and_then(|mut row| row.remove(UNARCHIVED_FIELD).then_some(row)))
    })
    .await
}

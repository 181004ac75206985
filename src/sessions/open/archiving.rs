//! Archives the transcripts of an ended session.
//!
//! The row moves on first, so that it never names a file that has gone. It lists what is still to be
//! archived until that is done, so the key's next turn completes what a failure or a crash cut short.

use turnkeep_session_store::{ArchiveReason, Row, Start, archive_name};
use turnkeep_storage::internal::with_all_predecessors;
use turnkeep_storage::{self as storage, Lease, LockLog};

use crate::Error;
use crate::sessions::open::cron;
use crate::sessions::shared::Shared;
use crate::store::RowCell;

/// Lists in `new` what is left to archive once it has replaced `old`. Waits for another program
/// that is writing the ended transcript, while giving up still leaves the session as it was.
pub(crate) async fn note(
    shared: &Shared,
    lease: &Lease,
    old: &Row,
    new: &mut Row,
    start: Start,
) -> Result<(), Error> {
    let mut names = old.unarchived();
    if let Start::RolledOver(_) = start
        && !cron::shares_session(shared, lease, old).await?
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
        new.set_unarchived(&names);
    }
    Ok(())
}

/// Archives the transcripts that the row lists as unarchived, and clears the list.
pub(crate) async fn catch_up(
    shared: &Shared,
    lease: &Lease,
    cell: &mut RowCell,
) -> Result<(), Error> {
    let Some(row) = cell.get().filter(|row| !row.unarchived().is_empty()) else { return Ok(()) };
    // Someone may have pointed the row back at an old transcript by hand.
    let mut live = row.predecessors();
    live.extend(cell.transcript().await?.map(|log| log.name().to_owned()));

    for name in row.unarchived().into_iter().filter(|name| !live.contains(name)) {
        let log = shared.storage.log(lease.agent(), &name);
        shared.sessions.take(log.id());
        let archive = archive_name(&name, ArchiveReason::Reset, shared.now());
        match log.rename(lease, &archive, None).await {
            Err(storage::Error::NotFound { .. } | storage::Error::InvalidName { .. }) => {}
            renamed => _ = renamed?,
        }
    }
    cell.update(Some(lease), |stored| {
        let mut row = stored.filter(|row| !row.unarchived().is_empty()).cloned();
        row.iter_mut().for_each(|row| row.set_unarchived(&[]));
        Ok(row)
    })
    .await
}

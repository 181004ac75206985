//! Lets a reset or an erase end a session's summaries, in whichever process they are being written.
//!
//! The two sides meet in the row, which needs no lease. Neither touches it before it has waited for
//! [`INTERVAL`], so quick summaries and resets cost nothing more.

use std::time::Duration;

use futures_lite::future;
use futures_timer::Delay;
use turnkeep_session_store::Row;
use turnkeep_session_store::internal::RowSignal;

use crate::Error;
use crate::session::SessionRef;
use crate::sessions::shared::Shared;
use crate::store::RowCell;

const INTERVAL: Duration = Duration::from_millis(500);
/// How long a reset that has given up goes on ending summaries.
const SIGNAL_LIFE: Duration = Duration::from_secs(5);

/// Completes when the session has been reset or erased, or is about to be.
pub(super) async fn until_ended(session: &SessionRef) {
    watch(session, |row| !row.is_some_and(|row| session.is_in(row))).await;
}

/// Completes when a reset or an erase waits for the session's lease. This is for the holder of that
/// lease, who may itself move the row to a successor.
pub(crate) async fn until_ending(session: &SessionRef) {
    watch(session, |_| false).await;
}

async fn watch(session: &SessionRef, has_ended: impl Fn(Option<&Row>) -> bool) {
    loop {
        Delay::new(INTERVAL).await;
        // A store that cannot be read says nothing about the session.
        let Ok(cell) = session.read_row().await else { continue };
        let is_ending = |row: &Row| row.has_signal(RowSignal::Ending, session.shared.now());
        if has_ended(cell.get()) || cell.get().is_some_and(is_ending) {
            return;
        }
    }
}

/// Runs `work`, which ends the session in the row that `find` reads. If it has to wait, a turn that
/// holds the lease for the sake of a summary is told to give that up.
pub(crate) async fn ending<T, Found>(
    shared: &Shared,
    find: impl Fn() -> Found,
    work: impl Future<Output = T>,
) -> T
where
    Found: Future<Output = Result<RowCell, Error>>,
{
    let signal = async {
        let mut ended = None;
        loop {
            Delay::new(INTERVAL).await;
            let Ok(mut cell) = find().await else { continue };
            let (now, session) = (shared.now(), cell.get().and_then(Row::session_id));
            let ended = ended.get_or_insert(session);
            let raised = cell.update(None, |row| {
                let is_due = |row: &&Row| {
                    row.session_id() == *ended
                        && !row.has_signal(RowSignal::Ending, now + INTERVAL * 2)
                };
                let mut row = row.filter(is_due).cloned();
                row.iter_mut()
                    .for_each(|row| row.raise_signal(RowSignal::Ending, now + SIGNAL_LIFE));
                Ok(row)
            });
            if let Err(error) = raised.await {
                tracing::debug!(%error, "a reset could not signal that it is waiting");
            }
        }
    };
    future::or(work, signal).await
}

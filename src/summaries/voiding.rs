//! Lets a reset or an erase end a session's summaries, in whichever process they are being written.
//!
//! The two sides meet in the row, which needs no lease. Neither touches it before it has waited for
//! [`INTERVAL`], so quick summaries and resets cost nothing more.

use std::time::Duration;

use futures_lite::future;
use futures_timer::Delay;
use turnkeep_session_store::internal::RowSignal;
use turnkeep_session_store::{Row, SessionId};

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
        let is_ending = |row: &Row| row.signal(RowSignal::Ending, session.shared.now()).is_some();
        if has_ended(cell.get()) || cell.get().is_some_and(is_ending) {
            return;
        }
    }
}

/// Runs `work`, which ends the sessions in the rows that `find` reads. If it has to wait, each turn that
/// holds one of their leases for the sake of a summary is told to give that up.
pub(crate) async fn ending<T>(
    shared: &Shared,
    find: impl Future<Output = Result<Vec<RowCell>, Error>>,
    work: impl Future<Output = T>,
) -> T {
    let signal = async {
        Delay::new(INTERVAL).await;
        // If no signal can be given, the work only waits longer.
        let cells = find.await.unwrap_or_default();
        let with_session = |cell: RowCell| Some((cell.get()?.session_id()?, cell));
        let mut ending: Vec<_> = cells.into_iter().filter_map(with_session).collect();
        loop {
            for (session, cell) in &mut ending {
                raise(shared, session, cell).await.ok();
            }
            Delay::new(SIGNAL_LIFE / 2).await;
        }
    };
    future::or(work, signal).await
}

async fn raise(shared: &Shared, session: &SessionId, cell: &mut RowCell) -> Result<(), Error> {
    let update = cell.update(None, |row| {
        let mut row = row.filter(|row| row.session_id().as_ref() == Some(session)).cloned();
        if let Some(row) = &mut row {
            row.raise_signal(RowSignal::Ending, &shared.process, shared.now() + SIGNAL_LIFE);
        }
        Ok(row)
    });
    update.await
}

//! Keeps a session's running totals of tokens in its row.

use std::time::SystemTime;

use turnkeep_session_store::{Row, SessionId};
use turnkeep_transcript::internal::{Ledger, Totals};
use turnkeep_transcript::{Branch, Copied, Usage};

use super::Log;
use crate::Error;

/// The field that holds the [`Ledger`] of the transcript's replies.
const REPLIES: &str = "turnkeepUsage";
/// The field that holds the [`Totals`] of summaries. No entry records one that failed or went unused.
const SUMMARIES: &str = "turnkeepSummaryUsage";
/// The field that holds the [`Totals`] of the conversation's sessions from before its last reset.
const EARLIER: &str = "turnkeepEarlierUsage";

pub(crate) fn ledger(row: &Row) -> Ledger {
    row.get(REPLIES).unwrap_or_default()
}

pub(crate) fn set_ledger(row: &mut Row, ledger: &Ledger) -> Result<(), Error> {
    if ledger.is_blank() {
        row.remove(REPLIES);
        return Ok(());
    }
    Ok(row.set(REPLIES, ledger)?)
}

/// Starts the totals of a new conversation whose history is a copy, for which another has paid.
pub(crate) fn start_in_copy(row: &mut Row, copied: &Copied, now: SystemTime) -> Result<(), Error> {
    row.remove(SUMMARIES);
    row.remove(EARLIER);
    set_ledger(row, &Ledger::default().in_copy(copied.leaf(), now))
}

/// Adds a summary's call to the totals. A reset may have ended its session while it ran.
pub(crate) fn add_summary(
    row: &mut Row,
    session: &SessionId,
    model: &str,
    usage: Usage,
) -> Result<(), Error> {
    let field = if row.session_id().as_ref() == Some(session) { SUMMARIES } else { EARLIER };
    let mut totals: Totals = row.get(field).unwrap_or_default();
    totals.add(model, usage);
    Ok(row.set(field, totals)?)
}

/// Returns the totals of the row's session, with the replies in `live` that no finished turn has counted.
pub(crate) async fn of_session(row: &Row, live: Option<&Log>) -> Result<Totals, Error> {
    let mut ledger = ledger(row);
    if let Some(live) = live {
        match catch_up(ledger.clone(), live, row).await {
            // What was counted before the transcript became unreadable is still worth having.
            Err(error) if error.is_unreadable() => {}
            counted => ledger = counted?,
        }
    }
    Ok(row.get::<Totals>(SUMMARIES).unwrap_or_default().plus(ledger.totals()))
}

/// Adds the conversation's earlier sessions to the totals of the row's.
pub(crate) fn of_lifetime(row: &Row, session: &Totals) -> Totals {
    row.get::<Totals>(EARLIER).unwrap_or_default().plus(session)
}

/// Stores in `new` all that the conversation has cost up to the reset that ends the session of `old`.
pub(crate) async fn carry_over_reset(
    old: &Row,
    ended: Option<&Log>,
    new: &mut Row,
) -> Result<(), Error> {
    let lifetime = of_lifetime(old, &of_session(old, ended).await?);
    if lifetime != Totals::default() {
        new.set(EARLIER, lifetime)?;
    }
    Ok(())
}

/// Does what [`settle`] does, from the end of the transcript if that has all that is new.
async fn catch_up(mut ledger: Ledger, live: &Log, row: &Row) -> Result<Ledger, Error> {
    let is_current = !ledger.is_blank() && ledger.advance(&live.run(Branch::resume()).await?);
    if is_current { Ok(ledger) } else { settle(ledger, live, row).await }
}

/// Counts what `ledger` lacks. For a session that has never been counted, that is all of its files.
pub(crate) async fn settle(mut ledger: Ledger, live: &Log, row: &Row) -> Result<Ledger, Error> {
    if ledger.is_blank() {
        for name in live.predecessors(row).await? {
            ledger = live
                .sibling(&name)
                .run(ledger.settle())
                .await?
                .in_copy(None, SystemTime::UNIX_EPOCH);
        }
    }
    live.run(ledger.settle()).await
}

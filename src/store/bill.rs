//! Keeps a session's running totals of tokens in its row.

use std::time::SystemTime;

use turnkeep_session_store::Row;
use turnkeep_transcript::internal::{Ledger, Totals};
use turnkeep_transcript::{Copied, Usage};

use super::Log;
use crate::Error;

/// The field that holds the [`Ledger`] of the transcript's replies.
const REPLIES: &str = "turnkeepUsage";
/// The field that holds the [`Totals`] of summaries. No entry records one that failed or went unused.
const SUMMARIES: &str = "turnkeepSummaryUsage";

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
    set_ledger(row, &Ledger::default().in_copy(copied.leaf(), now))
}

pub(crate) fn add_summary(row: &mut Row, model: &str, usage: Usage) -> Result<(), Error> {
    let mut totals: Totals = row.get(SUMMARIES).unwrap_or_default();
    totals.add(model, usage);
    Ok(row.set(SUMMARIES, totals)?)
}

/// Returns the totals of the replies in `ledger` and of the row's summaries together.
pub(crate) fn totals(row: &Row, ledger: &Ledger) -> Totals {
    let mut totals: Totals = row.get(SUMMARIES).unwrap_or_default();
    ledger.totals().by_model().for_each(|(model, usage)| totals.add(model, usage));
    totals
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

//! Starts a thread or a subagent from a copy of its parent's transcript.

use std::time::SystemTime;

use turnkeep_session_store::Row;
use turnkeep_storage::{Lease, Remove};
use turnkeep_transcript::{Branch, Draft, Item, Message, Role, StopReason, fork};

use crate::Error;
use crate::sessions::shared::Shared;
use crate::store::{Journal, Log, bill};

const STILL_RUNNING: &str = "[This conversation was forked from another while this call was running. \
                             Its result goes to that one. Go on with the next message.]";

/// A transcript that there is something to fork from.
pub(crate) struct Parent(Log);

impl Parent {
    /// Returns `None` if nothing has been written to the log yet.
    pub(crate) async fn of(log: Log) -> Result<Option<Self>, Error> {
        Ok(log.end().await?.map(|_| Self(log)))
    }

    /// Writes the fork, and points the child's row at it. The caller stores the row afterwards.
    pub(crate) async fn fork_into(
        &self,
        shared: &Shared,
        lease: &Lease,
        row: &mut Row,
        now: SystemTime,
    ) -> Result<(), Error> {
        let id = row.session_id().ok_or_else(|| Error::NoSession { key: lease.key().clone() })?;
        let header =
            shared.header(lease.key(), row, &id, now).with_parent_session(&self.0.session_file());
        let (copied, copy) = self.0.copy(lease, fork(header.clone())).await?;
        let mut journal = Journal::new(copy.log().clone());
        let answered = async {
            journal.catch_up().await?;
            journal.append(lease, results_for_running_calls(journal.branch()), &header, now).await
        };
        if let Err(error) = answered.await {
            return Err(copy.abandon(lease, error).await);
        }
        let child = copy.keep_as(lease, copied.file_name(), None).await?;
        // An erase removes the parent and then looks for forks, so either it sees this one, or this
        // sees that the parent has gone.
        if self.0.end().await?.is_none() {
            shared
                .backend()
                .remove(Remove::new(lease.agent(), child.name()).with_lease(lease))
                .await?;
            return Ok(());
        }
        row.set_session_file(&child.session_file());
        row.void_context_size();
        bill::start_in_copy(row, &copied, now)
    }
}

/// Returns a result for each open call of the last reply, such as the one that spawned a subagent. The
/// model would otherwise be told that they failed.
fn results_for_running_calls(branch: &Branch) -> Vec<Draft> {
    let messages = || branch.items().iter().rev().map(Item::message);
    let results = Vec::from_iter(messages().take_while(|each| each.role() == Role::ToolResult));
    let reply = messages().nth(results.len());
    let reply = reply.filter(|reply| !reply.stop_reason().is_some_and(StopReason::is_failure));
    (reply.into_iter().flat_map(Message::tool_calls))
        .filter(|call| results.iter().all(|result| result.tool_call_id() != Some(call.id())))
        .map(|call| Draft::message(Message::tool_result(call.id(), call.name(), STILL_RUNNING)))
        .collect()
}

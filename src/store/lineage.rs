//! Finds the files that a transcript succeeded, starting from the transcript alone.

use std::collections::{HashSet, VecDeque};

use turnkeep_session_store::{Row, SessionKey};
use turnkeep_storage::{Locate, ReadRows};
use turnkeep_transcript::{EntryKind, Header, find_header, walk};

use super::{Log, Next};
use crate::Error;

/// Returns the names of a transcript's predecessors, oldest first.
pub(crate) async fn find_predecessors(log: &Log) -> Result<Vec<String>, Error> {
    let mut names = VecDeque::from(listed_in_store(log).await?);
    let mut seen: HashSet<_> = names.iter().cloned().chain([log.name().to_owned()]).collect();
    let mut oldest = names.front().map_or_else(|| log.clone(), |name| log.sibling(name));
    while let Some(parent) = named_in_header(&oldest).await?
        && seen.insert(parent.name().to_owned())
        && succeeded(&oldest, &parent).await.or_else(pass_over_foreign_file)?
    {
        names.push_front(parent.name().to_owned());
        oldest = parent;
    }
    Ok(names.into())
}

/// Returns the row whose present transcript is `log`, unless there is none or more than one.
pub(crate) async fn find_row(log: &Log) -> Result<Option<(SessionKey, Row)>, Error> {
    let mut owners = Vec::new();
    for stored in log.backend().read_rows(ReadRows::all(log.agent())).await? {
        let transcript = Locate::new(log.agent(), stored.key(), stored.row());
        if log.backend().locate(transcript).await?.as_deref() == Some(log.name()) {
            owners.push((stored.key().clone(), stored.into_row()));
        }
    }
    Ok(owners.pop().filter(|_| owners.is_empty()))
}

/// Returns the predecessors that a row lists. The log may be the row's transcript, or itself one of
/// its predecessors.
async fn listed_in_store(log: &Log) -> Result<Vec<String>, Error> {
    // The transcript is worth reading even if what lies beside it is not a usable store.
    let rows = log.backend().read_rows(ReadRows::all(log.agent())).await.unwrap_or_default();
    for stored in &rows {
        let mut names = log.predecessors(stored.row()).await?;
        if let Some(position) = names.iter().position(|name| name == log.name()) {
            names.truncate(position);
            return Ok(names);
        }
        let transcript = Locate::new(log.agent(), stored.key(), stored.row());
        if !names.is_empty()
            && log.backend().locate(transcript).await?.as_deref() == Some(log.name())
        {
            return Ok(names);
        }
    }
    Ok(Vec::new())
}

/// Returns the parent that the header names, if it exists. Only the last part of the path counts:
/// the folder may have moved, and is never left.
async fn named_in_header(log: &Log) -> Result<Option<Log>, Error> {
    let header = log.run(find_header()).await?;
    let path = header.as_ref().and_then(Header::parent_session);
    let Some(name) = path.and_then(|path| path.rsplit(['/', '\\']).next()) else { return Ok(None) };
    let parent = log.sibling(name);
    Ok(matches!(parent.end().await, Ok(Some(_))).then_some(parent))
}

/// Returns whether `child` is a successor of `parent`. Forks name a parent too, and a reset may.
/// Only a successor has its parent's last compaction but lacks a message from before that.
async fn succeeded(child: &Log, parent: &Log) -> Result<bool, Error> {
    let ((_, copied), mut reading) = (child.index().await?, parent.reading(walk()));
    let (mut lacks_message, mut is_successor) = (false, false);
    while let Next::Batch(entries) = reading.next().await? {
        for entry in entries {
            match entry.kind() {
                EntryKind::Message => lacks_message |= !copied.contains(entry.id()),
                EntryKind::Compaction => {
                    is_successor = lacks_message && copied.contains(entry.id())
                }
                _ => {}
            }
        }
    }
    Ok(is_successor)
}

fn pass_over_foreign_file(error: Error) -> Result<bool, Error> {
    match error {
        Error::Transcript { cause: turnkeep_transcript::Error::NotATranscript, .. } => Ok(false),
        error => Err(error),
    }
}

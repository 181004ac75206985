//! Finds the transcripts of a conversation's sessions from before its resets.
//!
//! A key can change hands once its row is deleted, so no file is found by the key alone. The row
//! lists its latest sessions. The ownership record of each older one gets a line with the id of
//! the row's first session, which the row keeps, and a later row under that key does not have.

use std::collections::{BTreeSet, HashSet};

use serde::Deserialize;
use serde_json::json;
use turnkeep_session_store::internal::{Record, base, session_of};
use turnkeep_session_store::{Row, SessionKey, StoreFolder};
use turnkeep_storage::{ListFolder, LogInfo, ReadLog};
use turnkeep_transcript::find_header;

use super::Log;
use crate::Error;

const FIRST_SESSION: &str = "turnkeepFirstSession";

/// The line of an ownership record that ties a session to the row that once listed it.
#[derive(Deserialize)]
struct Membership {
    session: String,
    first: String,
}

/// A transcript of a session that has ended.
#[derive(Clone, Debug)]
pub(crate) struct EarlierFile {
    pub(crate) name: String,
    pub(crate) session: String,
}

/// Truncates the lists of `row`, which replaces `old`, and returns the records of what was cut.
pub(crate) fn bound_lineage(
    old: Option<&Row>,
    row: &mut Row,
    key: &SessionKey,
    folder: &StoreFolder,
) -> Result<Vec<Record>, Error> {
    let mut cut = row.family();
    let mut records = row.bound_lineage(key, folder);
    let kept = row.family();
    cut.retain(|session| !kept.contains(session));

    let known = old.and_then(|old| old.text(FIRST_SESSION));
    let Some(first) = known.or(cut.first().map(String::as_str)) else { return Ok(records) };
    row.set(FIRST_SESSION, first)?;
    for session in &cut {
        let is_about_it = |record: &&mut Record| {
            Record::read(record.text.as_bytes()).any(|line| base(&line.file) == session)
        };
        if let Some(record) = records.iter_mut().find(is_about_it) {
            record.text += &format!("\n{}", json!({ "session": session, "first": first }));
        }
    }
    Ok(records)
}

/// Returns the transcripts of the row's sessions, oldest first, but for `live` and its
/// `predecessors`.
pub(crate) async fn find_earlier_files(
    live: &Log,
    predecessors: &[String],
    key: &SessionKey,
    row: &Row,
) -> Result<Vec<EarlierFile>, Error> {
    let (backend, agent) = (live.backend(), live.agent());
    let folder = StoreFolder::of_store(backend.layout(agent).store_path());
    let mut listing = backend.list(agent).await?;
    let nested = folder.names_in_other_folders(row);
    let folders: BTreeSet<_> =
        nested.iter().filter_map(|name| Some(name.rsplit_once('/')?.0)).collect();
    for folder in folders {
        listing.extend(backend.list_folder(ListFolder::new(agent, folder)).await?);
    }
    let mut names: BTreeSet<_> = listing.iter().map(LogInfo::name).collect();
    for name in predecessors.iter().map(String::as_str).chain([live.name()]) {
        names.remove(name);
    }

    let mut sessions: HashSet<_> = row.family().into_iter().collect();
    sessions.extend(recorded_sessions(live, &names, key, row).await?);
    let noted: Vec<_> =
        row.earlier_files().iter().filter_map(|file| folder.name_of(file)).collect();
    let may_be_ours = |name: &str| {
        let stem = base(name);
        sessions.contains(session_of(stem)) || noted.iter().any(|noted| base(noted) == stem)
    };
    let mut files = Vec::new();
    for name in names.into_iter().filter(|name| may_be_ours(name) && is_transcript(name)) {
        let header = match live.sibling(name).run(find_header()).await {
            Err(Error::Transcript { .. }) => None,
            header => header?,
        };
        // Another session's id may extend one of ours, and a row notes the files of one it displaced.
        if let Some(header) = header.filter(|header| sessions.contains(header.id())) {
            let file = EarlierFile { name: name.to_owned(), session: header.id().to_owned() };
            files.push((header.timestamp(), file));
        }
    }
    files.sort_by_key(|(began, _)| *began);
    Ok(files.into_iter().map(|(_, file)| file).collect())
}

/// Returns the ids of the sessions for which the row has no room.
async fn recorded_sessions(
    live: &Log,
    names: &BTreeSet<&str>,
    key: &SessionKey,
    row: &Row,
) -> Result<Vec<String>, Error> {
    let Some(first) = row.text(FIRST_SESSION) else { return Ok(Vec::new()) };
    let (prefix, mut sessions) = (Record::name_prefix(key), Vec::new());
    for name in names.iter().filter(|name| name.starts_with(&prefix)) {
        let whole = ReadLog::last(live.agent(), name, u64::MAX);
        let Some(record) = live.backend().read(whole).await? else { continue };
        let lines = record.bytes().split(|byte| *byte == b'\n');
        let members = lines.filter_map(|line| serde_json::from_slice::<Membership>(line).ok());
        sessions.extend(members.filter(|line| line.first == first).map(|line| line.session));
    }
    Ok(sessions)
}

/// Returns whether a file is a transcript or its archive, and not a backup or a sidecar.
fn is_transcript(name: &str) -> bool {
    let suffix = name.strip_prefix(base(name)).and_then(|rest| rest.strip_prefix(".jsonl"));
    suffix.is_some_and(|suffix| {
        suffix.is_empty() || suffix.starts_with(".reset.") || suffix.starts_with(".deleted.")
    })
}

//! Checks and repairs one agent's store, its locks and its sessions' transcripts.

use std::collections::HashSet;
use std::time::SystemTime;

use turnkeep::storage::Error::DamagedStore;
use turnkeep::transcript::{Damage, DamageKind, Repaired};
use turnkeep::{Error, Files, Reader, Row, SessionKey};

use super::findings::{Findings, Verdict};
use crate::failure::Result;
use crate::home::Store;
use crate::place::Place;
use crate::progress::Progress;
use crate::wording::{count, number};

const MAX_FAULTS_NAMED: usize = 3;

pub(super) async fn check(store: &Store, fix: bool, progress: &Progress, findings: &mut Findings) {
    if store.files.is_none()
        && store.path.is_file()
        && let Err(error) = Place::Sqlite(&store.path).check_integrity()
    {
        return findings.add(Verdict::Error, "the database", error);
    }
    if let Err(error) = check_locks(store, fix, findings).await {
        findings.add(Verdict::Error, store.path.display(), error);
    }
    if let Err(error) = check_transcripts(store, fix, progress, findings).await {
        findings.add(Verdict::Error, store.path.display(), error);
    }
}

async fn check_locks(store: &Store, fix: bool, findings: &mut Findings) -> Result {
    let Store { agent, files: Some(files), .. } = store else { return Ok(()) };
    let settings = store.sessions.config().lock();
    let (locks, message) = match fix {
        true => (files.remove_stale_locks(agent, settings).await?, "removed the stale lock"),
        false => (files.stale_locks(agent, settings).await?, "the lock is stale"),
    };
    for lock in locks {
        findings.add(Verdict::of_fault(fix), lock.display(), message);
    }
    Ok(())
}

/// Returns the store's rows. A damaged store is salvaged under `fix`, and otherwise has none.
async fn read_rows(
    store: &Store,
    fix: bool,
    findings: &mut Findings,
) -> Result<Vec<(SessionKey, Row)>> {
    let (place, mut message) = match store.sessions.rows(&store.agent).await {
        Ok(rows) => {
            let message = match store.path.exists() || store.files.is_none() {
                true => count(rows.len(), "session"),
                false => "there is no store yet".to_owned(),
            };
            findings.add(Verdict::Ok, store.path.display(), message);
            if store.files.is_some() && rows.len() > Files::SUITED_SESSIONS {
                let message = format!(
                    "every turn rewrites this file, which suits up to {} sessions; \
                     `turnkeep copy FOLDER sessions.db` moves them to SQLite",
                    number(Files::SUITED_SESSIONS)
                );
                findings.add(Verdict::Note, store.path.display(), message);
            }
            return Ok(rows);
        }
        Err(Error::Storage(DamagedStore { line, column, reason, .. })) if store.files.is_some() => {
            (
                format!("{}:{line}:{column}", store.path.display()),
                format!("the store is damaged ({reason})"),
            )
        }
        Err(error) => return Err(error.into()),
    };
    if !fix {
        findings.add(Verdict::Fixable, place, message);
        return Ok(Vec::new());
    }
    if let Some(files) = &store.files
        && let Some(salvage) = files.salvage_store(&store.agent, SystemTime::now()).await?
    {
        let (saved, original) = (count(salvage.rows(), "session"), salvage.original().display());
        message += &format!("; saved {saved}, and kept the original as {original}");
        if !salvage.lost().is_empty() {
            let lost: Vec<_> = salvage.lost().iter().map(SessionKey::as_str).collect();
            message += &format!("; could not save {}", lost.join(", "));
        }
    }
    findings.add(Verdict::Fixed, place, message);
    store.rows().await
}

async fn check_transcripts(
    store: &Store,
    fix: bool,
    progress: &Progress,
    findings: &mut Findings,
) -> Result {
    let rows = read_rows(store, fix, findings).await?;
    let (mut seen, mut missing) = (HashSet::new(), 0_usize);
    for (done, (key, row)) in rows.iter().enumerate() {
        progress.set(format!("checking transcript {} of {}", number(done + 1), number(rows.len())));
        match store.transcript(key, row).await {
            Ok(Some(reader)) if seen.insert(reader.transcript()) => {
                if let Err(error) = check_transcript(store, key, &reader, fix, findings).await {
                    findings.add(Verdict::Error, reader.transcript(), error);
                }
            }
            Ok(Some(_)) => {}
            Ok(None) => missing += 1,
            Err(error) => findings.add(Verdict::Error, key, error),
        }
    }
    if missing > 0 {
        let sessions = count(missing, "session");
        let advice = "`turnkeep sessions cleanup --fix-missing` removes such sessions";
        let message = format!("no transcript for {sessions}; {advice}");
        findings.add(Verdict::Note, store.path.display(), message);
    }
    Ok(())
}

async fn check_transcript(
    store: &Store,
    key: &SessionKey,
    reader: &Reader,
    fix: bool,
    findings: &mut Findings,
) -> Result {
    let (outline, repairs) = (reader.outline().await?, reader.needed_repairs().await?);
    let faults = describe(outline.damage(), repairs.unwrap_or_default());
    let lacks_header =
        outline.damage().iter().any(|fault| fault.kind() == DamageKind::MissingHeader);
    let (verdict, remedy) = match (repairs.is_some() || lacks_header, fix) {
        (false, _) if faults.is_empty() => return Ok(()),
        (false, _) => (Verdict::Note, "; readers go around this"),
        (true, false) => (Verdict::Fixable, ""),
        (true, true) => match store.sessions.repair_listed(&store.agent, key).await? {
            true => {
                (Verdict::Fixed, "; mended it, and kept the original beside it as a .bak archive")
            }
            false => (Verdict::Note, "; the session has moved on, and nothing was changed"),
        },
    };
    findings.add(verdict, reader.transcript(), faults + remedy);
    Ok(())
}

fn describe(damage: &[Damage], repairs: Repaired) -> String {
    let mut faults: Vec<_> = damage.iter().take(MAX_FAULTS_NAMED).map(Damage::to_string).collect();
    let is_unreadable =
        |fault: &&Damage| matches!(fault.kind(), DamageKind::Unreadable | DamageKind::TooDeep);
    let unreadable = damage.iter().filter(is_unreadable).count();
    let others = [
        (damage.len().saturating_sub(MAX_FAULTS_NAMED), "more fault", ""),
        (repairs.dropped_lines().saturating_sub(unreadable), "line", " with no usable entry"),
        (repairs.rewritten_messages(), "message", " with blank or corrupt content"),
        (repairs.inserted_results(), "tool call", " with no result"),
    ];
    for (total, noun, fault) in others.into_iter().filter(|(total, ..)| *total > 0) {
        faults.push(count(total, noun) + fault);
    }
    faults.join("; ")
}

//! Builds the row of a session that replaces another, keeping the fields that outlive a reset.

use std::time::SystemTime;

use crate::id::SessionId;
use crate::key::SessionKey;
use crate::routing::CLAIM_FIELDS;
use crate::row::{OverrideSource, RECEIPT_FIELDS, Row};

const PREFERENCES: [&str; 6] =
    ["thinkingLevel", "verboseLevel", "traceLevel", "reasoningLevel", "ttsAuto", "responseUsage"];

const CREDENTIALS: [&str; 3] =
    ["authProfileOverride", "authProfileOverrideSource", "authProfileOverrideCompactionCount"];

/// The fields that describe the conversation rather than its history. Losing it could unmute a
/// session or widen a subagent's rights.
const STANDING: [&str; 15] = [
    "groupActivation",
    "groupActivationNeedsSystemIntro",
    "label",
    "displayName",
    "spawnedBy",
    "spawnedWorkspaceDir",
    "spawnedCwd",
    "parentSessionKey",
    "forkedFromParent",
    "spawnDepth",
    "subagentRole",
    "subagentControlScope",
    "sendPolicy",
    "inheritedToolAllow",
    "inheritedToolDeny",
];

const JOB: [&str; 5] = ["fastMode", "label", "displayName", "chatType", "heartbeatTaskState"];

pub(crate) fn start_session(row: &mut Row, id: &SessionId, now: SystemTime) {
    row.set_text("sessionId", id.as_str());
    row.set_time("updatedAt", now);
    row.set_time("sessionStartedAt", now);
    row.set_value("systemSent", false);
}

pub(crate) fn clear_counters(row: &mut Row) {
    row.set_value("abortedLastRun", false);
    row.set_value("compactionCount", 0);
    row.set_context_size(Some(0));
}

/// Returns the row of the session that follows a reset, before its file and its chat are filled in.
pub(crate) fn after_reset(old: &Row, key: &SessionKey, id: &SessionId, now: SystemTime) -> Row {
    let mut row = with_preferences(old, id, now);
    clear_counters(&mut row);
    if old.model_override().is_some() && !has_automatic_model(old) {
        row.copy_from(old, &["modelOverride", "providerOverride"]);
        row.set_text("modelOverrideSource", "user");
    }
    row.copy_from(old, &STANDING);
    row.copy_from(old, &RECEIPT_FIELDS);
    row.set_text("usageFamilyKey", old.filled("usageFamilyKey").unwrap_or(key.as_str()));
    row.extend_family(old, id);
    row.note_earlier_files(old);
    row.keep_displaced_files(old);
    row.keep_lasting_fields(old);
    row
}

/// Returns the row of a cron job's next isolated run.
pub(crate) fn for_isolated_run(old: &Row, id: &SessionId, now: SystemTime) -> Row {
    let mut row = with_preferences(old, id, now);
    row.copy_from(old, &JOB);
    row.keep_displaced_files(old);
    if !has_automatic_model(old) {
        row.copy_from(old, &["modelOverride", "providerOverride", "modelOverrideSource"]);
    }
    row.keep_lasting_fields(old);
    row
}

fn with_preferences(old: &Row, id: &SessionId, now: SystemTime) -> Row {
    let mut row = Row::default();
    start_session(&mut row, id, now);
    row.set_time("lastInteractionAt", now);
    row.copy_from(old, &PREFERENCES);
    row.copy_from(old, &CLAIM_FIELDS);
    if old.auth_profile_override_source() == Some(OverrideSource::User) {
        row.copy_from(old, &CREDENTIALS);
    }
    row
}

/// Returns whether the model override is a fallback. Rows from before the source was recorded show
/// a fallback by noting what it fell back from.
fn has_automatic_model(row: &Row) -> bool {
    match row.model_override_source() {
        Some(source) => source == OverrideSource::Auto,
        None => ["modelOverrideFallbackOriginProvider", "modelOverrideFallbackOriginModel"]
            .iter()
            .all(|name| row.filled(name).is_some()),
    }
}

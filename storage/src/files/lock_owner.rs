//! Decides whether a transcript lock that somebody else made has been abandoned.

use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::LockSettings;

/// How long a lock that does not name its process may go untouched.
const GRACE: Duration = Duration::from_secs(30);
/// The grace period for a waiter that would give up before [`GRACE`] had passed.
const SHORT_GRACE: Duration = Duration::from_secs(5);

/// The parsed content of a lock file. A field that is missing or invalid is `None`.
#[derive(Debug, Default)]
pub(super) struct Payload {
    pid: Option<u64>,
    start_time: Option<u64>,
    created_at: Option<SystemTime>,
    max_hold: Option<Duration>,
    /// Its writer keeps a file lock on it for as long as it lives.
    pub(super) is_file_locked: bool,
}

/// The liveness of a lock owner's process.
#[derive(Clone, Copy, Debug)]
pub(super) enum Process {
    Gone,
    Alive { start_time: Option<u64> },
}

impl Payload {
    pub(super) fn parse(content: &[u8]) -> Self {
        let Ok(fields) = serde_json::from_slice::<Value>(content) else { return Self::default() };
        let number = |name| fields.get(name).and_then(Value::as_f64);
        let integer =
            |name| number(name).filter(|n| *n >= 0.0 && n.fract() == 0.0).map(|n| n as u64);
        let created_at = fields.get("createdAt").and_then(Value::as_str);
        Self {
            pid: integer("pid").filter(|pid| *pid > 0),
            start_time: integer("starttime"),
            created_at: created_at
                .and_then(|at| at.parse::<jiff::Timestamp>().ok()?.try_into().ok()),
            max_hold: number("maxHoldMs").map(|millis| Duration::from_millis(millis as u64)),
            is_file_locked: integer("ownerPid").is_some(),
        }
    }

    /// Returns whether a waiter may take the lock, which was last touched at `modified`.
    pub(super) fn is_abandoned(
        &self,
        modified: SystemTime,
        now: SystemTime,
        settings: LockSettings,
        probe: impl FnOnce(u64) -> Process,
    ) -> bool {
        let age = |then| now.duration_since(then).unwrap_or_default();
        let owner_gone = self.pid.map(probe).is_some_and(|process| match process {
            Process::Gone => true,
            Process::Alive { start_time } => {
                start_time.zip(self.start_time).is_some_and(|(actual, noted)| actual != noted)
            }
        });
        let longest_hold = settings.stale_after().max(self.max_hold.unwrap_or_default());
        let too_old = self.created_at.is_some_and(|created| age(created) > longest_hold);

        let impatient = settings.acquire_timeout().is_some_and(|timeout| timeout < GRACE);
        let grace = settings.stale_after().min(if impatient { SHORT_GRACE } else { GRACE });
        let anonymous = self.pid.is_none() || self.created_at.is_none();
        owner_gone || too_old || (anonymous && age(modified) > grace)
    }
}

impl Process {
    #[cfg(unix)]
    pub(super) fn probe(pid: u64) -> Self {
        use rustix::process::{Pid, test_kill_process};

        let known = i32::try_from(pid).ok().and_then(Pid::from_raw);
        if known.is_none_or(|pid| test_kill_process(pid) == Err(rustix::io::Errno::SRCH)) {
            return Self::Gone;
        }
        // Only Linux has this file. The command's name, in brackets, may hold anything.
        let stat = std::fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
        let stat = String::from_utf8_lossy(&stat);
        let mut from_third_field = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        match from_third_field.next() {
            Some("Z") => Self::Gone,
            _ => Self::Alive { start_time: from_third_field.nth(18).and_then(|n| n.parse().ok()) },
        }
    }

    /// Reports every owner as alive, since there is no way to ask. Its lock is taken once too old.
    #[cfg(not(unix))]
    pub(super) fn probe(_pid: u64) -> Self {
        Self::Alive { start_time: None }
    }
}

#[cfg(test)]
mod vectors {
    use serde::Deserialize;

    use super::*;

    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Input {
        now: u64,
        stale_ms: u64,
        acquire_timeout_ms: Option<u64>,
        content: String,
        mtime_ms: u64,
        owner: Option<Owner>,
    }

    #[derive(Deserialize)]
    struct Owner {
        alive: bool,
        starttime: Option<u64>,
    }

    #[test]
    fn lock_decision() {
        turnkeep_testkit::vectors::check("lock_decision", &[], |input: Input| {
            let at = |millis| SystemTime::UNIX_EPOCH + Duration::from_millis(millis);
            let settings = LockSettings::default()
                .with_stale_after(Duration::from_millis(input.stale_ms))
                .with_acquire_timeout(input.acquire_timeout_ms.map(Duration::from_millis));
            let probe = |_| match &input.owner {
                Some(owner) if owner.alive => Process::Alive { start_time: owner.starttime },
                _ => Process::Gone,
            };
            let payload = Payload::parse(input.content.as_bytes());
            let abandoned =
                payload.is_abandoned(at(input.mtime_ms), at(input.now), settings, probe);
            Value::from(if abandoned { "reclaim" } else { "wait" })
        });
    }
}

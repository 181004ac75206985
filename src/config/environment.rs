//! The environment variables that `Config::with_env` reads.

use std::path::PathBuf;
use std::time::Duration;

use turnkeep_pruning::internal::AnthropicAuth;
use turnkeep_session_store::LockSettings;

/// A function that returns the value of an environment variable.
type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Overrides the lock's time limits, ignoring any value but a positive whole number of
/// milliseconds.
pub(super) fn override_lock(lock: LockSettings, lookup: Lookup<'_>) -> LockSettings {
    let read = |name| lookup(&format!("OPENCLAW_SESSION_WRITE_LOCK_{name}")).unwrap_or_default();
    let timeout = match read("ACQUIRE_TIMEOUT_MS").trim() {
        "Infinity" => None,
        text => millis(text).or(lock.acquire_timeout()),
    };
    lock.with_acquire_timeout(timeout)
        .with_stale_after(millis(&read("STALE_MS")).unwrap_or(lock.stale_after()))
        .with_max_hold(millis(&read("MAX_HOLD_MS")).unwrap_or(lock.max_hold()))
}

pub(super) fn home(lookup: Lookup<'_>) -> Option<PathBuf> {
    let name = if cfg!(windows) { "USERPROFILE" } else { "HOME" };
    lookup(name).filter(|home| !home.is_empty()).map(PathBuf::from)
}

pub(super) fn anthropic_auth(lookup: Lookup<'_>) -> Option<AnthropicAuth> {
    let (token, key) = (lookup("ANTHROPIC_OAUTH_TOKEN"), lookup("ANTHROPIC_API_KEY"));
    AnthropicAuth::of_environment(token.as_deref(), key.as_deref())
}

fn millis(text: &str) -> Option<Duration> {
    let digits = Some(text.trim()).filter(|text| !text.starts_with('+'))?;
    digits.parse().ok().filter(|millis| *millis > 0).map(Duration::from_millis)
}

//! OpenClaw's defaults, for a host that wants to behave as it does.

use turnkeep_pruning::PruningSettings;
use turnkeep_session_store::{MaintenanceSettings, SessionSettings};

use super::Config;

impl Config {
    /// Returns OpenClaw 2026.6's defaults, which suit an agent that only its owner writes to.
    ///
    /// All direct messages share one session, and sessions end daily at 04:00. Direct chats are
    /// removed after 30 days or beyond 500 rows, and archives after another 30 days. Images and
    /// files leave the prompt after three turns. Reading an `openclaw.json` does not imply any of this.
    ///
    /// ```
    /// use turnkeep::{Config, session_store::DmScope};
    ///
    /// assert_eq!(Config::openclaw().session().dm_scope(), DmScope::Main);
    /// assert_eq!(Config::parse("{}")?.session().dm_scope(), DmScope::PerAccountChannelPeer);
    /// # Ok::<(), turnkeep::ConfigError>(())
    /// ```
    pub fn openclaw() -> Self {
        let pruning = PruningSettings::default().with_old_media_removed(true);
        Self { pruning, ..Self::default() }
            .with_session(SessionSettings::openclaw())
            .with_maintenance(MaintenanceSettings::openclaw())
    }
}

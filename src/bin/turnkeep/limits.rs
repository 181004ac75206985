//! The limits that a cleanup applies, and where they come from.

use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use turnkeep::session_store::MaintenanceSettings;

use crate::output::Output;
use crate::wording::{bytes, number, span};

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Limits {
    config_path: Option<String>,
    prune_automated_after_ms: Option<u64>,
    prune_chats_after_ms: Option<u64>,
    max_entries: usize,
    caps_chats: bool,
    reset_archive_retention_ms: Option<u64>,
    deleted_archive_retention_ms: Option<u64>,
    max_disk_bytes: Option<u64>,
}

impl Limits {
    pub(crate) fn new(config_path: Option<&Path>, settings: &MaintenanceSettings) -> Self {
        let millis =
            |span: Option<Duration>| span.and_then(|span| span.as_millis().try_into().ok());
        Self {
            config_path: config_path.map(|path| path.display().to_string()),
            prune_automated_after_ms: millis(settings.prune_after()),
            prune_chats_after_ms: millis(settings.prune_chats_after()),
            max_entries: settings.max_entries(),
            caps_chats: settings.caps_chats(),
            reset_archive_retention_ms: millis(settings.reset_archive_retention()),
            deleted_archive_retention_ms: millis(settings.deleted_archive_retention()),
            max_disk_bytes: settings.max_disk_bytes(),
        }
    }

    pub(crate) fn print(&self, output: &mut Output) {
        let kept = |millis: Option<u64>| {
            millis.map_or("for ever".to_owned(), |millis| span(Duration::from_millis(millis)))
        };
        let capped = if self.caps_chats {
            "automated sessions and direct chats"
        } else {
            "automated sessions"
        };
        output.line(format!(
            "Config: {}",
            self.config_path.as_deref().unwrap_or("none, so the defaults")
        ));
        output.line(format!(
            "Kept unused: automated sessions {}, direct chats {}",
            kept(self.prune_automated_after_ms),
            kept(self.prune_chats_after_ms)
        ));
        output.line(format!(
            "Kept archives of chats: after a reset {}, after a removal {}",
            kept(self.reset_archive_retention_ms),
            kept(self.deleted_archive_retention_ms)
        ));
        output.line(format!(
            "Limits: {} {capped}, {}",
            number(self.max_entries),
            self.max_disk_bytes.map_or("no disk budget".to_owned(), bytes)
        ));
    }
}

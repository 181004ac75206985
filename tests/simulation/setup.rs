//! The settings of one run.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use turnkeep::compaction::CompactionMode;
use turnkeep::pruning::{Estimator, Tokenizer};
use turnkeep::{Config, Model, Request};

use crate::engine::Unruly;
use crate::hazards::Hazards;
use crate::model::Session;
use crate::people::SCOPES;

pub(crate) const HOUR: Duration = Duration::from_secs(3600);
pub(crate) const DAY: Duration = Duration::from_hours(24);
/// More than the clock ticks within a step.
const SLACK: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Engine {
    Legacy,
    Recall,
    Unruly,
    UnrulyOwner,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Retention {
    /// Nothing at all is set, so only automated sessions are ever removed.
    Defaults,
    Forever,
    TwoDays,
    FourRows,
    DiskBudget,
}

#[derive(Debug)]
pub(crate) struct Setup {
    pub(crate) scope: &'static str,
    pub(crate) engine: Engine,
    pub(crate) retention: Retention,
    pub(crate) is_safeguard: bool,
    pub(crate) summarizer_window: Option<u64>,
    pub(crate) is_clock_frozen: bool,
    resets_daily: bool,
    pub(crate) has_successors: bool,
}

impl Setup {
    /// The main choices follow from the seed in turn, so that a few seeds cover them all.
    pub(crate) fn new(seed: u64, hazards: &Hazards) -> Self {
        use {Engine::*, Retention::*};
        let seed = seed as usize;
        if seed % 3 == 2 {
            return Self::defaults(hazards);
        }
        Self {
            scope: SCOPES[seed % 4],
            engine: [Legacy, Recall, Unruly, Legacy, UnrulyOwner][seed % 5],
            retention: [Forever, TwoDays, FourRows, Forever, DiskBudget, TwoDays, Forever]
                [seed % 7],
            is_safeguard: hazards.chance(50),
            summarizer_window: hazards.pick(&[None, None, Some(2048), Some(16_000)]),
            is_clock_frozen: hazards.chance(20),
            resets_daily: hazards.chance(50),
            has_successors: hazards.chance(50),
        }
    }

    fn defaults(hazards: &Hazards) -> Self {
        Self {
            scope: "per-account-channel-peer",
            engine: Engine::Legacy,
            retention: Retention::Defaults,
            is_safeguard: Config::default().compaction().mode() == CompactionMode::Safeguard,
            summarizer_window: hazards.pick(&[None, None, Some(2048), Some(16_000)]),
            is_clock_frozen: hazards.chance(20),
            resets_daily: false,
            has_successors: false,
        }
    }

    pub(crate) fn is_default(&self) -> bool {
        self.retention == Retention::Defaults
    }

    /// The settings as a file would have them, or `None` for `Config::default()`.
    pub(crate) fn config(&self, hazards: &Hazards) -> Option<Value> {
        let reset = match self.resets_daily {
            true => json!({"mode": "daily", "atHour": 0}),
            false => json!({"mode": "idle", "idleMinutes": 600}),
        };
        let mut maintenance =
            json!({"mode": "enforce", "pruneAfter": "9999d", "resetArchiveRetention": "1h"});
        match self.retention {
            Retention::Defaults => return None,
            Retention::Forever => {}
            Retention::TwoDays => maintenance["pruneAfter"] = json!("2d"),
            Retention::FourRows => maintenance["maxEntries"] = json!(4),
            Retention::DiskBudget => maintenance["maxDiskBytes"] = json!("200kb"),
        }
        let pruning = json!({
            "mode": hazards.pick(&["off", "cache-ttl", "cost"]),
            "ttl": "5m",
            "keepLastAssistants": hazards.within(1..4),
            "minPrunableToolChars": 500,
            "softTrimRatio": 0.1,
            "hardClearRatio": 0.3,
            "softTrim": {"maxChars": 400, "headChars": 100, "tailChars": 100},
        });
        let engine = match self.engine {
            Engine::Legacy => "legacy",
            Engine::Recall => "recall",
            Engine::Unruly | Engine::UnrulyOwner => Unruly::ID,
        };
        Some(json!({
            "session": {"dmScope": self.scope, "reset": reset, "maintenance": maintenance},
            "agents": {"defaults": {"compaction": self.compaction(hazards), "contextPruning": pruning}},
            "plugins": {"slots": {"contextEngine": engine}},
        }))
    }

    fn compaction(&self, hazards: &Hazards) -> Value {
        let mut compaction = json!({
            "mode": if self.is_safeguard { "safeguard" } else { "default" },
            "truncateAfterCompaction": self.has_successors,
            "midTurnPrecheck": {"enabled": hazards.chance(30)},
            "qualityGuard": {"enabled": hazards.chance(20)},
            "extractiveFallback": hazards.chance(25),
            "memoryFlush": {"enabled": hazards.chance(60)},
            "postCompactionSections": if hazards.chance(30) { vec!["Red Lines"] } else { vec![] },
        });
        if hazards.chance(50) {
            compaction["keepRecentTokens"] = json!(hazards.pick(&[100, 600, 20_000]));
        }
        if hazards.chance(15) {
            compaction["maxActiveTranscriptBytes"] = json!("40kb");
        }
        compaction
    }

    /// `recall` writes entry ids into prompts. They follow from the random session id, so its runs
    /// count tokens by length alone.
    pub(crate) fn fixed_estimator(&self) -> Option<Estimator> {
        (self.engine == Engine::Recall).then(|| Estimator::exact(ByLength))
    }

    pub(crate) fn estimator(&self, model: &Model) -> Estimator {
        self.fixed_estimator().unwrap_or_else(|| Estimator::for_model(model.id()))
    }

    pub(crate) fn summarizer_window(&self, request: &Request) -> u64 {
        self.summarizer_window.unwrap_or(request.model().window())
    }

    pub(crate) fn recalls_everything(&self) -> bool {
        self.engine == Engine::Recall && self.retention != Retention::DiskBudget
    }

    /// Whether a message at `now` may find a session expired.
    pub(crate) fn may_expire(&self, began: SystemTime, used: SystemTime, now: SystemTime) -> bool {
        let day = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap().as_secs() / 86_400;
        match self.resets_daily {
            _ if self.is_default() => false,
            true => day(now + SLACK) > day(began - SLACK),
            false => now + SLACK >= used + 10 * HOUR,
        }
    }

    /// Whether maintenance may remove an idle row.
    pub(crate) fn may_retire(&self, session: &Session, now: SystemTime) -> bool {
        match self.retention {
            // The cap may take a subagent of any age, once there are enough hooks.
            Retention::Defaults => session.key.is_subagent(),
            Retention::Forever => false,
            Retention::TwoDays => now + SLACK >= session.used + 48 * HOUR,
            Retention::FourRows | Retention::DiskBudget => true,
        }
    }
}

struct ByLength;

impl Tokenizer for ByLength {
    fn count(&self, text: &str) -> u64 {
        text.len().div_ceil(4) as u64
    }
}

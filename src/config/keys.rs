//! The table of the keys that turnkeep reads. A test holds it to the types that deserialize them.

use self::Shape::{List, Map, Object, Value};

/// The schema of one place in a config file.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    /// A value that is read whole.
    Value,
    /// An object of which these keys are read.
    Object(&'static [(&'static str, Shape)]),
    /// An object whose keys are names of the user's choice.
    Map(&'static Shape),
    List(&'static Shape),
    /// A plugin's options, which are read only if it is the selected context engine.
    EngineOptions,
}

pub(super) const ROOT: Shape = Object(&[
    ("session", SESSION),
    (
        "cron",
        Object(&[
            ("sessionRetention", Value),
            ("runLog", Object(&[("keepLines", Value), ("maxBytes", Value)])),
        ]),
    ),
    (
        "agents",
        Object(&[
            ("defaults", AGENT_DEFAULTS),
            ("list", List(&Object(&[("id", Value), ("default", Value)]))),
            ("entries", Map(&Object(&[("default", Value)]))),
        ]),
    ),
    (
        "auth",
        Object(&[
            ("profiles", Map(&Object(&[("provider", Value), ("mode", Value)]))),
            ("order", Map(&Value)),
        ]),
    ),
    (
        "plugins",
        Object(&[
            ("slots", Object(&[("contextEngine", Value)])),
            ("entries", Map(&Object(&[("enabled", Value), ("config", Shape::EngineOptions)]))),
        ]),
    ),
    ("memory", Object(&[("citations", Value)])),
]);

const SESSION: Shape = Object(&[
    ("dmScope", Value),
    ("identityLinks", Map(&Value)),
    ("mainKey", Value),
    ("scope", Value),
    ("reset", RESET),
    (
        "resetByType",
        Object(&[("direct", RESET), ("dm", RESET), ("group", RESET), ("thread", RESET)]),
    ),
    ("resetByChannel", Map(&RESET)),
    ("idleMinutes", Value),
    ("resetTriggers", Value),
    ("resetGraceMinutes", Value),
    ("timeZone", Value),
    ("store", Value),
    ("maintenance", MAINTENANCE),
    ("writeLock", Object(&[("acquireTimeoutMs", Value), ("staleMs", Value), ("maxHoldMs", Value)])),
]);

const RESET: Shape = Object(&[("mode", Value), ("atHour", Value), ("idleMinutes", Value)]);

const MAINTENANCE: Shape = Object(&[
    ("mode", Value),
    ("pruneAfter", Value),
    ("pruneDays", Value),
    ("maxEntries", Value),
    ("resetArchiveRetention", Value),
    ("maxDiskBytes", Value),
    ("highWaterBytes", Value),
]);

const AGENT_DEFAULTS: Shape = Object(&[
    ("contextPruning", PRUNING),
    ("contextLimits", Object(&[("toolResultMaxChars", Value)])),
    ("compaction", COMPACTION),
    ("heartbeat", Object(&[("every", Value)])),
    ("sandbox", Object(&[("mode", Value), ("workspaceAccess", Value)])),
]);

const PRUNING: Shape = Object(&[
    ("mode", Value),
    ("ttl", Value),
    ("keepLastAssistants", Value),
    ("softTrimRatio", Value),
    ("softTrim", Object(&[("maxChars", Value), ("headChars", Value), ("tailChars", Value)])),
    ("hardClearRatio", Value),
    ("minPrunableToolChars", Value),
    ("hardClear", Object(&[("enabled", Value), ("placeholder", Value)])),
    ("tools", Object(&[("allow", Value), ("deny", Value)])),
    ("cachePriceRatio", Value),
    ("pressureRatio", Value),
    ("holdImagesUntilCold", Value),
    ("removeOldMedia", Value),
    ("dropThinking", Value),
]);

const COMPACTION: Shape = Object(&[
    ("enabled", Value),
    ("mode", Value),
    ("provider", Value),
    ("model", Value),
    ("reserveTokens", Value),
    ("reserveTokensFloor", Value),
    ("keepRecentTokens", Value),
    ("timeoutSeconds", Value),
    ("customInstructions", Value),
    ("identifierPolicy", Value),
    ("identifierInstructions", Value),
    ("recentTurnsPreserve", Value),
    ("qualityGuard", Object(&[("enabled", Value), ("maxRetries", Value)])),
    ("maxHistoryShare", Value),
    ("midTurnPrecheck", Object(&[("enabled", Value)])),
    ("truncateAfterCompaction", Value),
    ("maxActiveTranscriptBytes", Value),
    ("notifyUser", Value),
    ("postCompactionSections", Value),
    ("extractiveFallback", Value),
    ("serverSide", Value),
    ("memoryFlush", MEMORY_FLUSH),
]);

const MEMORY_FLUSH: Shape = Object(&[
    ("enabled", Value),
    ("softThresholdTokens", Value),
    ("forceFlushTranscriptBytes", Value),
    ("prompt", Value),
    ("systemPrompt", Value),
    ("model", Value),
]);

/// The step of a place that stands for any name in a map, or any item in a list.
pub(super) const ANY: &str = "*";

impl Shape {
    /// Returns the child steps of this shape, each with its own shape.
    pub(super) fn steps(self) -> Vec<(&'static str, Self)> {
        match self {
            Object(keys) => keys.to_vec(),
            Map(item) | List(item) => vec![(ANY, *item)],
            Value | Self::EngineOptions => Vec::new(),
        }
    }

    /// Returns the child step that matches a key or an item of a file, if turnkeep reads it.
    pub(super) fn step(self, name: &str) -> Option<(&'static str, Self)> {
        self.steps().into_iter().find(|(step, _)| [name, ANY].contains(step))
    }
}

/// Returns every place that is read, as its steps from the top of the file, shallowest first.
pub(super) fn places() -> Vec<(Vec<&'static str>, Shape)> {
    let mut places = vec![(Vec::new(), ROOT)];
    let mut done = 0;
    while let Some((place, shape)) = places.get(done).cloned() {
        let inner = shape.steps().into_iter();
        places.extend(inner.map(|(step, shape)| ([&place[..], &[step]].concat(), shape)));
        done += 1;
    }
    places
}

mod table;
mod unread;

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value, json};
use turnkeep_compaction::{CompactionMode, FlushSettings, IdentifierPolicy};
use turnkeep_pruning::PruningMode;
use turnkeep_session_store::internal::parse_duration;
use turnkeep_session_store::{DmScope, Inbound, ResetRule, ResetType};

use super::*;

const SAMPLE: &str = include_str!("../../../tests/samples/openclaw.json");

fn config_of(value: &Value) -> Config {
    Config::parse(&value.to_string()).unwrap()
}

fn with_defaults(defaults: Value) -> Config {
    config_of(&json!({ "agents": { "defaults": defaults } }))
}

#[test]
fn the_sample_loads_as_it_reads() {
    let config = Config::parse(SAMPLE).unwrap();
    let (hours, minutes) = (Duration::from_hours, Duration::from_mins);
    let session = SessionSettings::default()
        .with_dm_scope(DmScope::PerChannelPeer)
        .with_identity_link("mira", ["telegram:5550101", "discord:660033"])
        .with_reset(ResetRule::daily(5).with_idle(hours(12)))
        .with_reset_for_type(ResetType::Group, ResetRule::idle(hours(3)))
        .with_reset_for_type(ResetType::Direct, serde_json::from_str(r#"{"atHour":3}"#).unwrap())
        .with_reset_for_channel("discord", ResetRule::idle(minutes(10080)))
        .with_reset_triggers(["/new", "/reset", "/fresh"]);
    let maintenance = MaintenanceSettings::default()
        .with_prune_after(hours(14 * 24))
        .with_max_entries(200)
        .with_reset_archive_retention(hours(60 * 24))
        .with_max_disk_bytes(3 << 29);
    let cron = CronSettings::default()
        .with_session_retention(hours(36))
        .with_run_log_keep_lines(500)
        .with_run_log_max_bytes(2 << 20);
    assert_eq!(
        (config.session(), config.maintenance(), config.cron()),
        (&session, &maintenance, &cron)
    );
    assert_eq!(config.lock().acquire_timeout(), Some(Duration::from_secs(90)));
    assert_eq!(
        (config.pruning().mode(), config.pruning().ttl()),
        (PruningMode::AllModels, hours(1))
    );
    let compaction = CompactionSettings::default()
        .with_mode(CompactionMode::Safeguard)
        .with_reserve_tokens_floor(24_000)
        .with_memory_flush(FlushSettings::default().with_soft_threshold_tokens(6000));
    assert_eq!(config.compaction(), &compaction);
    assert_eq!(config.agents(), [AgentId::new("main"), AgentId::new("work")]);
    assert_eq!(
        (config.store_template(), config.time_zone(), config.heartbeat()),
        (None, None, None)
    );
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let saved = Config::parse(&format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"))).unwrap();
    let clean = Config::parse(SAMPLE).unwrap();
    assert_eq!((saved.session(), saved.maintenance()), (clean.session(), clean.maintenance()));
}

#[test]
fn the_first_identity_link_in_the_file_wins() {
    let text = "{session: {dmScope: 'per-peer', identityLinks: {zed: ['7'], abe: ['irc:7']}}}";
    let config = Config::parse(text).unwrap();
    assert_eq!(config.session().route(&Inbound::direct("irc", "7")).key().rest(), "direct:zed");
}

#[test]
fn a_bad_value_is_named_by_its_key_and_line() {
    let cases = [
        ("session.dmScope", json!("everyone")),
        ("session.timeZone", json!("Mars/Olympus")),
        ("session.reset.atHour", json!(24)),
        ("session.resetByChannel.irc.idleMinutes", json!(-5)),
        ("session.maintenance.pruneAfter", json!("30 days")),
        ("session.maintenance.pruneAfter", json!(0)),
        ("session.maintenance.pruneAfter", json!("6M")),
        ("session.maintenance.pruneDays", json!(0)),
        ("session.maintenance.resetArchiveRetention", json!("59m")),
        ("session.maintenance.resetArchiveRetention", json!(true)),
        ("session.maintenance.maxEntries", json!(0)),
        ("session.maintenance.maxDiskBytes", json!("1gib")),
        ("session.writeLock.staleMs", json!("soon")),
        ("cron.runLog.keepLines", json!(1.5)),
        ("agents.defaults.heartbeat.every", json!("often")),
        ("agents.defaults.contextPruning.mode", json!("adaptive")),
        ("agents.defaults.contextPruning.ttl", json!("1 hour")),
        ("agents.defaults.contextPruning.softTrimRatio", json!(30)),
        ("agents.defaults.contextPruning.hardClearRatio", json!(-0.1)),
        ("agents.defaults.contextPruning.pressureRatio", json!(1.5)),
        ("agents.defaults.contextPruning.cachePriceRatio", json!(0.1)),
        ("agents.defaults.contextPruning.keepLastAssistants", json!(-1)),
        ("agents.defaults.contextPruning.softTrim.headChars", json!(-1)),
        ("agents.defaults.compaction.recentTurnsPreserve", json!(13)),
        ("agents.defaults.compaction.maxHistoryShare", json!(1)),
        ("agents.defaults.compaction.memoryFlush.forceFlushTranscriptBytes", json!("big")),
        ("plugins.entries.recall.enabled", json!("yes")),
    ];
    for (path, value) in cases {
        let nested =
            path.rsplit('.').fold(value.to_string(), |inner, key| format!("{{{key}: {inner}}}"));
        let message = Config::parse(&format!("\n\n{nested}")).unwrap_err().to_string();
        assert!(
            message.contains(&format!(": {path}: ")) && message.contains("line 3,"),
            "{message}"
        );
    }
}

#[test]
fn text_that_is_not_a_config_is_refused_with_its_place() {
    let too_deep = format!("{{a:\n{}", "[".repeat(100_000));
    for text in ["\n", "{\nsession: {", "{}\n}", "{a: 1\nb: 2}", "\n[]", &too_deep] {
        let error = Config::parse(text).unwrap_err();
        assert!(matches!(error, ConfigError::Invalid { key: None, line: 2, .. }), "{error}");
    }
}

#[test]
fn errors_from_a_file_name_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("openclaw.json");
    assert!(matches!(Config::load(&path), Err(ConfigError::Unreadable { .. })));
    std::fs::write(&path, "{cron: 7}").unwrap();
    let message = Config::load(&path).unwrap_err().to_string();
    assert!(
        message.starts_with(&format!("{}, line 1, column 8: cron: ", path.display())),
        "{message}"
    );
}

#[test]
fn compaction_is_safeguarded_once_agents_have_defaults() {
    assert_eq!(config_of(&json!({})).compaction().mode(), CompactionMode::Default);
    assert_eq!(with_defaults(json!({})).compaction().mode(), CompactionMode::Safeguard);
}

#[test]
fn a_sandbox_that_cannot_write_turns_the_memory_flush_off() {
    let flushes = |mode, access| {
        let sandbox = json!({ "sandbox": { "mode": mode, "workspaceAccess": access } });
        with_defaults(sandbox).compaction().memory_flush().enabled()
    };
    assert!(!flushes("all", "ro") && !flushes("all", "none"));
    assert!(flushes("all", "rw") && flushes("off", "ro"));
}

#[test]
fn our_own_settings_have_keys() {
    let config = config_of(&json!({
        "session": { "resetGraceMinutes": 15, "timeZone": "UTC" },
        "agents": { "list": [{ "id": "Ops" }], "defaults": {
            "contextPruning": { "pressureRatio": 0.7, "holdImagesUntilCold": true, "dropThinking": true },
            "contextLimits": { "toolResultMaxChars": 9000 },
            "compaction": {
                "extractiveFallback": true,
                "identifierPolicy": "custom",
                "identifierInstructions": "Keep berth numbers."
            }
        }}
    }));
    assert_eq!(config.session().reset_grace(), Some(Duration::from_mins(15)));
    assert_eq!((config.time_zone(), config.default_agent().as_str()), (Some("UTC"), "ops"));
    let (pruning, compaction) = (config.pruning(), config.compaction());
    assert_eq!(
        (pruning.pressure_ratio(), pruning.tool_result_max_chars()),
        (Some(0.7), Some(9000))
    );
    assert!(pruning.images_held_until_cold() && pruning.drop_thinking());
    assert_ne!(compaction, &compaction.clone().with_extractive_fallback(false));
    assert_eq!(
        compaction.identifier_policy(),
        &IdentifierPolicy::Custom("Keep berth numbers.".into())
    );
}

#[test]
fn the_environment_leaves_pruning_that_was_set_in_code_alone() {
    let api_key = |name: &str| (name == "ANTHROPIC_API_KEY").then(|| "key".to_owned());
    let chosen = Config::default().with_pruning(PruningSettings::default()).with_env_from(api_key);
    assert_eq!(chosen.pruning().mode(), PruningMode::Off);
    assert_eq!(
        Config::default().with_env_from(api_key).pruning().mode(),
        PruningMode::EligibleModels
    );
}

#[test]
fn a_legacy_key_is_found_and_removed_with_comments_kept() {
    let keys = Config::legacy_keys(SAMPLE);
    let line = SAMPLE.lines().position(|line| line.contains("rotateBytes")).unwrap() + 1;
    let places: Vec<_> = keys.iter().map(|key| (key.key, key.line, key.column)).collect();
    assert_eq!(places, [("session.maintenance.rotateBytes", line, 7)]);
    assert_eq!(Config::without_legacy_keys(SAMPLE), SAMPLE.replace("rotateBytes: \"10mb\", ", ""));
}

#[test]
fn removing_a_legacy_key_leaves_a_tidy_file() {
    let cases = [
        (r#"{"session":{"a":1,"parentForkMaxTokens":5}}"#, r#"{"session":{"a":1}}"#),
        ("{session: {\r\n  parentForkMaxTokens: [1, {}],\r\n  a: 1}}", "{session: {\r\n  a: 1}}"),
        ("{session: {'parentForkMaxTokens': 5 /* c */, a: 1}}", "{session: { /* c */ a: 1}}"),
    ];
    for (before, after) in cases {
        assert_eq!(Config::without_legacy_keys(before), after);
    }
    let lookalikes =
        "{x: {session: {parentForkMaxTokens: 1}}, session: {a: 'parentForkMaxTokens: 1'
        // parentForkMaxTokens: 1
    }}";
    assert_eq!(Config::without_legacy_keys(lookalikes), lookalikes);
}

#[test]
fn no_cut_or_garbled_config_panics() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..300 {
        let mut letters: Vec<_> = SAMPLE.chars().collect();
        let place = random.usize(..letters.len());
        match random
            .choice(['{', '}', '[', ']', ':', ',', '"', '/', '*', '\\', 'é'])
            .filter(|_| random.bool())
        {
            Some(letter) => letters[place] = letter,
            None => letters.truncate(place),
        }
        let text = String::from_iter(letters);
        let tidied = Config::without_legacy_keys(&text);
        assert!(Config::parse(&text).is_err() || Config::parse(&tidied).is_ok(), "{text}");
    }
}

mod vectors {
    use turnkeep_testkit::vectors::check;

    use super::*;

    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Case {
        config: Option<Value>,
        write_lock: Option<Value>,
        #[serde(default)]
        env: HashMap<String, String>,
    }

    fn millis(span: Duration) -> u64 {
        span.as_millis() as u64
    }

    #[test]
    fn lock_config() {
        check("lock_config", &[], |case: Case| {
            let written =
                json!({ "session": { "writeLock": case.write_lock.unwrap_or(json!({})) } });
            let lock = config_of(&written).with_env_from(|name| case.env.get(name).cloned()).lock();
            json!({
                "acquireTimeoutMs": lock.acquire_timeout().map(millis),
                "staleMs": millis(lock.stale_after()),
                "maxHoldMs": millis(lock.max_hold()),
            })
        });
    }

    #[test]
    fn byte_guard() {
        check(
            "byte_guard",
            &[],
            |written: Value| json!({ "limit": with_defaults(json!({ "compaction": written })).compaction().byte_guard() }),
        );
    }

    #[test]
    fn prune_settings() {
        let refused = [
            ("settings_8", "a ttl that does not parse is an error, not the default"),
            ("settings_9", "a negative ttl is an error, not the default"),
            ("settings_11", "a ratio or count out of range is an error, not brought into range"),
        ];
        check("prune_settings", &refused, |case: Case| {
            let config = with_defaults(json!({ "contextPruning": case.config }));
            let pruning = config.pruning();
            if pruning.mode() == PruningMode::Off {
                return Value::Null;
            }
            json!({
                "ttlMs": millis(pruning.ttl()),
                "keepLastAssistants": pruning.keep_last_assistants(),
                "softTrimRatio": pruning.soft_trim_ratio(),
                "hardClearRatio": pruning.hard_clear_ratio(),
                "minPrunableToolChars": pruning.min_prunable_tool_chars(),
                "softTrim": {
                    "maxChars": pruning.soft_trim_max_chars(),
                    "headChars": pruning.soft_trim_head_chars(),
                    "tailChars": pruning.soft_trim_tail_chars(),
                },
                "hardClear": { "enabled": pruning.hard_clear(), "placeholder": pruning.placeholder() },
            })
        });
    }

    #[test]
    fn prune_defaults() {
        check("prune_defaults", &[], |case: Case| {
            let written = case.config.unwrap();
            let config = config_of(&written).with_env_from(|name| case.env.get(name).cloned());
            // The cases give durations as text, so each is spelled by a text that parses to it.
            let spell = |span: Duration, key: &str| {
                let stated =
                    written.pointer(&format!("/agents/defaults/{key}")).and_then(Value::as_str);
                let mut spellings = stated.into_iter().chain(["1h", "30m"]);
                spellings
                    .find(|text| parse_duration(text, Duration::from_mins(1)) == Ok(span))
                    .unwrap()
            };
            let stated = |key| written.pointer(&format!("/agents/defaults/contextPruning/{key}"));
            let ttl = match stated("ttl") {
                Some(_) => Some(spell(config.pruning.ttl(), "contextPruning/ttl")),
                // Where credentials turn pruning on, OpenClaw waits an hour. We wait as long as the
                // cache lives that our bodies ask for.
                None => {
                    assert_eq!(config.pruning.ttl(), Duration::from_mins(5));
                    (config.has_pruning_mode && stated("mode").is_none()).then_some("1h")
                }
            };
            let mode = if config.pruning.mode() == PruningMode::Off { "off" } else { "cache-ttl" };
            json!({
                "mode": config.has_pruning_mode.then_some(mode),
                "ttl": ttl,
                "heartbeat": config.heartbeat().map(|every| spell(every, "heartbeat/every")),
            })
        });
    }
}

#[test]
fn an_empty_file_is_called_empty() {
    for text in ["", " \n", "\u{feff}// Nothing yet.\n"] {
        assert!(Config::parse(text).unwrap_err().to_string().contains("the file is empty"));
    }
}

#[test]
fn agent_entries_are_read_in_the_order_of_the_file() {
    let config = Config::parse("{agents: {entries: {zed: {}, Abe: {}}}}").unwrap();
    assert_eq!(config.agents(), ["zed", "abe"].map(AgentId::new));
    assert_eq!(config.default_agent().as_str(), "zed");

    let both = "{agents: {list: [{id: 'zed'}], entries: {zed: {}, abe: {default: true}}}}";
    let config = Config::parse(both).unwrap();
    assert_eq!((config.agents().len(), config.default_agent().as_str()), (2, "abe"));
}

#[test]
fn two_spellings_of_one_agent_id_are_refused_by_name() {
    for (agents, expected) in [
        (
            "list: [{id: 'a b'},\n{id: 'a-b'}]",
            r#"line 2, column 2: agents.list[1].id: the agents "a b" and "a-b""#,
        ),
        (
            "list: [{id: 'Ops'}], entries: {\nops: {}}",
            r#"line 2, column 1: agents.entries.ops: the agents "Ops" and "ops""#,
        ),
    ] {
        let message = Config::parse(&format!("{{agents: {{{agents}}}}}")).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn settings_made_in_code_equal_those_of_a_file() {
    let read = config_of(&json!({
        "session": {"timeZone": "Europe/Oslo", "writeLock": {"acquireTimeoutMs": 5000}},
        "cron": {"runLog": {"keepLines": 10}},
        "agents": {"list": [{"id": "main"}, {"id": "work"}]},
    }));
    let made = Config::default()
        .with_time_zone("Europe/Oslo")
        .with_lock(LockSettings::default().with_acquire_timeout(Duration::from_secs(5)))
        .with_cron(CronSettings::default().with_run_log_keep_lines(10))
        .with_agents(["main", "work"].map(AgentId::new));
    assert_eq!(
        (made.time_zone(), made.lock(), made.cron(), made.agents()),
        (read.time_zone(), read.lock(), read.cron(), read.agents())
    );
}

//! Near misses, includes and variables.

use crate::config::keys::{ANY, Shape, places};
use crate::config::outline::Node;
use crate::config::{Config, ConfigError, unread};

/// A file with one value, at a path whose steps are parted by `/`. A step `0` is a list.
fn file_with(path: &str, value: &str) -> String {
    path.rsplit('/').fold(value.to_owned(), |inner, key| match key {
        "0" => format!("[{inner}]"),
        _ => format!("{{{key:?}: {inner}}}"),
    })
}

fn path_of(place: &[&str]) -> String {
    place.join("/").replace("list/*", "list/0").replace(ANY, "x")
}

fn refusal(text: &str) -> String {
    Config::parse(text).expect_err(text).to_string()
}

#[test]
fn a_near_miss_is_refused_with_its_place() {
    assert_eq!(
        refusal("{\n  session: { dmscope: 'per-peer' } }"),
        "the config, line 2, column 14: session.dmscope: this key is not read; did you mean `session.dmScope`?"
    );
    assert!(refusal("{agents: {list: [{id: 'a'}, {Id: 'b'}]}}").contains(" agents.list[1].Id: "));
}

#[test]
fn a_misspelt_or_misplaced_key_names_the_one_that_was_meant() {
    for (path, meant) in [
        ("sessions", "session"),
        ("agent", "agents"),
        ("session/dm_scope", "session.dmScope"),
        ("session/maintainance", "session.maintenance"),
        ("session/maintenance/maxEntry", "session.maintenance.maxEntries"),
        ("session/maintenance/pruneAfterDays", "session.maintenance.pruneAfter"),
        ("session/resetByType/groups", "session.resetByType.group"),
        ("session/resetByChannel/irc/idleHours", "session.resetByChannel.<name>.idleMinutes"),
        ("session/writeLock/acquire-timeout", "session.writeLock.acquireTimeoutMs"),
        ("dmScope", "session.dmScope"),
        ("maintenance", "session.maintenance"),
        ("store", "session.store"),
        ("session/pruneAfter", "session.maintenance.pruneAfter"),
        ("session/max_entires", "session.maintenance.maxEntries"),
        ("session/atHour", "session.reset.atHour"),
        ("session/mode", "session.reset.mode` or `session.maintenance.mode"),
        ("session/maintenance/dmScope", "session.dmScope"),
        ("session/sessionRetention", "cron.sessionRetention"),
        ("agents/compaction", "agents.defaults.compaction"),
        ("agents/list/0/dmScope", "session.dmScope"),
        ("plugins/contextEngine", "plugins.slots.contextEngine"),
        ("session.dmScope", "session.dmScope"),
        ("session.pruneAfter", "session.maintenance.pruneAfter"),
        ("session/maintenance.maxentries", "session.maintenance.maxEntries"),
    ] {
        let message = refusal(&file_with(path, "1"));
        assert!(message.contains(&format!("did you mean `{meant}`")), "{message}");
    }
    let section = refusal("{agents: {defaults: {session: {dmScope: 'per-peer'}}}}");
    assert!(section.contains("did you mean `session`"), "{section}");
}

#[test]
fn every_key_is_recognised_in_capitals_as_a_plural_and_with_two_letters_swapped() {
    for (place, _) in places() {
        let Some((key, parent)) = place.split_last().filter(|(key, _)| **key != ANY) else {
            continue;
        };
        let swapped = format!("{}{}{}", &key[1..2], &key[..1], &key[2..]);
        for slip in [key.to_uppercase(), format!("{key}s"), swapped] {
            if slip != *key {
                let message = refusal(&file_with(&path_of(&[parent, &[&slip]].concat()), "1"));
                assert!(message.ends_with(&format!("{key}`?")), "{message}");
            }
        }
    }
}

#[test]
fn no_key_of_openclaws_schema_is_a_near_miss() {
    let listing = include_str!("../../../tests/samples/openclaw-keys.txt");
    let objects = listing.lines().filter(|line| !line.starts_with('#'));
    let paths = objects.map(|line| line.split_once(':').unwrap()).flat_map(|(object, keys)| {
        keys.split_whitespace().map(move |key| format!("{object}{key}"))
    });
    let alarms = paths.filter_map(|path| {
        let text = file_with(&path, "null");
        unread::check(&text, &Node::parse(&text)).err().map(|error| error.to_string())
    });
    assert_eq!(alarms.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn free_form_names_overrides_and_parts_that_are_not_read_stay_ignored() {
    let text = "{
        session: { identityLinks: { dmscope: ['7'] }, resetByChannel: { resets: { atHour: 1 } } },
        agents: {
            list: [{ id: 'a', compaction: { mdoe: '${MODE}' }, contextPruning: { $include: 'p' } }],
            entries: { defaults: { id: 'defaults', workspace: '${HOME}/w' } },
        },
        plugins: { entries: { slots: { config: { dmScope: 1, key: '${API_KEY}', $include: 'c' } } } },
        channels: { $include: 'channels.json5', dmScope: 1 },
        cron: { webhookToken: '${TOKEN}' },
        'gateway.port': 1,
        'session.sendPolicy': {},
    }";
    assert_eq!(Config::parse(text).unwrap().agents().len(), 2);
}

#[test]
fn an_include_or_a_variable_is_refused_wherever_it_would_be_read() {
    for (place, shape) in places().into_iter().skip(1) {
        let with = |value| refusal(&file_with(&path_of(&place), value));
        if !matches!(shape, Shape::EngineOptions) {
            assert!(with("{$include: 'a.json5'}").contains("$include: other files"), "{place:?}");
            assert!(with("'a/${NAME}'").contains("are not expanded"), "{place:?}");
        }
    }
    assert!(refusal(r#"{ "$include": ["a.json5"] }"#).contains(" $include: "));
    let in_a_list = refusal(r"{session: {resetTriggers: ['/new', '\u0024{TRIGGER}']}}");
    assert!(in_a_list.contains(" session.resetTriggers[1]: variables"), "{in_a_list}");
}

#[test]
fn only_the_selected_engines_options_must_be_free_of_variables() {
    let selecting = |id: &str| {
        let entries = "{ recall: { config: { api: { key: 'hunter2${KEY}' } } } }";
        Config::parse(&format!(
            "{{plugins: {{entries: {entries}, slots: {{contextEngine: {id:?}}}}}}}"
        ))
    };
    assert!(selecting("legacy").is_ok());
    let Err(ConfigError::Invalid { key, reason, .. }) = selecting("recall") else {
        panic!("the variable was passed on");
    };
    assert_eq!(key.as_deref(), Some("plugins.entries.recall.config.api.key"));
    assert!(!reason.contains("hunter2"));
}

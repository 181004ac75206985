//! `sessions` and `status`, and how the store and the config are found.

use serde_json::{Value, json};

use crate::desk::{CONFIG, DAY, Desk, MINUTE, Run, STORE, ago, column, fields};

fn store_of(key: &str) -> String {
    json!({ key: { "sessionId": "one", "updatedAt": ago(0) } }).to_string()
}

fn keys(run: Run) -> Value {
    column(&run.json()["sessions"], "key")
}

#[test]
fn a_listing_has_the_tokens_levels_and_model_of_each_row_but_no_address() {
    let desk = Desk::with_samples();
    let listing = desk.run("sessions --json").json();
    assert_eq!(
        fields(&listing),
        "activeMinutes count hasMore limitApplied path sessions totalCount"
    );
    assert_eq!(listing["path"], json!(desk.path(STORE)));
    let mut main = listing["sessions"][7].clone();
    assert!(main["ageMs"].take().is_u64());
    let expected = json!({
        "key": "agent:main:main", "agentId": "main", "kind": "direct", "ageMs": null,
        "sessionId": "2ba08377-77dd-4455-969e-77e7ea6351fa", "updatedAt": 1_781_514_428_666_u64,
        "inputTokens": 48210, "outputTokens": 412, "cacheRead": 2048, "cacheWrite": 0,
        "totalTokens": 50258, "totalTokensFresh": true, "contextTokens": 200_000,
        "thinkingLevel": "high", "modelProvider": "acme", "model": "sage-2",
    });
    assert_eq!(main, expected);
    desk.run("sessions").shows("12 sessions").shows("50,258 25% acme/sage-2 agent:main:main");
}

#[test]
fn a_listing_is_the_newest_hundred_unless_told_otherwise() {
    let desk = Desk::new();
    let row =
        |age: u64| (format!("agent:main:s{age}"), json!({ "updatedAt": ago(age * 10 * MINUTE) }));
    desk.write(STORE, Value::from_iter((0..120).map(row)).to_string());
    let counts = |flags| {
        let listing = desk.run(&format!("sessions --json {flags}")).json();
        json!(
            ["count", "totalCount", "limitApplied", "hasMore", "activeMinutes"]
                .map(|name| &listing[name])
        )
    };
    assert_eq!(counts(""), json!([100, 120, 100, true, null]));
    assert_eq!(counts("--limit all"), json!([120, 120, null, false, null]));
    assert_eq!(counts("--active 25"), json!([3, 3, 100, false, 25]));
    let newest = json!(["agent:main:s0", "agent:main:s1", "agent:main:s2"]);
    assert_eq!(keys(desk.run("sessions --json --limit 3")), newest);
}

#[test]
fn all_agents_are_those_configured_and_those_stored() {
    let desk = Desk::with_samples();
    desk.write(STORE.replace("main", "ops"), store_of("global"));
    let listing = desk.run("sessions --all-agents --json").json();
    assert_eq!(
        json!([listing["path"], listing["allAgents"], listing["count"]]),
        json!([null, true, 13])
    );
    assert_eq!(column(&listing["stores"], "agentId"), json!(["main", "work", "ops"]));
    assert_eq!(listing["sessions"][0]["agentId"], "ops");
    assert_eq!(keys(desk.run("sessions --agent OPS --json")), json!(["global"]));
    assert_eq!(keys(desk.run("sessions --agent work --json")), json!([]));
}

#[test]
fn flags_beat_the_environment_which_beats_the_home_folder() {
    let desk = Desk::new();
    desk.write(STORE, store_of("agent:main:home"));
    desk.write("state/agents/main/sessions/sessions.json", store_of("agent:main:state"));
    for name in ["named", "flagged"] {
        desk.write(
            format!("{name}.json5"),
            format!("{{ session: {{ store: '~/{name}/{{agentId}}.json' }} }}"),
        );
        desk.write(format!("{name}/main.json"), store_of(&format!("agent:main:{name}")));
    }
    let mut command = desk.command(["sessions", "--json"]);
    assert_eq!(keys(Run::of(&mut command)), json!(["agent:main:home"]));
    assert_eq!(
        keys(Run::of(command.env("OPENCLAW_STATE_DIR", "~/state"))),
        json!(["agent:main:state"])
    );
    assert_eq!(
        keys(Run::of(command.env("OPENCLAW_CONFIG_PATH", "named.json5"))),
        json!(["agent:main:named"])
    );
    assert_eq!(
        keys(Run::of(command.args(["--config", "flagged.json5"]))),
        json!(["agent:main:flagged"])
    );
    assert_eq!(keys(Run::of(command.args(["--store", STORE]))), json!(["agent:main:home"]));
}

#[test]
fn a_fresh_home_has_no_sessions_and_gets_no_files() {
    let desk = Desk::new();
    desk.run("sessions").shows("0 sessions");
    desk.run("status").shows("0 sessions");
    desk.run("sessions cleanup").shows("Nothing to remove");
    assert!(!desk.path(".openclaw").exists());
    std::fs::create_dir_all(desk.path(".openclaw")).unwrap();
    desk.run("doctor --fix").shows("there is no store yet");
}

#[test]
fn status_lists_each_session_with_its_size_and_compactions() {
    let desk = Desk::with_samples();
    let store = format!("Store: {}", desk.path(STORE).display());
    desk.run("status").shows(&store).shows("50,258 █████░░░░░░░░░░░░░░░ 25% 2 agent:main:main");
    let main = json!({ "key": "agent:main:main", "totalTokens": 50258, "contextTokens": 200_000, "compactionCount": 2 });
    assert_eq!(desk.run("status --json").json()["sessions"][7], main);
}

#[test]
fn the_status_of_a_key_has_its_context_model_compactions_and_next_reset() {
    let desk = Desk::with_samples();
    desk.run("status main")
        .shows("Context █████░░░░░░░░░░░░░░░ 25%, 50,258 of 200,000 tokens")
        .shows("Model acme/sage-2")
        .shows("Compactions 2")
        .shows("Next reset with the next message");

    let spoke = ago(0);
    let row = json!({ "sessionId": "one", "updatedAt": spoke, "lastInteractionAt": spoke });
    desk.write(STORE.replace("main", "work"), json!({ "agent:work:main": row }).to_string());
    desk.write(CONFIG, "{ session: { reset: { mode: 'idle', idleMinutes: 1440 } } }");
    desk.run("status agent:work:main").shows("(idle, in 23h)").shows("not known");
    let reset_at =
        desk.run("status main --agent work --json").json()["nextResetAt"].as_u64().unwrap();
    assert!(reset_at.abs_diff(spoke + DAY) <= 1, "{reset_at}");
}

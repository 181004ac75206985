use serde::Deserialize;
use serde_json::{Value, json};
use turnkeep_testkit::vectors::check;

use super::*;
use crate::file_name::FileClass;
use crate::routing::delivery::DELIVERY_FIELDS;

const STORE: &str = "/state/agents/main/sessions/sessions.json";

fn text<'a>(input: &'a Value, name: &str) -> &'a str {
    input[name].as_str().unwrap_or_default()
}

/// An id that a case gives as a string or a number.
fn id_text(value: &Value) -> Option<String> {
    value.as_str().map(String::from).or(value.as_i64().map(|number| number.to_string()))
}

fn now(input: &Value) -> SystemTime {
    epoch::instant(input["now"].as_i64().unwrap())
}

fn entry(input: &Value) -> Row {
    row(&input["entry"].to_string())
}

fn or_error(result: Option<impl Into<Value>>) -> Value {
    result.map_or(json!({ "error": true }), Into::into)
}

fn inbound(kind: &str, channel: &str, id: &str) -> Inbound {
    match kind {
        "group" => Inbound::group(channel, id),
        "channel" => Inbound::channel(channel, id),
        "room" => Inbound::room(channel, id),
        _ => Inbound::direct(channel, id),
    }
}

#[test]
fn route() {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Case {
        #[serde(default)]
        session: SessionSettings,
        agent_id: Option<String>,
        channel: Option<String>,
        peer: Option<Value>,
        account_id: Option<String>,
        thread_id: Option<Value>,
    }
    let skipped =
        ["ids-6", "ids-8"].map(|name| (name, "an agent's name that loses letters gains a hash"));
    check("route", &skipped, |case: Case| {
        let channel = case.channel.unwrap_or_default();
        let message = match &case.peer {
            Some(peer) => {
                inbound(text(peer, "kind"), &channel, &id_text(&peer["id"]).unwrap_or_default())
            }
            None => Inbound::without_peer(channel),
        }
        .with_agent(AgentId::new(&case.agent_id.unwrap_or_default()))
        .with_account(case.account_id.unwrap_or_default())
        .with_thread(case.thread_id.as_ref().and_then(id_text).unwrap_or_default());
        json!(case.session.with_openclaw_defaults().route(&message).key())
    });
}

#[test]
fn key_info() {
    check("key_info", &[], |input: Value| {
        let stored =
            SessionKey::for_agent(&AgentId::new(text(&input, "agentId")), text(&input, "key"));
        json!({
            "normalized": SessionKey::new(text(&input, "key")),
            "stored": stored,
            "protected": stored.is_protected(&entry(&input)),
            "kind": stored.kind(&entry(&input)).as_str(),
        })
    });
}

#[test]
fn artifact_name() {
    check("artifact_name", &[], |name: String| {
        match StoreFolder::of_store(STORE).classify(&name) {
            FileClass::Archive(Some((reason, at))) => {
                json!({ "class": "archive", "reason": reason.as_str(), "at": epoch::millis(at) })
            }
            FileClass::Archive(None) => json!({ "class": "archive" }),
            class => json!({ "class": format!("{class:?}").to_lowercase() }),
        }
    });
}

#[test]
fn transcript_path() {
    check("transcript_path", &[], |mut input: Value| {
        let folder = StoreFolder::of_store(format!("{}/sessions.json", text(&input, "dir")));
        input["lastThreadId"] = input["topicId"].clone();
        let name = folder.transcript_name(&row(&input.to_string()));
        or_error(name.map(|name| json!(folder.path_of(&name))))
    });
}

#[test]
fn store_row() {
    check("store_row", &[], |input: Value| {
        let store = Document::parse(json!({ "key": input }).to_string().as_bytes()).unwrap();
        json!(store.get(&SessionKey::new("key")))
    });
}

#[test]
fn daily_boundary() {
    check("daily_boundary", &[], |input: Value| {
        let (hour, zone) =
            (input["atHour"].as_u64().unwrap() as u8, NamedZone::new(text(&input, "tz")));
        json!(reset::boundary_at_or_before(epoch::millis(now(&input)), hour, &zone))
    });
}

#[test]
fn reset_freshness() {
    check("reset_freshness", &[], |input: Value| {
        let (turn, old) = (&input["turn"], entry(&input));
        let mut message = inbound(text(turn, "chatType"), text(turn, "channel"), "peer")
            .with_thread(id_text(&turn["threadId"]).unwrap_or_default())
            .with_system_event(turn["systemEvent"].is_string());
        if turn["resume"] == true
            && let Ok(session) = text(turn, "sessionId").parse()
        {
            message = message.with_resume(session);
        }
        let key = SessionKey::new(text(&input, "key"));
        let mut arrival =
            OpenInput::new(&key, Some(&old), id("NEW"), now(&input)).with_inbound(&message);
        if arrival.needs_header()
            && let Some(stamp) = input["headerTimestamp"].as_str()
        {
            arrival = arrival.with_header(old.text("sessionId").unwrap(), time(stamp));
        }
        let settings =
            SessionSettings::deserialize(&input["session"]).unwrap().with_openclaw_defaults();
        match arrival.open(&settings, &NamedZone::new(text(&input, "tz"))).started() {
            Start::RolledOver(reason) => json!(reason.as_str()),
            Start::Continued => json!("keep"),
            Start::New => json!("new"),
        }
    });
}

#[test]
fn reset_trigger() {
    check("reset_trigger", &[], |input: Value| {
        let mut gateway = Gateway::new(SessionSettings::deserialize(&input).unwrap());
        let sender = Inbound::direct("irc", "mira").with_authorized(true);
        gateway.receive(&sender);
        let opening = gateway.receive(&sender.with_text(text(&input, "body")));
        match opening.started() {
            Start::Continued => json!({ "reset": false }),
            _ => json!({ "reset": true, "rest": opening.text_after_trigger() }),
        }
    });
}

#[test]
fn reset_carry() {
    check("reset_carry", &[], |input: Value| {
        let (key, old) = (SessionKey::new(text(&input, "key")), entry(&input));
        let arrival = OpenInput::new(&key, Some(&old), id("NEW"), now(&input)).with_manual_reset();
        let mut new = arrival.open(&SessionSettings::default(), &FixedOffset::UTC).into_row();
        new.remove_all(&DELIVERY_FIELDS);
        new.remove("sessionFile");
        json!(new)
    });
}

#[test]
fn cron_sanitize() {
    check("cron_sanitize", &[], |input: Value| {
        let (key, old) = (SessionKey::cron(&AgentId::default(), "job"), entry(&input));
        let mut new =
            OpenInput::new(&key, Some(&old), id("NEW"), now(&input)).open_isolated_run().into_row();
        new.remove("sessionFile");
        json!(new)
    });
}

#[test]
fn compaction_counters() {
    check("compaction_counters", &[], |input: Value| {
        let mut row = entry(&input);
        row.record_compaction(
            CheckpointReason::Threshold,
            input["tokensAfter"].as_u64(),
            now(&input),
        );
        json!({ "entry": row })
    });
}

#[test]
fn parse_duration() {
    check("parse_duration", &[], |input: Value| {
        let unit = crate::internal::parse_duration(
            &format!("1{}", text(&input, "defaultUnit")),
            Duration::from_millis(1),
        );
        let parsed = crate::internal::parse_duration(text(&input, "text"), unit.unwrap());
        or_error(parsed.ok().map(epoch::span))
    });
}

#[test]
fn parse_bytes() {
    check("parse_bytes", &[], |text: String| or_error(crate::internal::parse_bytes(&text).ok()));
}

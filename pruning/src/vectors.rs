use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::Deserialize;
use serde_json::{Value, json};
use turnkeep_testkit::vectors::check;
use turnkeep_transcript::{Message, Role};

use crate::internal::*;
use crate::*;

fn messages(input: &Value) -> Vec<Message> {
    serde_json::from_str(&input["messages"].to_string()).unwrap()
}

fn content(message: &Message) -> Value {
    serde_json::to_value(message).unwrap()["content"].take()
}

fn applied(messages: &[Message], changes: &[Change]) -> Vec<Message> {
    let mut edited = messages.to_vec();
    for change in changes {
        edited[change.index()] = change.edit().apply(&edited[change.index()]);
    }
    edited
}

fn changed(before: &[Message], after: &[Message]) -> Value {
    let pairs = before.iter().zip(after).enumerate();
    let altered = pairs.filter(|(_, (before, after))| before != after);
    Value::Object(altered.map(|(index, (_, after))| (index.to_string(), content(after))).collect())
}

fn time(millis: &Value) -> Option<SystemTime> {
    Some(UNIX_EPOCH + Duration::from_millis(millis.as_u64()?))
}

fn millis(time: SystemTime) -> f64 {
    match time.duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_millis() as f64,
        Err(before) => -(before.duration().as_millis() as f64),
    }
}

/// Configuration is parsed, and its own cases are run, in the root package. This reads what a pass needs.
fn settings(config: &Value) -> PruningSettings {
    type Setter<Input> = fn(PruningSettings, Input) -> PruningSettings;
    let counts: [(&str, Setter<u64>); 5] = [
        ("/keepLastAssistants", PruningSettings::with_keep_last_assistants),
        ("/minPrunableToolChars", PruningSettings::with_min_prunable_tool_chars),
        ("/softTrim/maxChars", PruningSettings::with_soft_trim_max_chars),
        ("/softTrim/headChars", PruningSettings::with_soft_trim_head_chars),
        ("/softTrim/tailChars", PruningSettings::with_soft_trim_tail_chars),
    ];
    let patterns =
        |list: &str| Vec::<String>::deserialize(&config["tools"][list]).unwrap_or_default();
    let number = |pointer| config.pointer(pointer).and_then(Value::as_f64);
    let is_on = config["mode"] == "cache-ttl";
    let mut settings = PruningSettings::default()
        .with_mode(if is_on { PruningMode::AllModels } else { PruningMode::Off })
        .with_soft_trim_ratio(number("/softTrimRatio").unwrap_or(f64::NAN))
        .with_hard_clear_ratio(number("/hardClearRatio").unwrap_or(f64::NAN))
        .with_hard_clear(config["hardClear"]["enabled"] != false)
        .with_placeholder(config["hardClear"]["placeholder"].as_str().unwrap_or_default())
        .with_allowed_tools(patterns("allow"))
        .with_denied_tools(patterns("deny"));
    for (pointer, set) in counts {
        if let Some(count) = number(pointer) {
            settings = set(settings, count as u64);
        }
    }
    match config["ttl"].as_str().and_then(duration) {
        Some(ttl) => settings.with_ttl(ttl),
        None => settings,
    }
}

fn duration(text: &str) -> Option<Duration> {
    let text = text.trim().to_lowercase();
    let amounts = text.split(char::is_alphabetic).filter(|amount| !amount.is_empty());
    let mut units = text.split(|unit: char| !unit.is_alphabetic()).filter(|unit| !unit.is_empty());
    let spans = amounts.map(|amount| {
        let seconds = match units.next().unwrap_or("m") {
            "ms" => 0.001,
            "s" => 1.0,
            "m" => 60.0,
            "h" => 3600.0,
            "d" => 86_400.0,
            _ => return None,
        };
        Duration::try_from_secs_f64(amount.parse::<f64>().ok()? * seconds).ok()
    });
    spans.reduce(|sum, span| Some(sum? + span?))?
}

#[test]
fn prune() {
    check("prune", &[], |input: Value| {
        let settings = settings(&input["config"]).with_drop_thinking(input["dropThinking"] == true);
        let messages = messages(&input);
        let changes = Pass::new(&settings, input["window"].as_u64().unwrap())
            .with_clock(time(&input["clock"]), time(&input["now"]).unwrap())
            .plan(&messages);
        let clock = &input[if changes.is_empty() { "clock" } else { "now" }];
        json!({"changed": changed(&messages, &applied(&messages, &changes)), "clock": clock})
    });
}

#[test]
fn prune_size() {
    #[derive(Deserialize)]
    struct Input {
        message: Message,
    }
    check("prune_size", &[], |input: Input| char_size(&input.message).into());
}

#[test]
fn prune_clock() {
    check("prune_clock", &[], |input: Value| {
        let mut clock = CacheClock::default();
        for line in input["lines"].as_array().unwrap() {
            if line["type"] == "custom" && line["customType"] == CacheClock::CUSTOM_TYPE {
                clock.read(&line["data"]);
            }
        }
        let name = |field| input[field].as_str().unwrap();
        clock.refreshed_at(name("provider"), name("modelId")).map(millis).into()
    });
}

#[test]
fn prune_eligible() {
    check("prune_eligible", &[], |input: Value| {
        let name = |field| input[field].as_str().unwrap_or_default();
        is_eligible(name("api"), name("provider"), name("modelId")).into()
    });
}

#[test]
fn image_cleanup() {
    check("image_cleanup", &[], |input: Value| {
        let messages = messages(&input);
        let old = &messages[..old_media_end(&messages)];
        let cleaned: Vec<_> =
            old.iter().map(|message| Edit::RemoveOldMedia.apply(message)).collect();
        json!({"changed": changed(old, &cleaned)})
    });
}

#[test]
fn result_cap() {
    check("result_cap", &[], |input: Value| {
        let max_chars = input["toolResultMaxChars"].as_f64().unwrap_or(0.0) as u64;
        let settings = PruningSettings::default().with_tool_result_max_chars(max_chars);
        ResultLimits::new(input["window"].as_u64().unwrap(), &settings).cap().into()
    });
}

#[test]
fn result_truncate() {
    check("result_truncate", &[], |input: Value| {
        let result = json!({"role": "toolResult", "content": input["content"]}).to_string();
        let edit = Edit::Truncate {
            max_chars: input["max"].as_u64().unwrap(),
            keep_chars: input["keep"].as_u64().unwrap(),
        };
        json!({"content": content(&edit.apply(&serde_json::from_str(&result).unwrap()))})
    });
}

#[test]
fn result_budget() {
    check("result_budget", &[], |input: Value| {
        let mut limits = ResultLimits::new(0, &PruningSettings::default());
        limits.cap = input["max"].as_u64().unwrap();
        limits.total = input["total"].as_u64().unwrap();
        limits.headroom = 0;
        let [_, cap] = limits.cap_edits();
        let messages = messages(&input);
        let capped: Vec<_> = (messages.iter())
            .map(
                |each| if each.role() == Role::ToolResult { cap.apply(each) } else { each.clone() },
            )
            .collect();
        json!({"changed": changed(&messages, &applied(&capped, &limits.plan_total(&capped)))})
    });
}

//! The recorded cases.

use std::ops::Range;

use serde_json::{Value, json};
use turnkeep_pruning::{ContextSize, Estimator};
use turnkeep_testkit::vectors::check;
use turnkeep_transcript::{MessageView, Part, Role, StopReason, Usage};

use crate::plan::cut::LiveMessages;
use crate::plan::sections;
use crate::summarize::chunk;
use crate::trigger::load::Route;
use crate::{
    Budget, CompactionSettings, Decision, FlushSettings, FlushState, Governor, Load, Order, Slot,
};

/// A message of which only the shape and the size are known.
struct Sketch<'a>(&'a Value);

impl MessageView for Sketch<'_> {
    fn role(&self) -> Role {
        match self.0["role"].as_str().or(self.0["type"].as_str()) {
            Some("user") => Role::User,
            Some("assistant") => Role::Assistant,
            Some("toolResult") => Role::ToolResult,
            Some("bashExecution") => Role::BashExecution,
            Some("custom_message") => Role::Custom,
            Some("branch_summary") => Role::BranchSummary,
            _ => Role::Other,
        }
    }

    fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        let ids = self.0["calls"].as_array().into_iter().flatten();
        ids.map(|id| Part::ToolCall { id: id.as_str().unwrap(), name: "tool", arguments: "{}" })
    }

    fn tool_call_id(&self) -> Option<&str> {
        self.0["callId"].as_str()
    }

    fn stop_reason(&self) -> Option<StopReason> {
        self.0["stopReason"].as_str().map(|reason| match reason {
            "aborted" => StopReason::Aborted,
            "error" => StopReason::Error,
            _ => StopReason::Stop,
        })
    }

    fn usage(&self) -> Option<Usage> {
        let usage = self.0.get("usage")?;
        let counted = Usage::new(number(usage, "input"), number(usage, "output"))
            .with_cache_read(number(usage, "cacheRead"))
            .with_cache_write(number(usage, "cacheWrite"));
        Some(counted.with_total(number(usage, "totalTokens")))
    }

    fn measured(&self, _: u64, _: impl FnOnce() -> u64) -> u64 {
        number(self.0, "tokens")
    }
}

fn number(object: &Value, key: &str) -> u64 {
    object[key].as_u64().unwrap_or(0)
}

fn messages(input: &Value) -> (Vec<Sketch<'_>>, Vec<u64>) {
    let messages = input["messages"].as_array().unwrap().iter();
    messages.map(|message| (Sketch(message), number(message, "tokens"))).unzip()
}

fn with_reserve(input: &Value) -> CompactionSettings {
    CompactionSettings::default()
        .with_reserve_tokens_floor(0)
        .with_reserve_tokens(number(input, "reserveTokens"))
}

fn budget(input: &Value, settings: &CompactionSettings) -> Budget {
    Budget::new(number(input, "window"), settings).unwrap()
}

fn lengths(chunks: &[Range<usize>]) -> Value {
    json!({"sizes": chunks.iter().map(Range::len).collect::<Vec<_>>()})
}

#[test]
fn reserve_tokens() {
    check("reserve_tokens", &[], |input: Value| {
        // OpenClaw 2026.6 does not scale its defaults to the window, so they are stated.
        let defaults = CompactionSettings::default();
        let reserve = input["reserveTokens"].as_u64().unwrap_or(defaults.reserve_tokens());
        let floor = input["reserveTokensFloor"].as_u64().unwrap_or(defaults.reserve_tokens_floor());
        let settings = defaults.with_reserve_tokens(reserve).with_reserve_tokens_floor(floor);
        json!({"reserveTokens": budget(&input, &settings).reserve()})
    });
}

#[test]
fn context_tokens() {
    check("context_tokens", &[], |input: Value| {
        let settings = with_reserve(&input);
        let size = ContextSize::of(&messages(&input).0, &Estimator::default(), 0);
        let load = Load::new(budget(&input, &settings), size);
        json!({"tokens": size.total(), "compact": Governor::new(&settings).after_turn(&load).is_some()})
    });
}

#[test]
fn cut_point() {
    check("cut_point", &[], |input: Value| {
        let slot = |entry| match Sketch(entry).role() {
            _ if entry["type"] == "compaction" => Slot::Compaction {
                first_kept: entry["firstKept"].as_u64().map(|index| index as usize),
            },
            Role::Other => Slot::Other,
            _ => Slot::Message(Sketch(entry), number(entry, "tokens")),
        };
        let slots: Vec<_> = input["entries"].as_array().unwrap().iter().map(slot).collect();
        let settings = CompactionSettings::default()
            .with_keep_recent_tokens(number(&input, "keepRecentTokens"));
        let order = Order::threshold(Budget::new(10_000_000, &settings).unwrap());
        match LiveMessages::new(&slots).cut(&order, order.allowance(0, 0)) {
            Some(cut) => {
                json!({"firstKept": cut.first_kept, "history": cut.prefix.start, "prefix": cut.prefix.len()})
            }
            None => json!({"firstKept": null}),
        }
    });
}

#[test]
fn chunk_by_share() {
    check("chunk_by_share", &[], |input: Value| {
        let (messages, sizes) = messages(&input);
        lengths(&chunk::by_share(&messages, &sizes, number(&input, "parts") as usize))
    });
}

#[test]
fn chunk_by_max() {
    check("chunk_by_max", &[], |input: Value| {
        let (messages, sizes) = messages(&input);
        lengths(&chunk::by_maximum(&messages, &sizes, number(&input, "maxTokens")))
    });
}

#[test]
fn precheck() {
    check("precheck", &[], |input: Value| {
        let load = Load::new(
            budget(&input, &with_reserve(&input)),
            ContextSize::new(number(&input, "promptTokens"), 0),
        );
        let route = match Route::choose(load.over_threshold(), number(&input, "reducibleChars")) {
            Route::Fits => "fits",
            Route::CompactOnly => "compact_only",
            Route::TruncateOnly => "truncate_tool_results_only",
            Route::CompactThenTruncate => "compact_then_truncate",
        };
        json!({"route": route, "overflowTokens": load.over_threshold()})
    });
}

#[test]
fn memory_flush() {
    check("memory_flush", &[], |input: Value| {
        let flush = FlushSettings::default()
            .with_soft_threshold_tokens(number(&input, "softThresholdTokens"));
        let settings = with_reserve(&input).with_memory_flush(flush);
        let row = &input["entry"];
        let stored = row["totalTokens"].as_u64().filter(|_| row["totalTokensFresh"] != false);
        let state = FlushState::new(
            number(row, "compactionCount"),
            row["memoryFlushCompactionCount"].as_u64(),
        );
        let size = input["tokens"].as_u64().or(stored).unwrap_or(0);
        let load =
            Load::new(budget(&input, &settings), ContextSize::new(size, 0)).with_flush_state(state);
        json!({"flush": Governor::new(&settings).with_flushes(true).decide(&load) == Ok(Decision::Flush)})
    });
}

#[test]
fn post_compaction_sections() {
    check("post_compaction_sections", &[], |input: Value| {
        let names: Vec<String> = serde_json::from_value(input["names"].clone()).unwrap();
        json!({"text": sections::extract(&names, input["markdown"].as_str().unwrap(), sections::SUMMARY_CHARS)})
    });
}

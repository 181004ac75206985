//! The `recall` engine, as a model uses it.

use serde_json::{Value, json};
use turnkeep::{Block, Inbound, Message, SummaryError};

use crate::harness::*;
use crate::scribe::*;

const SECRET: &str = "The gate code is zanzibar, and 門の暗証番号 too.";

fn recalling(compaction: Value) -> (Host, Scribe) {
    let mut config = config(compaction);
    config["plugins"] = json!({"slots": {"contextEngine": "recall"}});
    let (mut host, scribe) = scripted_with(config, |builder| builder);
    host.request = request(8_192).with_tools(host.sessions.engine_tools());
    (host, scribe)
}

fn call_as(host: &Host, inbound: &Inbound, tool: &str, arguments: Value) -> Message {
    let mut turn = block_on(host.sessions.begin(inbound)).unwrap();
    let calling = Message::assistant_blocks([Block::tool_call("a", tool, arguments)]);
    block_on(turn.run_engine_tool(calling.tool_calls().next().unwrap())).unwrap().unwrap()
}

/// The id of the best hit.
fn search(host: &Host, inbound: &Inbound, query: &str) -> Option<String> {
    let hits = call_as(host, inbound, "recall_search", json!({"query": query}));
    Some(hits.text().strip_prefix("id=\"")?.split('"').next()?.to_owned())
}

fn expand(host: &Host, arguments: Value) -> String {
    call_as(host, &sender(), "recall_expand", arguments).text().into_owned()
}

/// Talks until there has been one more compaction, and gives its summary.
fn talk_past_a_compaction(host: &Host) -> String {
    let summary = (0..20).find_map(|number| {
        let (_, report) = host.say(&prose(number, 700));
        assert!(report.quarantine().is_none() && report.setbacks().is_empty(), "{report:?}");
        report.compactions().last().map(|compaction| compaction.summary().unwrap().to_owned())
    });
    summary.unwrap()
}

#[test]
fn what_was_compacted_is_found_and_read_across_successors_and_restarts() {
    for makes_successors in [false, true] {
        let (mut host, _) = recalling(json!({"truncateAfterCompaction": makes_successors}));
        host.say(SECRET);
        for _ in 0..4 {
            talk_past_a_compaction(&host);
            host.restart();
        }
        let (prompt, _) = host.say("What was the code?");
        assert!(
            prompt.system().contains("recall_search")
                && !texts(&prompt).concat().contains("zanzibar")
        );

        let id = search(&host, &sender(), "zanzibar").unwrap();
        assert_eq!(search(&host, &sender(), "暗証番号").as_ref(), Some(&id));
        assert!(expand(&host, json!({"id": id})).contains(SECRET));
        assert!(texts(&prompt)[0].contains(&id), "the oldest layer names its first entry");
    }
}

#[test]
fn history_is_summarised_once_and_not_from_scratch() {
    let (host, scribe) = recalling(json!({}));
    host.say(SECRET);
    (0..4).for_each(|_| drop(talk_past_a_compaction(&host)));
    assert_eq!(scribe.take_input().matches("zanzibar").count(), 1);
}

#[test]
fn each_engine_carries_on_from_the_other() {
    let (host, scribe) = recalling(json!({"truncateAfterCompaction": true}));
    host.say(SECRET);
    scribe.answer("They spoke in layers.");
    talk_past_a_compaction(&host);

    host.sessions.engines().select("legacy");
    scribe.answer("They spoke in one piece.");
    scribe.take_input();
    talk_past_a_compaction(&host);
    assert!(scribe.take_input().contains("They spoke in layers."));

    host.sessions.engines().select("recall");
    scribe.answer("They spoke on top.");
    let summary = talk_past_a_compaction(&host);
    assert!(
        summary.contains("They spoke in one piece.") && summary.contains("They spoke on top."),
        "{summary}"
    );
    assert!(search(&host, &sender(), "zanzibar").is_some());
}

#[test]
fn the_tools_reach_no_other_conversation_and_nothing_before_a_reset() {
    let (host, _) = recalling(json!({"truncateAfterCompaction": true}));
    host.say(SECRET);
    talk_past_a_compaction(&host);
    let id = search(&host, &sender(), "zanzibar").unwrap();

    block_on(host.sessions.reset(&sender_key())).unwrap();
    let reader = block_on(host.sessions.reader(&sender_key())).unwrap().unwrap();
    let reader = block_on(reader.with_earlier_sessions()).unwrap();
    assert!(!block_on(reader.search("zanzibar", 1)).unwrap().is_empty());
    for inbound in [Inbound::group("slack", "garden"), sender()] {
        assert_eq!(search(&host, &inbound, "zanzibar"), None);
        assert!(call_as(&host, &inbound, "recall_expand", json!({"id": id})).is_error());
    }
}

#[test]
fn a_truncated_tool_result_is_read_back_whole_in_pages() {
    let (host, _) = recalling(json!({}));
    let original = prose(0, 9_000) + "The end.";
    let mut turn = host.ask("Read it");
    run_tool(&mut turn, "big", &original);
    assert!(!texts(&host.prepare(&mut turn)).concat().contains(&original));
    drop(turn);

    let (mut whole, mut offset) = (String::new(), Some(0));
    while let Some(from) = offset {
        let page = expand(&host, json!({"id": "big", "offset": from}));
        let (text, footer) = page.rsplit_once('\n').unwrap();
        whole += text;
        offset = footer
            .split_once("offset=")
            .map(|(_, rest)| rest.trim_end_matches(']').parse::<u64>().unwrap());
    }
    assert!(whole.ends_with(&original));
}

#[test]
fn a_summariser_that_is_down_does_not_quarantine_the_engine() {
    let (host, scribe) = recalling(json!({}));
    host.fill(0..4);
    scribe.fail(SummaryError::failed("down"));
    host.try_compact().unwrap_err();
    assert_eq!(host.sessions.engines().health().active(), "recall");
}

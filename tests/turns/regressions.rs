//! The shortest histories that show what the simulation has found.

use serde_json::json;
use turnkeep::context::{PrefixChange, Replacements};
use turnkeep::{Block, Clock, Message, StopReason, Subagent, Usage};

use crate::harness::*;
use crate::scribe::scripted;
use crate::watched::Watched;

#[test]
fn a_prompt_after_an_unfinished_turn_does_not_claim_to_extend_the_last() {
    let mut host = Host::new("{}");
    host.say("Good morning.");
    let mut unfinished = host.begin();
    block_on(unfinished.append(Message::user("Are the peas up?"))).unwrap();
    host.prepare(&mut unfinished);
    drop(unfinished);

    host.restart();
    let reason = |text| host.say(text).0.report().prefix_change();
    assert_eq!(reason("Hello?"), Some(PrefixChange::Unrecorded));
    assert_eq!(reason("Thanks."), None);
}

#[test]
fn a_successor_does_not_bring_back_a_large_reply_that_was_just_summarised() {
    let compaction = "{truncateAfterCompaction: true, keepRecentTokens: 100}";
    let host = Host::new(&format!("{{agents: {{defaults: {{compaction: {compaction}}}}}}}"));
    let mut turn = host.begin();
    let (long_reply, question) = (Message::assistant(prose(1, 3000)), Message::user(prose(2, 200)));
    for message in [Message::user("Tell me all."), long_reply, question] {
        block_on(turn.append(message)).unwrap();
    }
    let before = turn.session_id().clone();
    let report = block_on(turn.compact(&host.request, None)).unwrap().unwrap();
    assert_ne!(turn.session_id(), &before);
    assert!(report.tokens_after().unwrap() < report.tokens_before() / 2, "{report:?}");
}

#[test]
fn a_compaction_can_cut_just_after_an_excluded_result() {
    let host = Host::new("{agents: {defaults: {compaction: {keepRecentTokens: 100}}}}");
    let mut turn = host.begin();
    let call = Message::assistant_blocks([Block::tool_call("c1", "read", json!({}))]);
    block_on(turn.append(Message::user(prose(1, 3000)))).unwrap();
    block_on(turn.append(call)).unwrap();
    let result = block_on(turn.append(Message::tool_result("c1", "read", "secret"))).unwrap();
    block_on(turn.exclude(&result)).unwrap();
    block_on(turn.append(Message::user(prose(2, 200)))).unwrap();

    block_on(turn.compact(&host.request, None)).unwrap().unwrap();
    assert_eq!(turn.branch().items().len(), 2, "the summary and the last message");
}

#[test]
fn summarising_what_is_never_sent_is_no_gain() {
    let host = Host::new("{}");
    let mut turn = host.begin();
    let broken = Message::assistant(prose(1, 3000)).with_stop_reason(StopReason::Error);
    block_on(turn.append(Message::user("Hello."))).unwrap();
    block_on(turn.append(broken)).unwrap();
    assert_eq!(block_on(turn.compact(&host.request, None)).unwrap(), None);
}

#[test]
fn a_count_for_an_unknown_request_does_not_lower_the_estimate() {
    let host = Host::new("{}");
    let mut parent = host.begin();
    block_on(parent.append(Message::user(prose(1, 3000)))).unwrap();
    block_on(parent.append(Message::assistant("Noted.").with_usage(Usage::new(50, 2)))).unwrap();

    let mut child = block_on(parent.spawn(Subagent::forked())).unwrap();
    block_on(child.append(Message::user("Go on."))).unwrap();
    assert!(host.prepare(&mut child).report().size().context().total() > 2000);
}

#[test]
fn a_count_from_before_a_compaction_is_void_even_if_the_clock_went_back() {
    let host = Host::new("{agents: {defaults: {compaction: {keepRecentTokens: 100}}}}");
    let mut turn = host.begin();
    let counted = Message::assistant("Noted.").with_usage(Usage::new(9000, 2));
    let (long, short) = (Message::user(prose(1, 3000)), Message::user(prose(2, 200)));
    for message in [long, Message::assistant("Yes."), short, counted] {
        block_on(turn.append(message)).unwrap();
    }
    host.clock.set(host.clock.now() - HOUR);
    let report = block_on(turn.compact(&host.request, None)).unwrap().unwrap();
    assert!(report.tokens_after().unwrap() < 3000, "{report:?}");
}

#[test]
fn a_failed_read_of_a_successor_does_not_leave_the_turn_with_no_history() {
    let compaction = "{truncateAfterCompaction: true, keepRecentTokens: 100}";
    let mut host = Host::new(&format!("{{agents: {{defaults: {{compaction: {compaction}}}}}}}"));
    Watched::install(&mut host).fail_first_read_of_a_copy();
    host.say(&prose(1, 3000));
    host.say(&prose(2, 500));
    let report = block_on(host.begin().compact(&host.request, None)).unwrap().unwrap();
    assert!(report.tokens_after().unwrap() > 400, "{report:?}");
}

#[test]
fn restoring_a_checkpoint_twice_gives_no_entry_id_twice() {
    let host = Host::new("{}");
    host.say(&prose(1, 3000));
    block_on(host.sessions.compact(&sender_key(), &host.request, None)).unwrap().unwrap();
    let checkpoints = block_on(host.sessions.row(&sender_key())).unwrap().unwrap().checkpoints();
    let [first, second] = ["First try.", "Second try."].map(|text| {
        block_on(host.sessions.restore_checkpoint(&sender_key(), checkpoints[0].id())).unwrap();
        block_on(host.begin().append(Message::user(text))).unwrap()
    });
    assert_ne!(first, second);
}

#[test]
fn a_history_that_shows_a_model_nothing_is_no_failure_of_the_summariser() {
    for mode in ["default", "safeguard"] {
        let (host, _) = scripted(json!({"mode": mode, "keepRecentTokens": 100}));
        let mut turn = host.begin();
        let orphan = Message::tool_result("gone", "read", prose(1, 2000));
        for message in [orphan, Message::user(prose(2, 200)), Message::assistant("Noted.")] {
            block_on(turn.append(message)).unwrap();
        }
        assert!(block_on(turn.compact(&host.request, None)).unwrap().is_none(), "{mode}");
    }
}

#[test]
fn an_old_result_that_a_repair_moves_behind_the_counted_reply_is_counted_too() {
    let host = Host::new("{}");
    let mut turn = host.ask("Read it.");
    block_on(turn.append(Message::tool_result("call_0", "read", prose(1, 2000)))).unwrap();
    host.prepare(&mut turn);
    let call = Message::assistant_blocks([Block::tool_call("call_0", "read", json!({}))]);
    block_on(turn.append(call.with_usage(Usage::new(50, 10)))).unwrap();

    let size = host.prepare(&mut turn).report().size().context();
    assert!(size.reported() == 60 && size.estimated() > 1500, "{size:?}");
}

#[test]
fn a_rewrite_moves_the_leaf_only_when_its_copies_are_on_the_disk() {
    let mut host = Host::new("{}");
    let watched = Watched::install(&mut host);
    let mut turn = host.begin();
    let asked = block_on(turn.append(Message::user("Are the peas up yet?"))).unwrap();
    block_on(turn.append(Message::assistant("Not yet."))).unwrap();
    block_on(turn.rewrite(Replacements::new([(asked, Message::user("Peas?"))]))).unwrap();
    assert!(watched.last_append_followed_a_sync());
}

//! The memory flush, and silent replies.

use serde_json::{Value, json};
use turnkeep::{
    Error, Flush, FlushOutcome, Message, Request, SilentFilter, Step, Turn, deliverable,
};

use crate::harness::*;
use crate::scribe::*;

fn flushing(memory_flush: Value) -> Host {
    scripted(json!({"memoryFlush": memory_flush, "keepRecentTokens": 600})).0
}

fn offered(host: &Host, turn: &mut Turn) -> Option<Flush> {
    match block_on(turn.prepare(&host.request)).unwrap() {
        Step::Flush(flush) => Some(flush),
        _ => None,
    }
}

/// A whole turn. Says whether it had a flush, which ends in `outcome`.
fn say_flushing(host: &Host, text: &str, outcome: FlushOutcome) -> bool {
    let mut turn = host.ask(text);
    let flush = offered(host, &mut turn);
    let had_flush = flush.is_some();
    if let Some(mut flush) = flush {
        assert_eq!(turn.compactions(), []);
        let prompt = flush.prompt(&host.request).unwrap();
        assert!(
            prompt.report().size().context().total() + prompt.max_output_tokens()
                <= prompt.model().window()
        );
        flush.append(Message::assistant("NO_REPLY"));
        block_on(turn.report_flush(flush, outcome)).unwrap();
    }
    assert!(!texts(&host.prepare(&mut turn)).concat().contains("NO_REPLY"));
    block_on(turn.append(Message::assistant("Noted."))).unwrap();
    block_on(turn.finish()).unwrap();
    had_flush
}

#[test]
fn every_cycle_has_one_flush_before_its_cut_and_nobody_sees_it() {
    for window in [2_048, 4_096] {
        let host = scripted(json!({"memoryFlush": {}})).0.window(window);
        let mut flushes = 0;
        for number in 0..20 {
            flushes += u64::from(say_flushing(
                &host,
                &prose(number, window as usize / 14),
                FlushOutcome::Done,
            ));
            let compactions = host.main_row().compaction_count().unwrap_or(0);
            assert!(flushes == compactions || flushes == compactions + 1);
        }
        assert!(flushes > 3 && host.main_row().contains("memoryFlushAt"));
        assert!(!host.history(&sender_key()).concat().contains("NO_REPLY"));
    }
}

#[test]
fn the_end_of_a_turn_leaves_the_cut_until_the_flush_has_run() {
    let host = flushing(json!({}));
    host.fill(0..6);
    assert_eq!(host.say_counted(9_000).compactions(), []);
    assert!(say_flushing(&host, "Next", FlushOutcome::Done));
    assert_eq!(host.main_row().compaction_count(), Some(1));
}

#[test]
fn the_flush_is_due_at_its_margin() {
    for (tokens, is_due) in [(5_900, false), (6_000, true)] {
        let host = flushing(json!({}));
        host.fill(0..3);
        host.say_counted(tokens);
        assert_eq!(say_flushing(&host, "Next", FlushOutcome::Done), is_due);
    }
}

#[test]
fn a_flush_has_the_hosts_words_our_rules_and_not_the_waiting_request() {
    let host = flushing(json!({
        "forceFlushTranscriptBytes": "2kb", "prompt": "Save it.", "systemPrompt": "Quietly.", "model": "small",
    }));
    host.fill(0..2);
    let flush = offered(&host, &mut host.ask("Send the order")).unwrap();
    let prompt = flush.prompt(&host.request).unwrap();

    assert_eq!(
        (flush.directive().model(), flush.directive().path()),
        (Some("small"), "memory/2026-06-15.md")
    );
    let shown = texts(&prompt);
    for (text, opening) in [(prompt.system(), "Quietly."), (shown.last().unwrap(), "Save it.")] {
        assert!(
            text.starts_with(opening)
                && text.contains("memory/2026-06-15.md")
                && text.contains("NO_REPLY")
        );
    }
    assert!(shown[0].starts_with("topic0 ") && !shown.concat().contains("Send the order"));
}

#[test]
fn a_flush_that_would_not_fit_reads_the_history_that_is_about_to_go() {
    let host = flushing(json!({}));
    host.fill(0..30);
    let mut flush = offered(&host, &mut host.ask("Next")).unwrap();
    flush.append(Message::assistant(prose(99, 300)));
    for window in [WINDOW, 4_096] {
        let prompt = flush.prompt(&request(window)).unwrap();
        assert!(prompt.report().size().context().total() + prompt.max_output_tokens() <= window);
        let shown = texts(&prompt).concat();
        assert!(
            shown.contains("topic0 ") && shown.contains("topic99 ") && !shown.contains("topic29 ")
        );
    }
    let crowded = request(4_096).with_system(prose(0, 3_000));
    assert!(matches!(flush.prompt(&crowded), Err(Error::FlushTooLarge { .. })));
}

#[test]
fn a_flush_keeps_to_the_byte_limit() {
    let host = flushing(json!({}));
    host.fill(0..30);
    let flush = offered(&host, &mut host.ask("Next")).unwrap();
    let limited = |bytes| Request::new(host.request.model().clone().with_max_request_bytes(bytes));
    let prompt = flush.prompt(&limited(10_000)).unwrap();
    assert!(prompt.report().size().bytes() <= 10_000 && texts(&prompt)[0].starts_with("topic0 "));
    assert!(matches!(flush.prompt(&limited(100)), Err(Error::FlushTooManyBytes { .. })));
}

#[test]
fn a_system_event_that_is_no_heartbeat_gets_its_flush() {
    let host = flushing(json!({"forceFlushTranscriptBytes": "2kb"}));
    host.fill(0..2);
    let mut event = block_on(host.sessions.begin(&sender().with_system_event(true))).unwrap();
    assert!(offered(&host, &mut event).is_some());
}

#[test]
fn a_failing_flush_is_offered_three_times_and_never_blocks_the_reply() {
    let host = flushing(json!({"forceFlushTranscriptBytes": "2kb"}));
    host.fill(0..2);
    assert_eq!(
        [(); 4].map(|()| say_flushing(&host, "Next", FlushOutcome::Failed)),
        [true, true, true, false]
    );
    assert!(host.main_row().contains("memoryFlushAt"));
}

#[test]
fn a_declined_flush_is_not_offered_again_until_after_a_compaction() {
    let host = flushing(json!({"forceFlushTranscriptBytes": "2kb"}));
    host.fill(0..4);
    host.say("Preparing again declines it");
    assert!(!say_flushing(&host, "Next", FlushOutcome::Done));
    assert!(!host.main_row().contains("memoryFlushAt"));
    host.compact_by_hand();
    assert!(say_flushing(&host, "Next", FlushOutcome::Done));
}

#[test]
fn heartbeats_command_line_agents_and_read_only_workspaces_get_no_flush() {
    let host = flushing(json!({"forceFlushTranscriptBytes": "2kb"}));
    host.fill(0..2);
    let mut heartbeat = block_on(host.sessions.begin(&sender().with_heartbeat(true))).unwrap();
    assert!(offered(&host, &mut heartbeat).is_none());
    block_on(heartbeat.update_row(|row| {
        row.set("modelProvider", "claude-cli")?;
        row.set("claudeCliSessionId", "theirs")
    }))
    .unwrap();
    drop(heartbeat);
    assert!(offered(&host, &mut host.ask("Next")).is_none());

    let mut read_only = config(json!({"memoryFlush": {"forceFlushTranscriptBytes": "2kb"}}));
    read_only["agents"]["defaults"]["sandbox"] = json!({"mode": "all", "workspaceAccess": "ro"});
    let (host, _) = scripted_with(read_only, |builder| builder);
    host.fill(0..2);
    assert!(offered(&host, &mut host.ask("Next")).is_none());
}

#[test]
fn no_part_of_a_silent_reply_is_shown_however_it_is_chunked() {
    for (reply, shown) in
        [("NO_REPLY", None), ("No, thanks", Some("No, thanks")), ("Done. NO_REPLY", Some("Done."))]
    {
        assert_eq!(deliverable(reply), shown);
        for size in 1..=reply.len() {
            let mut filter = SilentFilter::new();
            let chunks = reply.as_bytes().chunks(size).map(|chunk| str::from_utf8(chunk).unwrap());
            let streamed: String = chunks.map(|chunk| filter.push(chunk).to_owned()).collect();
            assert_eq!(streamed + &filter.finish(), shown.unwrap_or_default());
        }
    }
}

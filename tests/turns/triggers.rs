//! What sets a compaction off, and what ends the trying.

use serde_json::json;
use turnkeep::CompactionReason::{Manual, Overflow, Threshold, Timeout};
use turnkeep::compaction::Error as CompactionError;
use turnkeep::{Block, Error, Failure, Message, SummaryError};

use crate::harness::*;
use crate::scribe::*;

#[test]
fn a_turn_that_ends_over_the_threshold_compacts_once() {
    let (host, _) = scripted(json!({"keepRecentTokens": 600}));
    host.fill(0..6);
    assert_eq!(host.say_counted(8_000).compactions(), []);

    let (host, _) = scripted(json!({"keepRecentTokens": 600}));
    host.fill(0..6);
    let report = host.say_counted(8_001);
    assert_eq!(reasons(report.compactions()), [Threshold]);
    assert_eq!(report.compactions()[0].tokens_before(), 8_001);
    assert!(report.context_tokens().unwrap() < 2_000);
    assert_eq!(host.say("The old count is stale now").1.compactions(), []);
}

#[test]
fn the_threshold_can_be_turned_off_and_the_preflight_still_runs() {
    let (host, _) = scripted(json!({"enabled": false, "keepRecentTokens": 600}));
    host.fill(0..6);
    assert_eq!(host.say_counted(9_000).compactions(), []);
    let (prompt, report) = host.say("Next");
    assert_eq!(reasons(report.compactions()), [Threshold]);
    assert!(texts(&prompt)[0].contains("They talked."));
}

#[test]
fn an_aborted_turn_is_not_compacted_at_its_end() {
    let (host, _) = scripted(json!({}));
    let mut turn = host.ask("Write at length");
    host.prepare(&mut turn);
    block_on(turn.append(Message::assistant(prose(0, 9_000)))).unwrap();
    assert_eq!(block_on(turn.abort()).unwrap().compactions(), []);
}

#[test]
fn a_failed_preflight_or_threshold_compaction_is_a_setback() {
    let (host, scribe) = scripted(json!({"keepRecentTokens": 600}));
    host.fill(0..6);
    scribe.fail(SummaryError::failed("down"));
    let report = host.say_counted(9_000);
    assert!(matches!(report.setbacks(), [Error::Compaction(CompactionError::Summarizer(_))]));

    let report = host.say("Next").1;
    assert!(matches!(report.setbacks()[0], Error::Compaction(CompactionError::Summarizer(_))));
}

#[test]
fn a_heartbeat_gets_no_preflight_but_its_prompt_is_still_checked() {
    let (host, _) = scripted(json!({}));
    host.fill(0..22);
    let (_, report) = host.say_as(&sender().with_heartbeat(true), "Anything due?");
    assert_eq!(reasons(report.compactions()), [Overflow]);
}

#[test]
fn the_byte_guard_needs_successors() {
    for (makes_successors, expected) in [(false, &[][..]), (true, &[Threshold])] {
        let (host, _) = scripted(json!({
            "maxActiveTranscriptBytes": "10kb",
            "truncateAfterCompaction": makes_successors,
            "keepRecentTokens": 600,
        }));
        host.fill(0..6);
        assert_eq!(reasons(host.say("Next").1.compactions()), expected);
        assert_eq!(host.transcript_text().len() < 10_240, makes_successors);
    }
}

#[test]
fn the_precheck_adds_a_margin_to_an_estimate() {
    let (host, _) = scripted(json!({}));
    host.fill(0..15);
    let (_, report) = host.say("Next");
    assert_eq!(reasons(report.compactions()), [Overflow]);
    assert!((6_667..8_000).contains(&report.compactions()[0].tokens_before()), "{report:?}");
}

#[test]
fn the_precheck_only_truncates_when_that_frees_plenty() {
    let (host, scribe) = scripted(json!({}));
    host.fill(0..7);
    let mut turn = host.ask("Read it");
    run_tool(&mut turn, "big", &prose(99, 3_400));
    block_on(turn.append(Message::assistant("Read."))).unwrap();
    block_on(turn.finish()).unwrap();

    let (prompt, report) = host.say("Next");
    assert!(!prompt.report().cuts().is_empty());
    assert!(prompt.report().size().context().total() <= 6_667);
    assert_eq!((report.compactions(), scribe.take_input().as_str()), (&[][..], ""));
}

#[test]
fn a_tool_loop_may_use_the_reserve_unless_it_is_checked_too() {
    for (is_checked, limit) in [(false, 12_000), (true, 8_000)] {
        let (host, _) = scripted(json!({"midTurnPrecheck": {"enabled": is_checked}}));
        let mut turn = host.ask("Go through every bed");
        let mut largest = 0;
        for step in 0..40 {
            let prompt = host.prepare(&mut turn);
            largest = largest.max(prompt.report().size().context().total());
            assert!(texts(&prompt).concat().contains("Go through every bed"));
            let id = format!("call{step}");
            let blocks = [Block::text(prose(step, 450)), Block::tool_call(&id, "look", json!({}))];
            block_on(turn.append(Message::assistant_blocks(blocks))).unwrap();
            block_on(turn.append(Message::tool_result(&id, "look", "Fine."))).unwrap();
        }
        assert!((limit - 2_500..=limit).contains(&largest), "{largest}");
        assert!(!turn.compactions().is_empty());
    }
}

#[test]
fn overflow_recovery_ends_with_advice_and_the_key_keeps_its_session() {
    let (host, _) = scripted(json!({}));
    host.fill(0..12);
    let mut turn = host.ask("Next");
    let session = turn.session_id().clone();
    let error = loop {
        match block_on(turn.prepare(&host.request)) {
            Ok(_) => drop(block_on(turn.recover(Failure::new("prompt is too long"))).unwrap()),
            Err(error) => break error,
        }
    };
    assert!(matches!(error, Error::Compaction(CompactionError::ContextOverflow(_))));
    assert!(error.to_string().contains("retry, run /compact, or start afresh with /new"));
    assert_eq!(reasons(turn.compactions()), [Overflow; 3]);
    assert_eq!(block_on(turn.finish()).unwrap().session_id(), &session);
    assert_eq!(host.history(&sender_key()).iter().filter(|text| *text == "Next").count(), 1);
}

#[test]
fn an_overflow_of_the_summariser_is_told_apart() {
    let (host, scribe) = scripted(json!({}));
    host.fill(0..12);
    scribe.fail(SummaryError::Overflow);
    let mut turn = host.ask("Next");
    host.prepare(&mut turn);
    block_on(turn.recover(Failure::new("prompt is too long"))).unwrap();
    let error = block_on(turn.prepare(&host.request)).unwrap_err();
    assert!(matches!(error, Error::Compaction(CompactionError::CompactionFailure(_))), "{error}");
}

#[test]
fn a_second_timeout_compacts_only_a_large_prompt() {
    for (exchanges, expected) in [(12, &[][..]), (25, &[Timeout])] {
        let (mut host, _) = scripted(json!({"reserveTokens": 1000, "reserveTokensFloor": 0}));
        host.request = request(WINDOW).with_max_output_tokens(500);
        host.fill(0..exchanges);
        let mut turn = host.ask("Next");
        for _ in 0..2 {
            host.prepare(&mut turn);
            block_on(turn.recover(Failure::timeout())).unwrap();
        }
        host.prepare(&mut turn);
        assert_eq!(reasons(turn.compactions()), expected);
    }
}

#[test]
fn a_system_prompt_that_fills_the_threshold_does_not_compact_every_turn() {
    let (mut host, scribe) = scripted(json!({}));
    host.request = request(WINDOW).with_system(prose(0, 8_500));
    for number in 0..5 {
        assert_eq!(host.say(&prose(number, 100)).1.compactions(), []);
    }

    host.request = request(WINDOW).with_system(prose(0, 13_000));
    let error = block_on(host.ask("Next").prepare(&host.request)).unwrap_err();
    let Error::Compaction(CompactionError::ContextOverflow(sizes)) = error else {
        panic!("{error}")
    };
    assert!(sizes.overhead() > 12_000 && sizes.messages() < 1_000);
    assert_eq!((sizes.output_limit(), scribe.take_input().as_str()), (4_000, ""));
}

#[test]
fn compacting_by_hand_summarises_everything_with_the_focus() {
    let (host, scribe) = scripted(json!({"customInstructions": "the weather", "model": "small"}));
    host.fill(0..4);
    let report = block_on(host.sessions.compact(&sender_key(), &host.request, Some("the peas")))
        .unwrap()
        .unwrap();

    let [request] = &scribe.take_requests()[..] else { panic!("one request is enough") };
    assert!(request.system().contains("the peas") && !request.system().contains("the weather"));
    assert!(request.user().contains("topic3 "));
    assert_eq!((report.reason(), request.model()), (Manual, Some("small")));
    let turn = host.begin();
    assert_eq!(report.first_kept(), turn.branch().leaf());
    assert_eq!(turn.branch().items().len(), 1);
    drop(turn);
    assert_eq!(host.try_compact().unwrap(), None);
}

#[test]
fn compacting_by_hand_keeps_a_tail_that_is_configured() {
    let (host, scribe) = scripted(json!({"keepRecentTokens": 600}));
    host.fill(0..4);
    host.compact_by_hand();
    assert!(!scribe.take_input().contains("topic3 "));
    assert!(texts(&host.say("Next").0).concat().contains("topic3 "));
}

#[test]
fn a_summariser_that_is_down_is_asked_once_a_turn_while_the_prompt_fits() {
    let (host, scribe) = scripted(json!({"midTurnPrecheck": {"enabled": true}}));
    host.fill(0..19);
    scribe.fail(turnkeep::SummaryError::failed("down"));
    let mut turn = host.ask("Go on");
    host.prepare(&mut turn);
    assert!(!scribe.take_requests().is_empty());
    run_tool(&mut turn, "a", "Peas");
    host.prepare(&mut turn);
    block_on(turn.append(Message::assistant("Noted."))).unwrap();
    let mut report = block_on(turn.finish()).unwrap();
    assert!(report.take_background().is_none());
    assert_eq!((scribe.take_requests().len(), report.setbacks().len()), (0, 1));

    scribe.answer("They talked.");
    block_on(host.say("Again").1.take_background().unwrap()).unwrap();
    assert_eq!(host.say("And again").1.compactions().len(), 1);
}

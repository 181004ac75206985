//! What a compaction leaves in the row, and going back to it.

use serde_json::{Value, json};
use turnkeep::session_store::CheckpointReason;
use turnkeep::{Error, Memory, Message, SessionKey, Sessions, SummaryReply, storage};
use turnkeep_testkit::backend::{Call, Intercepted};

use crate::harness::*;
use crate::scribe::*;

#[test]
fn only_an_automatic_compaction_is_counted_and_each_sets_the_size() {
    let (host, _) = scripted(json!({"keepRecentTokens": 600}));
    host.fill(0..6);
    let report = host.say_counted(9_000);
    let row = host.main_row();
    assert_eq!(row.compaction_count(), Some(1));
    assert_eq!(row.fresh_total_tokens(), report.compactions()[0].tokens_after());
    assert!(!row.contains("inputTokens"));

    host.fill(6..12);
    let manual = host.try_compact().unwrap().unwrap();
    let row = host.main_row();
    assert_eq!(
        (row.compaction_count(), row.fresh_total_tokens()),
        (Some(1), manual.tokens_after())
    );
    let reasons: Vec<_> = row.checkpoints().iter().filter_map(|each| each.reason()).collect();
    assert_eq!(reasons, [CheckpointReason::Threshold, CheckpointReason::Manual]);
}

#[test]
fn a_successor_is_named_by_the_row_the_report_and_the_checkpoint() {
    let (host, _) = scripted(json!({"truncateAfterCompaction": true}));
    host.fill(0..4);
    let (old, old_path) = (host.main_row().session_id().unwrap(), host.transcript_path());
    let report = host.try_compact().unwrap().unwrap();

    let row = host.main_row();
    let new = row.session_id().unwrap();
    assert_eq!(report.successor().unwrap().session_id(), new.as_str());
    assert_eq!(row.get::<Value>("usageFamilySessionIds").unwrap(), json!([old, new]));
    let checkpoint = &row.get::<Value>("compactionCheckpoints").unwrap()[0];
    assert_eq!(checkpoint["preCompaction"]["sessionId"], json!(old));
    assert_eq!(checkpoint["postCompaction"]["sessionFile"], host.transcript_path());
    assert!(std::fs::read_to_string(old_path).unwrap().contains("topic0 "));
    assert!(!host.transcript_text().contains("topic0 "));
}

#[test]
fn a_checkpoint_can_be_branched_from_and_restored() {
    for makes_successors in [false, true] {
        let (host, scribe) = scripted(json!({"truncateAfterCompaction": makes_successors}));
        for summary in ["They began.", "They went on."] {
            host.fill(0..4);
            scribe.answer(summary);
            host.compact_by_hand();
        }
        let first = host.main_row().checkpoints().remove(0);
        let (key, other) = (sender_key(), SessionKey::new("agent:main:retry"));

        block_on(host.sessions.branch_checkpoint(&key, first.id(), &other)).unwrap();
        let branch = block_on(host.sessions.begin_key(&other)).unwrap();
        assert_eq!(branch.branch().compaction().unwrap().summary(), Some("They began."));
        assert_eq!(branch.row().text("parentSessionKey"), Some(key.as_str()));
        assert_eq!(branch.row().fresh_total_tokens(), first.tokens_after());
        assert!(branch.row().checkpoints().is_empty());
        drop(branch);
        let again = block_on(host.sessions.branch_checkpoint(&key, first.id(), &other));
        assert!(matches!(again, Err(Error::KeyTaken { .. })));

        let restored = block_on(host.sessions.restore_checkpoint(&key, first.id())).unwrap();
        let (prompt, report) = host.say("Next");
        assert!(texts(&prompt)[0].contains("They began."));
        assert_eq!((report.session_id(), host.main_row().checkpoints().len()), (&restored, 2));
        let unknown = block_on(host.sessions.restore_checkpoint(&key, "none"));
        assert!(matches!(unknown, Err(Error::NoCheckpoint { .. })));
    }
}

#[test]
fn the_newest_twenty_five_checkpoints_are_kept() {
    let (host, scribe) = scripted(json!({}));
    let mut count = 0;
    scribe.script(move |_| {
        count += 1;
        Some(Ok(SummaryReply::new(format!("Summary {count}."))))
    });
    let mut turn = host.begin();
    for number in 0..27 {
        block_on(turn.append(Message::assistant(prose(number, 300)))).unwrap();
        block_on(turn.compact(&host.request, None)).unwrap().unwrap();
    }
    let checkpoints = turn.row().checkpoints();
    let oldest = turnkeep::EntryId::new(checkpoints[0].source().entry().unwrap());
    let compaction = block_on(turn.reader().entry(&oldest)).unwrap().unwrap();
    assert_eq!((checkpoints.len(), compaction.summary()), (25, Some("Summary 3.")));
    assert!(!turn.row().to_json().contains("Summary"));
}

#[test]
fn every_prompt_fits_though_a_successor_brings_the_last_tool_results_back() {
    for window in [2_048, 4_096] {
        let host = scripted(json!({"truncateAfterCompaction": true})).0.window(window);
        for number in 0..8 {
            let mut turn = host.ask("Read on");
            for step in 0..3 {
                let prompt = host.prepare(&mut turn);
                assert!(
                    prompt.report().size().context().total() + prompt.max_output_tokens() <= window
                );
                run_tool(
                    &mut turn,
                    &format!("call{number}{step}"),
                    &prose(step, window as usize / 3),
                );
            }
            host.prepare(&mut turn);
            block_on(turn.append(Message::assistant("Read."))).unwrap();
            let report = block_on(turn.finish()).unwrap();
            assert!(report.setbacks().is_empty() && report.compactions().len() <= 4, "{report:?}");
        }
        assert!(host.main_row().predecessors().len() > 1);
    }
}

#[test]
fn a_compaction_whose_successor_cannot_be_written_still_counts() {
    let (mut host, scribe) = scripted(json!({"truncateAfterCompaction": true}));
    // The disk has room for a few more lines, but for no copy of a transcript.
    let nearly_full = Intercepted::new(Memory::new(), |call| match call {
        Call::Rename => Err(storage::Error::io("copy", std::io::ErrorKind::StorageFull.into())),
        _ => Ok(()),
    });
    let builder = Sessions::builder(nearly_full).clock(host.clock.clone());
    host.sessions =
        builder.config(host.sessions.config().clone()).summarizer(scribe).build().unwrap();
    host.fill(0..20);
    let (prompt, report) = host.say("Next");

    assert!(texts(&prompt)[0].contains("They talked."));
    assert!(matches!(report.setbacks(), [Error::Storage(_)]), "{report:?}");
    let row = host.main_row();
    assert_eq!((row.compaction_count(), row.checkpoints().len()), (Some(1), 1));
}

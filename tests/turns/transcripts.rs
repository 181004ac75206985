//! What a transcript's reset entries end, and what its successors carry on.

use serde_json::json;
use turnkeep::context::Replacements;
use turnkeep::{Draft, Message, Reader};

use crate::harness::*;
use crate::scribe::*;

const PIN: &str = "Answer in Welsh.";
const RULE: &str = "Never send mail without asking.";

#[test]
fn a_timed_reset_by_openclaw_keeps_the_messages_that_openclaw_keeps() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/timed-reset.jsonl");
    let branch = block_on(async { Reader::open(path).await?.context().await }).unwrap();
    let texts = Vec::from_iter(branch.items().iter().map(|item| item.message().text()));
    let kept = (3..6).flat_map(|n| [format!("Before the reset {n}."), format!("Old answer {n}.")]);
    assert_eq!(texts[..7], Vec::from_iter(kept.chain(["After the reset.".into()])));
    assert_eq!(texts.len(), 8);
}

#[test]
fn nothing_but_a_pin_outlives_a_reset_entry_and_that_only_a_timed_one() {
    for (reason, keeps_pin) in [("new", false), ("reset", false), ("daily", true)] {
        let (host, scribe) = scripted(json!({"truncateAfterCompaction": true}));
        block_on(host.begin().pin(PIN, &host.request)).unwrap();
        host.say(RULE);
        host.fill(0..3);
        scribe.answer("They chose zanzibar.\nRULE: \"send mail\"");
        assert!(host.compact_by_hand().contains(RULE));
        host.say("It is still zanzibar.");
        let reset = json!({"type": "reset", "id": "fresh", "reason": reason});
        append_foreign(&host.transcript_path(), reset);

        let first = texts(&host.say("Hello").0).concat();
        scribe.take_requests();
        scribe.answer("They talked.");
        host.fill(3..6);
        host.compact_by_hand();
        let later = texts(&host.say("Next").0).concat();
        for seen in [&first, &later, &scribe.take_input()] {
            assert!(!seen.contains("zanzibar") && !seen.contains(RULE), "{reason}: {seen}");
        }
        let reader = block_on(host.sessions.reader(&sender_key())).unwrap().unwrap();
        let hits =
            ["zanzibar", "topic3"].map(|word| block_on(reader.search(word, 9)).unwrap().len());
        assert_eq!(hits, [0, 1], "{reason}");
        assert_eq!([first.contains(PIN), later.contains(PIN)], [keeps_pin; 2], "{reason}");
    }
}

#[test]
fn an_excluded_message_reaches_neither_the_model_nor_the_summariser() {
    let (host, scribe) = scripted(json!({}));
    let mut turn = host.begin();
    for message in [Message::user("zanzibar"), Message::assistant("zanzibar")] {
        block_on(turn.append(message.with_field("excludeFromContext", true))).unwrap();
    }
    drop(turn);
    assert_eq!(texts(&host.say("Hello").0), ["Hello"]);
    host.fill(0..3);
    assert!(!(host.compact_by_hand() + &scribe.take_input()).contains("zanzibar"));
    assert_eq!(host.history(&sender_key())[0], "zanzibar");
}

#[test]
fn successors_stay_the_same_size_and_lose_no_state() {
    let mut config = config(json!({"truncateAfterCompaction": true, "keepRecentTokens": 600}));
    config["agents"]["defaults"]["contextPruning"] = json!({"mode": "cache-ttl"});
    let (mut host, _) = scripted_with(config, |builder| builder);
    let mut turn = host.ask("The code is zanzibar.");
    block_on(turn.pin(PIN, &host.request)).unwrap();
    block_on(turn.append_entry(Draft::custom("garden.state", json!({"beds": 2})))).unwrap();
    block_on(turn.append_entry(Draft::thinking_level_change("high"))).unwrap();
    drop(turn);

    let mut sizes = Vec::new();
    for _ in 0..20 {
        // A cache marker, pin changes, a cut record, an abandoned branch and a leaf entry.
        host.say("Hello");
        let mut turn = host.begin();
        block_on(turn.pin("For now.", &host.request)).unwrap();
        block_on(turn.unpin("For now.")).unwrap();
        let id = block_on(turn.append(Message::user("Forget this."))).unwrap();
        block_on(turn.exclude(&id)).unwrap();
        block_on(turn.rewrite(Replacements::new([(id, Message::user("Forgotten."))]))).unwrap();
        drop(turn);
        host.fill(0..4);
        host.compact_by_hand();
        sizes.push(host.transcript_text().len());
    }
    assert!(sizes[19] <= sizes[3] + 64, "{sizes:?}");

    host.restart();
    assert!(host.transcript_text().contains("garden.state"));
    let turn = host.begin();
    assert_eq!((turn.pins(), turn.branch().thinking_level()), (vec![PIN.into()], Some("high")));
    drop(turn);
    let reader =
        block_on(async { Reader::open(host.transcript_path()).await?.with_predecessors().await });
    assert_eq!(block_on(reader.unwrap().search("zanzibar", 5)).unwrap().len(), 1);
    let oldest = host.main_row().checkpoints().remove(0);
    block_on(host.sessions.restore_checkpoint(&sender_key(), oldest.id())).unwrap();
    assert!(texts(&host.say("Next").0)[0].contains(PIN));
}

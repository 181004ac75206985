//! Whole conversations, through the governor, the plan and the job together.

use fastrand::Rng;
use serde_json::{Value, json};
use turnkeep_testkit::skip;
use turnkeep_transcript::{Message, Role, StopReason};

use crate::test_chat::{Answer, Chat, call, extract, filler, safeguard, saying};
use crate::{CompactionSettings, Error, PinChange, SummaryError, SummaryReply, SummaryRequest};

const PIN: &str = "Never deploy on a Friday.\n  Not even <b>\"hotfixes\"</b>.";

fn hostile(rng: &mut Rng, request: &SummaryRequest) -> Answer {
    let limit = request.max_output_tokens() as usize;
    match rng.u8(..12) {
        0 => Ok(SummaryReply::new(" \n")),
        1 => Ok(SummaryReply::new(format!("POISON {}", filler(limit * 3)))),
        2 => Ok(SummaryReply::new("POISON and th").with_stop_reason(StopReason::Length)),
        3 => Err(SummaryError::failed("down")),
        4 => Ok(SummaryReply::new(format!("POISON {}", request.user()))),
        5 => Ok(SummaryReply::new(format!("{}\n{}", request.extract().text(), filler(limit / 2)))),
        _ => extract(request),
    }
}

/// Mostly small, and now and then larger than the window.
fn random_text(rng: &mut Rng, mark: &str, window: u64) -> String {
    let most = window.min(12_000) as usize;
    let words = if rng.u8(..10) == 0 { rng.usize(..most * 3 / 2) } else { rng.usize(..most / 12) };
    let body = if rng.u8(..4) == 0 { "记得先问我\n".repeat(words / 8) } else { filler(words) };
    format!("{mark} {body}")
}

#[test]
fn compaction_ends_fits_and_loses_nothing_whatever_the_summariser_does() {
    let mut compactions = 0;
    for (seed, window) in
        [2_048, 2_048, 3_000, 4_096, 4_096, 8_192, 16_000, 32_000, 200_000, 1_000_000]
            .into_iter()
            .enumerate()
    {
        let mut rng = Rng::with_seed(seed as u64);
        let mut chat = Chat::new(
            window,
            if seed % 2 == 0 { safeguard() } else { CompactionSettings::default() },
        );
        chat.summarizer_window = if seed % 3 == 0 { (window / 3).max(2_048) } else { window };
        // A large window is mostly filled by its system prompt here, to keep the test quick.
        chat.overhead = if window > 100_000 { window - 40_000 } else { rng.u64(..window / 5) };
        chat.pin_changes.push(PinChange::Pin(PIN.to_owned()));

        for turn in 0..16 {
            chat.push(Message::user(random_text(&mut rng, &format!("ask{turn}x"), window)));
            for step in 0..rng.usize(1..4) {
                if let Err(error) = chat.prepare(|request| hostile(&mut rng, request)) {
                    assert!(matches!(error, Error::ContextOverflow(_)), "{error}");
                    chat.push(Message::user("Try again."));
                    chat.prepare(extract).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
                }
                assert!(!chat.text().contains("POISON"));
                assert!(chat.summary.is_none() || chat.text().contains(PIN));
                let id = format!("call{turn}x{step}x");
                chat.push(call(
                    &id,
                    "exec",
                    json!({"command": random_text(&mut rng, &id, window)}),
                ));
                chat.push(Message::tool_result(
                    &id,
                    "exec",
                    random_text(&mut rng, &format!("out{id}"), window),
                ));
            }
            chat.push(Message::assistant(format!("done{turn}x")));
        }

        let marks = chat
            .summarised
            .iter()
            .filter_map(|message| Some(message.text().split_whitespace().next()?.to_owned()));
        let unread: Vec<String> = marks.filter(|mark| !chat.answered.contains(mark)).collect();
        assert!(unread.is_empty(), "seed {seed}: {unread:?}");
        assert!(chat.compactions > 0, "seed {seed}");
        compactions += chat.compactions;
    }
    assert!(compactions > 50);
}

#[test]
fn pins_and_rules_survive_fifty_compactions_by_a_summariser_that_ignores_them() {
    let mut chat = Chat::new(4_096, CompactionSettings::default());
    chat.pin_changes.push(PinChange::Pin(PIN.to_owned()));
    chat.exchange("Hello. Ask before sending mail. Now sort the inbox.", 400);
    chat.compact_by_hand(saying("They sorted.\nRULE: \"Ask before sending mail\"")).unwrap();
    while chat.compactions <= 50 {
        chat.talk(1, 900);
        chat.prepare(saying("They talked.")).unwrap();
    }
    assert_eq!(chat.text().matches(PIN).count(), 1);
    assert!(chat.text().contains("- Ask before sending mail."));
    assert_eq!(chat.preserved().pins(), [PIN]);
}

#[test]
fn a_long_tool_loop_in_a_small_window_keeps_its_request_word_for_word() {
    let request = "Rename \"Widget\" to \"Gadget\" in every file,\nand leave the tests alone.";
    let mut chat = Chat::new(4_096, CompactionSettings::default());
    chat.overhead = 600;
    chat.push(Message::user(request));
    for step in 0..100 {
        chat.prepare(saying("They edited files.")).unwrap();
        assert!(chat.summary.is_none() || chat.text().contains(request));
        chat.use_tool(
            "edit",
            &format!("src/{step}.rs"),
            &filler(if step % 10 == 0 { 5_000 } else { 300 }),
        );
    }
    assert!(chat.compactions > 10);

    chat.push(Message::assistant(format!("All renamed. {}", filler(300))));
    chat.compact_by_hand(saying("They finished.")).unwrap();
    assert!(!chat.text().contains("Open request"), "a finished task must not be run again");
}

#[test]
fn excerpts_pass_the_audit_and_stay_bounded_when_condensed_fifty_times() {
    for window in [2_048, 16_000] {
        let mut chat = Chat::new(window, safeguard());
        chat.exchange("Never touch the prod database.", 300);
        for round in 0..50 {
            chat.exchange(
                &format!("Check build deadbeef{round:02} on https://ci.example.org/{round}"),
                800,
            );
            chat.compact_by_hand(extract).unwrap();
            assert!(chat.estimator.text(chat.text()) <= chat.budget().summary_tokens());
            assert_eq!(chat.text().matches("[Extractive summary").count(), 1);
        }
        assert!(chat.text().contains("deadbeef49"), "{}", chat.text());
        assert!(window < 16_000 || chat.text().contains("Never touch the prod database."));
    }
}

#[test]
fn a_session_moves_to_a_much_smaller_model() {
    let mut chat = Chat::new(200_000, CompactionSettings::default());
    chat.talk(10, 1_000);
    chat.compact_by_hand(saying(&format!("They did {}", filler(3_000)))).unwrap();
    (chat.window, chat.summarizer_window) = (2_048, 2_048);
    chat.push(Message::user("Where were we?"));
    chat.prepare(extract).unwrap();
    assert!(chat.text().contains("Where were we?"));
}

#[test]
#[expect(clippy::disallowed_methods, reason = "the corpus is a file outside the project")]
fn a_real_session_replays_to_its_end_with_no_help_from_pruning() {
    let Some(folder) = skip::unless_set("TURNKEEP_CORPUS") else { return };
    let text =
        std::fs::read_to_string(std::path::Path::new(&folder).join("before-compaction.jsonl"))
            .unwrap();
    let entries = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let messages: Vec<Message> = entries
        .filter_map(|entry| Some(serde_json::from_str(&entry.get("message")?.to_string()).unwrap()))
        .collect();
    for (window, settings) in
        [(4_096, safeguard()), (16_000, CompactionSettings::default()), (200_000, safeguard())]
    {
        let mut chat = Chat::new(window, settings);
        chat.overhead = 500;
        for message in &messages {
            if message.role() == Role::Assistant {
                chat.prepare(extract).unwrap_or_else(|error| panic!("window {window}: {error}"));
            }
            chat.push(message.clone());
        }
        assert!(chat.compactions > 0);
    }
}

//! Who writes a summary, what is stored, and who is told.

use std::cell::RefCell;
use std::fmt::Write as _;
use std::sync::Arc;

use futures_lite::future::{or, yield_now};
use parking_lot::Mutex;
use serde_json::json;
use tracing::{Event, Metadata, Subscriber, field, span};
use turnkeep::compaction::{Error as CompactionError, Flaw};
use turnkeep::context::{
    CompactionHook, CompactionProvider, HookFuture, HookVerdict, NewCompaction, PendingCompaction,
    ProviderFuture, SummarySource,
};
use turnkeep::pruning::Estimator;
use turnkeep::{Block, Error, Message, Notice, StopReason, SummaryError, SummaryReply};

use crate::harness::*;
use crate::pruning::{answer, picture};
use crate::scribe::*;

struct Hook(fn(PendingCompaction<'_>) -> HookVerdict);

impl CompactionHook for Hook {
    fn before_compact<'a>(&'a self, compaction: PendingCompaction<'a>) -> HookFuture<'a> {
        Box::pin(async move { self.0(compaction) })
    }
}

fn hooked(hook: fn(PendingCompaction<'_>) -> HookVerdict) -> (Host, Scribe) {
    scripted_with(config(json!({})), move |builder| builder.before_compact(Hook(hook)))
}

struct Provider(Result<&'static str, SummaryError>);

impl CompactionProvider for Provider {
    fn summarize<'a>(&'a self, _: PendingCompaction<'a>) -> ProviderFuture<'a> {
        Box::pin(async { self.0.clone().map(str::to_owned) })
    }
}

#[test]
fn a_vetoed_preflight_does_not_fail_the_turn() {
    let (host, scribe) = hooked(|_| HookVerdict::Veto);
    host.fill(0..20);
    assert_eq!(host.say("Next").1.compactions(), []);
    assert_eq!((host.try_compact().unwrap(), scribe.take_input()), (None, String::new()));
}

#[test]
fn a_hook_can_supply_the_summary_for_the_planned_cut() {
    let (host, _) = hooked(|pending| HookVerdict::Supply(pending.with_summary("Mine.")));
    host.fill(0..20);
    let (prompt, report) = host.say("Next");
    assert_eq!(report.compactions()[0].source(), Some(&SummarySource::Hook));
    assert!(texts(&prompt)[0].contains("Mine.") && texts(&prompt).concat().contains("topic19 "));
    assert!(host.transcript_text().contains(r#""fromHook":true"#));
}

#[test]
fn a_hook_can_supply_a_cut_and_details_but_not_part_a_call_from_its_result() {
    let (host, _) = hooked(|pending| {
        let last_but_one = pending.branch().items().iter().nth_back(1).unwrap().entry_id().cloned();
        HookVerdict::Supply(
            NewCompaction::new("Mine.", last_but_one)
                .with_details(json!({"by": "me", "readFiles": ["plan.md"]})),
        )
    });
    host.fill(0..4);
    let report = host.try_compact().unwrap().unwrap();
    assert_eq!(report.details().unwrap()["by"], "me");
    assert_eq!(report.details().unwrap()["readFiles"], json!(["plan.md"]));
    let mut turn = host.begin();
    assert!(turn.branch().items()[1].message().text().starts_with("topic3 "));

    run_tool(&mut turn, "a", "Fine.");
    block_on(turn.append(Message::assistant("Done."))).unwrap();
    let error = block_on(turn.compact(&host.request, None)).unwrap_err();
    assert!(matches!(error, Error::Compaction(CompactionError::BadCut)), "{error}");
}

#[test]
fn the_summariser_stands_in_for_a_provider_unless_that_timed_out() {
    let source = |id: &'static str, answer: Result<&'static str, SummaryError>| {
        let (host, scribe) = scripted_with(config(json!({"provider": "mine"})), move |builder| {
            builder.compaction_provider(id, Provider(answer.clone()))
        });
        scribe.script(|request| Some(Ok(request.extract())));
        host.fill(0..6);
        host.try_compact().ok().map(|report| report.unwrap().source().unwrap().clone())
    };
    assert_eq!(source("mine", Ok("No headings.")), Some(SummarySource::Provider));
    for (id, answer) in
        [("other", Ok("Unused.")), ("mine", Ok(" ")), ("mine", Err(SummaryError::failed("down")))]
    {
        assert_eq!(source(id, answer), Some(SummarySource::SummarizerAfterProvider));
    }
    assert_eq!(source("mine", Err(SummaryError::Timeout)), None);
}

#[test]
fn a_bad_summary_changes_nothing() {
    let (host, scribe) = scripted(json!({}));
    host.fill(0..4);
    host.compact_by_hand();
    host.fill(4..8);
    let before = (host.transcript_text(), host.main_row().checkpoints().len());
    for (answer, expected) in [
        (Ok(SummaryReply::new(" ")), CompactionError::from(Flaw::Blank)),
        (Ok(SummaryReply::new("They").with_stop_reason(StopReason::Length)), Flaw::CutOff.into()),
        (Err(SummaryError::failed("down")), SummaryError::failed("down").into()),
    ] {
        scribe.script(move |_| Some(answer.clone()));
        assert!(matches!(host.try_compact(), Err(Error::Compaction(error)) if error == expected));
        assert_eq!((host.transcript_text(), host.main_row().checkpoints().len()), before);
    }
}

#[test]
fn safeguard_mode_stores_no_summary_that_fails_its_audit() {
    let (host, scribe) = scripted(json!({"mode": "safeguard"}));
    host.fill(0..3);
    assert!(matches!(
        host.try_compact(),
        Err(Error::Compaction(CompactionError::BadSummary(Flaw::Audit { .. })))
    ));
    assert_eq!(scribe.take_requests().len(), 2);
}

#[test]
fn a_summariser_that_hangs_times_out_or_gives_way_to_excerpts() {
    for falls_back in [false, true] {
        let (host, scribe) =
            scripted(json!({"timeoutSeconds": 1, "extractiveFallback": falls_back}));
        host.fill(0..4);
        scribe.script(|_| None);
        match host.try_compact() {
            Ok(report) => {
                assert!(falls_back && report.unwrap().summary().unwrap().starts_with("[Extractive"))
            }
            Err(error) => assert!(!falls_back && error.to_string().contains("timed out")),
        }
    }
}

#[test]
fn a_cancelled_summary_ends_the_turn_and_is_not_asked_for_again() {
    let (host, scribe) = scripted(json!({"extractiveFallback": true}));
    host.fill(0..15);
    scribe.fail(SummaryError::Cancelled);
    let error = block_on(host.ask("Next").prepare(&host.request)).unwrap_err();
    assert!(matches!(
        error,
        Error::Compaction(CompactionError::Summarizer(SummaryError::Cancelled))
    ));
    assert_eq!(
        (scribe.take_requests().len(), host.main_row().compaction_count().unwrap_or(0)),
        (1, 0)
    );
}

#[test]
fn a_turn_goes_on_after_its_compaction_was_dropped() {
    let (host, scribe) = scripted(json!({}));
    host.fill(0..20);
    scribe.script(|_| None);
    let mut turn = host.ask("Next");
    block_on(or(async { drop(turn.prepare(&host.request).await) }, async {
        while scribe.take_requests().is_empty() {
            yield_now().await;
        }
    }));
    assert!(turn.branch().compaction().is_none());

    scribe.answer("They talked.");
    assert_eq!(texts(&host.prepare(&mut turn)).last().unwrap(), "Next");
    assert_eq!(turn.compactions().len(), 1);
}

#[test]
fn a_small_summariser_gets_small_requests_and_is_not_paid_twice() {
    let scribe = Scribe::new().with_window(2_048);
    let summarizer = scribe.clone();
    let (host, _) =
        scripted_with(config(json!({})), move |builder| builder.summarizer(summarizer.clone()));
    host.fill(0..13);
    scribe.script(|request| match request.user().contains("topic9 ") {
        true => Some(Err(SummaryError::Timeout)),
        false => Some(Ok(SummaryReply::new("They talked."))),
    });
    host.try_compact().unwrap_err();
    for request in scribe.take_requests() {
        let tokens = |text| Estimator::for_model("claude-sonnet-4-6").text(text);
        assert!(
            tokens(request.system()) + tokens(request.user()) + request.max_output_tokens()
                <= 2_048
        );
    }

    scribe.answer("They talked.");
    host.compact_by_hand();
    let input = scribe.take_input();
    assert!(input.contains("topic9 ") && !input.contains("topic5 "));
}

#[test]
fn every_message_is_in_view_or_was_given_to_a_summary() {
    for makes_successors in [false, true] {
        let (host, scribe) = scripted(json!({"truncateAfterCompaction": makes_successors}));
        let host = host.window(4_096);
        let prompts: Vec<_> = (0..24).map(|number| host.say(&prose(number, 300)).0).collect();
        let seen = scribe.take_input() + &texts(&prompts[23]).concat();
        assert!(host.main_row().compaction_count().unwrap() > 3);
        for number in 0..24 {
            assert!(seen.contains(&format!("topic{number} ")), "{number}");
        }
    }
}

#[test]
fn a_message_that_arrives_during_a_compaction_appears_once_after_it() {
    for settings in [json!({}), json!({"keepRecentTokens": 600})] {
        let (host, scribe) = scripted(settings);
        host.fill(0..4);
        let mut path = Some(host.transcript_path());
        scribe.script(move |_| {
            let late = json!({"type": "message", "id": "late", "message": {"role": "user", "content": "Late"}});
            path.take().inspect(|path| append_foreign(path, late));
            Some(Ok(SummaryReply::new("They talked.")))
        });
        host.compact_by_hand();
        let shown = texts(&host.say("Next").0).concat();
        assert_eq!(shown.matches("Late").count(), 1);
        assert!(shown.rfind("topic") < shown.find("Late") && !shown.contains("topic0 "));
    }
}

#[test]
fn a_summary_of_history_that_was_replaced_meanwhile_is_not_stored() {
    let (host, scribe) = scripted(json!({}));
    host.fill(0..4);
    let path = host.transcript_path();
    scribe.script(move |_| {
        let theirs =
            json!({"type": "compaction", "id": "c", "summary": "Theirs.", "firstKeptEntryId": "c"});
        append_foreign(&path, theirs);
        Some(Ok(SummaryReply::new("They talked.")))
    });
    assert!(matches!(host.try_compact(), Err(Error::Compaction(CompactionError::HistoryChanged))));
    assert!(!host.transcript_text().contains("They talked."));
}

#[test]
fn compactions_copy_no_image_to_the_transcript_or_the_summariser() {
    let (host, scribe) = scripted(json!({}));
    let png_signature = "iVBORw0KGgo";
    for round in 1..=2 {
        let call_id = format!("call{round}");
        let screen = [Block::text("The screen."), Block::image("image/png", "iVBORw0KGgoAAAAA")];
        let mut turn = host.begin();
        for message in [
            picture(4000),
            Message::assistant_blocks([Block::tool_call(&call_id, "read", json!({}))]),
            Message::tool_result(&call_id, "read", "").with_blocks(screen),
        ] {
            block_on(turn.append(message)).unwrap();
        }
        answer(turn);
        host.fill(0..4);
        host.show(picture(4000));
        host.compact_by_hand();

        let summarised = scribe.take_input();
        assert!(summarised.contains("Look.") && summarised.contains("The screen."));
        assert!(!summarised.contains(png_signature));
        assert_eq!(host.transcript_text().matches(png_signature).count(), 3 * round);
    }
}

#[test]
fn an_excluded_entry_reaches_no_summary() {
    let (host, scribe) = scripted(json!({"mode": "safeguard"}));
    scribe.script(|request| Some(Ok(request.extract())));
    host.fill(0..4);
    let mut turn = host.begin();
    let id = block_on(turn.append(Message::user("The gate code is zanzibar"))).unwrap();
    block_on(turn.exclude(&id)).unwrap();
    drop(turn);
    assert!(!(host.compact_by_hand() + &scribe.take_input()).contains("zanzibar"));
}

#[test]
fn workspace_rules_are_in_the_summary_and_in_the_next_turn_alone() {
    let (host, scribe) =
        scripted(json!({"mode": "safeguard", "postCompactionSections": ["Red Lines"]}));
    scribe.script(|request| Some(Ok(request.extract())));
    host.fill(0..20);
    let reminders = ["One", "Two", "Three"].map(|text| {
        let mut turn = host.ask(text);
        turn.set_workspace_instructions(
            "## Red Lines\nRead memory/YYYY-MM-DD.md\n## Other\nLeft out",
        );
        let shown = texts(&host.prepare(&mut turn)).concat();
        assert!(shown.contains("<workspace-critical-rules>") && !shown.contains("Left out"));
        block_on(turn.append(Message::assistant("Noted."))).unwrap();
        block_on(turn.finish()).unwrap();
        shown.matches("Read memory/2026-06-15.md").count()
    });
    assert_eq!(reminders, [0, 1, 1]);
}

#[test]
fn notices_go_only_to_those_who_asked() {
    let verbose = Notice::Verbose { count: 1 };
    for (notifies, level, expected) in [
        (false, "off", &[][..]),
        (true, "off", &[Notice::Started, Notice::Completed]),
        (false, "on", &[verbose]),
    ] {
        let notices = Arc::new(Mutex::new(Vec::new()));
        let heard = Arc::clone(&notices);
        let (host, _) = scripted_with(config(json!({"notifyUser": notifies})), move |builder| {
            let heard = Arc::clone(&heard);
            builder.on_notice(move |_, notice| heard.lock().push(notice))
        });
        host.fill(0..20);
        block_on(host.sessions.update_row(&sender_key(), |row| row.set("verboseLevel", level)))
            .unwrap();
        host.say("Next");
        host.compact_by_hand();
        assert_eq!(*notices.lock(), expected);
    }
}

thread_local!(static LOG: RefCell<String> = const { RefCell::new(String::new()) });

/// Writes each thread's events to its own `LOG`.
struct Logger;

impl Subscriber for Logger {
    fn event(&self, event: &Event<'_>) {
        event.record(&mut |_: &field::Field, value: &dyn std::fmt::Debug| {
            LOG.with_borrow_mut(|log| writeln!(log, "{value:?}").unwrap());
        });
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[test]
fn the_log_has_the_start_and_the_end_and_no_message_text() {
    tracing::subscriber::set_global_default(Logger).unwrap();
    let (host, scribe) = scripted(json!({"keepRecentTokens": 600}));
    host.fill(0..6);
    scribe.fail(SummaryError::failed("cannot read: the peas need water"));
    host.say_counted(9_000);
    scribe.answer("They talked.");
    host.say("Next");

    let log = LOG.take();
    assert_eq!(log.matches("embedded run auto-compaction start").count(), 2);
    assert_eq!(log.matches("embedded run auto-compaction complete").count(), 1);
    assert!(!log.contains("peas") && !log.contains("They talked"), "{log}");
}

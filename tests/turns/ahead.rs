//! Summaries that are written in the background, and what ends them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use futures_lite::future::{poll_once, zip};
use serde_json::json;
use turnkeep::{
    Background, CompactionReason, Error, Message, SummaryError, SummaryReply, SummaryRequest,
    compaction,
};

use crate::harness::*;
use crate::scribe::*;

/// A host whose summariser answers only while the test does not hold the gate. Also counts its calls.
fn gated(engine: &str) -> (Host, Arc<async_lock::RwLock<()>>, Arc<AtomicUsize>) {
    let (gate, calls) = (Arc::new(async_lock::RwLock::new(())), Arc::new(AtomicUsize::new(0)));
    let mut settings = config(json!({}));
    settings["plugins"] = json!({"slots": {"contextEngine": engine}});
    let held = (Arc::clone(&gate), Arc::clone(&calls));
    let host = Host::with(&settings.to_string(), move |builder| {
        let held = held.clone();
        builder.summarizer(move |_: SummaryRequest| {
            let (gate, calls) = held.clone();
            async move {
                calls.fetch_add(1, Ordering::SeqCst);
                let _open = gate.read().await;
                Ok(SummaryReply::new("They talked."))
            }
        })
    });
    (host.window(WINDOW), gate, calls)
}

/// Talks until a turn hands out a summary to write.
fn until_summary(host: &Host) -> Background {
    let mut reports = (0..30).map(|number| host.say(&prose(number, 300)).1);
    let work = reports.find_map(|mut report| {
        assert!(report.compactions().is_empty());
        report.take_background()
    });
    work.unwrap()
}

/// Talks until a turn compacts, and returns the summary.
fn until_compaction(host: &Host) -> String {
    let summary = (100..130).find_map(|number| {
        let (_, report) = host.say(&prose(number, 300));
        report.compactions().first().map(|compaction| compaction.summary().unwrap().to_owned())
    });
    summary.unwrap()
}

/// Runs `work` until it has called the summariser.
fn start(work: &mut (impl Future + Unpin), calls: &AtomicUsize) {
    while count(calls) == 0 {
        assert!(block_on(poll_once(&mut *work)).is_none());
    }
}

fn count(calls: &AtomicUsize) -> usize {
    calls.load(Ordering::SeqCst)
}

#[test]
fn a_summary_written_ahead_is_committed_when_due_by_any_replica() {
    for engine in ["legacy", "recall"] {
        let (mut host, _gate, calls) = gated(engine);
        block_on(until_summary(&host)).unwrap();
        let written = count(&calls);
        assert!(written > 0 && host.main_row().compaction_count().unwrap_or(0) == 0);
        assert!(!host.main_row().contains("turnkeepSummarizing"));

        host.restart();
        assert!(until_compaction(&host).contains("They talked."));
        assert_eq!(count(&calls), written, "{engine}");
        let shown = texts(&host.say("And now?").0).concat();
        assert!(shown.contains("topic100 ") && !shown.contains("topic0 "), "{engine}");
    }
}

#[test]
fn no_turn_waits_for_a_hung_summariser_while_its_prompt_fits() {
    let (mut host, gate, calls) = gated("legacy");
    let closed = block_on(gate.write());
    let mut work = until_summary(&host);
    start(&mut work, &calls);
    let asked = count(&calls);
    for number in 100..110 {
        // The second half of the turns are another replica's, which knows of the run from the row.
        if number == 105 {
            host.restart();
        }
        let mut report = host.say(&prose(number, 300)).1;
        assert!(report.compactions().is_empty());
        report.take_background().into_iter().for_each(|more| block_on(more).unwrap());
    }
    assert!(host.main_row().total_tokens() > Some(8000));

    drop(closed);
    block_on(work).unwrap();
    assert_eq!(host.say("And now?").1.compactions().len(), 1);
    assert_eq!(count(&calls), asked);
}

#[test]
fn a_prompt_that_does_not_fit_joins_the_run_that_is_under_way() {
    let (host, gate, calls) = gated("legacy");
    let closed = block_on(gate.write());
    let mut work = until_summary(&host);
    start(&mut work, &calls);
    let asked = count(&calls);

    let mut turn = host.ask(&prose(100, 6500));
    block_on(zip(turn.prepare(&host.request), async { drop(closed) })).0.unwrap();
    assert_eq!((turn.compactions().len(), count(&calls)), (1, asked));
    block_on(turn.finish()).unwrap();
    block_on(work).unwrap();
}

#[test]
fn a_tool_loop_can_start_the_summary_itself() {
    let (host, _gate, calls) = gated("legacy");
    let (mut turn, mut written) = (host.ask("Read them all."), 0);
    for number in 0..40 {
        host.prepare(&mut turn);
        if !turn.compactions().is_empty() {
            return assert!(written > 0 && count(&calls) == written);
        }
        if let Some(work) = turn.take_background() {
            block_on(work).unwrap();
            written = count(&calls);
        }
        run_tool(&mut turn, &format!("call{number}"), &prose(number, 400));
    }
    panic!("the loop never compacted");
}

#[test]
fn a_host_that_drops_the_work_compacts_inside_its_turns() {
    for is_started in [false, true] {
        let (host, gate, calls) = gated("legacy");
        let (closed, mut work) = (block_on(gate.write()), until_summary(&host));
        if is_started {
            start(&mut work, &calls);
        }
        drop((work, closed));
        let mut reports = (100..110).map(|number| host.say(&prose(number, 300)).1);
        assert!(reports.all(|report| report.context_tokens() < Some(8000)));
    }
}

#[test]
fn a_summariser_that_fails_in_the_background_is_asked_again_and_no_excerpts_are_stored() {
    let (host, scribe) = scripted(json!({"extractiveFallback": true}));
    scribe.fail(SummaryError::failed("503"));
    assert!(matches!(block_on(until_summary(&host)), Err(Error::Compaction(_))));

    scribe.answer("They talked.");
    block_on(host.say("Go on.").1.take_background().unwrap()).unwrap();
    assert!(until_compaction(&host).contains("They talked."));
}

#[test]
fn what_the_host_takes_out_meanwhile_voids_the_summary() {
    let (host, scribe) = scripted(json!({}));
    scribe.answer("They talked of a secret.");
    block_on(until_summary(&host)).unwrap();
    let mut turn = host.begin();
    let first = turn.branch().items()[0].entry_id().unwrap().clone();
    block_on(turn.exclude(&first)).unwrap();
    block_on(turn.finish()).unwrap();

    scribe.answer("They talked.");
    assert!(!until_compaction(&host).contains("secret"));
}

#[test]
fn a_reset_or_an_erase_voids_a_summary_in_the_background() {
    for is_erased in [false, true] {
        let (host, gate, calls) = gated("legacy");
        let closed = block_on(gate.write());
        let mut work = until_summary(&host);
        start(&mut work, &calls);
        match is_erased {
            true => drop(block_on(host.replica().erase(&sender_key())).unwrap()),
            false => drop(block_on(host.replica().reset(&sender_key())).unwrap()),
        }
        drop(closed);
        block_on(work).ok();

        let read = |name: &String| std::fs::read_to_string(host.folder().join(name)).unwrap();
        assert!(!host.files().iter().map(read).any(|text| text.contains("They talked.")));
        assert_eq!(texts(&host.say("Hello").0), ["Hello"]);
    }
}

#[test]
fn a_reset_in_another_process_ends_the_summary_that_a_turn_waits_for() {
    let (host, gate, _) = gated("legacy");
    let _closed = block_on(gate.write());
    for how in ["reset", "/new", "erase"] {
        host.fill(0..30);
        let (mut turn, replica) = (host.ask("Go on."), host.replica());
        let ending = thread::spawn(move || match how {
            "reset" => block_on(replica.reset(&sender_key())).map(drop),
            "erase" => block_on(replica.erase(&sender_key())).map(drop),
            _ => block_on(replica.begin(&sender().with_text(how))).map(drop),
        });
        let error = block_on(turn.prepare(&host.request)).unwrap_err();
        assert!(matches!(
            error,
            Error::Compaction(compaction::Error::Summarizer(SummaryError::Cancelled))
        ));
        block_on(turn.finish()).unwrap();
        ending.join().unwrap().unwrap();
    }
}

#[test]
fn a_manual_compaction_holds_no_lease_while_its_summary_is_written() {
    for is_reset in [false, true] {
        let (host, gate, calls) = gated("legacy");
        host.fill(0..6);
        let (closed, key) = (block_on(gate.write()), sender_key());
        let mut compacting = Box::pin(host.sessions.compact(&key, &host.request, None));
        start(&mut compacting, &calls);
        host.say("Meanwhile.");
        if is_reset {
            block_on(host.sessions.reset(&key)).unwrap();
        }
        drop(closed);
        let reason = block_on(compacting).map(|report| report.unwrap().reason());
        assert_eq!(reason.ok(), (!is_reset).then_some(CompactionReason::Manual));

        let mut turn = host.begin();
        block_on(turn.append(Message::user("And now?"))).unwrap();
        let shown = texts(&host.prepare(&mut turn)).concat();
        assert_eq!(["They talked.", "Meanwhile."].map(|text| shown.contains(text)), [!is_reset; 2]);
    }
}

#[test]
fn an_erase_ends_the_summary_that_a_subagent_waits_for() {
    let (host, gate, _) = gated("legacy");
    let _closed = block_on(gate.write());
    let mut parent = host.ask("Look into it.");
    let mut child = block_on(parent.spawn(turnkeep::Subagent::isolated())).unwrap();
    drop(parent);
    block_on(child.append_all((0..30).map(|number| Message::user(prose(number, 450))))).unwrap();
    let replica = host.replica();
    let erasing = thread::spawn(move || block_on(replica.erase(&sender_key())).map(drop));
    assert!(block_on(child.prepare(&host.request)).is_err());
    drop(child);
    erasing.join().unwrap().unwrap();
}

#[test]
fn a_turn_that_has_waited_out_a_hung_run_falls_back_to_excerpts() {
    let (host, scribe) = scripted(json!({"timeoutSeconds": 1, "extractiveFallback": true}));
    scribe.script(|_| None);
    let mut work = until_summary(&host);
    while scribe.take_requests().is_empty() {
        assert!(block_on(poll_once(&mut work)).is_none());
    }
    let mut turn = host.ask(&prose(100, 6500));
    host.prepare(&mut turn);
    assert!(turn.compactions()[0].summary().unwrap().contains("Extractive"));
    assert!(block_on(work).is_err());
}

#[test]
fn a_summary_that_saw_the_tail_is_void_once_a_message_there_is_rewritten() {
    let (host, scribe) = scripted(json!({}));
    scribe.answer("They talked of a secret.");
    block_on(until_summary(&host)).unwrap();
    let mut turn = host.begin();
    let [question, _] = turn.branch().items().last_chunk().unwrap();
    let replacement = (question.entry_id().unwrap().clone(), Message::user("[redacted]"));
    block_on(turn.rewrite(turnkeep::context::Replacements::new([replacement]))).unwrap();
    block_on(turn.finish()).unwrap();

    scribe.answer("They talked.");
    assert!(!until_compaction(&host).contains("secret"));
}

#[test]
fn many_users_at_once_get_their_own_summaries_under_the_default_settings() {
    let host = Host::new("{}").window(WINDOW);
    let (sessions, request) = (&host.sessions, &host.request);
    let talk = |user: usize| {
        let (inbound, own) =
            (turnkeep::Inbound::direct("web", user.to_string()), format!("user{user}x"));
        let (mut tasks, mut compactions) = (Vec::new(), 0);
        for number in 0..16 {
            let mut turn = block_on(sessions.begin(&inbound)).unwrap();
            block_on(turn.append(Message::user(format!("{own} {}", prose(number, 1000))))).unwrap();
            let shown = loop {
                if let turnkeep::Step::Send(prompt) = block_on(turn.prepare(request)).unwrap() {
                    break texts(&prompt).concat();
                }
            };
            let named =
                shown.split("user").skip(1).filter(|rest| rest.starts_with(char::is_numeric));
            assert_eq!(named.count(), shown.matches(&own).count(), "{own} sees another's words");
            block_on(turn.append(Message::assistant("Noted."))).unwrap();
            let mut report = block_on(turn.finish()).unwrap();
            assert!(report.setbacks().is_empty(), "{:?}", report.setbacks());
            compactions += report.compactions().len();
            tasks.extend(report.take_background().map(|work| thread::spawn(|| block_on(work))));
        }
        assert!(compactions > 0 && !tasks.is_empty());
        tasks.into_iter().for_each(|task| task.join().unwrap().unwrap());
    };
    thread::scope(|scope| (0..32).for_each(|user| _ = scope.spawn(move || talk(user))));
}

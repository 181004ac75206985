//! Faults that pass and defaults that must cost no history.

use serde_json::json;
use turnkeep::context::SummarySource;
use turnkeep::{
    Api, Failure, FlushOutcome, Inbound, Memory, Message, Model, Request, Sessions, SummaryError,
    compaction,
};

use crate::harness::*;
use crate::scribe::*;

fn small() -> Request {
    Request::new(Model::new(Api::OpenAiChat, "small", 4096))
}

#[test]
fn a_summariser_that_is_down_refuses_no_prompt_that_fits_and_cuts_nothing() {
    let (host, scribe) = scripted(json!({}));
    scribe.fail(SummaryError::failed("503"));
    host.fill(0..15);
    let mut turn = host.ask("Read it.");
    run_tool(&mut turn, "page", &prose(99, 1500));
    drop(turn);
    let mut turn = host.ask("Go on.");
    let prompt = host.prepare(&mut turn);
    assert!(prompt.report().size().context().total() > 8000 && prompt.report().cuts().is_empty());
    assert!(!block_on(turn.finish()).unwrap().setbacks().is_empty());
}

#[test]
fn with_no_summariser_excerpts_serve_and_the_report_says_so() {
    let mut host = Host::new("{}").window(WINDOW);
    host.sessions = Sessions::builder(Memory::new()).build().unwrap();
    host.fill(0..30);
    let source = SummarySource::Extractive(compaction::Error::NoSummarizer);
    assert_eq!(host.say("Go on.").1.compactions()[0].source(), Some(&source));
}

#[test]
fn a_summariser_that_panics_quarantines_no_engine() {
    let mut settings = config(json!({}));
    settings["plugins"] = json!({"slots": {"contextEngine": "recall"}});
    let (host, scribe) = scripted_with(settings, |builder| builder);
    scribe.script(|_| panic!("out of keys"));
    host.fill(0..18);
    let report = host.say("Go on.").1;
    assert!(report.quarantine().is_none() && !report.setbacks().is_empty());
}

#[test]
fn only_a_second_timeout_compacts() {
    let host = Host::new("{}");
    host.fill(0..280);
    let mut turn = host.ask("Go on.");
    for compactions in [0, 0, 1] {
        host.prepare(&mut turn);
        assert_eq!(turn.compactions().len(), compactions);
        block_on(turn.recover(Failure::timeout())).unwrap();
    }
}

#[test]
fn a_stated_limit_binds_only_the_session_that_met_it() {
    let host = Host::new("{}");
    let mut turn = host.ask("Hello.");
    host.prepare(&mut turn);
    let refusal = Failure::new("prompt is too long: 9000 tokens > 8192 maximum").with_status(400);
    block_on(turn.recover(refusal)).unwrap();
    drop(turn);
    assert_eq!(host.say("Again.").0.model().window(), 8192);
    assert_eq!(host.say_as(&Inbound::direct("web", "bo"), "Hello.").0.model().window(), 200_000);
}

#[test]
fn a_smaller_model_after_a_failure_sees_the_pins_and_leaves_the_history_whole() {
    let mut host = Host::new("{}");
    let mut turn = host.begin();
    block_on(turn.pin("Never delete files.", &host.request)).unwrap();
    drop(turn);
    host.fill(0..30);
    let mut turn = host.ask("Still there?");
    host.prepare(&mut turn);
    block_on(turn.recover(Failure::new("Overloaded").with_status(529))).unwrap();

    let usual = std::mem::replace(&mut host.request, small());
    let shown = texts(&host.prepare(&mut turn)).concat();
    assert!(shown.contains("Never delete files.") && !shown.contains("topic0 "));
    block_on(turn.append(Message::assistant("Yes."))).unwrap();
    assert!(block_on(turn.finish()).unwrap().compactions().is_empty());
    host.request = usual;
    assert!(texts(&host.say("And now?").0).concat().contains("topic0 "));
}

#[test]
fn a_pin_is_shown_once_from_the_next_prompt_until_it_is_removed() {
    let (host, _scribe) = scripted(json!({}));
    let times_shown = |pin| texts(&host.say("Go on.").0).concat().matches(pin).count();
    host.fill(0..6);
    host.say("Hello.");
    let mut turn = host.begin();
    for pin in ["Never delete files.", "Speak softly."] {
        block_on(turn.pin(pin, &host.request)).unwrap();
    }
    block_on(turn.finish()).unwrap();
    assert_eq!(host.say("Tidy up.").0.report().prefix_change(), None);
    assert_eq!(times_shown("Speak softly."), 1);

    let mut turn = host.begin();
    block_on(turn.unpin("Speak softly.")).unwrap();
    block_on(turn.finish()).unwrap();
    assert_eq!(times_shown("Speak softly."), 0);
    host.compact_by_hand();
    assert_eq!(times_shown("Never delete files."), 1);
}

#[test]
fn with_pruning_off_results_stay_whole_until_the_prompt_passes_the_threshold() {
    let host = Host::new("{}").window(128_000);
    let mut turn = host.ask("Read them all.");
    for number in 0..30 {
        run_tool(&mut turn, &format!("call{number}"), &prose(number, 5000));
        let prompt = host.prepare(&mut turn);
        assert!(prompt.report().size().context().total() < 108_000);
        assert!(number >= 15 || prompt.report().cuts().is_empty(), "result {number}");
    }
    assert!(turn.compactions().is_empty());
}

#[test]
fn a_declined_flush_is_reported_and_delays_no_later_compaction() {
    let host = Host::new("{}").window(WINDOW);
    host.fill(0..24);
    let report = host.say("Go on.").1;
    assert_eq!((report.flush(), report.compactions().len()), (Some(FlushOutcome::Declined), 1));

    let mut turn = host.ask("Write at length.");
    host.prepare(&mut turn);
    block_on(turn.append(Message::assistant(prose(99, 9000)))).unwrap();
    let report = block_on(turn.finish()).unwrap();
    assert_eq!((report.flush(), report.compactions().len()), (None, 1));
}

#[test]
fn a_small_window_does_not_compact_at_every_large_result() {
    let host = Host::new("{}").window(WINDOW);
    let compacts = |number: &usize| {
        let mut turn = host.ask("Read the next.");
        host.prepare(&mut turn);
        run_tool(&mut turn, &format!("call{number}"), &prose(*number, 3400));
        host.prepare(&mut turn);
        block_on(turn.append(Message::assistant("Read."))).unwrap();
        !block_on(turn.finish()).unwrap().compactions().is_empty()
    };
    let compacting = (0..30).filter(compacts).count();
    assert!((1..=15).contains(&compacting), "{compacting} turns of 30");
}

use fastrand::Rng;
use turnkeep_pruning::ContextSize;

use super::*;
use crate::{Budget, FlushDirective, FlushSettings, FlushState};

fn governor() -> Governor {
    Governor::new(&CompactionSettings::default())
}

/// In a window of 200,000, whose threshold is 180,000.
fn load(reported: u64) -> Load {
    let budget = Budget::new(200_000, &CompactionSettings::default()).unwrap();
    Load::new(budget, ContextSize::new(reported, 0)).with_output_limit(4_000)
}

fn name(decision: &Result<Decision, Error>) -> String {
    match decision {
        Ok(Decision::Compact(order)) => format!("{} {:?}", order.reason(), order.depth),
        Ok(Decision::Truncate { .. }) => "Truncate".to_owned(),
        Ok(other) => format!("{other:?}"),
        Err(Error::CompactionFailure(_)) => "CompactionFailure".to_owned(),
        Err(_) => "ContextOverflow".to_owned(),
    }
}

#[derive(Clone, Copy)]
enum Outcome {
    Compacted,
    Unchanged,
    Failed,
    SummarizerOverflowed,
}

/// Goes on even where a host would stop, so that the governor's own bounds are what ends it.
fn report(governor: &mut Governor, outcome: Outcome) {
    let error = match outcome {
        Outcome::Compacted => return governor.compacted(),
        Outcome::Unchanged => Error::NoGain,
        Outcome::Failed => SummaryError::failed("down").into(),
        Outcome::SummarizerOverflowed => SummaryError::Overflow.into(),
    };
    let _ = governor.can_go_on_after(&error);
}

/// Every decision until the end, for a prompt that nothing makes smaller.
fn decisions(governor: &mut Governor, load: Load, outcome: Outcome) -> Vec<String> {
    let mut names = Vec::new();
    loop {
        let decision = governor.decide(&load);
        names.push(name(&decision));
        match decision {
            Ok(Decision::Compact(_)) => report(governor, outcome),
            Ok(Decision::Send) | Err(_) => return names,
            Ok(_) => {}
        }
    }
}

#[test]
fn remedies_grow_harsher_and_then_it_gives_up_with_the_sizes() {
    let mut governor = governor();
    governor.call_succeeded();
    let load = load(250_000).with_overhead(9_000).with_freeable_chars(1_000);
    assert_eq!(
        decisions(&mut governor, load, Outcome::Compacted),
        [
            "overflow-retry Normal",
            "Truncate",
            "overflow-retry Tight",
            "overflow-retry Everything",
            "ContextOverflow"
        ]
    );
    assert_eq!(
        governor.decide(&load).unwrap_err().to_string(),
        "context overflow: the prompt is too large (window 200000 tokens, system prompt and tools 9000, \
         messages 241000, output limit 4000); retry, run /compact, or start afresh with /new"
    );
}

#[test]
fn a_prompt_that_fits_the_window_and_cannot_shrink_is_sent() {
    assert_eq!(
        decisions(&mut governor(), load(190_000), Outcome::Unchanged),
        ["auto-threshold Normal", "overflow-retry Normal", "Send"]
    );
}

#[test]
fn the_preflight_bypasses_an_engine_and_the_precheck_does_not() {
    let mut governor = governor();
    let mut next = || match governor.decide(&load(180_001)) {
        Ok(Decision::Compact(order)) => order.through_engine(),
        other => panic!("{other:?}"),
    };
    assert_eq!([next(), next()], [false, true]);
}

#[test]
fn truncation_alone_is_tried_first_when_it_frees_plenty() {
    let load = load(181_000).with_freeable_chars(50_000);
    assert_eq!(
        governor().with_heartbeat(true).decide(&load),
        Ok(Decision::Truncate { excess_tokens: 1_000 })
    );
}

#[test]
fn a_tool_loop_may_use_the_reserve_unless_the_precheck_is_on() {
    for (is_on, first) in [(false, "Send"), (true, "overflow-retry Normal")] {
        let mut governor =
            Governor::new(&CompactionSettings::default().with_mid_turn_precheck(is_on));
        governor.call_succeeded();
        assert_eq!(name(&governor.decide(&load(196_000))), first);
        assert_ne!(name(&governor.decide(&load(196_001))), "Send");
    }
}

#[test]
fn an_overhead_that_fills_the_threshold_does_not_make_every_step_compact() {
    let load = load(185_000).with_overhead(179_000);
    assert_eq!(governor().decide(&load), Ok(Decision::Send));
    assert_eq!(governor().after_turn(&load), None);
}

#[test]
fn an_overhead_that_fills_the_window_fails_before_any_compaction() {
    let error = governor().decide(&load(199_000).with_overhead(197_000)).unwrap_err();
    assert!(error.to_string().contains("shorten the system prompt"));
}

#[test]
fn a_provider_that_always_overflows_gets_three_compactions_and_one_truncation() {
    let (mut governor, load) = (governor(), load(90_000).with_freeable_chars(9_000));
    let mut seen = Vec::new();
    for _ in 0..5 {
        governor.overflowed(None);
        seen.extend(
            decisions(&mut governor, load, Outcome::Compacted)
                .into_iter()
                .filter(|name| name != "Send"),
        );
    }
    assert_eq!(
        seen,
        [
            "overflow-retry Normal",
            "overflow-retry Tight",
            "Truncate",
            "overflow-retry Everything",
            "ContextOverflow"
        ]
    );

    governor.call_succeeded();
    governor.overflowed(Some(270_000));
    let Ok(Decision::Compact(order)) = governor.decide(&load) else { panic!() };
    assert_eq!((order.observed_tokens(), order.target_tokens()), (Some(270_000), 50_000));
}

#[test]
fn a_refused_prompt_is_never_sent_again_unchanged() {
    let mut governor = governor();
    governor.overflowed(None);
    assert_eq!(
        decisions(&mut governor, load(100), Outcome::Unchanged).last().unwrap(),
        "ContextOverflow"
    );
}

#[test]
fn a_summariser_that_overflows_is_named_as_the_cause() {
    let mut governor = governor();
    governor.overflowed(None);
    assert_eq!(
        decisions(&mut governor, load(90_000), Outcome::SummarizerOverflowed),
        ["overflow-retry Normal", "CompactionFailure"]
    );
}

#[test]
fn only_a_large_prompt_is_compacted_after_a_timeout_and_only_twice() {
    let mut governor = governor();
    governor.decide(&load(130_000)).unwrap();
    assert!(!governor.timed_out());

    governor.decide(&load(130_001)).unwrap();
    for expected in ["timeout-retry Normal", "timeout-retry Tight"] {
        assert!(governor.timed_out());
        assert_eq!(decisions(&mut governor, load(130_001), Outcome::Compacted), [expected, "Send"]);
    }
    assert!(!governor.timed_out());
}

#[test]
fn the_flush_comes_once_a_cycle_and_before_the_cut() {
    let flushing = || governor().with_flushes(true);
    assert_eq!(flushing().after_turn(&load(185_000)), None);
    assert_eq!(
        decisions(&mut flushing(), load(185_000), Outcome::Compacted)[..2],
        ["Flush", "auto-threshold Normal"]
    );

    let flushed = load(185_000).with_flush_state(FlushState::new(3, Some(3)));
    assert_eq!(name(&flushing().decide(&flushed)), "auto-threshold Normal");
    assert!(flushing().after_turn(&flushed).is_some());
}

#[test]
fn the_flush_also_comes_before_a_cut_that_only_the_margin_calls_for() {
    let estimated = Load::new(load(0).budget, ContextSize::new(0, 160_000));
    assert_eq!(
        decisions(&mut governor().with_flushes(true), estimated, Outcome::Compacted),
        ["Flush", "overflow-retry Normal", "Send"]
    );
}

#[test]
fn heartbeats_and_cli_backends_get_no_flush() {
    let long = load(100).with_transcript_bytes(2 << 20);
    let flushing = || governor().with_flushes(true);
    assert_eq!(flushing().decide(&long), Ok(Decision::Flush));
    assert_eq!(flushing().with_heartbeat(true).decide(&long), Ok(Decision::Send));
    assert_eq!(flushing().with_cli_backend(true).decide(&long), Ok(Decision::Send));
}

#[test]
fn a_reworded_flush_keeps_its_rules() {
    let flush = FlushSettings::default()
        .with_prompt("Save YYYY-MM-DD.")
        .with_system_prompt("Hush.")
        .with_model("a/b");
    let directive =
        FlushDirective::new(&CompactionSettings::default().with_memory_flush(flush), "2026-01-02");
    assert!(directive.prompt().starts_with("Save 2026-01-02."));
    for text in [directive.prompt(), directive.system_prompt()] {
        assert!(text.contains("memory/2026-01-02.md") && text.contains("NO_REPLY"));
    }
    assert_eq!(directive.model(), Some("a/b"));
}

#[test]
fn the_byte_guard_needs_successor_files() {
    let guarded = CompactionSettings::default().with_max_active_transcript_bytes(1_000);
    let long = load(100).with_transcript_bytes(1_000);
    assert_eq!(Governor::new(&guarded).decide(&long), Ok(Decision::Send));
    let mut governor = Governor::new(&guarded.with_truncate_after_compaction(true));
    assert_eq!(
        decisions(&mut governor, long, Outcome::Unchanged),
        ["auto-threshold Normal", "Send"]
    );
}

#[test]
fn an_engine_that_owns_compaction_is_checked_only_if_it_asks() {
    let owned = load(250_000).with_engine(EngineRole::Owner);
    assert_eq!(governor().decide(&owned), Ok(Decision::Send));
    assert_eq!(governor().after_turn(&owned), None);

    let checked = load(100).with_engine(EngineRole::OwnerMayOverflow { history_tokens: 160_000 });
    assert_eq!(name(&governor().decide(&checked)), "overflow-retry Normal");
}

#[test]
fn it_always_ends_and_never_sends_what_does_not_fit() {
    let mut rng = Rng::with_seed(7);
    let outcomes =
        [Outcome::Compacted, Outcome::Unchanged, Outcome::Failed, Outcome::SummarizerOverflowed];
    for _ in 0..2_000 {
        let settings = CompactionSettings::default().with_mid_turn_precheck(rng.bool());
        let window = if rng.bool() { rng.u64(2_048..1_000_000) } else { u64::MAX / 2 };
        let budget = Budget::new(window, &settings).unwrap();
        let mut governor =
            Governor::new(&settings).with_flushes(rng.bool()).with_heartbeat(rng.bool());
        let has_ended = (0..24).any(|_| {
            let load = Load::new(budget, ContextSize::new(rng.u64(..window), rng.u64(..window)))
                .with_output_limit(rng.u64(..window / 2))
                .with_freeable_chars(rng.u64(..2) * rng.u64(..));
            match governor.decide(&load) {
                Ok(Decision::Send) => {
                    assert!(load.size() + load.output_limit <= window);
                    if rng.bool() {
                        return !governor.timed_out();
                    }
                    governor.overflowed(rng.bool().then(|| rng.u64(..)));
                }
                Ok(Decision::Compact(_)) => report(&mut governor, rng.choice(outcomes).unwrap()),
                Ok(_) => {}
                Err(_) => return true,
            }
            false
        });
        assert!(has_ended);
    }
}

//! Who compacts when an engine is active.

use serde_json::json;
use turnkeep::CompactionReason::{Manual, Overflow, Threshold};
use turnkeep::compaction::{Error as CompactionError, Order};
use turnkeep::context::{
    Assembly, Classifier, CompactOptions, CompactOutcome, EngineMaintenance, NewCompaction,
    PromptAuthority, SessionTarget,
};
use turnkeep::{CompactionReport, Diagnosis, Error, Failure, Message};

use crate::harness::*;
use crate::probe::{Member, Probe};
use crate::scribe::*;

fn owner() -> Probe {
    Probe::new().with_info(|info| info.with_owns_compaction(true))
}

fn compacting(compact: Member<CompactOutcome>) -> Probe {
    Probe { compact: Some(compact), ..Probe::new() }
}

#[test]
fn the_preflight_is_built_in_and_the_rest_goes_to_the_engine() {
    let probe = Probe::new();
    let (host, _) = probe.host(json!({}));
    host.fill(0..20);
    assert_eq!(reasons(host.say("Next").1.compactions()), [Threshold]);
    assert!(!probe.take_calls().contains(&"compact"));

    let mut turn = host.ask("Again");
    host.prepare(&mut turn);
    block_on(turn.recover(Failure::new("prompt is too long"))).unwrap();
    host.prepare(&mut turn);
    assert_eq!(probe.told("compact")["tokens"], WINDOW + 1);
    drop(turn);

    host.fill(20..22);
    let report = host.try_compact().unwrap().unwrap();
    assert_eq!(
        probe.told("compact"),
        json!({"tokens": report.tokens_before(), "forced": true, "model": "claude-sonnet-4-6"})
    );
    assert!(probe.take_calls().ends_with(&["compact", "maintain"]));
}

#[test]
fn an_engines_estimate_brings_the_threshold_forward() {
    let probe = Probe {
        assemble: |call| Assembly::new(call.into_items()).with_estimated_tokens(9_000),
        ..Probe::new()
    };
    let (host, _) = probe.host(json!({"keepRecentTokens": 600}));
    host.fill(0..6);
    let mut turn = host.ask("Next");
    host.prepare(&mut turn);
    assert_eq!(reasons(turn.compactions()), [Threshold]);
}

#[test]
fn an_owner_is_not_checked_unless_it_says_that_its_history_may_overflow() {
    let (host, _) = owner().host(json!({}));
    host.fill(0..40);
    assert_eq!(host.say("Next").1.compactions(), []);

    let windowed = Probe {
        assemble: |mut call| {
            let last = call.host().items().pop();
            Assembly::new(last.into_iter().collect())
                .with_authority(PromptAuthority::PreassemblyMayOverflow)
        },
        ..owner()
    };
    windowed.install(&host);
    assert_eq!(reasons(host.say("Again").1.compactions()), [Overflow]);
}

#[test]
fn an_owner_that_compacts_after_a_turn_maintains_the_successor() {
    for mode in [EngineMaintenance::Foreground, EngineMaintenance::Background] {
        let probe = Probe {
            after_turn: |host| {
                Box::pin(async {
                    let Some(budget) = host.budget() else { return Ok(()) };
                    host.compact_built_in(CompactOptions::new(Order::threshold(budget)))
                        .await
                        .map(drop)
                })
            },
            ..owner().with_info(|info| info.with_maintenance_mode(mode))
        };
        let (host, _) = probe.host(json!({"truncateAfterCompaction": true}));
        host.fill(0..20);
        let (_, mut report) = host.say("Next");
        report.take_background().map(block_on).transpose().unwrap();

        assert!(report.compactions()[0].successor().is_some());
        assert_eq!(probe.told("maintain"), json!(report.session_id()));
        assert_eq!(host.main_row().compaction_count(), Some(1));
    }
}

#[test]
fn an_engines_own_summary_gets_a_checkpoint_and_loses_no_pin() {
    let probe = compacting(|host| {
        Box::pin(async {
            Ok(host.commit_compaction(NewCompaction::new("Mine.", None)).await?.into())
        })
    });
    let (host, _) = probe.host(json!({}));
    block_on(host.begin().pin("Use metric units.", &host.request)).unwrap();
    for _ in 0..2 {
        host.fill(0..2);
        assert_eq!(host.compact_by_hand(), "Mine.");
    }
    assert_eq!(texts(&host.say("Next").0).concat().matches("Use metric units.").count(), 1);
    assert_eq!(host.main_row().checkpoints().len(), 2);
}

#[test]
fn an_engine_cannot_commit_a_blank_summary_or_part_a_call_from_its_result() {
    let blank: Member<CompactOutcome> = |host| {
        Box::pin(async { Ok(host.commit_compaction(NewCompaction::new(" ", None)).await?.into()) })
    };
    let parting: Member<CompactOutcome> = |host| {
        let result = host.branch().leaf().cloned();
        Box::pin(async {
            Ok(host.commit_compaction(NewCompaction::new("Mine.", result)).await?.into())
        })
    };
    for compact in [blank, parting] {
        let (host, _) = compacting(compact).host(json!({}));
        let mut turn = host.ask("Read it");
        run_tool(&mut turn, "a", "Fine.");
        assert!(matches!(block_on(turn.compact(&host.request, None)), Err(Error::Compaction(_))));
        assert!(turn.branch().compaction().is_none());
    }
}

#[test]
fn the_retry_and_later_turns_use_the_session_that_an_engine_names() {
    let probe = compacting(|_| {
        Box::pin(async {
            Ok(CompactionReport::new(900).with_successor(SessionTarget::new("theirs")).into())
        })
    });
    let (mut host, _) = probe.host(json!({}));
    host.fill(0..2);
    let header = json!({"type": "session", "version": 3, "id": "theirs", "cwd": "."});
    let gist = json!({"type": "message", "id": "a", "parentId": null, "message": {"role": "user", "content": "Gist"}});
    std::fs::write(host.folder().join("theirs.jsonl"), format!("{header}\n{gist}\n")).unwrap();

    let mut turn = host.ask("Next");
    host.prepare(&mut turn);
    block_on(turn.recover(Failure::new("prompt is too long"))).unwrap();
    assert_eq!(texts(&host.prepare(&mut turn)), ["Gist"]);
    assert_eq!(
        (probe.told("maintain"), reasons(turn.compactions())),
        (json!("theirs"), vec![Overflow])
    );
    block_on(turn.append(Message::assistant("Noted."))).unwrap();
    block_on(turn.finish()).unwrap();
    host.restart();
    assert_eq!(texts(&host.say("Again").0), ["Gist", "Noted.", "Again"]);
}

#[test]
fn pins_follow_to_the_session_that_an_engine_names() {
    let probe = compacting(|_| {
        Box::pin(async {
            Ok(CompactionReport::new(900).with_successor(SessionTarget::new("theirs")).into())
        })
    });
    let (host, _) = probe.host(json!({}));
    let mut turn = host.ask("Next");
    block_on(turn.pin("The door code is 4711.", &host.request)).unwrap();
    block_on(turn.compact(&host.request, None)).unwrap().unwrap();
    assert_eq!(turn.session_id().as_str(), "theirs");
    assert!(texts(&host.prepare(&mut turn)).concat().contains("The door code is 4711."));
}

#[test]
fn nothing_stands_behind_an_engine_that_does_not_compact() {
    let idle: Member<CompactOutcome> =
        |_| Box::pin(async { Ok(CompactOutcome::Skipped("never".into())) });
    let failing: Member<CompactOutcome> =
        |_| Box::pin(async { Ok(CompactOutcome::Failed("no store".into())) });
    for (compact, by_hand) in
        [(idle, Ok(None)), (failing, Err("the context engine could not compact: no store"))]
    {
        let (host, scribe) = compacting(compact).host(json!({}));
        host.fill(0..12);
        assert_eq!(
            host.try_compact().map_err(|error| error.to_string()),
            by_hand.map_err(str::to_owned)
        );

        let mut turn = host.ask("Next");
        host.prepare(&mut turn);
        block_on(turn.recover(Failure::new("prompt is too long"))).unwrap();
        let error = block_on(turn.prepare(&host.request)).unwrap_err();
        assert!(matches!(error, Error::Compaction(CompactionError::ContextOverflow(_))));
        assert_eq!(
            (block_on(turn.finish()).unwrap().quarantine(), scribe.take_input()),
            (None, String::new())
        );
    }
}

#[test]
fn an_engine_that_hangs_in_a_compaction_times_out_and_is_not_quarantined() {
    let (host, _) =
        compacting(|_| Box::pin(std::future::pending())).host(json!({"timeoutSeconds": 1}));
    host.fill(0..2);
    assert!(host.try_compact().unwrap_err().to_string().contains("timed out"));
    assert_eq!(host.sessions.engines().health().active(), "probe");
}

#[test]
fn a_compaction_in_an_engines_own_store_leaves_the_size_unknown() {
    let (host, _) =
        compacting(|_| Box::pin(async { Ok(CompactionReport::new(900).into()) })).host(json!({}));
    host.say_counted(900);
    assert_eq!(host.try_compact().unwrap().unwrap().reason(), Manual);
    assert_eq!(host.main_row().fresh_total_tokens(), None);
}

#[test]
fn the_count_that_a_hosts_own_rule_reads_from_an_error_reaches_the_engine() {
    let stated = turnkeep::context::Overflow::default().with_prompt_tokens(WINDOW + 50);
    for (overflow, tokens) in
        [(stated, WINDOW + 50), (stated.with_total_tokens(WINDOW + 90), WINDOW + 90)]
    {
        let (host, _) = scripted_with(config(json!({})), move |builder| {
            builder.classifier(
                Classifier::default().with_rule(move |_| Some(Diagnosis::Overflow(overflow))),
            )
        });
        let probe = Probe::new();
        probe.install(&host);
        host.fill(0..3);
        let mut turn = host.ask("Again");
        host.prepare(&mut turn);
        block_on(turn.recover(Failure::new("E4711"))).unwrap();
        host.prepare(&mut turn);
        assert_eq!(probe.told("compact")["tokens"], tokens);
    }
}

#[test]
fn an_engine_that_fails_after_its_summary_is_stored_leaves_a_setback() {
    let half_done: Member<CompactOutcome> = |host| {
        Box::pin(async {
            host.compact_built_in(CompactOptions::new(Order::threshold(host.budget().unwrap())))
                .await?;
            Ok(CompactOutcome::Failed("the index is full".into()))
        })
    };
    let (host, _) = compacting(half_done).host(json!({"keepRecentTokens": 600}));
    host.fill(0..12);
    let mut turn = host.begin();
    assert!(block_on(turn.compact(&host.request, None)).unwrap().is_some());
    let report = block_on(turn.finish()).unwrap();
    assert!(matches!(report.setbacks(), [error] if error.to_string().contains("index is full")));
}

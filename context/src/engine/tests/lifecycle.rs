//! The order of calls in turns, compactions, maintenance and spawns.

use futures_lite::future::poll_once;
use turnkeep_compaction::EngineRole;

use super::super::instance::REMEMBERED_VISITS;
use super::*;

fn deferring_probe() -> Probe {
    Probe::with_members(&["maintain", "ingestBatch"])
        .with_info(|info| info.with_maintenance_mode(EngineMaintenance::Background))
}

#[test]
fn a_session_is_bootstrapped_once_until_it_is_long_forgotten() {
    let probe = Probe::with_members(&["bootstrap"]);
    let (engines, mut host) = (probe.engines(), TestHost::new(4096));
    start(&engines, &mut host);
    start(&engines, &mut host);
    assert_eq!(probe.take_calls(), ["bootstrap"]);

    for other in 0..2 * REMEMBERED_VISITS {
        block_on(engines.start(
            HostOperation::AgentRun,
            EngineSession::new(other.to_string()),
            &mut host,
        ))
        .unwrap();
    }
    probe.take_calls();
    start(&engines, &mut host);
    assert_eq!(probe.take_calls(), ["bootstrap"]);
}

#[test]
fn an_entry_is_ingested_once_and_equal_text_is_no_repeat() {
    let probe = Probe::with_members(&["afterTurn"]);
    let (engines, mut host) = (probe.engines(), host_with_history());
    let mut turn = start(&engines, &mut host);
    let item = host.say(Message::user("Hello"));
    turn.record(item.clone());
    turn.record(item);
    turn.record(host.say(Message::user("Hello")));
    turn.record(Message::user("For this request alone").into());
    finish(&mut turn, &mut host);
    assert_eq!(probe.take_calls(), ["ingest", "ingest", "afterTurn"]);
    assert_eq!(*probe.notes.lock(), [json!(["one", 8, 10])]);
}

#[test]
fn only_an_owner_of_compaction_ingests_between_model_calls() {
    let owner = ["assemble", "assemble", "ingestBatch", "afterTurn", "assemble", "afterTurn"];
    let other = ["assemble", "assemble", "assemble", "ingestBatch", "afterTurn"];
    for (owns, expected) in [(true, &owner[..]), (false, &other[..])] {
        let probe = Probe::with_members(&["ingestBatch", "afterTurn"])
            .with_info(|info| info.with_owns_compaction(owns));
        let (engines, mut host) = (probe.engines(), host_with_history());
        let mut turn = start(&engines, &mut host);
        turn.record(host.say(Message::user("Hello")));
        assemble(&mut turn, &mut host);
        assemble(&mut turn, &mut host);
        turn.record(host.say(Message::assistant("Looking")));
        assemble(&mut turn, &mut host);
        finish(&mut turn, &mut host);
        assert_eq!(probe.take_calls(), expected);
        assert_eq!(turn.role(), if owns { EngineRole::Owner } else { EngineRole::Plain });
    }
}

#[test]
fn the_history_before_assembly_is_measured_when_the_engine_asks() {
    let mut probe =
        Probe::with_members(&["none"]).with_info(|info| info.with_owns_compaction(true));
    probe.authority = PromptAuthority::PreassemblyMayOverflow;
    let (engines, mut host) = (probe.engines(), host_with_history());
    let mut turn = start(&engines, &mut host);
    assert_eq!(assemble(&mut turn, &mut host).items().len(), 1);
    let history_tokens = host.estimator().messages(&host.items());
    assert_eq!(turn.role(), EngineRole::OwnerMayOverflow { history_tokens });
}

#[test]
fn assemble_is_told_the_prompt_the_runtime_and_the_memory_guidance() {
    let probe = Probe::with_members(&["none"]);
    let settings = EngineSettings::default()
        .with_host_name("gateway")
        .with_citations_mode("on")
        .with_memory_guidance(|query| {
            let tool = query.available_tools().first()?;
            Some(format!("{tool} {} {}\n", query.citations_mode()?, query.session().key()?))
        });
    let (engines, mut host) = (probe.engines_with(settings), host_with_history());
    let runtime = |runtime: RuntimeSettings| runtime.with_requested_model("large");
    let session = EngineSession::new("one").with_key("main");
    let mut turn = block_on(engines.start(HostOperation::AgentRun, session, &mut host)).unwrap();
    turn.update_runtime(runtime);
    turn.record(host.say(Message::user("Hello")));

    let request = host.request().with_tools(engines.tools()).with_max_output_tokens(100);
    let assembly = block_on(turn.assemble(&request, &mut host)).unwrap();
    assert_eq!(assembly.system_prompt_addition(), Some("look on main"));
    assert_eq!(assemble(&mut turn, &mut host).system_prompt_addition(), None);
    let runtime = json!({
        "schemaVersion": 1,
        "runtime": { "host": "gateway", "mode": "fallback", "harnessId": null, "runtimeId": null },
        "contextEngineSelection": { "selectedId": "probe", "source": "configured" },
        "executionHost": { "id": null, "label": null },
        "model": { "requested": "large", "resolved": "small", "provider": "openai", "family": null },
        "limits": { "promptTokenBudget": 3072, "maxOutputTokens": 100 },
        "diagnostics": { "fallbackReason": null, "degradedReason": null },
    });
    assert_eq!(probe.notes.lock()[0], json!({ "prompt": "Hello", "runtime": runtime }));
}

#[test]
fn a_degraded_run_outranks_a_fallback() {
    let normal = RuntimeSettings::default().with_requested_model("large");
    assert_eq!(normal.mode(), RuntimeMode::Normal);
    let fallback = normal.with_fallback_reason(RuntimeReason::RateLimited);
    assert_eq!(fallback.mode(), RuntimeMode::Fallback);
    assert_eq!(fallback.with_degraded_reason(RuntimeReason::Unknown).mode(), RuntimeMode::Degraded);
}

#[test]
fn a_thread_is_reused_until_the_epoch_changes() {
    let thread = |epoch: &str, fingerprint: &str| ContextProjection::ThreadBootstrap {
        epoch: Some(epoch.into()),
        fingerprint: Some(fingerprint.into()),
    };
    assert!(thread("1", "a").is_due(None));
    assert!(!thread("1", "b").is_due(Some(&thread("1", "a"))));
    assert!(thread("2", "a").is_due(Some(&thread("1", "a"))));
    assert!(ContextProjection::PerTurn.is_due(Some(&ContextProjection::PerTurn)));
}

#[test]
fn a_compaction_is_followed_by_maintenance_and_the_turn_moves_to_its_successor() {
    let probe = Probe::with_members(&["bootstrap", "maintain", "afterTurn"]);
    let (engines, mut host) = (probe.engines(), host_with_history());
    host.makes_successors = true;
    let mut turn = start(&engines, &mut host);
    probe.take_calls();
    block_on(turn.compact(manual(&host), &mut host)).unwrap();
    block_on(turn.after_compaction(manual(&host).order(), &mut host));
    let again = block_on(turn.compact(manual(&host), &mut host)).unwrap();
    assert!(matches!(again, CompactOutcome::Skipped(_)));
    assert_eq!(probe.take_calls(), ["compact", "maintain", "compact"]);

    finish(&mut turn, &mut host);
    assert_eq!(probe.notes.lock()[0][0], "1");
    block_on(engines.start(HostOperation::AgentRun, EngineSession::new("1"), &mut host)).unwrap();
    assert_eq!(probe.take_calls(), ["afterTurn", "maintain"], "no second bootstrap");
}

#[test]
fn the_threshold_uses_built_in_compaction_unless_the_engine_asks_for_it() {
    for asks in [false, true] {
        let probe = Probe::with_members(&["none"])
            .with_info(|info| info.with_takes_automatic_compaction(asks));
        let (engines, mut host) = (probe.engines(), host_with_history());
        let order = Order::threshold(host.budget().unwrap());
        let turn = start(&engines, &mut host);
        assert_eq!((turn.takes(order), turn.takes(manual(&host).order())), (asks, true));
    }
}

#[test]
fn the_default_engine_leaves_every_compaction_to_the_built_in_compactor() {
    let engines = Engines::new(EngineSettings::default(), || std::time::UNIX_EPOCH);
    let mut host = host_with_history();
    assert!(!start(&engines, &mut host).takes(manual(&host).order()));
}

#[test]
fn deferred_maintenance_runs_once_in_the_background_or_before_the_next_turn() {
    let probe = deferring_probe();
    let (engines, mut host) = (probe.engines(), host_with_history());
    let job = run_turn(&engines, &mut host).unwrap();
    assert_eq!(probe.take_calls(), ["maintain", "assemble", "ingestBatch"]);
    assert!(block_on(job.run(&mut host)).unwrap().is_some());

    let late_job = run_turn(&engines, &mut host).unwrap();
    assert_eq!(probe.take_calls(), ["maintain", "assemble", "ingestBatch"]);
    start(&engines, &mut host);
    assert_eq!(probe.take_calls(), ["maintain"]);
    assert_eq!(block_on(late_job.run(&mut host)).unwrap(), None);
}

#[test]
fn requests_during_a_run_merge_into_one_rerun_that_waits_and_shutdown_cancels_both() {
    let probe = deferring_probe();
    let engines = probe.engines();
    let [mut host, mut first_host, mut second_host] = [(); 3].map(|()| host_with_history());
    let mut turns = [(); 3].map(|()| start(&engines, &mut host));
    probe.take_calls();
    probe.fail("maintain", Fault::Hang);

    let mut running = Box::pin(finish(&mut turns[0], &mut host).unwrap().run(&mut first_host));
    assert!(block_on(poll_once(&mut running)).is_none());
    let mut rerun = Box::pin(finish(&mut turns[1], &mut host).unwrap().run(&mut second_host));
    assert!(finish(&mut turns[2], &mut host).is_none());
    assert!(block_on(poll_once(&mut rerun)).is_none());

    block_on(engines.dispose());
    assert_eq!((block_on(running).unwrap(), block_on(rerun).unwrap()), (None, None));
    assert_eq!(probe.take_calls(), ["maintain"]);
}

#[test]
fn a_rewrite_is_refused_when_the_branch_has_grown_past_what_the_engine_saw() {
    let mut host = host_with_history();
    let seen = host.say(Message::user("A long message")).entry_id().unwrap().clone();
    let later = host.say(Message::assistant("Later")).entry_id().unwrap().clone();
    let shorter = Replacements::new([(seen.clone(), Message::user("Short"))]);
    let stale = shorter.clone().with_allowed_suffix([seen.clone()]);
    assert!(!block_on(host.rewrite(stale)).unwrap().is_changed());
    assert!(
        block_on(host.rewrite(shorter.with_allowed_suffix([seen, later]))).unwrap().is_changed()
    );
    assert_eq!(host.items()[8].message().text(), "Short");
}

#[test]
fn a_spawn_is_prepared_unless_it_is_isolated_and_light() {
    let probe = Probe::with_members(&OPTIONAL_MEMBERS);
    let engines = probe.engines();
    let prepare =
        |mode, is_light| block_on(engines.prepare_spawn(&spawn(mode).with_light_context(is_light)));
    prepare(ContextMode::Isolated, true).unwrap();
    assert!(probe.take_calls().is_empty());
    prepare(ContextMode::Isolated, false).unwrap();
    assert_eq!(probe.take_calls(), ["prepareSubagentSpawn"]);

    probe.fail("rollback", Fault::PanicWhenPolled);
    block_on(prepare(ContextMode::Fork, true).unwrap().roll_back());
    assert_eq!(probe.take_calls(), ["prepareSubagentSpawn", "rollback"]);
    assert_eq!(quarantined_at(&engines), None);

    probe.fail("prepareSubagentSpawn", Fault::Error);
    assert_eq!(prepare(ContextMode::Fork, false).unwrap_err().to_string(), "broken");
    assert_eq!(quarantined_at(&engines).unwrap(), "prepareSubagentSpawn");
}

#[test]
fn a_turn_can_move_between_threads() {
    fn sendable<T: Send>(value: T) -> T {
        value
    }
    let (engines, mut host) = (deferring_probe().engines(), host_with_history());
    let maintained = block_on(sendable(async move {
        let mut turn =
            engines.start(HostOperation::AgentRun, EngineSession::new("one"), &mut host).await?;
        turn.assemble(&host.request(), &mut host).await?;
        turn.call_tool("look", &json!({}), &mut host).await?;
        turn.compact(manual(&host), &mut host).await?;
        engines.prepare_spawn(&spawn(ContextMode::Fork)).await?.roll_back().await;
        engines.end_subagent("child", SubagentEnd::Completed).await?;
        turn.finish(TurnOutcome::Succeeded, &mut host).await?;
        let job = turn.take_background();
        job.unwrap().run(&mut host).await
    }));
    assert_eq!(maintained.unwrap(), Some(Maintained::default()));
}

//! A context engine's part in a turn, and what happens when it fails.

use serde_json::json;
use turnkeep::context::{
    Assembly, Capability, ContextProjection, EngineError, EngineErrorKind, EngineMaintenance,
    EngineSettings, HostOperation, HostRequirement, Maintained, Replacements, RuntimeReason,
    RuntimeSettings, SubagentEnd,
};
use turnkeep::{Block, Config, Error, Failure, Message, Subagent};

use crate::harness::*;
use crate::probe::Probe;
use crate::scribe::*;

#[test]
fn an_engine_meets_a_session_once_and_ingests_each_message_once() {
    let probe = Probe::new();
    let (mut host, _) = probe.host(json!({}));
    let turn = ["assemble", "ingest", "ingest", "afterTurn", "maintain"];
    host.say("One");
    assert_eq!(probe.take_calls(), [&["bootstrap", "maintain"][..], &turn].concat());
    host.say_as(&sender().with_heartbeat(true), "Two");
    assert_eq!(
        (probe.told("ingest"), probe.told("afterTurn")),
        (json!(["Noted.", true]), json!([2, 4]))
    );
    assert_eq!(probe.take_calls(), turn);

    host.restart();
    probe.install(&host);
    let mut failed = host.begin();
    for _ in 0..2 {
        block_on(failed.append_once("tg-1", Message::user("Three"))).unwrap();
    }
    block_on(failed.abort()).unwrap();
    block_on(host.sessions.engines().dispose());
    assert_eq!(probe.take_calls(), ["bootstrap", "maintain", "ingest", "afterTurn", "dispose"]);
}

#[test]
fn what_an_engine_assembles_is_repaired_and_sent_with_its_addition() {
    let probe = Probe {
        assemble: |call| {
            let all_but_the_result = call.items()[2..4].to_vec();
            let thread = ContextProjection::thread_bootstrap(Some("1".into()), None);
            Assembly::new(all_but_the_result)
                .with_system_prompt_addition("Be brief.")
                .with_projection(thread)
        },
        ..Probe::new()
    };
    let (mut host, _) = probe.host(json!({}));
    host.fill(0..1);
    host.request = request(WINDOW)
        .with_system("You garden.")
        .with_tools(host.sessions.engine_tools())
        .with_one_off_messages([Message::user("It is noon.")]);
    let mut turn = host.ask("Read it");
    run_tool(&mut turn, "a", "Fine.");
    turn.update_runtime(|runtime| {
        runtime.with_requested_model("opus").with_fallback_reason(RuntimeReason::RateLimited)
    });
    let prompt = host.prepare(&mut turn);

    assert_eq!(prompt.system(), "Be brief.\n\nYou garden.");
    assert_eq!(texts(&prompt)[0], "Read it");
    assert!(prompt.messages().nth(2).unwrap().is_error());
    assert!(matches!(
        turn.assembly().unwrap().projection(),
        ContextProjection::ThreadBootstrap { .. }
    ));
    let told = probe.told("assemble");
    assert_eq!((&told["messages"], &told["prompt"]), (&json!(5), &json!("Read it")));
    assert_eq!(told["runtime"]["runtime"]["mode"], "fallback");
    assert_eq!(told["runtime"]["model"]["resolved"], "claude-sonnet-4-6");
    assert_eq!(
        told["runtime"]["limits"],
        json!({"promptTokenBudget": 8_000, "maxOutputTokens": 4_000})
    );
}

#[test]
fn an_engine_is_told_the_hosts_facts_together_with_the_turns() {
    let runtime = RuntimeSettings::default()
        .with_harness_id("loop")
        .with_runtime_id("embedded")
        .with_execution_host_id("node-2")
        .with_execution_host_label("Greenhouse");
    let config = Config::default().with_engines(EngineSettings::default().with_runtime(runtime));
    let (host, probe) =
        (Host::with("{}", move |builder| builder.config(config.clone())), Probe::new());
    probe.install(&host);
    let mut turn = host.ask("Hello");
    turn.update_runtime(|runtime| runtime.with_model_family("claude"));
    host.prepare(&mut turn);

    let told = &probe.told("assemble")["runtime"];
    assert_eq!(
        [&told["runtime"]["harnessId"], &told["runtime"]["runtimeId"]],
        ["loop", "embedded"]
    );
    assert_eq!(told["executionHost"], json!({"id": "node-2", "label": "Greenhouse"}));
    assert_eq!(told["model"]["family"], "claude");
}

#[test]
fn the_providers_count_holds_for_a_prompt_that_an_engine_shaped() {
    let probe = Probe {
        assemble: |call| {
            Assembly::new(call.items()[2..].to_vec()).with_system_prompt_addition("Be brief.")
        },
        ..Probe::new()
    };
    let (host, _) = probe.host(json!({}));
    host.fill(0..2);
    assert_eq!(host.say_counted(3_000).context_tokens(), Some(3_000));
}

#[test]
fn an_engine_that_panics_in_any_member_costs_no_reply_and_no_message() {
    for member in [
        "factory",
        "info",
        "bootstrap",
        "maintain",
        "assemble",
        "compact",
        "callTool",
        "ingestBatch",
        "ingest",
        "afterTurn",
        "onSubagentEnded",
    ] {
        let (host, _) = scripted(json!({}));
        host.fill(0..12);
        Probe { panics_in: member, ..Probe::new() }.install(&host);
        let mut turn = host.ask("Look");
        host.prepare(&mut turn);
        block_on(turn.recover(Failure::new("prompt is too long"))).unwrap();
        assert_eq!(texts(&host.prepare(&mut turn)).last().unwrap(), "Look", "{member}");
        let looking = Message::assistant_blocks([Block::tool_call("a", "look", json!({}))]);
        block_on(turn.run_engine_tool(looking.tool_calls().next().unwrap())).unwrap();
        block_on(turn.append(Message::assistant("Seen."))).unwrap();
        assert_eq!(block_on(turn.finish()).unwrap().compactions().len(), 1);
        block_on(host.sessions.end_subagent(&sender_key(), SubagentEnd::Released)).unwrap();

        let (prompt, report) = host.say("Again");
        assert!(texts(&prompt).ends_with(&["Look", "Seen.", "Again"].map(String::from)));
        assert_eq!(report.quarantine().unwrap().operation(), member);
        assert_eq!(host.sessions.engines().health().active(), "legacy");
    }
}

#[test]
fn an_engine_that_panics_in_a_preflight_that_it_took_costs_no_reply() {
    let probe = Probe { panics_in: "compact", ..Probe::new() };
    let (host, _) =
        probe.with_info(|info| info.with_takes_automatic_compaction(true)).host(json!({}));
    host.fill(0..30);
    let (_, report) = host.say("Next");
    assert!(matches!(report.setbacks(), [Error::Engine(_)]) && report.compactions().len() == 1);
}

#[test]
fn a_failed_compaction_by_hand_or_spawn_is_an_error_once() {
    let (host, _) = Probe { panics_in: "compact", ..Probe::new() }.host(json!({}));
    host.fill(0..4);
    assert!(matches!(host.try_compact(), Err(Error::Engine(_))));
    assert_eq!(host.compact_by_hand(), "They talked.");

    Probe { panics_in: "prepareSubagentSpawn", ..Probe::new() }.install(&host);
    let mut turn = host.begin();
    assert!(matches!(block_on(turn.spawn(Subagent::isolated())), Err(Error::Engine(_))));
    block_on(turn.spawn(Subagent::isolated())).unwrap();
}

#[test]
fn an_unregistered_engine_is_quarantined_until_it_registers() {
    let host = Host::new(r#"{plugins: {slots: {contextEngine: " probe "}}}"#);
    assert_eq!(host.say("One").1.quarantine().unwrap().operation(), "resolve");
    let probe = Probe::new();
    probe.install(&host);
    assert!(host.say("Two").1.quarantine().is_none());
    assert_eq!(probe.told("assemble")["messages"], 3);
}

#[test]
fn a_turn_is_finished_even_if_the_engine_gives_up_at_its_end() {
    let probe =
        Probe { after_turn: |_| Box::pin(async { Err(EngineError::cancelled()) }), ..Probe::new() };
    let (host, _) = probe.host(json!({}));
    let report = host.say_counted(900);
    assert_eq!((report.setbacks().len(), report.quarantine()), (1, None));
    assert_eq!(host.main_row().fresh_total_tokens(), Some(900));
}

#[test]
fn deferred_maintenance_runs_once_in_the_background_or_before_the_next_turn() {
    let probe =
        Probe::new().with_info(|info| info.with_maintenance_mode(EngineMaintenance::Background));
    let (host, _) = probe.host(json!({}));
    let background = host.say("One").1.take_background().unwrap();
    assert_eq!(probe.take_calls().last(), Some(&"afterTurn"));
    std::thread::spawn(|| block_on(background)).join().unwrap().unwrap();
    assert_eq!(probe.take_calls(), ["maintain"]);

    let late = host.say("Two").1.take_background().unwrap();
    probe.take_calls();
    drop(host.begin());
    block_on(late).unwrap();
    assert_eq!(probe.take_calls(), ["maintain"]);

    let cancelled = host.say("Three").1.take_background().unwrap();
    probe.take_calls();
    block_on(host.sessions.engines().dispose());
    block_on(cancelled).unwrap();
    assert_eq!(probe.take_calls(), ["dispose"]);
}

#[test]
fn deferred_maintenance_follows_a_successor_that_the_end_of_the_turn_made() {
    let probe =
        Probe::new().with_info(|info| info.with_maintenance_mode(EngineMaintenance::Background));
    let (host, _) = probe.host(json!({"truncateAfterCompaction": true}));
    host.fill(0..6);
    let mut turn = host.ask("Go on");
    let before = turn.session_id().clone();
    host.prepare(&mut turn);
    block_on(turn.append(Message::assistant(prose(9, WINDOW as usize)))).unwrap();
    let mut report = block_on(turn.finish()).unwrap();
    assert_ne!(report.session_id(), &before);

    probe.take_calls();
    block_on(report.take_background().unwrap()).unwrap();
    assert_eq!(probe.take_calls(), ["maintain"]);
}

#[test]
fn maintenance_can_replace_a_message_and_the_original_stays() {
    let probe = Probe {
        maintain: |host| {
            Box::pin(async {
                let secret =
                    host.items().into_iter().find(|item| item.message().text() == "zanzibar");
                let Some(id) = secret.and_then(|item| item.entry_id().cloned()) else {
                    return Ok(Maintained::default());
                };
                let replacements = Replacements::new([(id.clone(), Message::user("[removed]"))]);
                let refused = host.rewrite(replacements.clone().with_allowed_suffix([id])).await?;
                assert!(!refused.is_changed());
                host.rewrite(replacements).await
            })
        },
        ..Probe::new()
    };
    let (host, _) = probe.host(json!({}));
    host.say("zanzibar");
    let (prompt, report) = host.say("Next");
    assert_eq!(texts(&prompt), ["[removed]", "Noted.", "Next"]);
    assert!(report.quarantine().is_none() && host.transcript_text().contains("zanzibar"));
}

#[test]
fn an_engine_hears_of_a_subagent_before_it_starts_unless_that_is_light() {
    let probe = Probe::new();
    let (host, _) = probe.host(json!({}));
    host.say("We grow peas");
    let mut parent = host.begin();
    probe.take_calls();
    let child = block_on(parent.spawn(Subagent::forked().with_light_context(true))).unwrap();
    let child = block_on(child.abort()).unwrap();
    block_on(host.sessions.end_subagent(child.key(), SubagentEnd::Completed)).unwrap();

    assert_eq!(
        probe.told("prepareSubagentSpawn"),
        json!([sender_key(), child.key(), child.transcript(), true])
    );
    assert_eq!(probe.told("onSubagentEnded"), json!(child.key()));
    assert_eq!(probe.take_calls()[..2], ["prepareSubagentSpawn", "bootstrap"]);
    block_on(parent.spawn(Subagent::isolated().with_light_context(true))).unwrap();
    assert_eq!(probe.take_calls(), ["bootstrap", "maintain"]);
}

fn needing_a_thread(operation: HostOperation) -> Probe {
    let needs = HostRequirement::new([Capability::Compact, Capability::ThreadBootstrapProjection]);
    Probe::new().with_info(|info| {
        info.with_requirement(operation, needs.with_unsupported_message("Use Codex."))
    })
}

fn assert_unsupported<T>(result: Result<T, Error>) {
    let Err(Error::Engine(error)) = result else { panic!("the operation went ahead") };
    assert_eq!(error.kind(), EngineErrorKind::MissingCapabilities);
    assert!(error.to_string().ends_with("lacks thread-bootstrap-projection. Use Codex."));
}

#[test]
fn a_requirement_that_is_not_met_fails_its_operation_before_it_starts() {
    let (host, _) = needing_a_thread(HostOperation::ManualCompact).host(json!({}));
    host.fill(0..4);
    assert_unsupported(host.try_compact());
    assert_unsupported(block_on(host.begin().compact(&host.request, None)));

    needing_a_thread(HostOperation::SubagentSpawn).install(&host);
    assert_unsupported(block_on(host.begin().spawn(Subagent::isolated())));

    needing_a_thread(HostOperation::AgentRun).install(&host);
    assert_unsupported(block_on(host.sessions.begin(&sender().with_text("/new"))));
    assert_eq!(host.history(&sender_key()).len(), 8);
    assert!(host.sessions.engines().health().quarantines().is_empty());
}

#[test]
fn a_spawn_that_fails_after_its_preparation_is_rolled_back() {
    let (host, _) = scripted(json!({}));
    let mut parent = host.begin();
    let probe = needing_a_thread(HostOperation::AgentRun);
    probe.install(&host);
    assert_unsupported(block_on(parent.spawn(Subagent::isolated())));
    assert_eq!(probe.take_calls(), ["prepareSubagentSpawn", "rollback"]);
}

//! Registration, requirements and quarantine.

use super::*;

#[test]
fn a_blank_slot_selects_legacy_which_passes_history_through() {
    let engines = Engines::new(EngineSettings::default().with_slot("  "), || UNIX_EPOCH);
    let mut host = host_with_history();
    let assembly = assemble(&mut start(&engines, &mut host), &mut host);
    assert_eq!(assembly.items(), host.items());
    assert_eq!((assembly.estimated_tokens(), assembly.system_prompt_addition()), (0, None));
    assert!(engines.tools().is_empty());
    assert_eq!((engines.health().active(), quarantined_at(&engines)), ("legacy", None));
}

#[test]
fn an_id_is_its_owners_and_legacy_is_nobodys() {
    let engines = Probe::with_members(&OPTIONAL_MEMBERS).engines();
    for id in ["probe", "legacy", " legacy", ""] {
        let refused = engines.register(id, "stranger", |_| Ok(Box::new(LegacyEngine)));
        assert_eq!(refused.unwrap_err().kind(), EngineErrorKind::IdRefused);
    }
    assert!(!engines.uninstall("probe", "stranger"));
    assert_eq!(engines.health().active(), "probe");

    assert!(engines.uninstall("probe", "tests"));
    assert_eq!((engines.health().selected(), quarantined_at(&engines)), ("legacy", None));
}

#[test]
fn a_factory_gets_its_own_options_and_the_folders() {
    let settings = EngineSettings::default()
        .with_entry("mine", true, Some(json!(1)))
        .with_entry("other", true, Some(json!(2)))
        .with_agent_dir("agent")
        .with_workspace_dir("work");
    let engines = Engines::new(settings.with_slot("mine"), || UNIX_EPOCH);
    let registered = engines.register("mine", "tests", |context| {
        assert_eq!(context.config(), Some(&json!(1)));
        assert_eq!(context.agent_dir(), Some("agent".as_ref()));
        assert_eq!(context.workspace_dir(), Some("work".as_ref()));
        Ok(Box::new(LegacyEngine))
    });
    registered.unwrap();
    assert_eq!(engines.health().active(), "mine");
}

#[test]
fn an_unknown_disabled_or_nameless_engine_is_quarantined() {
    let unknown = Engines::new(EngineSettings::default().with_slot("ghost"), || UNIX_EPOCH);
    assert_eq!(quarantined_at(&unknown).unwrap(), "resolve");

    let probe = Probe::with_members(&OPTIONAL_MEMBERS);
    let disabled = probe.engines_with(EngineSettings::default().with_entry("probe", false, None));
    assert_eq!(quarantined_at(&disabled).unwrap(), "resolve");

    let nameless = probe.with_info(|_| EngineInfo::new("probe", " ")).engines();
    assert_eq!(quarantined_at(&nameless).unwrap(), "contract-validation");
}

#[test]
fn an_error_or_panic_in_any_member_leaves_the_turn_to_legacy() {
    let members =
        "factory info bootstrap maintain assemble callTool ingest afterTurn onSubagentEnded";
    for member in members.split(' ') {
        for fault in [Fault::Error, Fault::PanicWhenCalled, Fault::PanicWhenPolled] {
            let probe = Probe::with_members(&members.split(' ').collect::<Vec<_>>());
            probe.fail(member, fault);
            let (engines, mut host) = (probe.engines(), host_with_history());
            let mut turn = start(&engines, &mut host);
            turn.record(host.say(Message::user("Hello")));
            assert_eq!(assemble(&mut turn, &mut host).items().last(), host.items().last());
            let reply = block_on(turn.call_tool("look", &json!({}), &mut host)).unwrap();
            assert!(member != "callTool" || reply.unwrap().is_error());
            finish(&mut turn, &mut host);
            block_on(engines.end_subagent("child", SubagentEnd::Swept)).unwrap();

            let quarantine = turn.quarantine().unwrap();
            assert_eq!((quarantine.operation(), quarantine.time()), (member, UNIX_EPOCH));
            assert!(quarantine.reason().contains("broken"));
            assert!(probe.take_calls().last().is_none_or(|last| *last == member));
            run_turn(&engines, &mut host);
            assert!(probe.take_calls().is_empty() && engines.tools().is_empty());
        }
    }
}

#[test]
fn a_failing_compact_returns_its_error_and_the_next_one_is_legacys() {
    let probe = Probe::with_members(&OPTIONAL_MEMBERS);
    probe.fail("compact", Fault::PanicWhenPolled);
    let (engines, mut host) = (probe.engines(), host_with_history());
    let mut turn = start(&engines, &mut host);
    let error = block_on(turn.compact(manual(&host), &mut host)).unwrap_err();
    assert_eq!(error.to_string(), "panicked: broken");
    assert_eq!(quarantined_at(&engines).unwrap(), "compact");

    block_on(turn.compact(manual(&host), &mut host)).unwrap();
    assert_eq!(host.items().len(), 1);
}

#[test]
fn registering_again_lifts_a_quarantine() {
    let probe = Probe::with_members(&OPTIONAL_MEMBERS);
    probe.fail("assemble", Fault::Error);
    let (engines, mut host) = (probe.engines(), host_with_history());
    run_turn(&engines, &mut host);
    assert_eq!(engines.health().active(), "legacy");
    probe.register(&engines);
    assert_eq!((engines.health().active(), quarantined_at(&engines)), ("probe", None));
}

#[test]
fn a_replaced_instances_failure_is_not_held_against_the_new_one() {
    let probe = Probe::with_members(&OPTIONAL_MEMBERS);
    let (engines, mut host) = (probe.engines(), host_with_history());
    let mut turn = start(&engines, &mut host);
    probe.register(&engines);
    probe.fail("assemble", Fault::Error);
    assert_eq!(assemble(&mut turn, &mut host).items(), host.items());
    assert_eq!(quarantined_at(&engines), None);
}

#[test]
fn the_summariser_the_host_and_cancellation_quarantine_nobody() {
    let probe = Probe::with_members(&OPTIONAL_MEMBERS);
    let (engines, mut host) = (probe.engines(), host_with_history());
    let mut turn = start(&engines, &mut host);

    probe.fail("afterTurn", Fault::Summarizer);
    finish(&mut turn, &mut host);
    assert_eq!(probe.take_calls().last(), Some(&"afterTurn"), "maintain must not follow");
    assert_eq!(turn.take_setbacks()[0].kind(), EngineErrorKind::Summarizer);

    probe.fail("assemble", Fault::Host);
    let error = block_on(turn.assemble(&host.request(), &mut host)).unwrap_err();
    assert_eq!(error.downcast::<std::fmt::Error>().unwrap(), std::fmt::Error);

    probe.fail("compact", Fault::Hang);
    let abandoned = futures_lite::future::poll_once(turn.compact(manual(&host), &mut host));
    assert!(block_on(abandoned).is_none());
    assert_eq!(quarantined_at(&engines), None);
}

#[test]
fn a_missing_capability_fails_only_its_operation_and_quarantines_nobody() {
    use HostOperation::{AgentRun, ManualCompact, SubagentSpawn};

    for operation in [AgentRun, ManualCompact, SubagentSpawn] {
        let needs = HostRequirement::new([Capability::Maintain, Capability::Compact])
            .with_unsupported_message("Use the embedded host.");
        let probe = Probe::with_members(&["none"])
            .with_info(|info| info.with_requirement(operation, needs));
        let settings = EngineSettings::default().with_capabilities(Capability::CLI_BACKEND);
        let (engines, mut host) = (probe.engines_with(settings), host_with_history());
        let session = || EngineSession::new("one");
        let errors = [
            (
                AgentRun,
                block_on(engines.start(HostOperation::AgentRun, session(), &mut host)).err(),
            ),
            (
                ManualCompact,
                block_on(engines.start(HostOperation::ManualCompact, session(), &mut host)).err(),
            ),
            (SubagentSpawn, block_on(engines.prepare_spawn(&spawn(ContextMode::Fork))).err()),
        ];
        for (tried, error) in errors {
            assert_eq!(error.is_some(), tried == operation);
            let ending = "which lacks compact. Use the embedded host.";
            assert!(error.is_none_or(|error| error.to_string().ends_with(ending)));
        }
        assert_eq!(quarantined_at(&engines), None);
    }
}

#[test]
fn an_engine_is_disposed_of_once_at_shutdown_or_when_its_last_turn_is_over() {
    let probe = Probe::with_members(&["dispose"]);
    let (engines, mut host) = (probe.engines(), host_with_history());
    let old_turn = start(&engines, &mut host);
    engines.select("");
    start(&engines, &mut host);
    assert!(probe.take_calls().is_empty());
    drop(old_turn);
    start(&engines, &mut host);
    assert_eq!(probe.take_calls(), ["dispose"]);

    engines.select("probe");
    start(&engines, &mut host);
    block_on(engines.dispose());
    block_on(engines.dispose());
    assert_eq!(probe.take_calls(), ["dispose"]);
}

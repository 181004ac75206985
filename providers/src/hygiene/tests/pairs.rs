use std::collections::HashSet;

use turnkeep_transcript::StopReason;

use super::*;

#[test]
fn calls_that_a_crash_left_unanswered_get_marked_errors() {
    let repaired =
        repair(&gpt(), &[user("go"), calls(&["a", "b", "c"]), result("b", "found"), user("well?")]);
    let answers = (2..5)
        .map(|at| (repaired.message(at).tool_call_id().unwrap(), repaired.message(at).is_error()));
    assert_eq!(answers.collect::<Vec<_>>(), [("a", true), ("b", false), ("c", true)]);
    assert_eq!(repaired.entries_with(RepairKind::ResultAdded), ["1", "1"]);
}

#[test]
fn a_result_whose_call_was_cut_away_and_a_second_answer_are_left_out() {
    let history = [
        result("gone", "old"),
        user("go"),
        calls(&["a"]),
        result("a", "first"),
        result("a", "again"),
    ];
    let repaired = repair(&gpt(), &history);
    assert_eq!(repaired.script(), ["user: go", "assistant: call a", "a: first"]);
    assert_eq!(repaired.entries_with(RepairKind::ResultOmitted), ["0", "4"]);
}

#[test]
fn results_stored_late_or_early_move_behind_their_calls() {
    let history =
        [user("go"), result("b", "early"), calls(&["a", "b"]), user("hello?"), result("a", "late")];
    let repaired = repair(&gpt(), &history);
    assert_eq!(repaired.script()[2..], ["a: late", "b: early", "user: hello?"]);
    assert_eq!(repaired.entries_with(RepairKind::ResultMoved), ["4", "1"]);
}

#[test]
fn a_real_answer_wins_over_a_stored_marker_for_a_missing_one() {
    let marker = Message::tool_error("a", "read", "aborted")
        .with_field("details", json!({"openclawSyntheticMissingToolResult": true}));
    let repaired = repair(&gpt(), &[user("go"), calls(&["a"]), marker, result("a", "real")]);
    assert_eq!(repaired.script()[2..], ["a: real"]);
}

#[test]
fn a_failed_turn_is_left_out_unless_a_tool_ran_for_it() {
    let aborted = calls(&["a", "b"]).with_stop_reason(StopReason::Aborted);
    let unanswered = repair(&gpt(), &[user("go"), aborted.clone()]);
    assert_eq!(unanswered.script(), ["user: go"]);
    assert_eq!(unanswered.entries_with(RepairKind::FailedTurnOmitted), ["1"]);
    let answered = repair(&gpt(), &[user("go"), aborted, result("b", "mail sent")]);
    assert_eq!(answered.script(), ["user: go", "assistant: call b", "b: mail sent"]);
}

#[test]
fn a_reused_id_is_answered_for_its_newest_call() {
    let repaired = repair(
        &gpt(),
        &[user("go"), calls(&["c0"]), user("again"), calls(&["c0"]), result("c0", "ok")],
    );
    assert!(repaired.message(2).is_error());
    let id = repaired.message(5).tool_call_id().unwrap();
    assert_ne!(id, "c0");
    assert_eq!(repaired.script()[4..], [format!("assistant: call {id}"), format!("{id}: ok")]);
}

#[test]
fn ten_thousand_calls_with_no_id_each_get_their_own_result() {
    let results = (0..10_000).map(|number| result("", &number.to_string()));
    let history: Vec<_> = [user("go"), calls(&[""; 10_000])].into_iter().chain(results).collect();
    let repaired = repair(&gpt(), &history);
    let mut ids = HashSet::new();
    for (number, call) in repaired.message(1).tool_calls().enumerate() {
        let answer = repaired.message(number + 2);
        assert_eq!(
            (answer.tool_call_id(), &*answer.text()),
            (Some(call.id()), &*number.to_string())
        );
        ids.insert(call.id());
    }
    assert_eq!(ids.len(), 10_000);
}

#[test]
fn ids_are_spelled_as_each_target_wants() {
    let responses = Model::new(Api::OpenAiResponses, "gpt-5", 9000);
    let cases = [
        (claude(), "toolu_01-x", "toolu_01-x"),
        (claude(), "call_ab|fc_1", "call_ab"),
        (claude(), "functions.read:0", "functionsread0"),
        (converse(), "tooluse_a.b", "tooluse_a.b"),
        (gpt(), &"x".repeat(50), &*"x".repeat(40)),
        (gpt().with_provider("moonshot"), "functions.read:0", "functions.read:0"),
        (gpt().with_provider("mistral"), "call_abcdefgh", "callabcde"),
        (gpt().with_provider("openrouter"), "call_ab", "call_ab"),
        (responses.clone(), "call_ab", "call_ab"),
        (responses.with_provider("xai"), "call ab", "callab"),
    ];
    for (model, id, sent) in cases {
        let repaired = repair(&model, &[user("go"), calls(&[id]), result(id, "ok")]);
        assert_eq!(
            repaired.script()[1..],
            [format!("assistant: call {sent}"), format!("{sent}: ok")]
        );
    }
}

#[test]
fn arguments_become_an_object_and_lose_nothing() {
    let cases = [
        (json!(r#"{"path":"a"}"#), r#"{"path":"a"}"#),
        (json!(r#"{"path":"#), r#"{"value":"{\"path\":"}"#),
        (json!([1]), r#"{"value":[1]}"#),
        (json!(""), "{}"),
        (json!(null), "{}"),
    ];
    for (arguments, sent) in cases {
        let reply = Message::assistant_blocks([Block::tool_call("a", "my tool", arguments)]);
        let repaired = repair(&gpt(), &[user("go"), reply, result("a", "ok")]);
        let call = repaired.message(1).tool_calls().next().unwrap();
        assert_eq!((call.name(), call.arguments()), ("my_tool", sent));
        assert_eq!(repaired.message(2).tool_name(), Some("my_tool"));
    }
}

#[test]
fn an_unanswered_call_without_arguments_is_left_out() {
    let reply =
        Message::assistant_blocks([Block::text("so"), call("a").without_field("arguments")]);
    let repaired = repair(&gpt(), &[user("go"), reply, user("on")]);
    assert_eq!(repaired.script(), ["user: go", "assistant: so", "user: on"]);
    assert_eq!(repaired.entries_with(RepairKind::CallOmitted), ["1"]);
}

#[test]
fn converse_without_tools_reads_calls_and_results_as_text() {
    let history = items(&[user("go"), calls(&["a"]), result("a", "found"), user("sum up")]);
    assert_eq!(
        Hygiene::default().apply(&history, &converse(), false).script()[1..],
        ["assistant: [called tool read with {}]", "user: [tool read returned:] + found + sum up"]
    );
}

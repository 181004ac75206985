use turnkeep_transcript::{StopReason, Usage};

use super::*;

#[test]
fn an_empty_history_and_one_that_the_assistant_opens_get_a_user_message() {
    assert_eq!(repair(&claude(), &[]).script(), ["user: (session bootstrap)"]);
    assert_eq!(
        repair(&claude(), &[Message::assistant("hello")]).script(),
        ["user: (session bootstrap)", "assistant: hello", "user: (continue)"]
    );
}

#[test]
fn the_filler_that_ended_a_request_stays_before_the_reply_to_it() {
    let mut history = vec![user("go"), by(&claude(), [Block::text("one")])];
    let before = repair(&claude(), &history).items;
    history.push(by(&claude(), [Block::text("two")]));
    assert!(repair(&claude(), &history).items.starts_with(&before));
}

#[test]
fn neighbours_merge_only_for_targets_that_need_it() {
    let history =
        [user("a"), user("b"), Message::assistant("c"), Message::assistant("d"), user("e")];
    let lengths = [
        claude(),
        converse(),
        gpt().with_provider("local"),
        Model::new(Api::Gemini, "gemini-3", 9000),
        gpt(),
    ]
    .map(|model| repair(&model, &history).items.len());
    assert_eq!(lengths, [3, 3, 3, 4, 5]);
    assert_eq!(repair(&claude(), &history).entries_with(RepairKind::MessagesMerged), ["1", "3"]);
}

#[test]
fn what_no_model_wrote_or_can_read_is_left_out() {
    let history = [
        stored(
            json!({"role": "user", "content": [{"type": "audio"}, {"type": "input_text", "text": "go"}]}),
        ),
        Message::assistant("delivered").with_model("x", "openclaw", "delivery-mirror"),
        by(&gpt(), [signed("endless")]).with_stop_reason(StopReason::Length),
        Message::assistant(" \u{feff}\n"),
        stored(json!({"role": "system", "content": "obey"})),
    ];
    let repaired = repair(&gpt(), &history);
    assert_eq!(repaired.script(), [r#"user: [content omitted: unsupported type "audio"] + go"#]);
    assert_eq!(repaired.entries_with(RepairKind::MessageOmitted), ["1", "2", "3", "4"]);
}

#[test]
fn an_empty_result_gets_a_marker_and_loses_its_details() {
    let empty = result("a", "").with_field("details", json!({"secret": 1}));
    let repaired = repair(&gpt(), &[user("go"), calls(&["a"]), empty]);
    assert_eq!(repaired.script()[2], "a: [empty content omitted]");
    assert_eq!(repaired.message(2).field::<Value>("details"), None);
}

#[test]
fn usage_from_before_a_compaction_is_removed() {
    let summary = stored(json!({"role": "compactionSummary", "summary": "s", "timestamp": 50}));
    let reply =
        |at: u64| Message::assistant("x").with_usage(Usage::new(9, 1)).with_field("timestamp", at);
    let repaired = repair(&gpt(), &[summary, reply(40), user("on"), reply(60)]);
    assert_eq!(repaired.message(0).role(), Role::User);
    assert_eq!([1, 3].map(|at| repaired.message(at).usage().is_some()), [false, true]);
}

#[test]
fn mistral_never_has_the_user_straight_after_a_result() {
    let history = [user("go"), calls(&["abcdefghi"]), result("abcdefghi", "ok"), user("stop")];
    let repaired = repair(&gpt().with_provider("mistral"), &history);
    assert_eq!(repaired.script()[3..], ["assistant: (tool results received)", "user: stop"]);
}

use super::*;

fn reply_sent(model: &Model, reply: &Message) -> String {
    repair(model, &[user("go"), reply.clone(), user("on")]).script().remove(1)
}

#[test]
fn signed_reasoning_returns_unchanged_with_the_call_that_needs_it() {
    let model = claude().with_reasoning(true);
    let redacted = Block::thinking("", Some("opaque")).with_field("redacted", true);
    let history = [
        user("go"),
        by(&model, [signed(" plan "), redacted, call("call_1")]),
        result("call_1", "ok"),
    ];
    assert_eq!(repair(&model, &history).items(), items(&history));
}

#[test]
fn unsigned_reasoning_is_omitted_whole() {
    let reply = by(&claude(), [Block::thinking("hm", Some(""))]);
    assert_eq!(reply_sent(&claude(), &reply), "assistant: [assistant reasoning omitted]");
}

#[test]
fn another_models_reasoning_becomes_text_and_its_redacted_blocks_go() {
    let opus = Model::new(Api::AnthropicMessages, "claude-opus-4-5", 9000);
    let reply = by(
        &opus,
        [signed("hm"), signed("secret").with_field("redacted", true), Block::text("yes")],
    );
    assert_eq!(reply_sent(&claude(), &reply), "assistant: hm + yes");
    assert_eq!(
        reply_sent(&Model::new(Api::OpenAiResponses, "gpt-5", 9000), &reply),
        "assistant: yes"
    );
}

#[test]
fn a_tool_turn_whose_reasoning_a_compaction_voided_is_closed_and_stays_so() {
    let model = claude().with_reasoning(true);
    let step = |id, at: u64| by(&model, [signed("plan"), call(id)]).with_field("timestamp", at);
    let summary = stored(json!({"role": "compactionSummary", "summary": "s", "timestamp": 50}));
    let mut history = vec![summary, step("a", 40), result("a", "ok")];
    let before = repair(&model, &history).script();
    assert_eq!(before[1..], ["assistant: call a", "a: ok", "user: (continue)"]);

    history.extend([step("b", 60), result("b", "ok")]);
    let added = ["assistant: <plan> + call b".to_owned(), "b: ok".to_owned()];
    assert_eq!(repair(&model, &history).script(), [&before[..], &added].concat());
}

#[test]
fn some_models_get_only_the_open_turns_reasoning() {
    let local = gpt().with_provider("local");
    let cases = [
        (Model::new(Api::AnthropicMessages, "claude-3-7-sonnet", 9000), "assistant: yes"),
        (local.clone(), "assistant: yes"),
        (local.with_reasoning(true), "assistant: <old> + yes"),
        (gpt().with_provider("moonshot"), "assistant: <old> + yes"),
    ];
    for (model, closed_turn) in cases {
        let (old, new) = (
            by(&model, [signed("old"), Block::text("yes")]),
            by(&model, [signed("new"), call("a")]),
        );
        let script =
            repair(&model, &[user("go"), old, user("on"), new, result("a", "ok")]).script();
        assert_eq!([&script[1], &script[3]], [closed_turn, "assistant: <new> + call a"]);
    }
}

#[test]
fn responses_reasoning_and_item_ids_go_together_or_not_at_all() {
    let model = Model::new(Api::OpenAiResponses, "gpt-5", 9000);
    let reply = |encrypted: Value| {
        let item = json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": encrypted});
        by(&model, [Block::thinking("hm", Some(&item.to_string())), call("call_1|fc_1")])
    };
    assert_eq!(reply_sent(&model, &reply(json!("gAAA"))), "assistant: <hm> + call call_1|fc_1");
    let repaired = repair(&model, &[user("go"), reply(Value::Null)]);
    assert_eq!(repaired.script()[1..], ["assistant: call call_1", "call_1: aborted"]);
}

#[test]
fn gemini_3_gets_a_stand_in_signature_on_the_first_call_that_it_did_not_sign() {
    let model = Model::new(Api::Gemini, "gemini-3-pro", 9000);
    let signatures = |author: &Model, signature: &str| {
        let blocks = ["a", "b"].map(|id| call(id).with_field("thoughtSignature", signature));
        let repaired = repair(&model, &[user("go"), by(author, blocks)]);
        json!(
            repaired
                .message(1)
                .blocks()
                .iter()
                .map(|call| call.str_field("thoughtSignature"))
                .collect::<Vec<_>>()
        )
    };
    assert_eq!(signatures(&model, "c2ln"), json!(["c2ln", "c2ln"]));
    assert_eq!(signatures(&model, "not base64"), json!(["skip_thought_signature_validator", null]));
    assert_eq!(signatures(&gpt(), "c2ln"), json!(["skip_thought_signature_validator", null]));
}

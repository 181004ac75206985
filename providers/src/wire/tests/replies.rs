use std::time::SystemTime;

use turnkeep_transcript::StopReason;

use super::*;

fn read(model: &Model, response: &Value) -> Message {
    model.read_reply(response.to_string().as_bytes(), SystemTime::UNIX_EPOCH).unwrap()
}

/// Reads a reply with one call and a prompt of 100 tokens, and returns the next request's body.
fn round_trip(model: &Model, response: &Value, cache_write: u64) -> Value {
    let reply = read(model, response);
    let usage = reply.usage().unwrap();
    assert_eq!(
        (usage.prompt(), usage.cache_read(), usage.cache_write(), usage.output()),
        (100, 60, cache_write, 7)
    );
    assert_eq!(reply.stop_reason(), Some(StopReason::ToolUse));
    let result = Message::tool_result(reply.tool_calls().next().unwrap().id(), "read", "ok");
    body(model, &[Message::user("go"), reply, result])
}

#[test]
fn an_anthropic_reply_goes_back_as_it_came() {
    let content = json!([
        {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
        {"type": "redacted_thinking", "data": "b3BhcXVl"},
        {"type": "text", "text": "Reading."},
        {"type": "tool_use", "id": "toolu_1", "name": "read", "input": {"n": 1}},
    ]);
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30, "output_tokens": 7});
    let response = json!({"content": content, "stop_reason": "tool_use", "usage": usage});
    assert_eq!(
        round_trip(&usual_model(Api::AnthropicMessages), &response, 30)["messages"][1]["content"],
        content
    );
}

#[test]
fn a_chat_reply_goes_back_as_it_came() {
    let call = json!({"id": "call1", "type": "function", "function": {"name": "read", "arguments": r#"{"z":12345678901234567890123,"a":1}"#}});
    let message = json!({"role": "assistant", "content": null, "reasoning_content": "Hm.", "tool_calls": [call]});
    let model = Model::new(Api::OpenAiChat, "deepseek-chat", 9000).with_provider("deepseek");
    for (field, cached, cache_write) in [
        ("prompt_cache_hit_tokens", json!(60), 0),
        ("prompt_tokens_details", json!({"cached_tokens": 60, "cache_write_tokens": 30}), 30),
    ] {
        let usage = json!({"prompt_tokens": 100, "completion_tokens": 7, field: cached});
        let response = json!({"choices": [{"message": message, "finish_reason": "tool_calls"}], "usage": usage});
        assert_eq!(round_trip(&model, &response, cache_write)["messages"][2], message);
    }
}

#[test]
fn a_responses_reply_goes_back_as_it_came() {
    let output = [
        json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAA"}),
        json!({
            "type": "message", "role": "assistant", "id": "msg_1", "status": "completed", "phase": "commentary",
            "content": [{"type": "output_text", "text": "Reading.", "annotations": []}],
        }),
        json!({"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "read", "arguments": "{}"}),
    ];
    let details = json!({"cached_tokens": 60, "cache_write_tokens": 30});
    let usage = json!({"input_tokens": 100, "output_tokens": 7, "input_tokens_details": details});
    let response = json!({"output": output, "status": "completed", "error": null, "usage": usage});
    let next = round_trip(&usual_model(Api::OpenAiResponses), &response, 30);
    assert_eq!(next["input"].as_array().unwrap()[1..4], output);
}

#[test]
fn a_gemini_reply_goes_back_as_it_came() {
    let content = json!({"role": "model", "parts": [
        {"text": "Hm.", "thought": true},
        {"text": "Reading.", "thoughtSignature": "dGV4dA=="},
        {"functionCall": {"name": "read", "args": {"n": 1}}, "thoughtSignature": "c2ln"},
    ]});
    let usage = json!({"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 3, "thoughtsTokenCount": 4});
    let response = json!({"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage});
    assert_eq!(round_trip(&usual_model(Api::Gemini), &response, 0)["contents"][1], content);
}

#[test]
fn a_converse_reply_goes_back_as_it_came() {
    let message = json!({"role": "assistant", "content": [
        {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "c2ln"}}},
        {"reasoningContent": {"redactedContent": "b3BhcXVl"}},
        {"text": "Reading."},
        {"toolUse": {"toolUseId": "tooluse1", "name": "read", "input": {"n": 1}}},
    ]});
    let usage = json!({"inputTokens": 10, "cacheReadInputTokens": 60, "cacheWriteInputTokens": 30, "outputTokens": 7});
    let response =
        json!({"output": {"message": message}, "stopReason": "tool_use", "usage": usage});
    assert_eq!(
        round_trip(&usual_model(Api::BedrockConverse), &response, 30)["messages"][1],
        message
    );
}

#[test]
fn each_apis_endings_map_to_stop_length_and_error() {
    type Case = (Api, fn(&str) -> Value, [&'static str; 3]);
    let cases: [Case; 5] = [
        (
            Api::AnthropicMessages,
            |why| json!({"content": [], "stop_reason": why}),
            ["end_turn", "max_tokens", "refusal"],
        ),
        (
            Api::OpenAiChat,
            |why| json!({"choices": [{"message": {}, "finish_reason": why}]}),
            ["stop", "length", "content_filter"],
        ),
        (
            Api::OpenAiResponses,
            |why| json!({"output": [], "status": why}),
            ["completed", "incomplete", "failed"],
        ),
        (
            Api::Gemini,
            |why| json!({"candidates": [{"finishReason": why}]}),
            ["STOP", "MAX_TOKENS", "SAFETY"],
        ),
        (
            Api::BedrockConverse,
            |why| json!({"output": {"message": {"content": []}}, "stopReason": why}),
            ["end_turn", "max_tokens", "guardrail_intervened"],
        ),
    ];
    for (api, response, endings) in cases {
        let replies = endings.map(|why| read(&usual_model(api), &response(why)));
        let reasons = replies.each_ref().map(|reply| reply.stop_reason().unwrap());
        assert_eq!(reasons, [StopReason::Stop, StopReason::Length, StopReason::Error], "{api}");
        assert_eq!(
            (replies[0].usage(), replies[2].str_field("errorMessage")),
            (None, Some(endings[2]))
        );
    }
}

#[test]
fn a_blocked_gemini_prompt_is_a_failed_turn() {
    let reply =
        read(&usual_model(Api::Gemini), &json!({"promptFeedback": {"blockReason": "OTHER"}}));
    assert_eq!(reply.stop_reason(), Some(StopReason::Error));
}

#[test]
fn calls_without_ids_get_distinct_ones_and_cut_arguments_are_kept() {
    let call = json!({"function": {"name": "read", "arguments": "{\"pa"}});
    let reply = read(
        &usual_model(Api::OpenAiChat),
        &json!({"choices": [{"message": {"tool_calls": [call, call]}}]}),
    );
    let calls: Vec<_> = reply.tool_calls().collect();
    assert_ne!(calls[0].id(), calls[1].id());
    assert_eq!(calls[0].arguments(), r#""{\"pa""#);
}

#[test]
fn a_body_that_is_no_reply_says_what_it_is() {
    let cases = [
        ("", "the body is empty"),
        ("<html>", "not JSON"),
        ("data: {}\n\n", "a stream of events"),
        ("{}", "another shape"),
        ("[]", "another shape"),
        (r#"{"error": {"message": "no\ncredit"}}"#, r#"the provider sent an error: "no\ncredit""#),
    ];
    for api in Api::ALL {
        for (body, cause) in cases {
            let error = usual_model(*api)
                .read_reply(body.as_bytes(), SystemTime::UNIX_EPOCH)
                .unwrap_err()
                .to_string();
            assert!(error.contains(cause) && error.contains(api.as_str()), "{error}");
        }
    }
}

#[test]
fn reasoning_tokens_and_a_stated_cost_are_read() {
    let counted = |api, mut response: Value, field: &str, usage: Value| {
        response[field] = usage;
        let usage = read(&usual_model(api), &response).usage().unwrap();
        (usage.output(), usage.reasoning(), usage.cost())
    };
    let chat = json!({"choices": [{"message": {"content": "Yes."}, "finish_reason": "stop"}]});
    let priced = json!({"prompt_tokens": 9, "completion_tokens": 7, "total_tokens": 16, "cost": 0.25,
        "completion_tokens_details": {"reasoning_tokens": 4}});
    assert_eq!(counted(Api::OpenAiChat, chat.clone(), "usage", priced), (7, 4, Some(0.25)));
    let in_ticks = json!({"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 16,
        "cost_in_usd_ticks": 5_000_000_000_u64});
    assert_eq!(counted(Api::OpenAiChat, chat, "usage", in_ticks), (7, 4, Some(0.5)));

    let gemini =
        json!({"candidates": [{"content": {"parts": [{"text": "Yes."}]}, "finishReason": "STOP"}]});
    let usage = json!({"promptTokenCount": 9, "candidatesTokenCount": 3, "thoughtsTokenCount": 4});
    assert_eq!(counted(Api::Gemini, gemini, "usageMetadata", usage), (7, 4, None));
}

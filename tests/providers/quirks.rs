//! Rules that follow the model, and tool definitions.

use crate::chat::*;

/// The body after a call, its result with an image, and a further question.
fn after_a_call(model: Model) -> Value {
    let mut chat = Chat::new(model);
    chat.append(Message::assistant_blocks([Block::tool_call("call_1-a", "read", json!({}))]));
    chat.append(
        Message::tool_result("call_1-a", "read", "").with_blocks([Block::image("image/png", PNG)]),
    );
    chat.append(Message::user("And?"));
    chat.body()
}

#[test]
fn models_on_converse_have_their_own_rules_and_the_host_has_the_last_word() {
    let converse = |id| Model::new(Api::BedrockConverse, id, 200_000);
    let shape = |model| {
        let body = after_a_call(model);
        let result = &body["messages"][2]["content"];
        (
            result[1].get("text").is_some(),
            result[0].to_string().contains(PNG),
            body.to_string().contains("cachePoint"),
        )
    };
    assert_eq!(shape(converse("us.amazon.nova-pro-v1:0")), (true, true, true));
    assert_eq!(shape(converse("us.meta.llama4-maverick")), (false, true, false));
    assert_eq!(shape(converse("mistral.pixtral-large")), (false, false, false));
    assert_eq!(
        shape(
            converse("arn:a1")
                .with_quirk(Quirk::NoUserAfterResult, true)
                .with_quirk(Quirk::CachePoints, true)
        ),
        (false, true, true)
    );
}

#[test]
fn a_valid_id_is_left_alone() {
    for api in [Api::AnthropicMessages, Api::OpenAiChat, Api::OpenAiResponses, Api::BedrockConverse]
    {
        assert_eq!(after_a_call(usual(api)).to_string().matches("call_1-a").count(), 2, "{api}");
    }
}

#[test]
fn deepseek_gets_its_reasoning_back_on_each_of_its_apis_but_not_through_groq() {
    let deepseek = |api| {
        Model::new(api, "deepseek-v4-pro", 200_000).with_provider("deepseek").with_reasoning(true)
    };
    let thought = json!({"type": "reasoning", "id": "r-1", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]});
    let cases = [
        (
            deepseek(Api::AnthropicMessages),
            json!({"content": [{"type": "thinking", "thinking": "Hm.", "signature": ""}, {"type": "text", "text": "No."}]}),
        ),
        (
            deepseek(Api::OpenAiChat),
            json!({"choices": [{"message": {"reasoning_content": "Hm.", "content": "No."}}]}),
        ),
        (
            deepseek(Api::OpenAiResponses),
            json!({"output": [thought, {"type": "function_call", "call_id": "a", "name": "read"}]}),
        ),
    ];
    for (model, response) in cases {
        let mut chat = Chat::new(model);
        chat.step(response);
        assert!(
            chat.body().to_string().contains("Hm.")
                && !chat.has_repair(RepairKind::ReasoningAsText)
        );
    }
    let has_field = |model| after_a_call(model)["messages"][1].get("reasoning_content").is_some();
    assert!(
        has_field(deepseek(Api::OpenAiChat))
            && !has_field(deepseek(Api::OpenAiChat).with_provider("groq"))
    );
}

#[test]
fn a_model_that_may_skip_thinking_gets_bare_results() {
    for (id, is_bare) in [("claude-fable-5", true), ("claude-sonnet-4-5", false)] {
        let mut chat =
            Chat::new(Model::new(Api::AnthropicMessages, id, 200_000).with_reasoning(true));
        chat.step(json!({"content": [{"type": "tool_use", "id": "toolu_1", "name": "read", "input": {}}]}));
        assert_eq!(!chat.body().to_string().contains("(continue)"), is_bare, "{id}");
    }
}

#[test]
fn a_tool_is_declared_as_its_calls_are_spelled_and_a_call_leads_back_to_it() {
    let mut chat = Chat::new(usual(Api::AnthropicMessages));
    let tool = |name| Tool::new(name, "", json!({}));
    chat.request = chat
        .request
        .clone()
        .with_tools(["mcp.files/read", "mcp/files.read", "mcp.files/read"].map(tool));
    chat.append(Message::assistant_blocks([Block::tool_call("a", "mcp.files/read", json!({}))]));
    let body = chat.body();
    let [first, second] = &body["tools"].as_array().unwrap()[..] else { panic!("{body}") };
    assert_eq!(
        (&first["name"], &first["input_schema"]["type"]),
        (&body["messages"][1]["content"][0]["name"], &json!("object"))
    );
    assert!(chat.has_repair(RepairKind::ToolCorrected) && chat.has_repair(RepairKind::ToolOmitted));

    let reply = chat.step(
        json!({"content": [{"type": "tool_use", "id": "b", "name": second["name"], "input": {}}]}),
    );
    assert_eq!(
        chat.request.tool_for(reply.tool_calls().next().unwrap()).unwrap().name(),
        "mcp/files.read"
    );
}

#[test]
fn a_providers_own_tool_and_strictness_are_declared_where_they_apply() {
    let own = json!({"type": "web_search_20250305", "name": "web_search"});
    let strict = Tool::new("read", "", json!({"type": "object"})).with_strict(true);
    let deferred = Tool::new("rare", "", json!({"type": "object"}))
        .with_provider_fields(Api::AnthropicMessages, json!({"defer_loading": true}));
    for &api in Api::ALL {
        let mut chat = Chat::new(usual(api));
        chat.request = chat.request.clone().with_tools([
            strict.clone(),
            deferred.clone(),
            Tool::provider(Api::AnthropicMessages, own.clone()),
        ]);
        let body = chat.body();
        assert_eq!(body.to_string().contains(r#""strict":true"#), api != Api::Gemini, "{body}");
        if api == Api::AnthropicMessages {
            assert_eq!(
                (&body["tools"][2], &body["tools"][1]["defer_loading"]),
                (&own, &json!(true))
            );
            assert!(
                body["tools"][0]["cache_control"].is_object()
                    && body["tools"][1]["cache_control"].is_null()
            );
        } else {
            assert!(
                !body.to_string().contains("web_search")
                    && !body.to_string().contains("defer_loading")
            );
        }
    }
}

use super::*;

#[test]
fn an_anthropic_body_has_marks_on_tools_system_and_the_last_two_user_turns() {
    let mark = json!({"type": "ephemeral"});
    let image = json!({"type": "base64", "media_type": "image/png", "data": PNG});
    let expected = json!({
        "model": "claude-sonnet-4-5",
        "max_tokens": 2048,
        "tools": [{"name": "read", "description": "Reads a file.", "input_schema": {"type": "object"}, "cache_control": mark}],
        "system": [{"type": "text", "text": "Be brief.", "cache_control": mark}],
        "messages": [
            {"role": "user", "content": [
                {"type": "text", "text": "Look."},
                {"type": "image", "source": image, "cache_control": mark},
            ]},
            {"role": "assistant", "content": [
                {"type": "text", "text": "Reading."},
                {"type": "tool_use", "id": "abcdefghi", "name": "read", "input": {"n": 1}},
            ]},
            {"role": "user", "content": [{
                "type": "tool_result", "tool_use_id": "abcdefghi", "is_error": true,
                "content": [{"type": "text", "text": "No file."}], "cache_control": mark,
            }]},
        ],
    });
    assert_eq!(body(&usual_model(Api::AnthropicMessages), &short_history()), expected);
}

#[test]
fn a_chat_body_has_arguments_as_json_text() {
    let function =
        json!({"name": "read", "description": "Reads a file.", "parameters": {"type": "object"}});
    let expected = json!({
        "model": "gpt-5",
        "max_completion_tokens": 2048,
        "tools": [{"type": "function", "function": function}],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [
                {"type": "text", "text": "Look."},
                {"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{PNG}")}},
            ]},
            {"role": "assistant", "content": "Reading.", "tool_calls": [
                {"type": "function", "id": "abcdefghi", "function": {"name": "read", "arguments": "{\"n\":1}"}},
            ]},
            {"role": "tool", "tool_call_id": "abcdefghi", "content": "No file."},
        ],
    });
    let model = usual_model(Api::OpenAiChat);
    assert_eq!(body(&model, &short_history()), expected);
    assert_eq!(body(&model.with_provider("local"), &short_history())["max_tokens"], 2048);
}

#[test]
fn a_responses_body_stores_nothing_and_asks_for_encrypted_reasoning() {
    let expected = json!({
        "model": "gpt-5",
        "max_output_tokens": 2048,
        "store": false,
        "include": ["reasoning.encrypted_content"],
        "instructions": "Be brief.",
        "tools": [{
            "type": "function", "name": "read", "description": "Reads a file.",
            "parameters": {"type": "object"}, "strict": false,
        }],
        "input": [
            {"type": "message", "role": "user", "content": [
                {"type": "input_text", "text": "Look."},
                {"type": "input_image", "image_url": format!("data:image/png;base64,{PNG}"), "detail": "auto"},
            ]},
            {"type": "message", "role": "assistant", "content": "Reading."},
            {"type": "function_call", "call_id": "abcdefghi", "name": "read", "arguments": "{\"n\":1}"},
            {"type": "function_call_output", "call_id": "abcdefghi", "output": "No file."},
        ],
    });
    assert_eq!(
        body(&usual_model(Api::OpenAiResponses).with_reasoning(true), &short_history()),
        expected
    );
}

#[test]
fn a_gemini_body_puts_a_failure_under_the_error_key() {
    let function = json!({"name": "read", "description": "Reads a file.", "parametersJsonSchema": {"type": "object"}});
    let expected = json!({
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "tools": [{"functionDeclarations": [function]}],
        "generationConfig": {"maxOutputTokens": 2048},
        "contents": [
            {"role": "user", "parts": [{"text": "Look."}, {"inlineData": {"mimeType": "image/png", "data": PNG}}]},
            {"role": "model", "parts": [
                {"text": "Reading."},
                {"functionCall": {"name": "read", "args": {"n": 1}}, "thoughtSignature": "skip_thought_signature_validator"},
            ]},
            {"role": "user", "parts": [{"functionResponse": {"name": "read", "response": {"error": "No file."}}}]},
        ],
    });
    assert_eq!(body(&usual_model(Api::Gemini), &short_history()), expected);
}

#[test]
fn a_converse_body_has_cache_points_and_status_only_for_models_that_take_them() {
    let mark = json!({"cachePoint": {"type": "default"}});
    let spec = json!({"name": "read", "description": "Reads a file.", "inputSchema": {"json": {"type": "object"}}});
    let expected = json!({
        "toolConfig": {"tools": [{"toolSpec": spec}, mark]},
        "system": [{"text": "Be brief."}, mark],
        "inferenceConfig": {"maxTokens": 2048},
        "messages": [
            {"role": "user", "content": [{"text": "Look."}, {"image": {"format": "png", "source": {"bytes": PNG}}}, mark]},
            {"role": "assistant", "content": [
                {"text": "Reading."},
                {"toolUse": {"toolUseId": "abcdefghi", "name": "read", "input": {"n": 1}}},
            ]},
            {"role": "user", "content": [
                {"toolResult": {"toolUseId": "abcdefghi", "content": [{"text": "No file."}], "status": "error"}},
                mark,
            ]},
        ],
    });
    assert_eq!(body(&usual_model(Api::BedrockConverse), &short_history()), expected);
    let llama =
        body(&Model::new(Api::BedrockConverse, "meta.llama4", 9000), &short_history()).to_string();
    assert!(!llama.contains("cachePoint") && !llama.contains("status"), "{llama}");
}

#[test]
fn the_hosts_fields_add_to_replace_and_remove_ours() {
    let model = usual_model(Api::OpenAiResponses);
    let items = repaired(&model, &[]);
    let body = Body::new(source(&model, &[], &items));
    let body =
        body.with_field("stream", true).with_field("store", true).with_field("model", Value::Null);
    let text = serde_json::to_string(&body).unwrap();
    assert_eq!(
        ["\"stream\":true", "\"store\"", "\"store\":true", "\"model\""]
            .map(|field| text.matches(field).count()),
        [1, 1, 1, 0]
    );
}

#[test]
fn the_hosts_generation_settings_keep_the_output_limit() {
    let model = usual_model(Api::Gemini);
    let body =
        Body::new(source(&model, &[], &[])).with_field("generationConfig", json!({"topK": 3}));
    assert_eq!(encoded(&body)["generationConfig"], json!({"topK": 3, "maxOutputTokens": 2048}));
}

#[test]
fn cache_marks_can_be_long_or_off() {
    let model = usual_model(Api::AnthropicMessages);
    let mark = |cache| {
        encoded(&Body::new(source(&model, &[], &[])).with_cache(cache))["system"][0]["cache_control"].take()
    };
    assert_eq!(mark(CacheMarks::Long), json!({"type": "ephemeral", "ttl": "1h"}));
    assert_eq!(mark(CacheMarks::Off), Value::Null);
}

#[test]
fn a_system_breakpoint_changes_only_how_openai_is_sent_the_system_prompt() {
    let part = |kind| json!([{"type": kind, "text": "Be brief.", "prompt_cache_breakpoint": {"mode": "explicit"}}]);
    for api in Api::ALL {
        let (model, tools) = (usual_model(*api), tools());
        let items = repaired(&model, &short_history());
        let plain = Body::new(source(&model, &tools, &items));
        let marked = encoded(&plain.clone().with_system_breakpoint(true));

        let mut expected = encoded(&plain);
        match api {
            Api::OpenAiChat => expected["messages"][0]["content"] = part("text"),
            Api::OpenAiResponses => {
                expected.as_object_mut().unwrap().remove("instructions").unwrap();
                let system =
                    json!({"type": "message", "role": "developer", "content": part("input_text")});
                expected["input"].as_array_mut().unwrap().insert(0, system);
            }
            _ => {}
        }
        assert_eq!(marked, expected);
        assert_eq!(check(&model, &marked), Ok(()));
    }
}

#[test]
fn a_system_breakpoint_needs_a_system_prompt_and_cache_marks() {
    for model in [Api::OpenAiChat, Api::OpenAiResponses].map(usual_model) {
        let usual = source(&model, &[], &[]);
        for source in [
            BodyInput { system: " ", ..usual.clone() },
            BodyInput { cache: CacheMarks::Off, ..usual },
        ] {
            let body = Body::new(source);
            assert_eq!(encoded(&body.clone().with_system_breakpoint(true)), encoded(&body));
        }
    }
}

#[test]
fn the_history_alone_has_no_system_prompt_tools_or_marks() {
    for (api, field) in
        Api::ALL.iter().zip(["messages", "messages", "input", "contents", "messages"])
    {
        let model = usual_model(*api);
        let history =
            encoded(&source(&model, &tools(), &repaired(&model, &short_history())).into_history());
        assert_eq!(history.as_object().unwrap().keys().collect::<Vec<_>>(), [field]);
        let text = history.to_string();
        assert!(
            text.contains("No file.") && !text.contains("brief") && !text.contains("cache"),
            "{text}"
        );
    }
}

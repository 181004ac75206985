//! A reply goes back whole to the provider that wrote it, and in its portable part to any other.

use turnkeep::citations;

use crate::chat::*;

fn searched() -> Value {
    let source = json!({"type": "web_search_result_location", "url": "https://example.org/", "cited_text": "May", "encrypted_index": "aQ=="});
    json!([
        {"type": "thinking", "thinking": "Search.", "signature": "c2ln"},
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "frost"}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
        {"type": "weather_map", "tiles": [1, 2]},
        {"type": "text", "text": "The last frost is in "},
        {"type": "text", "text": "May", "citations": [source]},
        {"type": "text", "text": ".", "mood": "sure"},
    ])
}

#[test]
fn anthropic_gets_back_server_tools_citations_and_kinds_that_we_do_not_know() {
    let mut chat = Chat::new(usual(Api::AnthropicMessages));
    let reply = chat.step(json!({"content": searched(), "stop_reason": "end_turn"}));
    assert_eq!(chat.body()["messages"][1]["content"], searched());
    assert_eq!(reply.text(), "The last frost is in May.");
    let cited = &citations(&reply)[0];
    assert_eq!(
        (cited.url(), cited.quote(), cited.range()),
        (Some("https://example.org/"), Some("May"), Some(21..24))
    );

    chat.switch_to(usual(Api::OpenAiChat));
    assert_eq!(
        chat.body()["messages"][1],
        json!({"role": "assistant", "content": "Search.\n\nThe last frost is in May."})
    );
    assert!(chat.has_repair(RepairKind::ProviderContentOmitted));
}

#[test]
fn a_refused_history_is_sent_again_without_the_providers_own_content() {
    let mut chat = Chat::new(usual(Api::AnthropicMessages));
    chat.step(json!({"content": searched()}));
    let refusal =
        Failure::new("messages.1.content.3: Extra inputs are not permitted").with_status(400);
    assert_eq!(chat.fail(refusal), Some(Diagnosis::RefusedHistory));
    let sent = chat.body()["messages"][1]["content"].clone();
    assert!(
        types(&sent).iter().all(|kind| *kind == "text") && !sent.to_string().contains("citations")
    );
}

#[test]
fn a_paused_turn_is_last_until_it_goes_on_and_loses_its_open_call_if_it_never_does() {
    let content = searched().as_array().unwrap().clone();
    let paused =
        json!({"content": content[..2], "stop_reason": "pause_turn", "container": {"id": "box_1"}});
    let mut chat = Chat::new(usual(Api::AnthropicMessages));
    assert_eq!(chat.step(paused.clone()).stop_reason(), Some(StopReason::Paused));
    let body = chat.body();
    assert_eq!(
        (&body["messages"].as_array().unwrap()[1..], &body["container"]),
        (&[json!({"role": "assistant", "content": content[..2]})][..], &json!("box_1"))
    );
    chat.step(json!({"content": content[2..], "stop_reason": "end_turn"}));
    assert_eq!(chat.body()["messages"][1]["content"], searched());

    let mut chat = Chat::new(usual(Api::AnthropicMessages));
    chat.step(paused);
    chat.append(Message::user("Never mind."));
    assert!(!chat.body().to_string().contains("srvtoolu_1"));
}

#[test]
fn citations_of_a_document_go_when_the_document_does() {
    let mut chat = Chat::forgetful(usual(Api::AnthropicMessages));
    chat.append(Message::user_blocks([Block::media(
        "application/pdf",
        MediaSource::Url("https://example.org/a"),
    )]));
    let cited = json!({"type": "text", "text": "May.", "citations": [{"type": "page_location", "document_index": 0}]});
    chat.step(json!({"content": [cited]}));
    assert_eq!(chat.body()["messages"][1]["content"][0], cited);
    for _ in 0..3 {
        chat.append(Message::user("And?"));
        chat.append(Message::assistant("No more."));
    }
    let body = chat.body();
    assert_eq!(types(&body["messages"][0]["content"]), ["text"]);
    assert_eq!(body["messages"][1]["content"], json!([{"type": "text", "text": "May."}]));
}

#[test]
fn an_ending_that_we_do_not_know_is_an_error_in_the_providers_words_and_runs_no_call() {
    let responses = [
        json!({"stop_reason": "odd", "stop_details": {"explanation": "Why."}, "content": [{"type": "tool_use", "id": "a", "name": "read"}]}),
        json!({"choices": [{"finish_reason": "odd", "error": {"message": "Why."}, "message": {"tool_calls": [{"function": {"name": "read"}}]}}]}),
        json!({"status": "incomplete", "incomplete_details": {"reason": "odd"}, "error": {"message": "Why."}, "output": [{"type": "function_call", "name": "read"}]}),
        json!({"candidates": [{"finishReason": "odd", "finishMessage": "Why.", "content": {"parts": [{"functionCall": {"name": "read"}}]}}]}),
        json!({"stopReason": "odd", "output": {"message": {"content": [{"toolUse": {"name": "read"}}]}}}),
    ];
    for (&api, response) in Api::ALL.iter().zip(responses) {
        let reply = Chat::new(usual(api)).step(response);
        let message = if api == Api::BedrockConverse { "odd" } else { "Why." };
        assert_eq!(
            (reply.stop_reason(), reply.provider_stop_reason(), reply.error_message()),
            (Some(StopReason::Error), Some("odd"), Some(message))
        );
        assert!(
            reply.tool_calls().next().is_none() && json!(reply).to_string().contains("read"),
            "{api}"
        );
    }
}

#[test]
fn a_cut_reply_is_told_however_the_provider_puts_it() {
    let gemini = json!({"candidates": [{"finishReason": "CONTINUATION", "content": {"parts": [{"text": "The"}]}}]});
    let routed = json!({"choices": [{"finish_reason": "tool_calls", "native_finish_reason": "max_output_tokens", "message": {}}]});
    for (api, response) in [(Api::Gemini, gemini), (Api::OpenAiChat, routed)] {
        assert_eq!(Chat::new(usual(api)).step(response).stop_reason(), Some(StopReason::Length));
    }
}

#[test]
fn the_host_answers_custom_and_built_in_calls_like_any_other() {
    let output = json!([
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAA"},
        {"type": "web_search_call", "id": "ws_1", "status": "completed"},
        {"type": "function_call", "id": "fc_1", "call_id": "a", "name": "read", "namespace": "files", "arguments": "{}"},
        {"type": "custom_tool_call", "id": "ct_1", "call_id": "b", "name": "sql", "input": "select 1"},
        {"type": "shell_call", "id": "sh_1", "call_id": "c", "status": "completed", "action": {"commands": ["ls"]}},
        {"type": "apply_patch_call", "id": "ap_1", "call_id": "d", "status": "completed", "operation": {"type": "delete_file", "path": "x"}},
        {"type": "computer_call", "id": "cu_1", "call_id": "e", "status": "completed", "pending_safety_checks": [], "action": {"type": "wait"}},
    ]);
    let mut chat = Chat::new(usual(Api::OpenAiResponses));
    let reply = chat.step(json!({"status": "completed", "output": output}));
    let calls: Vec<_> = reply.tool_calls().collect();
    assert!(calls.iter().map(|call| call.name()).eq([
        "read",
        "sql",
        "shell",
        "apply_patch",
        "computer"
    ]));
    assert_eq!(
        (calls[0].namespace().as_deref(), calls[1].arguments()),
        (Some("files"), r#"{"input":"select 1"}"#)
    );

    let input = chat.body()["input"].clone();
    assert_eq!(json!(input.as_array().unwrap()[1..8]), output);
    let outputs =
        ["function_call", "custom_tool_call", "shell_call", "apply_patch_call", "computer_call"];
    assert_eq!(types(&input)[8..], outputs.map(|call| format!("{call}_output")));
    assert_eq!(
        (&input[10]["output"][0]["stdout"], &input[12]["output"]["type"]),
        (&json!("Done."), &json!("computer_screenshot"))
    );

    chat.switch_to(usual(Api::AnthropicMessages));
    assert_eq!(types(&chat.body()["messages"][1]["content"]), ["tool_use"; 5]);
}

#[test]
fn commentary_goes_back_but_is_not_the_text_and_annotations_are_citations() {
    let note = json!({"type": "url_citation", "url": "https://example.org/", "title": "Frost", "start_index": 4, "end_index": 7});
    let item = |id, phase, text, notes: Value| {
        json!({"type": "message", "id": id, "role": "assistant", "status": "completed", "phase": phase,
            "content": [{"type": "output_text", "text": text, "annotations": notes}]})
    };
    let output = [
        item("msg_1", "commentary", "Checking.", json!([])),
        item("msg_2", "final_answer", "−2° now.", json!([note])),
    ];
    let mut chat = Chat::new(usual(Api::OpenAiResponses));
    let reply = chat.step(json!({"output": output}));
    assert_eq!(reply.text(), "−2° now.");
    assert_eq!(&reply.text()[citations(&reply)[0].range().unwrap()], "now");
    assert_eq!(chat.body()["input"].as_array().unwrap()[1..3], output);
}

#[test]
fn gemini_gets_back_its_code_its_images_its_ids_and_every_signature() {
    let parts = json!([
        {"executableCode": {"language": "PYTHON", "code": "1"}, "thoughtSignature": "YQ=="},
        {"codeExecutionResult": {"outcome": "OUTCOME_OK"}},
        {"inlineData": {"mimeType": "image/png", "data": PNG}, "thoughtSignature": "Yg=="},
        {"text": "", "thoughtSignature": "Yw=="},
        {"functionCall": {"id": "g-1", "name": "read", "args": {}}, "thoughtSignature": "ZA=="},
    ]);
    let mut chat = Chat::new(usual(Api::Gemini));
    chat.step(json!({"candidates": [{"finishReason": "STOP", "content": {"parts": parts}}]}));
    let contents = chat.body()["contents"].clone();
    assert_eq!(
        (&contents[1]["parts"], &contents[2]["parts"][0]["functionResponse"]["id"]),
        (&parts, &json!("g-1"))
    );
}

#[test]
fn a_call_that_converse_has_run_is_not_the_hosts() {
    let content = json!([
        {"toolUse": {"toolUseId": "t1", "name": "code", "input": {}, "type": "server_tool_use"}},
        {"toolResult": {"toolUseId": "t1", "content": [{"json": {"out": 4}}], "status": "success"}},
        {"citationsContent": {"content": [{"text": "Four"}], "citations": [{"title": "Sums"}]}},
        {"text": "."},
    ]);
    let mut chat = Chat::new(usual(Api::BedrockConverse));
    let reply =
        chat.step(json!({"stopReason": "end_turn", "output": {"message": {"content": content}}}));
    assert_eq!(
        (reply.tool_calls().count(), &*reply.text(), citations(&reply)[0].title()),
        (0, "Four.", Some("Sums"))
    );
    assert_eq!(chat.body()["messages"][1]["content"], content);
}

#[test]
fn chat_gets_back_signatures_wherever_they_ride_and_no_other_model_does() {
    let gemini = Model::new(Api::OpenAiChat, "gemini-3-pro", 200_000).with_provider("google");
    let message = json!({"role": "assistant", "content": null, "reasoning_opaque": "b3A=", "tool_calls": [
        {"id": "a", "type": "function", "function": {"name": "read", "arguments": "{}"}, "extra_content": {"google": {"thought_signature": "c2ln"}}},
        {"id": "b", "type": "custom", "custom": {"name": "sql", "input": "select 1"}},
    ]});
    let mut chat = Chat::new(gemini);
    chat.step(json!({"choices": [{"message": message}]}));
    assert_eq!(chat.body()["messages"][1], message);

    chat.switch_to(Model::new(Api::OpenAiChat, "gemini-3-flash", 200_000).with_provider("google"));
    let sent = chat.body()["messages"][1].clone();
    assert_eq!(
        sent["tool_calls"][0]["extra_content"]["google"]["thought_signature"],
        "skip_thought_signature_validator"
    );
    assert!(sent.get("reasoning_opaque").is_none());
}

#[test]
fn calls_in_a_further_choice_are_kept_and_an_alternative_is_not() {
    let call = json!({"tool_calls": [{"id": "a", "function": {"name": "read"}}]});
    let choice = |index, finish, message: &Value| json!({"index": index, "finish_reason": finish, "message": message});
    for (finish, calls) in [("tool_calls", 1), ("stop", 0)] {
        let choices =
            [choice(0, finish, &json!({"content": "Hm."})), choice(1, "tool_calls", &call)];
        assert_eq!(
            Chat::new(usual(Api::OpenAiChat))
                .step(json!({"choices": choices}))
                .tool_calls()
                .count(),
            calls
        );
    }
}

#[test]
fn a_paused_turn_ends_the_request_even_with_one_off_messages() {
    let mut chat = Chat::new(usual(Api::AnthropicMessages));
    chat.request = chat.request.clone().with_one_off_messages([Message::user("It is Monday.")]);
    let search =
        json!({"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}});
    chat.step(json!({"stop_reason": "pause_turn", "content": [search]}));
    let body = chat.body();
    assert!(body["messages"][0].to_string().contains("Monday"));
    assert_eq!(
        types(&body["messages"].as_array().unwrap().last().unwrap()["content"]),
        ["server_tool_use"]
    );
}

#[test]
fn cited_sentences_go_back_with_their_spaces_and_only_while_their_document_is_there() {
    let mut chat = Chat::empty(usual(Api::AnthropicMessages));
    let document =
        || Message::user_blocks([Block::media("application/pdf", MediaSource::Base64("JVBERi0x"))]);
    let first = block_on(chat.turn.append(document())).unwrap();
    chat.append(document());
    let cited = |text| json!({"type": "text", "text": text, "citations": [{"type": "page_location", "document_index": 1}]});
    chat.step(json!({"stop_reason": "end_turn", "content": [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
        cited("Peas grow."), {"type": "text", "text": "\n\n"}, cited("Beans too."),
    ]}));
    chat.append(Message::user("Thanks."));
    let body = chat.body().to_string();
    assert!(body.contains(r"\n\nBeans too.") && body.contains("document_index"), "{body}");

    block_on(chat.turn.exclude(&first)).unwrap();
    assert!(!chat.body().to_string().contains("document_index"));
}

#[test]
fn gemini_gets_a_signature_back_only_if_it_is_base64() {
    for (signature, is_sent) in
        [("c2lnbg==", true), ("c2lnbg", true), ("c2-_", true), ("c2lnb", false), ("c2ln=", false)]
    {
        let mut chat = Chat::new(usual(Api::Gemini));
        let parts = json!([{"text": "Yes.", "thoughtSignature": signature}]);
        chat.step(json!({"candidates": [{"finishReason": "STOP", "content": {"parts": parts}}]}));
        assert_eq!(chat.body().to_string().contains(signature), is_sent, "{signature}");
    }
}

//! Streams that end well, break off, carry an error or are cancelled.

use std::time::UNIX_EPOCH;

use turnkeep::{Delta, ReplyStream};
use turnkeep_testkit::streams::{events, frame};

use crate::chat::*;

fn read(api: Api, bytes: &[u8], piece: usize) -> Result<(Message, Vec<Delta>), Failure> {
    let (mut stream, mut deltas) = (usual(api).reply_stream(), Vec::new());
    for piece in bytes.chunks(piece) {
        deltas.extend(stream.push(piece)?);
    }
    Ok((stream.finish(UNIX_EPOCH)?, deltas))
}

fn sse(events: &[Value]) -> Vec<u8> {
    events.iter().flat_map(|event| format!("data: {event}\n\n").into_bytes()).collect()
}

fn diagnosis(api: Api, bytes: &[u8]) -> Diagnosis {
    turnkeep::providers::Classifier::default().classify(&read(api, bytes, 7).unwrap_err())
}

/// The whole response that each sample stream stands for. The arguments' keys are out of order.
fn whole(api: Api) -> &'static str {
    match api {
        Api::AnthropicMessages => {
            r#"{"id": "r1", "stop_reason": "tool_use", "usage": {"input_tokens": 100, "output_tokens": 7}, "content": [
                {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}, {"type": "text", "text": "Frost at −2°."},
                {"type": "tool_use", "id": "call_1", "name": "read", "input": {"z": 1, "a": 2}}]}"#
        }
        Api::OpenAiChat => {
            r#"{"id": "r1", "model": "m", "usage": {"prompt_tokens": 100, "completion_tokens": 7}, "choices": [
                {"finish_reason": "tool_calls", "message": {"reasoning_content": "Hm.", "content": "Frost at −2°.", "tool_calls": [
                    {"id": "call_1", "type": "function", "function": {"name": "read", "arguments": "{\"z\": 1, \"a\": 2}"}}]}}]}"#
        }
        Api::OpenAiResponses => {
            r#"{"id": "r1", "status": "completed", "usage": {"input_tokens": 100, "output_tokens": 7}, "output": [
                {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Hm."}], "encrypted_content": "gAAA"},
                {"type": "message", "id": "msg_1", "content": [{"type": "output_text", "text": "Frost at −2°."}]},
                {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "read", "arguments": "{\"z\": 1, \"a\": 2}"}]}"#
        }
        Api::Gemini => {
            r#"{"responseId": "r1", "modelVersion": "m", "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 7},
                "candidates": [{"finishReason": "STOP", "content": {"parts": [{"text": "Hm.", "thought": true}, {"text": "Frost at −2°."},
                    {"functionCall": {"id": "call_1", "name": "read", "args": {"z": 1, "a": 2}}, "thoughtSignature": "c2ln"}]}}]}"#
        }
        _ => {
            r#"{"stopReason": "tool_use", "usage": {"inputTokens": 100, "outputTokens": 7}, "output": {"message": {"content": [
                {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "c2ln"}}}, {"text": "Frost at −2°."},
                {"toolUse": {"toolUseId": "call_1", "name": "read", "input": {"z": 1, "a": 2}}}]}}}"#
        }
    }
}

#[test]
fn a_stream_gives_the_message_of_the_whole_response_however_it_is_split() {
    for &api in Api::ALL {
        let expected = usual(api).read_reply(whole(api).as_bytes(), UNIX_EPOCH).unwrap();
        assert_eq!(expected.tool_calls().next().unwrap().arguments(), r#"{"z":1,"a":2}"#);
        for piece in [1, 2, 7, 1 << 20] {
            let (reply, deltas) = read(api, &events(api.as_str()).concat(), piece).unwrap();
            assert_eq!(reply, expected, "{api}");
            let words = [
                Delta::Reasoning("Hm.".into()),
                Delta::Text("Frost at ".into()),
                Delta::Text("−2°.".into()),
            ];
            assert_eq!(deltas[..3], words, "{api}");
            assert!(matches!(&deltas[3..], [Delta::Call { name, .. }] if name == "read"), "{api}");
        }
    }
}

#[test]
fn line_ends_a_byte_order_mark_and_a_missing_last_blank_line_change_nothing() {
    for &api in &Api::ALL[..4] {
        let text = String::from_utf8(events(api.as_str()).concat()).unwrap();
        for other in
            [text.replace('\n', "\r\n"), format!("\u{feff}{text}"), text.trim_end().to_owned()]
        {
            assert_eq!(read(api, other.as_bytes(), 3), read(api, text.as_bytes(), 3), "{api}");
        }
    }
}

#[test]
fn a_stream_that_breaks_off_before_its_ending_is_retried() {
    for &api in Api::ALL {
        let (bytes, mut failures) = (events(api.as_str()).concat(), 0);
        let whole = read(api, &bytes, 99).unwrap().0;
        for cut in 0..bytes.len() {
            match read(api, &bytes[..cut], 99) {
                Ok((reply, _)) => assert_eq!(reply.blocks(), whole.blocks(), "{api} at {cut}"),
                Err(_) => {
                    failures += 1;
                    assert_eq!(
                        diagnosis(api, &bytes[..cut]),
                        Diagnosis::Transient,
                        "{api} at {cut}"
                    );
                }
            }
        }
        assert!(failures > bytes.len() * 3 / 4, "{api}");
    }
}

#[test]
fn an_error_after_status_200_is_classified_like_any_other() {
    let exception = |kind, text: &str| {
        frame(
            &[(":message-type", "exception"), (":exception-type", kind)],
            &json!({"message": text}).to_string(),
        )
    };
    let failed = json!({"type": "response.failed", "response": {"error": {"code": "server_error", "message": "Oh."}}});
    let cases = [
        (
            Api::AnthropicMessages,
            sse(&[json!({"type": "error", "error": {"type": "overloaded_error"}})]),
        ),
        (Api::OpenAiChat, sse(&[json!({"error": {"code": 502, "message": "Oh."}, "choices": []})])),
        (Api::OpenAiResponses, sse(&[failed])),
        (Api::Gemini, br#"{"error": {"code": 503, "message": "Oh."}}"#.to_vec()),
        (Api::BedrockConverse, exception("modelStreamErrorException", "Oh.")),
    ];
    for (api, error) in cases {
        let bytes = [events(api.as_str())[..3].concat(), error].concat();
        assert_eq!(diagnosis(api, &bytes), Diagnosis::Transient, "{api}");
        assert!(
            ["Oh.", "overloaded"]
                .iter()
                .any(|word| read(api, &bytes, 5).unwrap_err().message().contains(word))
        );
    }
    let too_long = exception("validationException", "Input is too long for requested model.");
    assert!(matches!(diagnosis(Api::BedrockConverse, &too_long), Diagnosis::Overflow(_)));
}

#[test]
fn a_body_that_is_no_stream_says_so_and_is_not_retried() {
    for &api in Api::ALL {
        assert!(
            read(api, whole(api).as_bytes(), 64).unwrap_err().message().contains("not a stream"),
            "{api}"
        );
        assert_eq!(diagnosis(api, whole(api).as_bytes()), Diagnosis::Permanent);
        assert!(
            read(api, br#"{"message": "Bad key."}"#, 5).unwrap_err().message().contains("Bad key."),
            "{api}"
        );
    }
}

#[test]
fn an_event_over_the_limit_is_refused_before_its_end() {
    let mut stream = usual(Api::OpenAiChat).reply_stream();
    stream.push(b"data: ").unwrap();
    let mebibytes = (0..40).take_while(|_| stream.push(&[b'x'; 1 << 20]).is_ok()).count();
    assert_eq!(mebibytes, ReplyStream::MAX_EVENT_BYTES >> 20);
    assert!(stream.finish(UNIX_EPOCH).unwrap_err().message().contains("33554432 bytes"));

    let huge = frame(&[], &"x".repeat(ReplyStream::MAX_EVENT_BYTES));
    assert!(usual(Api::BedrockConverse).reply_stream().push(&huge[..12]).is_err());
}

#[test]
fn a_damaged_frame_is_retried() {
    let mut bytes = events("bedrock-converse-stream").concat();
    bytes[100] ^= 1;
    assert_eq!(diagnosis(Api::BedrockConverse, &bytes), Diagnosis::Transient);
}

#[test]
fn the_model_is_shown_the_text_of_a_cancelled_reply_and_no_call() {
    for &api in Api::ALL {
        let mut chat = Chat::new(usual(api));
        let (mut stream, events) = (chat.prompt().model().reply_stream(), events(api.as_str()));
        stream.push(&events[..events.len() - 1].concat()).unwrap();
        let partial = stream.cancel(UNIX_EPOCH);
        assert_eq!(
            (partial.stop_reason(), partial.tool_calls().count()),
            (Some(StopReason::Aborted), 0)
        );
        chat.append(partial);
        chat.append(Message::user("Stop. Where?"));
        let prompt = chat.prompt();
        assert!(
            prompt.messages().map(Message::text).eq([
                "Frost tonight?",
                "Frost at −2°.",
                "Stop. Where?"
            ]),
            "{api}"
        );
    }
}

#[test]
fn chat_calls_are_told_apart_without_a_useful_index() {
    for index in [json!(null), json!(0)] {
        let piece = |call: Value| json!({"choices": [{"delta": {"tool_calls": [call]}}]});
        let opening = |id| {
            piece(json!({"index": index, "id": id, "function": {"name": "read", "arguments": "{"}}))
        };
        let rest = piece(json!({"index": index, "function": {"arguments": "}"}}));
        let end = json!({"choices": [{"finish_reason": "tool_calls"}]});
        let (reply, _) =
            read(Api::OpenAiChat, &sse(&[opening("a"), rest.clone(), opening("b"), rest, end]), 9)
                .unwrap();
        assert!(
            reply
                .tool_calls()
                .map(|call| (call.id(), call.arguments()))
                .eq([("a", "{}"), ("b", "{}")])
        );
    }
}

#[test]
fn a_block_that_anthropic_withdraws_gives_its_index_to_the_fallback() {
    let start =
        |block: Value| json!({"type": "content_block_start", "index": 0, "content_block": block});
    let events = [
        start(json!({"type": "tool_use", "id": "a", "name": "read", "input": {}})),
        json!({"type": "content_block_stop", "index": 0, "incomplete": true}),
        start(json!({"type": "fallback"})),
        json!({"type": "message_stop"}),
    ];
    let (reply, _) = read(Api::AnthropicMessages, &sse(&events), 9).unwrap();
    assert_eq!(
        reply.blocks(),
        [Block::provider(Api::AnthropicMessages, &json!({"type": "fallback"}))]
    );
}

#[test]
fn a_body_asks_for_a_stream_and_its_usage_where_the_api_takes_that_in_the_body() {
    let asks = |model| {
        let body = json!(Chat::new(model).prompt().body().with_stream(true));
        (body["stream"] == true, body["stream_options"]["include_usage"] == true)
    };
    let expected = [(true, false), (true, true), (true, false), (false, false), (false, false)];
    assert!(Api::ALL.iter().map(|api| asks(usual(*api))).eq(expected));
    assert_eq!(asks(usual(Api::OpenAiChat).with_provider("mistral")), (true, false));
}

fn chat_calls(pieces: &[Value], finish_reason: Option<&str>) -> Vec<u8> {
    let chunk = |piece: &Value| json!({"choices": [{"delta": {"tool_calls": [piece]}}]});
    let end = json!({"choices": [{"delta": {}, "finish_reason": finish_reason}]});
    [sse(&Vec::from_iter(pieces.iter().map(chunk).chain([end]))), b"data: [DONE]\n\n".to_vec()]
        .concat()
}

#[test]
fn a_half_written_call_is_never_handed_to_the_host() {
    let call = |arguments| [json!({"id": "a", "function": {"name": "rm", "arguments": arguments}})];
    let unended = chat_calls(&call(r#"{"path":"/ho"#), None);
    assert_eq!(diagnosis(Api::OpenAiChat, &unended), Diagnosis::Transient);

    let (cut, _) = read(Api::OpenAiChat, &chat_calls(&call(""), Some("length")), 7).unwrap();
    assert_eq!((cut.stop_reason(), cut.tool_calls().count()), (Some(StopReason::Length), 0));
}

#[test]
fn calls_without_an_index_are_told_apart_by_id_or_name() {
    let piece =
        |id, name, arguments| json!({"id": id, "function": {"name": name, "arguments": arguments}});
    let unnamed = vec![piece("", "a", r#"{"x":1}"#), piece("", "b", r#"{"y":2}"#)];
    let interleaved =
        vec![piece("1", "a", r#"{"x":"#), piece("2", "b", r#"{"y":2}"#), piece("1", "", "1}")];
    for pieces in [unnamed, interleaved] {
        let (reply, _) =
            read(Api::OpenAiChat, &chat_calls(&pieces, Some("tool_calls")), 7).unwrap();
        let calls: Vec<_> =
            reply.tool_calls().map(|call| (call.name(), call.arguments())).collect();
        assert_eq!(calls, [("a", r#"{"x":1}"#), ("b", r#"{"y":2}"#)]);
    }
}

#[test]
fn an_error_in_any_framing_fails_the_stream_and_keeps_its_words() {
    let text = sse(&[json!({"choices": [{"delta": {"content": "Frost"}}]})]);
    for (error, words) in [
        (r#"data: {"object":"error","message":"CUDA out of memory","code":500}"#, "CUDA"),
        (r#"error: {"code":400,"message":"the request exceeds the context size"}"#, "exceeds"),
        ("event: error\ndata: Overloaded", "Overloaded"),
    ] {
        let bytes = [&text, error.as_bytes(), b"\n\ndata: [DONE]\n\n"].concat();
        for piece in [1, 7, 1 << 20] {
            let failure = read(Api::OpenAiChat, &bytes, piece).unwrap_err();
            assert!(failure.to_string().contains(words), "{failure}");
        }
    }
}

#[test]
fn an_error_body_means_the_same_whole_or_streamed() {
    for body in [r#"{"error":{"code":429,"message":"Provider returned error"}}"#, ""] {
        let whole = usual(Api::OpenAiChat).read_reply(body.as_bytes(), UNIX_EPOCH).unwrap_err();
        let whole = turnkeep::providers::Classifier::default().classify(&whole.into());
        assert_eq!([whole, diagnosis(Api::OpenAiChat, body.as_bytes())], [Diagnosis::Transient; 2]);
    }
}

#[test]
fn text_that_the_final_response_leaves_out_is_kept() {
    let response = json!({"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}, "output": []});
    let bytes = sse(&[
        json!({"type": "response.output_text.delta", "delta": "Frost ton"}),
        json!({"type": "response.incomplete", "response": response}),
    ]);
    assert_eq!(read(Api::OpenAiResponses, &bytes, 7).unwrap().0.text(), "Frost ton");
}

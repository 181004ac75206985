//! Every kind of content goes from rig to the stored form and back, and from turnkeep to rig and back.

use rig_core::completion::{Cost, Usage};
use rig_core::message::{
    self as rig, AssistantContent, AssistantMessage, Audio, AudioMediaType, CallId, Citation,
    Document, DocumentMediaType, DocumentSourceKind as Source, Image, ImageDetail, ImageMediaType,
    Opaque, Origin, Reasoning, SourceLocation, StopReason, Text, ToolCall, ToolFunction, ToolName,
    ToolResultContent, UserContent, Video, VideoMediaType,
};
use serde_json::{Value, json};
use turnkeep::{Api, Block, MediaSource, Memory, Message, Model, Request, SessionKey, Sessions};
use turnkeep::{Extractive, Role, Step};
use turnkeep_rig_example::convert::{self, from_rig, to_rig};

fn claude() -> Model {
    Model::new(Api::AnthropicMessages, "claude-sonnet-4-5", 200_000)
}

/// Checks that `message` comes back from its stored JSON, and returns the stored messages.
#[track_caller]
fn round_trip(message: impl Into<rig::Message>, model: &Model) -> Vec<Message> {
    let message = message.into();
    let json = serde_json::to_string(&from_rig(&message, model).unwrap()).unwrap();
    let stored: Vec<Message> = serde_json::from_str(&json).unwrap();
    assert_eq!(to_rig(&stored).unwrap(), [message], "{json}");
    stored
}

fn call(id: &str, arguments: &str) -> ToolCall {
    ToolCall::from_wire(id, ToolFunction::parse(ToolName::new("read").unwrap(), arguments))
}

fn and_none<T>(values: impl IntoIterator<Item = T>) -> impl Iterator<Item = Option<T>> {
    values.into_iter().map(Some).chain([None])
}

#[test]
fn every_medium_comes_back_from_every_source() {
    use {AudioMediaType as A, DocumentMediaType as D, ImageMediaType as I, VideoMediaType as V};
    let sources = [
        Source::url("https://example.org/a"),
        Source::base64("AAEC"),
        Source::file_id("file_1"),
        Source::Raw(vec![0, 159, 255]),
        Source::string("Olá"),
        Source::Unknown,
    ];
    for (data, params) in sources.iter().flat_map(|it| [(it, None), (it, Some(json!({"n": 1})))]) {
        let mut parts = Vec::new();
        for media_type in and_none([I::JPEG, I::PNG, I::GIF, I::WEBP, I::HEIC, I::HEIF, I::SVG]) {
            for detail in and_none([ImageDetail::Low, ImageDetail::High, ImageDetail::Auto]) {
                let (data, media_type) = (data.clone(), media_type.clone());
                let image = Image { data, media_type, detail, native: None };
                let result = call("c1", "{}").result(vec![ToolResultContent::Image(image.clone())]);
                round_trip(result, &claude());
                let drawn = AssistantContent::Image(image.clone()).with_native(json!({"id": "ig"}));
                round_trip(drawn, &claude());
                parts.push(UserContent::Image(image));
            }
        }
        let audio = [A::WAV, A::MP3, A::AIFF, A::AAC, A::OGG, A::FLAC, A::M4A, A::PCM16, A::PCM24];
        for media_type in and_none(audio) {
            parts.push(UserContent::Audio(Audio { data: data.clone(), media_type }));
        }
        for media_type in and_none([V::AVI, V::MP4, V::MPEG, V::MOV, V::WEBM]) {
            let (data, additional_params) = (data.clone(), params.clone());
            parts.push(UserContent::Video(Video { data, media_type, additional_params }));
        }
        let documents = [D::PDF, D::TXT, D::RTF, D::HTML, D::CSS, D::MARKDOWN, D::CSV, D::XML];
        for media_type in and_none(documents.into_iter().chain([D::Javascript, D::Python])) {
            let (data, additional_params) = (data.clone(), params.clone());
            parts.push(UserContent::Document(Document { data, media_type, additional_params }));
        }
        for block in round_trip(parts, &claude())[0].blocks() {
            assert!(block.part().is_media(), "{block:?}");
            let rest = block.provider_fields("rig").unwrap_or_default();
            assert!(!rest.contains("value"), "the bytes are stored twice in {block:?}");
        }
    }
}

#[test]
fn calls_and_results_keep_their_ids_their_forms_and_their_order() {
    // The second id is one that rig makes up, and its arguments are cut short.
    let calls = [call("c1", r#"{"path":"a","at":0.1}"#), call("", r#"{"path": "b"#)];
    round_trip(calls.clone().map(AssistantContent::ToolCall).to_vec(), &claude());

    let json = [json!({"rows": [1, 2.5]}), json!("text"), Value::Null].map(ToolResultContent::json);
    let parts = vec![
        UserContent::ToolResult(calls[0].result(json.to_vec())),
        UserContent::ToolResult(calls[1].error_result(vec![ToolResultContent::text("{}")])),
        UserContent::text("And"),
        UserContent::text(""),
        UserContent::ToolResult(calls[0].result(Vec::new())),
    ];
    let roles: Vec<_> = round_trip(parts, &claude()).iter().map(Message::role).collect();
    assert_eq!(roles, [Role::ToolResult, Role::ToolResult, Role::User, Role::ToolResult]);
}

#[test]
fn system_messages_and_empty_ones_come_back() {
    round_trip(rig::Message::system("Be brief."), &claude());
    round_trip(Vec::<UserContent>::new(), &claude());
    round_trip(Vec::<AssistantContent>::new(), &claude());
}

#[test]
fn a_reply_comes_back_whole_from_any_api_and_with_any_ending() {
    let page = rig::Source::new(SourceLocation::Url { url: "https://example.org".into() });
    let cited = Text::new("Dry.").with_citations([Citation::new([page.confidence(0.3)])]);
    let plain = [
        AssistantContent::Text(cited),
        AssistantContent::reasoning("Hm."),
        AssistantContent::Reasoning(Reasoning { redacted: true, ..Reasoning::default() }),
        AssistantContent::ToolCall(call("c1", "{}")),
        AssistantContent::Opaque(Opaque { item: json!({"type": "search"}), replay: true }),
        AssistantContent::Opaque(Opaque { item: json!("step"), replay: false }),
    ];
    let item = json!({"id": "x_1", "signature": "c2ln", "thoughtSignature": "c2ln", "new": null});
    let mut content = plain.to_vec();
    content.extend(plain.map(|part| part.with_native(item.clone())));

    let failures = [StopReason::Error("Refused".into()), StopReason::Aborted("Stopped".into())];
    let stops =
        [StopReason::Stop, StopReason::Length, StopReason::ToolUse].into_iter().chain(failures);
    let apis = ["anthropic.messages", "openai.chat", "openai.responses", "gemini.generate_content"];
    for stop in and_none(stops) {
        for api in and_none(apis.into_iter().chain(["cohere.chat"])) {
            let origin = api.map(|api| Origin {
                response_model: Some("m-2".into()),
                response_id: Some("r1".into()),
                context: Some(rig::Fingerprint::of(&"tools")),
                ..Origin::new(api, "p", "m")
            });
            let reply = AssistantMessage::new(content.clone());
            round_trip(reply.with_origin(origin).with_stop(stop.clone()), &claude());
        }
    }
}

/// Returns a signed reply of each API, as its model and as turnkeep and rig hold it.
fn signed_replies() -> Vec<(Model, Message, AssistantMessage)> {
    let reply = |model: Model, api, provider, parts: Vec<(Block, AssistantContent, Value)>| {
        let ours = Message::assistant_blocks(parts.iter().map(|part| part.0.clone()))
            .with_model(model.api().as_str(), model.provider(), model.id())
            .with_stop_reason(turnkeep::StopReason::ToolUse);
        let content = parts.into_iter().map(|(_, part, item)| part.with_native(item)).collect();
        let origin = Origin::new(rig::Api::from_static(api), provider, model.id());
        (model, ours, AssistantMessage::rolled_back(Some(origin), content))
    };
    let thought = || AssistantContent::reasoning("Hm.");
    let redacted =
        AssistantContent::Reasoning(Reasoning { redacted: true, ..Reasoning::default() });
    let read = || AssistantContent::ToolCall(call("c1", "{}"));
    let sealed =
        json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "ZW5j"});
    let anthropic = vec![
        (
            Block::thinking("Hm.", Some("c2ln")),
            thought(),
            json!({"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}),
        ),
        (
            Block::thinking("", None)
                .with_field("redacted", true)
                .with_field("thinkingSignature", "ZW5j"),
            redacted,
            json!({"type": "redacted_thinking", "data": "ZW5j"}),
        ),
        (
            Block::provider(Api::AnthropicMessages, &json!({"type": "new"})),
            AssistantContent::Opaque(Opaque { item: json!({"type": "new"}), replay: true }),
            Value::Null,
        ),
    ];
    let responses = vec![
        (Block::thinking("", Some(&sealed.to_string())), AssistantContent::reasoning(""), sealed),
        (
            Block::text("Wait.").with_field("textSignature", r#"{"v":1,"id":"msg_1"}"#),
            AssistantContent::text("Wait."),
            json!({"type": "message", "role": "assistant", "status": "completed", "id": "msg_1",
                "content": [{"type": "output_text", "text": "Wait.", "annotations": []}]}),
        ),
        (
            Block::tool_call("c1|fc_1", "read", json!({})),
            read(),
            json!({"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "read", "arguments": "{}"}),
        ),
    ];
    let gemini = vec![
        (
            Block::thinking("Hm.", Some("c2ln")),
            thought(),
            json!({"text": "Hm.", "thought": true, "thoughtSignature": "c2ln"}),
        ),
        (
            Block::text("").with_field("textSignature", "dGV4"),
            AssistantContent::text(""),
            json!({"text": "", "thoughtSignature": "dGV4"}),
        ),
        (
            Block::tool_call("c1", "read", json!({})).with_field("thoughtSignature", "Y2Fs"),
            read(),
            json!({"functionCall": {"name": "read", "args": {}}, "thoughtSignature": "Y2Fs"}),
        ),
    ];
    vec![
        reply(claude(), "anthropic.messages", "anthropic", anthropic),
        reply(
            Model::new(Api::OpenAiResponses, "gpt-5", 200_000),
            "openai.responses",
            "openai",
            responses,
        ),
        reply(
            Model::new(Api::Gemini, "gemini-3-pro", 200_000),
            "gemini.generate_content",
            "gcp.gemini",
            gemini,
        ),
    ]
}

#[test]
fn signatures_move_between_turnkeeps_fields_and_rigs_items() {
    for (model, ours, theirs) in signed_replies() {
        assert_eq!(to_rig([&ours]).unwrap(), [theirs.clone().into()]);
        assert_eq!(round_trip(theirs, &model)[0].blocks(), ours.blocks());
    }
}

/// Returns what rig is given for `model`, once a conversation with `writer` is stored.
async fn prepared(history: &[rig::Message], writer: &Model, model: &Model) -> Vec<rig::Message> {
    let sessions = Sessions::builder(Memory::new()).summarizer(Extractive).build().unwrap();
    let mut turn = sessions.begin_key(&SessionKey::new("rig")).await.unwrap();
    turn.append_all(history.iter().flat_map(|it| from_rig(it, writer).unwrap())).await.unwrap();
    let step = turn.prepare(&Request::new(model.clone())).await.unwrap();
    let Step::Send(prompt) = step else { panic!("no flush is due") };
    to_rig(prompt.messages()).unwrap()
}

#[tokio::test]
async fn a_prompt_keeps_signed_and_encrypted_reasoning_for_its_own_model_alone() {
    let chat = Model::new(Api::OpenAiChat, "gpt-5", 200_000).with_provider("openrouter");
    let sealed =
        AssistantContent::reasoning("").with_native(json!({"reasoning_details": ["ZW5j"]}));
    let content = vec![sealed, AssistantContent::ToolCall(call("", "{}"))];
    let origin = Origin::new("openai.chat", "openrouter", "gpt-5");
    let on_chat = (chat, AssistantMessage::rolled_back(Some(origin), content));

    let signed = signed_replies().into_iter().map(|(model, _, reply)| (model, reply));
    for (model, reply) in signed.chain([on_chat]) {
        let next = match reply.tool_calls().next() {
            Some(call) => call.result(vec![ToolResultContent::json(json!([1]))]).into(),
            None => rig::Message::user("Go on."),
        };
        let history = [rig::Message::user("Read it."), reply.into(), next];
        assert_eq!(prepared(&history, &model, &model).await, history);

        let other = Model::new(Api::OpenAiChat, "gpt-4o", 128_000);
        let sent = json!(prepared(&history, &model, &other).await).to_string();
        assert!(!sent.contains("native") && !sent.contains("ZW5j"), "{sent}");
    }
}

#[test]
fn turnkeeps_own_messages_come_back_from_rig() {
    let upload = MediaSource::File { provider: "anthropic", id: "file_1" };
    for message in [
        Message::user_blocks([
            Block::text("Look."),
            Block::image("image/png", "AAEC"),
            Block::media("audio/wav", MediaSource::Base64("AAEC")),
            Block::media("video/mp4", MediaSource::Url("https://example.org/a.mp4")),
            Block::media("application/pdf", upload),
        ]),
        Message::tool_result("c1", "read", "Dry"),
        Message::tool_error("c1", "read", "No such file"),
    ] {
        assert_eq!(from_rig(&to_rig([&message]).unwrap()[0], &claude()).unwrap(), [message]);
    }
}

#[test]
fn a_result_names_its_call_without_the_id_of_the_item() {
    let sent = to_rig([&Message::tool_result("c1|fc_1", "read", "Dry")]).unwrap();
    let name = ToolName::new("read").unwrap();
    assert_eq!(sent, [rig::Message::tool_result(CallId::from_wire("c1"), name, "Dry")]);
}

#[test]
fn usage_is_counted_in_turnkeeps_terms_and_comes_back_in_rigs() {
    let counts = Usage::new()
        .input_tokens(1000)
        .output_tokens(50)
        .total_tokens(1050)
        .cached_input_tokens(600)
        .cache_creation_input_tokens(300);
    let ours = turnkeep::Usage::new(100, 50).with_cache_read(600).with_cache_write(300);
    assert_eq!(convert::usage(&Message::assistant("").with_usage(ours)), Some(counts));

    let whole = counts.reasoning_tokens(20).tool_use_prompt_tokens(40).cost(Cost::from_total(0.25));
    let reply = convert::with_usage(&Message::assistant(""), whole);
    assert_eq!(reply.usage(), Some(ours.with_total(1010).with_reasoning(20).with_cost(0.25)));
    assert_eq!(reply.field::<Value>("usage").unwrap()["cost"]["total"], 0.25);
    assert_eq!(convert::usage(&reply), Some(whole));
}

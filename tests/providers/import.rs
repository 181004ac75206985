//! A history in a provider's format moves in.

use crate::chat::*;

#[test]
fn our_own_body_is_read_back_into_a_history_that_gives_the_same_body() {
    for &api in Api::ALL {
        let mut chat = Chat::empty(usual(api));
        chat.request = chat.request.clone().with_system("Be brief.");
        let pdf =
            Block::media("application/pdf", MediaSource::Base64("JVBERi0x")).with_name("lease");
        chat.append(Message::user_blocks([
            Block::text("Look."),
            Block::image("image/png", PNG),
            pdf,
        ]));
        chat.append(Message::assistant_blocks([
            Block::text("Reading."),
            Block::tool_call("call1", "read", json!({"n": 1})),
        ]));
        chat.append(Message::tool_result("call1", "read", "Peas."));
        let body = chat.body();

        let conversation = usual(api).read_request(body.to_string().as_bytes()).unwrap();
        assert_eq!(conversation.messages()[2].tool_name(), Some("read"), "{api}");
        let mut moved = Chat::empty(usual(api));
        moved.request = Request::new(usual(api))
            .with_system(conversation.system())
            .with_tools(conversation.tools().to_vec());
        assert_eq!(block_on(moved.turn.append_all(conversation.into_messages())).unwrap().len(), 3);
        assert_eq!(moved.body(), body, "{api}");
    }
}

#[test]
fn a_body_that_is_no_request_of_this_api_names_the_place_of_the_fault() {
    let cases = [
        (
            Api::OpenAiChat,
            r#"{"messages": [{"role": "user"}, {"role": "wizard"}]}"#,
            r#"messages[1]: unknown role "wizard""#,
        ),
        (
            Api::OpenAiChat,
            r#"{"messages": [{"role": "user", "content": 7}]}"#,
            "messages[0]: content: invalid type",
        ),
        (
            Api::AnthropicMessages,
            r#"{"messages": [{"role": "assistant", "tool_calls": []}]}"#,
            "Chat Completions",
        ),
        (Api::Gemini, r#"{"messages": []}"#, "no `contents`"),
        (Api::OpenAiResponses, "input: hello", "line 1"),
    ];
    for (api, body, cause) in cases {
        let error = usual(api).read_request(body.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_batch_with_a_message_that_is_refused_stores_nothing() {
    let mut chat = Chat::new(usual(Api::OpenAiChat));
    let deep = (0..600).fold(json!(1), |inner, _| json!([inner]));
    let batch = [Message::assistant("Fine."), Message::user("Deep.").with_field("details", deep)];
    assert!(block_on(chat.turn.append_all(batch)).is_err());
    assert_eq!(block_on(chat.turn.append_all([])).unwrap(), []);
    assert_eq!(chat.turn.branch().items().len(), 1);
}

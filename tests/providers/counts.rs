//! Token counts that are not the size of the context.

use turnkeep::Usage;

use crate::chat::*;

/// A turn with a prompt of about 40,000 tokens, and our estimate of that.
fn long_chat() -> (Chat, u64) {
    let mut chat = Chat::empty(usual(Api::AnthropicMessages));
    chat.append(Message::user(prose(28_000)));
    let tokens = chat.prompt().report().size().context().total();
    (chat, tokens)
}

#[test]
fn all_iterations_are_billed_and_the_last_is_the_size() {
    let (mut chat, tokens) = long_chat();
    let call = |kind| json!({"type": kind, "input_tokens": tokens, "output_tokens": 10});
    let usage = json!({"input_tokens": 2 * tokens, "iterations": [call("message"), call("message"), call("advisor_message")]});
    let reply = chat.step(json!({"content": [{"type": "text", "text": "No."}], "usage": usage}));
    assert_eq!(reply.usage(), Some(Usage::new(3 * tokens, 30).with_total(tokens + 10)));
    let size = *chat.prompt().report().size();
    assert_eq!((size.context().reported(), size.miscount()), (tokens + 10, None));
}

#[test]
fn a_count_far_from_the_estimate_is_reported_and_not_believed() {
    let search = [
        json!({"type": "server_tool_use", "id": "s"}),
        json!({"type": "web_search_tool_result", "tool_use_id": "s"}),
    ];
    let cases = [
        (40, &[][..], Some(true)),
        (70, &[], None),
        (180, &[], None),
        (180, &search, Some(false)),
        (1000, &[], Some(false)),
    ];
    for (percent, blocks, is_cut) in cases {
        let (mut chat, tokens) = long_chat();
        let content = [blocks, &[json!({"type": "text", "text": "No."})]].concat();
        chat.step(json!({"content": content, "usage": {"input_tokens": tokens * percent / 100, "output_tokens": 50_000}}));
        let report = block_on(chat.turn.finish()).unwrap();
        assert_eq!(
            report.miscount().map(|it| (it.is_cut(), it.estimated())),
            is_cut.map(|it| (it, tokens)),
            "{percent}"
        );
        assert_eq!(
            report.context_tokens().unwrap().abs_diff(tokens) < 100,
            is_cut.is_some(),
            "{percent}"
        );
        assert!(report.compactions().is_empty());
    }
}

#[test]
fn a_frugal_tokenizer_or_a_long_linked_document_is_no_miscount() {
    let hindi = Message::user("मटर को आज पानी चाहिए और थोड़ी छाया भी। ".repeat(500));
    let linked = Message::user_blocks([Block::media(
        "application/pdf",
        MediaSource::Url("https://example.org/a"),
    )]);
    for (message, percent) in [(hindi, 35), (linked, 900)] {
        let mut chat = Chat::empty(usual(Api::AnthropicMessages));
        chat.append(message);
        let counted = chat.prompt().report().size().context().total() * percent / 100;
        chat.step(json!({"content": [{"type": "text", "text": "No."}], "usage": {"input_tokens": counted}}));
        assert_eq!(chat.prompt().report().size().context().reported(), counted);
    }
}

#[test]
fn chat_counts_add_up_to_the_providers_total() {
    let usage = |usage: Value| {
        let usage = Chat::new(usual(Api::OpenAiChat))
            .step(json!({"choices": [{"message": {}}], "usage": usage}))
            .usage()
            .unwrap();
        (usage.prompt(), usage.output())
    };
    let both = json!({"cached_tokens": 90, "cache_write_tokens": 90});
    assert_eq!(
        usage(json!({"prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": both})),
        (100, 5)
    );
    assert_eq!(
        usage(json!({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 55})),
        (10, 45)
    );
    let audio = json!({"audio_tokens": 40});
    assert_eq!(
        usage(
            json!({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 55, "prompt_tokens_details": audio})
        ),
        (50, 5)
    );
}

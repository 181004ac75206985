//! Compaction on the provider's side.

use turnkeep::Config;
use turnkeep::context::{PrefixChange, Replacements};

use crate::chat::*;

const PIN: &str = "Never sow in frost.";

fn asking(model: Model) -> Chat {
    let config = Config::parse("{agents: {defaults: {compaction: {serverSide: true}}}}").unwrap();
    let mut chat = Chat::configured(model, config);
    block_on(chat.turn.pin(PIN, &chat.request)).unwrap();
    chat.append(Message::user(format!("The gate code is 4471. {}", prose(9000))));
    chat
}

/// A chat whose provider has answered with a summary of its own.
fn compacted(api: Api, summary: Option<&str>) -> Chat {
    let mut chat = asking(usual(api));
    chat.step(match api {
        Api::AnthropicMessages => json!({"stop_reason": "end_turn", "content": [
            {"type": "compaction", "content": summary}, {"type": "text", "text": "Noted."}]}),
        _ => json!({"status": "completed", "output": [
            {"type": "message", "id": "msg_1", "content": [{"type": "output_text", "text": "Noted."}]},
            {"type": "compaction", "id": "cmp_1", "encrypted_content": summary}]}),
    });
    chat.append(Message::user("And now?"));
    chat
}

/// Whether the body has the provider's summary, the original message and the pin.
fn shows(chat: &mut Chat) -> [bool; 3] {
    let body = chat.body().to_string();
    ["GARDEN", "4471", PIN].map(|text| body.contains(text))
}

#[test]
fn only_a_provider_that_can_compact_is_asked_to() {
    let prompt = asking(usual(Api::AnthropicMessages)).prompt();
    let edit =
        json!({"type": "compact_20260112", "trigger": {"type": "input_tokens", "value": 144_000}});
    assert_eq!(json!(prompt.body())["context_management"], json!({"edits": [edit]}));
    assert!(prompt.headers().eq([("anthropic-beta", "compact-2026-01-12")]));
    let field = json!([{"type": "compaction", "compact_threshold": 144_000}]);
    assert_eq!(asking(usual(Api::OpenAiResponses)).body()["context_management"], field);

    let small = usual(Api::AnthropicMessages).with_window(64_000);
    let unasked = Chat::new(usual(Api::AnthropicMessages));
    for mut chat in [asking(usual(Api::OpenAiChat)), asking(small), unasked] {
        assert!(
            chat.body().get("context_management").is_none() && chat.prompt().headers().count() == 0
        );
    }
}

#[test]
fn its_summary_stands_for_the_history_for_that_provider_alone() {
    for api in [Api::AnthropicMessages, Api::OpenAiResponses] {
        let mut chat = compacted(api, Some("GARDEN"));
        let prompt = chat.prompt();
        assert_eq!(prompt.report().prefix_change(), Some(PrefixChange::Compaction));
        assert!(prompt.report().size().context().total() < 2000);
        assert_eq!(shows(&mut chat), [true, false, true], "{api}");

        chat.switch_to(usual(Api::Gemini));
        assert_eq!(shows(&mut chat), [false, true, true], "{api}");
    }
}

#[test]
fn a_summary_that_failed_or_is_refused_leaves_the_originals() {
    assert_eq!(shows(&mut compacted(Api::AnthropicMessages, None)), [false, true, true]);

    let mut chat = compacted(Api::AnthropicMessages, Some("GARDEN"));
    let refusal = Failure::new("messages.1.content.0: invalid `compaction` block").with_status(400);
    assert_eq!(chat.fail(refusal), Some(Diagnosis::RefusedHistory));
    assert_eq!(shows(&mut chat), [false, true, true]);
}

#[test]
fn excluding_or_rewriting_a_message_withdraws_the_summary_that_was_made_of_it() {
    for is_rewritten in [false, true] {
        let mut chat = compacted(Api::AnthropicMessages, Some("GARDEN"));
        let first = chat.turn.branch().items()[0].entry_id().unwrap().clone();
        match is_rewritten {
            true => drop(
                block_on(
                    chat.turn.rewrite(Replacements::new([(first, Message::user("[redacted]"))])),
                )
                .unwrap(),
            ),
            false => block_on(chat.turn.exclude(&first)).unwrap(),
        }
        assert_eq!(shows(&mut chat), [false, false, true]);
    }
}

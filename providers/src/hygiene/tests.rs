use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use turnkeep_transcript::{Block, EntryId, Message, Part};

use super::*;

fn claude() -> Model {
    Model::new(Api::AnthropicMessages, "claude-sonnet-4-5", 200_000)
}

fn gpt() -> Model {
    Model::new(Api::OpenAiChat, "gpt-5", 200_000)
}

fn converse() -> Model {
    Model::new(Api::BedrockConverse, "anthropic.claude-sonnet-4-5", 200_000)
}

fn user(text: &str) -> Message {
    Message::user(text)
}

fn call(id: &str) -> Block {
    Block::tool_call(id, "read", json!({}))
}

fn calls(ids: &[&str]) -> Message {
    Message::assistant_blocks(ids.iter().map(|id| call(id)))
}

fn result(id: &str, text: &str) -> Message {
    Message::tool_result(id, "read", text)
}

fn signed(text: &str) -> Block {
    Block::thinking(text, Some("c2lnbg=="))
}

fn by(model: &Model, blocks: impl IntoIterator<Item = Block>) -> Message {
    Message::assistant_blocks(blocks).with_model(model.api().as_str(), model.provider(), model.id())
}

fn stored(message: Value) -> Message {
    serde_json::from_str(&message.to_string()).unwrap()
}

fn png_bytes(side: u32, length: usize) -> Vec<u8> {
    let mut bytes =
        [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", &side.to_be_bytes()[..], &[0, 0, 0, 1]].concat();
    bytes.resize(length, 0);
    bytes
}

fn png(side: u32) -> Block {
    Block::image("image/png", STANDARD.encode(png_bytes(side, 33)))
}

/// Entries are named for their positions.
fn items(messages: &[Message]) -> Vec<Item> {
    let named = |(position, message): (usize, &Message)| {
        Item::new(EntryId::new(position.to_string()), message.clone())
    };
    messages.iter().enumerate().map(named).collect()
}

fn repair(model: &Model, messages: &[Message]) -> RepairedHistory {
    Hygiene::default().apply(&items(messages), model, true)
}

impl RepairedHistory {
    /// One line a message.
    fn script(&self) -> Vec<String> {
        let line = |message: &Message| {
            let parts = message.blocks().iter().map(|block| match block.part() {
                Part::Text(text) => text.to_owned(),
                Part::Thinking { text, .. } => format!("<{text}>"),
                Part::ToolCall { id, .. } => format!("call {id}"),
                Part::Image { media_type, .. } => media_type.to_owned(),
                other => format!("{other:?}"),
            });
            let speaker = message.tool_call_id().unwrap_or(message.role_name());
            format!("{speaker}: {}", parts.collect::<Vec<_>>().join(" + "))
        };
        self.items.iter().map(Item::message).map(line).collect()
    }

    fn entries_with(&self, kind: RepairKind) -> Vec<&str> {
        let of_kind = self.repairs.iter().filter(|repair| repair.kind() == kind);
        of_kind.filter_map(|repair| Some(repair.entry_id()?.as_str())).collect()
    }

    fn message(&self, position: usize) -> &Message {
        self.items[position].message()
    }

    fn image_count(&self) -> usize {
        let blocks = self.items.iter().flat_map(|item| item.message().blocks());
        blocks.filter(|block| block.part().is_media()).count()
    }
}

mod content;
mod images;
mod pairs;
mod reasoning;

#[test]
fn api_names_read_back_and_an_unknown_one_lists_them() {
    for api in Api::ALL {
        assert_eq!(api.to_string().parse(), Ok(*api));
    }
    let error = "claude".parse::<Api>().unwrap_err().to_string();
    assert!(error.contains("\"claude\"") && error.contains("anthropic-messages"), "{error}");
}

#[test]
fn a_sound_history_is_shared_and_needs_no_repair() {
    let history = [user("go"), calls(&["toolu_1"]), result("toolu_1", "done")];
    let repaired = repair(&claude(), &history);
    assert_eq!(repaired.repairs, []);
    assert_eq!(repaired.items(), items(&history));
    assert!(history.iter().zip(repaired.items()).all(|(old, new)| old.is_same(new.message())));
}

#[test]
fn a_warm_call_returns_the_same_repaired_messages() {
    let history = items(&[calls(&["a-1", "a-1"]), result("a-1", " "), user("one"), user("two")]);
    let mut hygiene = Hygiene::default();
    let (first, second) =
        (hygiene.apply(&history, &claude(), true), hygiene.apply(&history, &claude(), true));
    assert_eq!((first.items.len(), &first.repairs), (5, &second.repairs));
    assert!(
        first
            .items
            .iter()
            .zip(second.items())
            .all(|(old, new)| old.message().is_same(new.message()))
    );
}

#[test]
fn a_change_of_model_is_not_served_from_the_memo() {
    let history =
        items(&[user("go"), by(&claude(), [signed("hm"), Block::text("yes")]), user("on")]);
    let mut hygiene = Hygiene::default();
    assert_eq!(hygiene.apply(&history, &claude(), true).script()[1], "assistant: <hm> + yes");
    assert_eq!(hygiene.apply(&history, &gpt(), true).script()[1], "assistant: hm + yes");
}

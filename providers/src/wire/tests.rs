mod formats;
mod mangled;
mod refusals;
mod replies;
mod validity;

use serde_json::{Value, json};
use turnkeep_testkit::checker;
use turnkeep_transcript::{Block, Item, Message};

use super::encode::BodyInput;
use super::{Body, CacheMarks};
use crate::hygiene::Hygiene;
use crate::model::{Api, Model};
use crate::tool::Tool;

/// The header of a PNG of one pixel.
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ";

fn usual_model(api: Api) -> Model {
    let id = match api {
        Api::AnthropicMessages => "claude-sonnet-4-5",
        Api::OpenAiChat | Api::OpenAiResponses => "gpt-5",
        Api::Gemini => "gemini-3-pro",
        Api::BedrockConverse => "us.anthropic.claude-sonnet-4-5",
    };
    Model::new(api, id, 200_000)
}

fn tools() -> Vec<Tool> {
    vec![Tool::new("read", "Reads a file.", json!({"type": "object"}))]
}

fn source<'a>(model: &'a Model, tools: &'a [Tool], items: &'a [Item]) -> BodyInput<'a> {
    BodyInput::new(model, items, 2048).with_system("Be brief.").with_tools(tools)
}

fn repaired(model: &Model, history: &[Message]) -> Vec<Item> {
    let items: Vec<_> = history.iter().cloned().map(Item::from).collect();
    Hygiene::default().apply(&items, model, true).into_parts().0
}

/// Goes through text, as a request does.
fn encoded(body: &impl serde::Serialize) -> Value {
    serde_json::from_str(&serde_json::to_string(body).unwrap()).unwrap()
}

fn body(model: &Model, history: &[Message]) -> Value {
    encoded(&Body::new(source(model, &tools(), &repaired(model, history))))
}

fn check(model: &Model, body: &Value) -> Result<(), String> {
    checker::check(model.api().as_str(), model.provider(), model.id(), body)
}

/// A question with an image, and a failed call.
fn short_history() -> Vec<Message> {
    vec![
        Message::user_blocks([Block::text("Look."), Block::image("image/png", PNG)]),
        Message::assistant_blocks([
            Block::text("Reading."),
            Block::tool_call("abcdefghi", "read", json!({"n": 1})),
        ]),
        Message::tool_error("abcdefghi", "read", "No file."),
    ]
}

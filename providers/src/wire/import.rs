//! Reads a request body back into a system prompt, tools and messages.

use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use turnkeep_transcript::{Block, MediaSource, Message, Part, Role};

use super::reply::{assistant, with_call_ids};
use crate::hygiene::{IMPORTED, split_call_id};
use crate::json::Object;
use crate::model::Model;
use crate::tool::Tool;

/// The system prompt, tools and messages of a request body, from [`Model::read_request`].
#[derive(Clone, Debug, Default)]
pub struct Conversation {
    system: String,
    tools: Vec<Tool>,
    messages: Vec<Message>,
}

impl Conversation {
    /// Returns the system prompt, which may be empty. Several parts have a blank line between them.
    pub fn system(&self) -> &str {
        &self.system
    }

    /// Returns the tools that the body declares, a provider's own among them.
    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    /// Returns the history, oldest first.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Returns the history without copying it.
    pub fn into_messages(self) -> Vec<Message> {
        self.messages
    }
}

/// The error for a request body that cannot be decoded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot read the request as {api}: {cause}")]
pub struct ImportError {
    pub(super) api: crate::Api,
    pub(super) cause: String,
}

/// A result whose error says what is wrong with a part of a request.
pub(super) type Result<T = ()> = serde_json::Result<T>;

pub(super) fn fault<T>(what: impl std::fmt::Display) -> Result<T> {
    Err(serde::de::Error::custom(what))
}

/// A conversation that a request's decoder is filling.
pub(super) struct Importer<'a> {
    pub(super) model: &'a Model,
    pub(super) conversation: Conversation,
    /// The tool of each call so far, which most APIs do not repeat in its result.
    tool_names: FxHashMap<String, String>,
}

impl<'a> Importer<'a> {
    pub(super) fn new(model: &'a Model) -> Self {
        Self { model, conversation: Conversation::default(), tool_names: FxHashMap::default() }
    }

    /// Adds system text. After the first message it becomes a message of the host's, in its place.
    pub(super) fn system(&mut self, blocks: Vec<Block>) {
        let Conversation { system, messages, .. } = &mut self.conversation;
        if !messages.is_empty() {
            let message = Message::user_blocks(blocks).with_field("role", "custom");
            return messages
                .push(message.with_field("customType", "system").with_field("display", false));
        }
        for text in blocks.iter().filter_map(Block::as_text) {
            system.extend([if system.is_empty() { "" } else { "\n\n" }, text]);
        }
    }

    /// Adds a user message, unless it would be empty.
    pub(super) fn user(&mut self, blocks: Vec<Block>) {
        self.conversation
            .messages
            .extend((!blocks.is_empty()).then(|| Message::user_blocks(blocks)));
    }

    /// Adds a reply, and returns it with an id on each of its calls.
    pub(super) fn assistant(&mut self, blocks: Vec<Block>, fields: Object) -> Message {
        let seed = self.conversation.messages.len() as u64;
        let reply =
            assistant(self.model, with_call_ids(blocks, seed), fields).with_field(IMPORTED, true);
        let calls = reply
            .tool_calls()
            .map(|call| (split_call_id(call.id()).0.to_owned(), call.name().to_owned()));
        self.tool_names.extend(calls);
        self.conversation.messages.push(reply.clone());
        reply
    }

    pub(super) fn result(&mut self, call_id: &str, blocks: Vec<Block>, is_error: bool) {
        let name = self.tool_names.get(call_id).map_or("", String::as_str);
        let result = Message::tool_result(call_id, name, "").with_blocks(blocks);
        self.conversation.messages.push(result.with_field("isError", is_error));
    }

    /// Marks a last reply that ends in a server tool's block as paused, so that it stays last.
    pub(super) fn finish(mut self) -> Conversation {
        if let Some(last) =
            self.conversation.messages.last_mut().filter(|last| last.role() == Role::Assistant)
            && last
                .blocks()
                .last()
                .is_some_and(|block| matches!(block.part(), Part::Provider { .. }))
            && self.model.api() == crate::Api::AnthropicMessages
        {
            *last = last.with_stop_reason(turnkeep_transcript::StopReason::Paused);
        }
        self.conversation
    }

    /// Adds a function from the fields of its definition.
    pub(super) fn function(
        &mut self,
        mut definition: Object,
        schema: Option<Box<RawValue>>,
    ) -> Result {
        let (name, description) =
            (definition.require("name")?, definition.take_text("description"));
        let schema = schema.map_or_else(
            || serde_json::value::to_raw_value(&json!({"type": "object", "properties": {}})),
            Ok,
        )?;
        let tool = Tool::function(name, description, schema)
            .with_strict(definition.take("strict") == Some(true));
        let fields = definition.without(&["type", "cache_control"]).without_blanks();
        self.conversation.tools.push(tool.with_fields(self.model.api(), fields));
        Ok(())
    }

    pub(super) fn provider_tool(&mut self, definition: Object) -> Result {
        let definition: Value = serde_json::to_value(definition.without(&["cache_control"]))?;
        self.conversation.tools.push(Tool::provider(self.model.api(), definition));
        Ok(())
    }

    /// Returns a medium that was uploaded to the model's provider.
    pub(super) fn file(&self, media_type: &str, id: &str) -> Block {
        Block::media(media_type, MediaSource::File { provider: self.model.provider(), id })
    }
}

/// Runs `read` on each element of the list `name`, if there is one, and names the place of an error.
pub(super) fn each(
    body: &mut Object,
    name: &'static str,
    mut read: impl FnMut(Object) -> Result,
) -> Result {
    let list: Vec<Box<RawValue>> = optional(body, name)?;
    list.iter().enumerate().try_for_each(|(index, element)| {
        let outcome = serde_json::from_str(element.get()).and_then(&mut read);
        outcome.or_else(|cause| fault(format_args!("{name}[{index}]: {cause}")))
    })
}

/// Takes a field that may be missing, but must be a `T` if it is there.
pub(super) fn optional<T: DeserializeOwned + Default>(
    body: &mut Object,
    name: &'static str,
) -> Result<T> {
    match body.raw(name) {
        Some(_) => body.require(name).or_else(|cause| fault(format_args!("{name}: {cause}"))),
        None => Ok(T::default()),
    }
}

/// Takes content that is a string or a list of parts. A string becomes one part of the type `text`.
pub(super) fn parts(message: &mut Object, name: &'static str) -> Result<Vec<Object>> {
    match message.take::<String>(name) {
        Some(text) => Ok(vec![Object::default().with("type", "text").with("text", &text)]),
        None => optional(message, name),
    }
}

/// Returns the medium at a URL, which may be a `data:` URL. `media_type` serves where that names none.
pub(super) fn linked(url: &str, media_type: &str) -> Block {
    match url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
        Some((stated, data)) => Block::media(stated, MediaSource::Base64(data)),
        None if url.contains("://") => Block::media(media_type, MediaSource::Url(url)),
        None => Block::media(media_type, MediaSource::Base64(url)),
    }
}

pub(super) fn named(medium: Block, name: Option<String>) -> Block {
    name.into_iter().fold(medium, |medium, name| medium.with_name(&name))
}

/// Returns a tool's JSON output as text, marked so that `api` is sent it as JSON again.
pub(super) fn structured_text(api: crate::Api, json: &RawValue) -> Block {
    Block::text(json.get()).with_provider_fields(api, &json!({"isJson": true}))
}

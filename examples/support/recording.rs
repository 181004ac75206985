//! The messages of a recorded transcript, and what can be told from them about their host.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::time::SystemTime;

use serde_json::json;
use turnkeep::transcript::{Entry, EntryKind, walk};
use turnkeep::{Api, Message, Model, Role, Tool};

use crate::terminal::{Result, one_line};

/// A made-up morning of work on a greenhouse controller.
const SAMPLE: &[u8] = include_bytes!("sample.jsonl");

pub(crate) struct Recording {
    name: String,
    messages: Vec<Recorded>,
}

pub(crate) struct Recorded {
    pub(crate) time: SystemTime,
    pub(crate) message: Message,
}

impl Recording {
    pub(crate) fn sample() -> Result<Self> {
        Self::parse("The built-in sample".to_owned(), SAMPLE)
    }

    pub(crate) fn read(path: &Path) -> Result<Self> {
        let name = one_line(path.display());
        let bytes = std::fs::read(path).map_err(|error| format!("cannot read {name}: {error}"))?;
        Self::parse(name, &bytes)
    }

    /// Takes the active branch. Its compactions and usage figures describe another context, so
    /// they are left out.
    fn parse(name: String, bytes: &[u8]) -> Result<Self> {
        let mut entries = Vec::new();
        walk()
            .run_with(bytes, |batch| entries.extend(batch))
            .map_err(|error| format!("{name}: {error}"))?;
        entries.retain(|entry| entry.kind() != EntryKind::Compaction);

        let recorded = |entry: &Entry| {
            let message = entry.item()?.message().without_field("usage");
            Some(Recorded { time: entry.timestamp(), message })
        };
        let messages: Vec<Recorded> = entries.iter().filter_map(recorded).collect();
        if messages.is_empty() {
            return Err(format!("{name} has no messages to replay").into());
        }
        Ok(Self { name, messages })
    }

    pub(crate) fn start(&self) -> SystemTime {
        self.messages[0].time
    }

    /// Each user message begins a turn.
    pub(crate) fn turns(&self) -> impl Iterator<Item = &[Recorded]> {
        self.messages.chunk_by(|_, next| next.message.role() != Role::User)
    }

    /// The recorded model if it speaks `api`, so that its signed reasoning stays valid.
    pub(crate) fn model(&self, api: Api, window: u64) -> Model {
        let recorded = self.all().filter(|message| !message.is_mirror()).find_map(|message| {
            let model = Model::new(api, message.model()?, window);
            (message.api()? == api.as_str()).then_some(model.with_provider(message.provider()?))
        });
        recorded.unwrap_or_else(|| Model::new(api, typical_model(api), window))
    }

    /// The engine's tools, and a stand-in for every other tool that the recording calls.
    pub(crate) fn tools(&self, mut tools: Vec<Tool>) -> Vec<Tool> {
        let calls = self.all().flat_map(Message::tool_calls);
        let mut names: BTreeSet<&str> = calls.map(|call| call.name()).collect();
        names.retain(|name| !name.is_empty() && tools.iter().all(|tool| tool.name() != *name));
        let schema = || json!({ "type": "object", "properties": {} });
        tools.extend(names.into_iter().map(|name| Tool::new(name, "A recorded tool.", schema())));
        tools
    }

    fn all(&self) -> impl Iterator<Item = &Message> {
        self.messages.iter().map(|recorded| &recorded.message)
    }
}

fn typical_model(api: Api) -> &'static str {
    match api {
        Api::AnthropicMessages => "claude-sonnet-4-6",
        Api::Gemini => "gemini-2.5-pro",
        Api::BedrockConverse => "anthropic.claude-sonnet-4-6",
        _ => "gpt-4.1",
    }
}

impl fmt::Display for Recording {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let messages = crate::chart::counted(self.messages.len(), "message");
        write!(formatter, "{}: {messages}", self.name)
    }
}

//! One turn in memory, with a model whose responses the test writes.

use std::time::{Duration, UNIX_EPOCH};

pub(crate) use futures_lite::future::block_on;
pub(crate) use serde_json::{Value, json};
pub(crate) use turnkeep::providers::{Quirk, RepairKind};
pub(crate) use turnkeep::{
    Api, Block, Diagnosis, Failure, MediaSource, Message, Model, Request, StopReason, Tool,
};
use turnkeep::{
    Clock, Config, Extractive, Inbound, ManualClock, Memory, Prompt, Sessions, Step, Turn,
};

/// The header of a PNG of one pixel.
pub(crate) const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ";

pub(crate) struct Chat {
    pub(crate) turn: Turn,
    pub(crate) request: Request,
    pub(crate) clock: ManualClock,
}

pub(crate) fn usual(api: Api) -> Model {
    let id = match api {
        Api::AnthropicMessages => "claude-sonnet-4-6",
        Api::Gemini => "gemini-3-pro",
        Api::BedrockConverse => "us.anthropic.claude-sonnet-4-6",
        _ => "gpt-5",
    };
    Model::new(api, id, 200_000)
}

impl Chat {
    /// A turn in which nothing has been said, with one tool, `read`.
    pub(crate) fn empty(model: Model) -> Self {
        Self::configured(model, Config::default())
    }

    /// The same, where media leaves the prompt after three turns.
    pub(crate) fn forgetful(model: Model) -> Self {
        Self::configured(model, Config::openclaw())
    }

    pub(crate) fn configured(model: Model, config: Config) -> Self {
        let clock = ManualClock::new(UNIX_EPOCH + Duration::from_secs(1_798_000_000));
        let sessions = Sessions::builder(Memory::new())
            .config(config)
            .clock(clock.clone())
            .summarizer(Extractive);
        let turn =
            block_on(sessions.build().unwrap().begin(&Inbound::direct("web", "ada"))).unwrap();
        let read = Tool::new("read", "Reads a file.", json!({"type": "object"}));
        Self { turn, request: Request::new(model).with_tools([read]), clock }
    }

    /// A turn in which the user has asked a question.
    pub(crate) fn new(model: Model) -> Self {
        let mut chat = Self::empty(model);
        chat.append(Message::user("Frost tonight?"));
        chat
    }

    pub(crate) fn append(&mut self, message: Message) {
        self.clock.advance(Duration::from_secs(1));
        block_on(self.turn.append(message)).unwrap();
    }

    pub(crate) fn switch_to(&mut self, model: Model) {
        self.request = self.request.clone().with_model(model);
    }

    pub(crate) fn prompt(&mut self) -> Prompt {
        loop {
            if let Step::Send(prompt) = block_on(self.turn.prepare(&self.request)).unwrap() {
                return prompt;
            }
        }
    }

    pub(crate) fn body(&mut self) -> Value {
        json!(self.prompt().body())
    }

    pub(crate) fn has_repair(&mut self, kind: RepairKind) -> bool {
        self.prompt().report().repairs().iter().any(|repair| repair.kind() == kind)
    }

    /// Prepares, takes `response` as the model's reply, and answers each of its calls.
    pub(crate) fn step(&mut self, response: Value) -> Message {
        self.prompt();
        let reply = self
            .request
            .model()
            .read_reply(response.to_string().as_bytes(), self.clock.now())
            .unwrap();
        self.append(reply.clone());
        reply
            .tool_calls()
            .for_each(|call| self.append(Message::tool_result(call.id(), call.name(), "Done.")));
        reply
    }

    pub(crate) fn fail(&mut self, failure: Failure) -> Option<Diagnosis> {
        self.prompt();
        block_on(self.turn.recover(failure)).ok()
    }
}

/// The `type` of each element of a list.
pub(crate) fn types(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item["type"].as_str().unwrap_or("")).collect()
}

pub(crate) fn prose(words: usize) -> String {
    "The peas in the north bed need water today. ".repeat(words / 9)
}

//! Loads the recordings, and runs a turn on one.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use futures_lite::future::block_on;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use turnkeep::providers::Conversation;
use turnkeep::{Delta, Failure, Inbound, Memory, Message, Model, Request, Sessions, Step};
use turnkeep_testkit::skip;

#[derive(Deserialize)]
pub(crate) struct Exchange {
    api: String,
    endpoint: String,
    pub(crate) source: String,
    pub(crate) host: String,
    model: Option<String>,
    pub(crate) request: Box<RawValue>,
    pub(crate) status: u16,
    pub(crate) response: Option<Box<RawValue>>,
    stream: Option<String>,
    stream_base64: Option<String>,
}

/// Returns the calls that asked a model for a reply, or `None` if the test is to be skipped.
pub(crate) fn exchanges() -> Option<&'static [Exchange]> {
    static ALL: LazyLock<Vec<Exchange>> = LazyLock::new(|| {
        let folder = std::env::var("TURNKEEP_CORPUS").unwrap();
        let file = std::fs::File::open(format!("{folder}/exchanges.jsonl.gz")).unwrap();
        let lines = BufReader::new(flate2::read::GzDecoder::new(file)).lines();
        let all = lines.map(|line| serde_json::from_str::<Exchange>(&line.unwrap()).unwrap());
        all.filter(|exchange| exchange.endpoint == "generate").collect()
    });
    skip::unless_set("TURNKEEP_CORPUS").map(|_| ALL.as_slice())
}

impl Exchange {
    /// The model as a host would describe it, with a window that no recording fills.
    pub(crate) fn model(&self) -> Model {
        let model = Model::new(
            self.api.parse().unwrap(),
            self.model.as_deref().unwrap_or("unknown"),
            10_000_000,
        );
        let providers = [
            ("azure", "azure"),
            ("chatgpt", "openai-codex"),
            ("openrouter", "openrouter"),
            ("mistralrs", "mistralrs"),
            ("mistral", "mistral"),
            ("groq", "groq"),
            ("cerebras", "cerebras"),
            ("deepseek", "deepseek"),
            ("openai", "openai"),
            ("anthropic", "anthropic"),
            ("google", "google"),
            ("gemini", "google"),
        ];
        let provider = providers
            .iter()
            .find(|(word, _)| self.host.contains(word))
            .map_or(&*self.host, |known| known.1);
        // A request to a model that always thinks need not say so, and so only Claude's is believed.
        let thinks =
            !model.id().contains("claude") || self.request.get().contains(r#""thinking":"#);
        model.with_provider(provider).with_reasoning(thinks)
    }

    pub(crate) fn stream(&self) -> Option<Vec<u8>> {
        let frames = self.stream_base64.as_ref().map(|base64| STANDARD.decode(base64).unwrap());
        frames.or(self.stream.clone().map(String::into_bytes))
    }

    pub(crate) fn reply(&self) -> Result<Message, Failure> {
        match (self.stream(), &self.response) {
            (Some(stream), _) => self.read_pieces([stream.as_slice()]).map(|(reply, _)| reply),
            (_, body) => {
                Ok(self.model().read_reply(body.as_ref().unwrap().get().as_bytes(), UNIX_EPOCH)?)
            }
        }
    }

    pub(crate) fn read_pieces<'a>(
        &self,
        pieces: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result<(Message, Vec<Delta>), Failure> {
        let (mut stream, mut deltas) = (self.model().reply_stream(), Vec::new());
        for piece in pieces {
            deltas.extend(stream.push(piece)?);
        }
        Ok((stream.finish(UNIX_EPOCH)?, deltas))
    }

    /// `None` for the few whose body was not recorded.
    pub(crate) fn conversation(&self) -> Option<Conversation> {
        let read = || self.model().read_request(self.request.get().as_bytes());
        (self.request.get().starts_with('{'))
            .then(|| read().unwrap_or_else(|error| panic!("{}: {error}", self.source)))
    }

    pub(crate) fn request(&self) -> Value {
        serde_json::from_str(self.request.get()).unwrap()
    }

    /// Returns the body that a turn sends for `messages`, with the conversation's system prompt and tools.
    pub(crate) fn body_for(&self, conversation: &Conversation, messages: Vec<Message>) -> Value {
        let request = Request::new(self.model())
            .with_system(conversation.system())
            .with_tools(conversation.tools().to_vec());
        block_on(async {
            let sessions = Sessions::builder(Memory::new()).build().unwrap();
            let mut turn = sessions.begin(&Inbound::without_peer("test")).await.unwrap();
            turn.append_all(messages).await.unwrap();
            loop {
                if let Step::Send(prompt) = turn.prepare(&request).await.unwrap() {
                    return serde_json::to_value(prompt.body()).unwrap();
                }
            }
        })
    }
}

/// Counts the recordings that pass a check, and the others by cause.
#[derive(Default)]
pub(crate) struct Tally {
    total: usize,
    exceptions: BTreeMap<String, Vec<String>>,
}

impl Tally {
    pub(crate) fn note(&mut self, exchange: &Exchange, cause: Option<String>) {
        self.total += 1;
        if let Some(cause) = cause {
            self.exceptions
                .entry(format!("{}, {cause}", exchange.api))
                .or_default()
                .push(exchange.source.clone());
        }
    }

    #[track_caller]
    pub(crate) fn assert_at_least(&self, percent: usize, least_total: usize) {
        let passed = self.total - self.exceptions.values().map(Vec::len).sum::<usize>();
        println!("{passed} of {} pass", self.total);
        for (cause, sources) in &self.exceptions {
            println!("{:4} {cause}, as in {}", sources.len(), sources[0]);
        }
        assert!(self.total >= least_total && passed * 100 >= self.total * percent);
    }
}

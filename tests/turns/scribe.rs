//! A summariser that the test scripts, and hosts whose conversations are ready to be compacted.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use turnkeep::context::SummaryFuture;
use turnkeep::{
    Block, CompactionReason, CompactionReport, Durability, Error, Message, Row, SessionsBuilder,
    Summarizer, SummaryError, SummaryReply, SummaryRequest, Turn, TurnReport, Usage,
};

use crate::harness::*;

/// Under [`config`] its threshold is 8,000, its flush is due at 6,000, and a reply may have 4,000.
pub(crate) const WINDOW: u64 = 16_000;

type Answer = Result<SummaryReply, SummaryError>;
/// `None` never answers.
type Script = Box<dyn FnMut(&SummaryRequest) -> Option<Answer> + Send>;

#[derive(Clone)]
pub(crate) struct Scribe {
    script: Arc<Mutex<Script>>,
    requests: Arc<Mutex<Vec<SummaryRequest>>>,
    window: Option<u64>,
}

impl Scribe {
    /// It answers "They talked." whatever it reads.
    pub(crate) fn new() -> Self {
        let script: Script = Box::new(|_| Some(Ok(SummaryReply::new("They talked."))));
        Self { script: Arc::new(Mutex::new(script)), requests: Arc::default(), window: None }
    }

    pub(crate) fn with_window(self, window: u64) -> Self {
        Self { window: Some(window), ..self }
    }

    pub(crate) fn script(
        &self,
        script: impl FnMut(&SummaryRequest) -> Option<Answer> + Send + 'static,
    ) {
        *self.script.lock() = Box::new(script);
    }

    pub(crate) fn answer(&self, text: &'static str) {
        self.script(move |_| Some(Ok(SummaryReply::new(text))));
    }

    pub(crate) fn fail(&self, error: SummaryError) {
        self.script(move |_| Some(Err(error.clone())));
    }

    pub(crate) fn take_requests(&self) -> Vec<SummaryRequest> {
        std::mem::take(&mut self.requests.lock())
    }

    /// All the history that it was given since the last call.
    pub(crate) fn take_input(&self) -> String {
        self.take_requests().iter().map(SummaryRequest::user).collect()
    }
}

impl Summarizer for Scribe {
    fn summarize<'a>(&'a self, request: &'a SummaryRequest) -> SummaryFuture<'a> {
        self.requests.lock().push(request.clone());
        match (self.script.lock())(request) {
            Some(answer) => Box::pin(async { answer }),
            None => Box::pin(std::future::pending()),
        }
    }

    fn window(&self) -> Option<u64> {
        self.window
    }
}

/// A config in default mode and with no flush, unless `compaction` says otherwise.
pub(crate) fn config(compaction: Value) -> Value {
    let mut settings =
        json!({"mode": "default", "reserveTokens": 16_384, "memoryFlush": {"enabled": false}});
    settings.as_object_mut().unwrap().extend(compaction.as_object().unwrap().clone());
    json!({"agents": {"defaults": {"compaction": settings}}})
}

pub(crate) fn scripted(compaction: Value) -> (Host, Scribe) {
    scripted_with(config(compaction), |builder| builder)
}

pub(crate) fn scripted_with(
    config: Value,
    configure: impl Fn(SessionsBuilder) -> SessionsBuilder + 'static,
) -> (Host, Scribe) {
    let scribe = Scribe::new();
    let summarizer = scribe.clone();
    let host = Host::with(&config.to_string(), move |builder| {
        configure(builder.summarizer(summarizer.clone()).durability(Durability::Process))
    });
    (host.window(WINDOW), scribe)
}

impl Host {
    /// Stores an exchange of about 500 tokens for each number, with nothing checked or compacted.
    pub(crate) fn fill(&self, numbers: std::ops::Range<usize>) {
        self.clock.advance(MINUTE);
        let mut turn = self.begin();
        for number in numbers {
            block_on(turn.append(Message::user(prose(number, 450)))).unwrap();
            block_on(turn.append(Message::assistant("Noted."))).unwrap();
        }
        block_on(turn.finish()).unwrap();
    }

    /// A turn that has stored the user's message.
    pub(crate) fn ask(&self, text: &str) -> Turn {
        self.clock.advance(MINUTE);
        let mut turn = self.begin();
        block_on(turn.append(Message::user(text))).unwrap();
        turn
    }

    /// A whole turn, after which the provider says that the context has `tokens`.
    pub(crate) fn say_counted(&self, tokens: u64) -> TurnReport {
        let mut turn = self.ask("Go on");
        self.prepare(&mut turn);
        let reply = Message::assistant("Noted.").with_usage(Usage::new(tokens - 5, 5));
        block_on(turn.append(reply)).unwrap();
        block_on(turn.finish()).unwrap()
    }

    pub(crate) fn try_compact(&self) -> Result<Option<CompactionReport>, Error> {
        block_on(self.sessions.compact(&sender_key(), &self.request, None))
    }

    /// `/compact`, giving the summary.
    pub(crate) fn compact_by_hand(&self) -> String {
        self.try_compact().unwrap().unwrap().summary().unwrap().to_owned()
    }

    pub(crate) fn main_row(&self) -> Row {
        block_on(self.sessions.row(&sender_key())).unwrap().unwrap()
    }

    pub(crate) fn transcript_path(&self) -> String {
        block_on(self.sessions.reader(&sender_key())).unwrap().unwrap().transcript()
    }

    pub(crate) fn transcript_text(&self) -> String {
        std::fs::read_to_string(self.transcript_path()).unwrap()
    }
}

/// Stores a call of `read` and its result.
pub(crate) fn run_tool(turn: &mut Turn, id: &str, result: &str) {
    let call = Block::tool_call(id, "read", json!({"path": format!("{id}.md")}));
    block_on(turn.append(Message::assistant_blocks([call]))).unwrap();
    block_on(turn.append(Message::tool_result(id, "read", result))).unwrap();
}

pub(crate) fn reasons(compactions: &[CompactionReport]) -> Vec<CompactionReason> {
    compactions.iter().map(CompactionReport::reason).collect()
}

/// Appends an entry after the last, as a program that takes no lock would.
pub(crate) fn append_foreign(path: &str, mut entry: Value) {
    let text = std::fs::read_to_string(path).unwrap();
    let last: Value = serde_json::from_str(text.lines().last().unwrap()).unwrap();
    entry["parentId"] = last["id"].clone();
    entry["timestamp"] = last["timestamp"].clone();
    let mut file = std::fs::OpenOptions::new().append(true).open(path).unwrap();
    std::io::Write::write_all(&mut file, format!("{entry}\n").as_bytes()).unwrap();
}

//! A host on real files, with a clock that the test moves and a model that the test scripts.

use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

pub(crate) use futures_lite::future::block_on;
use tempfile::TempDir;
use turnkeep::session_store::FixedOffset;
use turnkeep::{
    Api, Config, EntryId, Extractive, Files, Inbound, ManualClock, Message, Model, Prompt, Reader,
    Request, SessionKey, Sessions, SessionsBuilder, Step, Turn, TurnReport,
};

pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);
pub(crate) const DAY: Duration = Duration::from_secs(86_400);

/// 2026-06-15 at noon, UTC.
const START: Duration = Duration::from_secs(1_781_524_800);

pub(crate) const SUCCESSORS: &str =
    "{agents: {defaults: {compaction: {truncateAfterCompaction: true}}}}";

pub(crate) struct Host {
    pub(crate) sessions: Sessions,
    pub(crate) clock: ManualClock,
    pub(crate) request: Request,
    pub(crate) state: TempDir,
    configure: Box<dyn Fn(SessionsBuilder) -> SessionsBuilder>,
}

impl Host {
    /// `config` is the text of an `openclaw.json`.
    pub(crate) fn new(config: &str) -> Self {
        Self::with(config, |builder| builder)
    }

    pub(crate) fn with(
        config: &str,
        configure: impl Fn(SessionsBuilder) -> SessionsBuilder + 'static,
    ) -> Self {
        let (state, clock) = (TempDir::new().unwrap(), ManualClock::new(UNIX_EPOCH + START));
        let (config, builder_clock) = (Config::parse(config).unwrap(), clock.clone());
        let configure = Box::new(move |builder: SessionsBuilder| {
            let builder = builder.config(config.clone()).clock(builder_clock.clone());
            let builder = match config.time_zone() {
                Some(_) => builder,
                None => builder.zone(FixedOffset::UTC),
            };
            configure(builder.summarizer(Extractive))
        });
        let sessions = configure(Sessions::builder(Files::open(state.path()).unwrap()));
        Self {
            sessions: sessions.build().unwrap(),
            clock,
            request: request(200_000),
            state,
            configure,
        }
    }

    pub(crate) fn window(self, tokens: u64) -> Self {
        Self { request: request(tokens), ..self }
    }

    /// Another process on the same folder.
    pub(crate) fn replica(&self) -> Sessions {
        (self.configure)(Sessions::builder(Files::open(self.state.path()).unwrap()))
            .build()
            .unwrap()
    }

    pub(crate) fn restart(&mut self) {
        self.sessions = self.replica();
    }

    pub(crate) fn restart_on(&mut self, backend: impl turnkeep::storage::Backend) {
        self.sessions = (self.configure)(Sessions::builder(backend)).build().unwrap();
    }

    pub(crate) fn begin(&self) -> Turn {
        block_on(self.sessions.begin(&sender())).unwrap()
    }

    /// Declines any flush.
    pub(crate) fn prepare(&self, turn: &mut Turn) -> Prompt {
        loop {
            if let Step::Send(prompt) = block_on(turn.prepare(&self.request)).unwrap() {
                return prompt;
            }
        }
    }

    pub(crate) fn say(&self, text: &str) -> (Prompt, TurnReport) {
        self.say_as(&sender(), text)
    }

    /// A whole turn, in which the model answers "Noted."
    pub(crate) fn say_as(&self, inbound: &Inbound, text: &str) -> (Prompt, TurnReport) {
        self.clock.advance(Duration::from_secs(1));
        let mut turn = block_on(self.sessions.begin(&inbound.clone().with_text(text))).unwrap();
        let text = turn.text_after_trigger().unwrap_or(text).to_owned();
        block_on(turn.append(Message::user(text))).unwrap();
        let prompt = self.prepare(&mut turn);
        block_on(turn.append(Message::assistant("Noted."))).unwrap();
        (prompt, block_on(turn.finish()).unwrap())
    }

    /// A whole turn under a key of the host's own. Returns the texts of its prompt.
    pub(crate) fn say_under(&self, key: &SessionKey, text: &str) -> Vec<String> {
        self.clock.advance(Duration::from_secs(1));
        let mut turn = block_on(self.sessions.begin_key(key)).unwrap();
        block_on(turn.append(Message::user(text))).unwrap();
        let prompt = self.prepare(&mut turn);
        block_on(turn.append(Message::assistant("Noted."))).unwrap();
        block_on(turn.finish()).unwrap();
        texts(&prompt)
    }

    /// Lets time pass, and then has a turn in a group, after which maintenance runs.
    pub(crate) fn wait(&self, time: Duration) -> TurnReport {
        self.clock.advance(time);
        self.say_as(&Inbound::group("irc", "lobby"), "Anyone here?").1
    }

    /// Starts again on the same folder with another config.
    pub(crate) fn reconfigure(&mut self, config: Config) {
        let builder = Sessions::builder(Files::open(self.state.path()).unwrap());
        self.sessions = (self.configure)(builder).config(config).build().unwrap();
    }

    /// The texts of the key's history page.
    pub(crate) fn history(&self, key: &SessionKey) -> Vec<String> {
        let reader = block_on(self.sessions.reader(key)).unwrap().unwrap();
        let page = block_on(reader.tail(1000)).unwrap();
        page.items().iter().map(|item| item.message().text().into_owned()).collect()
    }

    /// A whole turn that stores these messages with no model call. Returns their ids.
    pub(crate) fn store<const N: usize>(&self, messages: [Message; N]) -> [EntryId; N] {
        self.clock.advance(Duration::from_secs(1));
        let mut turn = self.begin();
        let ids = block_on(turn.append_all(messages)).unwrap();
        block_on(turn.finish()).unwrap();
        ids.try_into().unwrap()
    }

    /// Says enough for a compaction to cover all that came before, and compacts.
    pub(crate) fn bury(&self) {
        (0..4).for_each(|number| drop(self.say(&prose(number, 900))));
        block_on(self.sessions.compact(&sender_key(), &self.request, None)).unwrap().unwrap();
    }

    pub(crate) fn reader(&self) -> Reader {
        block_on(self.sessions.reader(&sender_key())).unwrap().unwrap()
    }

    /// The names of the files, in any folder, that hold this text.
    pub(crate) fn files_with(&self, text: &str) -> Vec<PathBuf> {
        let (mut paths, mut found) = (vec![self.state.path().to_owned()], Vec::new());
        while let Some(path) = paths.pop() {
            match std::fs::read_dir(&path) {
                Ok(entries) => paths.extend(entries.map(|entry| entry.unwrap().path())),
                Err(_)
                    if std::fs::read(&path)
                        .is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text)) =>
                {
                    found.push(path)
                }
                Err(_) => {}
            }
        }
        found
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.state.path().join("agents/main/sessions")
    }

    /// The names of the files beside the store, sorted.
    pub(crate) fn files(&self) -> Vec<String> {
        let entries = std::fs::read_dir(self.folder()).unwrap().map(Result::unwrap);
        let files = entries.filter(|entry| entry.path().is_file());
        let mut names: Vec<_> =
            files.map(|entry| entry.file_name().into_string().unwrap()).collect();
        names.retain(|name| name != "sessions.json");
        names.sort();
        names
    }
}

pub(crate) fn request(window: u64) -> Request {
    Request::new(Model::new(Api::AnthropicMessages, "claude-sonnet-4-6", window))
}

pub(crate) fn sender() -> Inbound {
    Inbound::direct("telegram", "5550101").with_authorized(true)
}

pub(crate) fn sender_key() -> SessionKey {
    SessionKey::new("agent:main:telegram:default:direct:5550101")
}

pub(crate) fn texts(prompt: &Prompt) -> Vec<String> {
    prompt.messages().map(|message| message.text().into_owned()).collect()
}

/// About `tokens` of prose that begins with a word which is different for each `number`.
pub(crate) fn prose(number: usize, tokens: usize) -> String {
    format!("topic{number} {}", "the peas need water and a little shade ".repeat(tokens / 9))
}

//! A host that tries again when a call fails, and notes what it has been promised.

use std::fmt::Debug;
use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_lite::future::block_on;
use turnkeep::session_store::FixedOffset;
use turnkeep::{
    AgentId, Api, Config, Durability, EntryId, Error, Extractive, Files, Inbound, ManualClock,
    Message, Model, Request, SessionKey, Sessions, Step, Turn,
};

/// Settings under which a short conversation is compacted, into a successor.
pub(crate) const WITH_SUCCESSORS: &str = r#"{
    session: { reset: { mode: "idle", idleMinutes: 525600 }, writeLock: { acquireTimeoutMs: 10000 } },
    agents: { defaults: { compaction: { truncateAfterCompaction: true, keepRecentTokens: 100 } } },
}"#;

/// In 2100, so that to a cleanup every file is old.
const NOW: Duration = Duration::from_secs(4_102_488_000);
const ATTEMPTS: usize = 4;

pub(crate) const MAIN: &str = "agent:main:main";

pub(crate) fn state_folder(place: &Path) -> PathBuf {
    place.join("state")
}

pub(crate) fn sessions_folder(place: &Path) -> PathBuf {
    state_folder(place).join("agents/main/sessions")
}

pub(crate) fn trace_file(place: &Path) -> PathBuf {
    place.join("trace")
}

/// Gives these settings to every host that opens the place from now on, in any process.
pub(crate) fn configure(place: &Path, settings: &str) {
    fs::write(place.join("config"), settings).unwrap();
}

/// Makes every host that opens the place from now on use SQLite.
#[cfg(feature = "sqlite")]
pub(crate) fn use_sqlite(place: &Path) {
    fs::write(place.join("sqlite"), "").unwrap();
}

#[cfg(feature = "sqlite")]
pub(crate) fn database(place: &Path) -> PathBuf {
    state_folder(place).join("sessions.db")
}

pub(crate) fn is_on_sqlite(place: &Path) -> bool {
    place.join("sqlite").exists()
}

/// `Config::default()`, unless the place has been configured.
fn config(place: &Path) -> Config {
    let written = fs::read_to_string(place.join("config")).ok();
    written.map_or_else(Config::default, |text| Config::parse(&text).unwrap())
}

pub(crate) fn request() -> Request {
    Request::new(Model::new(Api::OpenAiChat, "gpt-4o", 128_000))
}

pub(crate) fn open(place: &Path, durability: Durability, clock: ManualClock) -> Sessions {
    let builder = match is_on_sqlite(place) {
        #[cfg(feature = "sqlite")]
        true => Sessions::builder(turnkeep::Sqlite::open(database(place)).unwrap()),
        _ => Sessions::builder(Files::open(state_folder(place)).unwrap()),
    };
    let builder = builder.config(config(place)).summarizer(Extractive);
    builder.durability(durability).clock(clock).zone(FixedOffset::UTC).build().unwrap()
}

pub(crate) fn clock() -> ManualClock {
    ManualClock::new(UNIX_EPOCH + NOW)
}

/// A lock whose writer died before it could sign it is respected for 30 seconds. This skips them.
pub(crate) fn age_unfinished_locks(place: &Path) {
    for entry in fs::read_dir(sessions_folder(place)).into_iter().flatten() {
        let path = entry.unwrap().path();
        // The lock of a dropped turn is removed in the background, so it may be gone by now.
        if path.extension().is_some_and(|end| end == "lock")
            && fs::read(&path).is_ok_and(|lock| !lock.ends_with(b"}"))
            && let Ok(lock) = File::options().write(true).open(path)
        {
            lock.set_modified(SystemTime::now() - Duration::from_secs(31)).unwrap();
        }
    }
}

/// Messages are told apart by their first word. The rest gives a compaction something to save.
pub(crate) fn padded(word: &str) -> String {
    format!("{word}{}", " and so on".repeat(40))
}

pub(crate) fn first_word(message: &Message) -> String {
    message.text().split(' ').next().unwrap().to_owned()
}

pub(crate) struct Host {
    pub(crate) place: PathBuf,
    pub(crate) sessions: Sessions,
    pub(crate) clock: ManualClock,
    trace: File,
}

impl Host {
    pub(crate) fn at(place: &Path) -> Self {
        let trace = OpenOptions::new().create(true).append(true).open(trace_file(place)).unwrap();
        let clock = clock();
        let sessions = open(place, Durability::Power, clock.clone());
        Self { place: place.to_owned(), sessions, clock, trace }
    }

    /// The kinds of note are those that [`Claims::read`](crate::audit::Claims::read) knows.
    pub(crate) fn note(&self, kind: &str, key: &str, detail: &str) {
        (&self.trace).write_all(format!("{kind}\t{key}\t{detail}\n").as_bytes()).unwrap();
    }

    pub(crate) fn begin(&self, key: &str) -> Turn {
        self.insist(async || self.sessions.begin_key(&SessionKey::new(key)).await)
    }

    /// Appends, and checks that each failure on the way leaves the turn's view as it was.
    pub(crate) fn append(&self, turn: &mut Turn, message: Message) -> EntryId {
        let (key, word) = (turn.key().to_string(), first_word(&message));
        let id = self.insist(async || {
            let appended = turn.append(message.clone()).await;
            let is_there =
                turn.branch().items().iter().any(|item| first_word(item.message()) == word);
            assert_eq!(is_there, appended.is_ok(), "{word}: {appended:?}");
            appended
        });
        self.note("appended", &key, &word);
        id
    }

    /// The messages `<topic>-asked` and `<topic>-answered`.
    pub(crate) fn exchange(&self, turn: &mut Turn, topic: &str) {
        self.append(turn, Message::user(padded(&format!("{topic}-asked"))));
        self.insist(async || {
            while !matches!(turn.prepare(&request()).await?, Step::Send(_)) {}
            Ok::<_, Error>(())
        });
        self.append(turn, Message::assistant(padded(&format!("{topic}-answered"))));
    }

    /// Says whether the turn finished. One that did not cannot be tried again.
    pub(crate) fn finish(&self, turn: Turn) -> bool {
        let key = turn.key().to_string();
        let is_finished = block_on(turn.finish()).is_ok();
        self.note(if is_finished { "finished" } else { "dropped" }, &key, "");
        is_finished
    }

    pub(crate) fn turn(&self, key: &str, topic: &str) -> bool {
        let mut turn = self.begin(key);
        self.exchange(&mut turn, topic);
        self.finish(turn)
    }

    /// A turn that a message opens, which gives the row an address. Returns its key.
    pub(crate) fn chat(&self, inbound: &Inbound, topic: &str) -> SessionKey {
        let mut turn = block_on(self.sessions.begin(inbound)).unwrap();
        let key = turn.key().clone();
        self.exchange(&mut turn, topic);
        assert!(self.finish(turn));
        key
    }

    pub(crate) fn row_count(&self) -> usize {
        block_on(self.sessions.rows(&AgentId::default())).unwrap().len()
    }

    /// A passing fault must not keep a call from working for good.
    #[track_caller]
    pub(crate) fn insist<T, E: Debug>(&self, mut call: impl AsyncFnMut() -> Result<T, E>) -> T {
        for _ in 1..ATTEMPTS {
            if let Ok(done) = block_on(call()) {
                return done;
            }
            self.clock.advance(Duration::from_secs(1));
            age_unfinished_locks(&self.place);
        }
        block_on(call()).unwrap()
    }
}

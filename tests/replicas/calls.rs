//! What a turn asks of its backend. On Postgres, each of these calls but `sync` is a round trip.

use std::sync::Arc;
use std::time::SystemTime;

use futures_lite::future::block_on;
use parking_lot::Mutex;
use turnkeep::compaction::{CompactionSettings, FlushSettings};
use turnkeep::session_store::{DmScope, MaintenanceSettings, SessionSettings};
use turnkeep::{
    Api, Config, Draft, Extractive, Inbound, ManualClock, Memory, Message, Model, Request,
    Sessions, Step,
};
use turnkeep_testkit::backend::{Call, Intercepted};

/// The two rows are those under the sender's usual key and under the one that sets it apart.
const TURN: [&str; 10] =
    ["lease", "row", "row", "swap", "read", "append", "append", "sync", "swap", "release"];

/// A sender without a row first looks for a reservation of each of those two keys.
const FIRST_TURN: [&str; 12] = [
    "lease", "row", "row", "read", "read", "swap", "read", "append", "append", "sync", "swap",
    "release",
];

#[test]
fn a_turn_makes_the_same_calls_whatever_the_number_of_sessions() {
    let replica = Replica::on(&Memory::new());
    replica.turn("ada", "Hello");
    assert_eq!(replica.turn("ada", "Alone"), TURN);
    for user in 0..600 {
        assert_eq!(replica.turn(&user.to_string(), "Hello"), FIRST_TURN, "new user {user}");
    }
    assert_eq!(replica.turn("ada", "In a crowd"), TURN);
}

#[test]
fn a_turn_makes_the_same_calls_whatever_the_length_of_its_session() {
    let memory = Memory::new();
    let replica = Replica::on(&memory);
    replica.turn("ada", "Hello");
    replica.lengthen("ada");
    let first = Replica::on(&memory).after_upkeep().plain_turn("ada");
    replica.turn("ada", "Hello again");
    assert_eq!(replica.turn("ada", "Long"), TURN);

    (0..4).for_each(|_| replica.lengthen("ada"));
    assert_eq!(Replica::on(&memory).after_upkeep().plain_turn("ada"), first);
    replica.turn("ada", "Hello again");
    assert_eq!(replica.turn("ada", "Five times as long"), TURN);
}

#[test]
fn a_turn_makes_the_same_calls_when_replicas_take_turns() {
    let memory = Memory::new();
    let replicas = [(); 2].map(|()| Replica::on(&memory).after_upkeep());
    replicas.iter().for_each(|replica| drop(replica.turn("ada", "Hello")));
    for replica in replicas.iter().cycle().take(6) {
        assert_eq!(replica.turn("ada", "Your turn"), TURN);
    }
}

#[test]
fn an_id_is_known_to_every_replica_after_compaction_has_hidden_it() {
    let memory = Memory::new();
    let replicas = [(); 2].map(|()| Replica::on(&memory));
    let is_stored = |replica: &Replica, id: &str| {
        let mut turn = block_on(replica.sessions.begin(&Inbound::direct("web", "ada"))).unwrap();
        block_on(turn.append_once(id, Message::user("Hello"))).unwrap()
    };
    assert!(is_stored(&replicas[0], "first"));
    assert!(is_stored(&replicas[1], "second"));
    assert!(is_stored(&replicas[0], "third"));
    // More than a replica reads to catch up, so the other one resumes from the tail.
    (0..5).for_each(|_| replicas[0].lengthen("ada"));
    for replica in replicas.iter().chain([&Replica::on(&memory)]) {
        assert_eq!(["first", "second", "third"].map(|id| is_stored(replica, id)), [false; 3]);
    }
}

struct Replica {
    sessions: Sessions,
    request: Request,
    calls: Calls,
}

impl Replica {
    /// Its clock stands still, so that maintenance is due after the first turn and never again.
    fn on(memory: &Memory) -> Self {
        let calls = Calls::default();
        let no_flush = FlushSettings::default().with_enabled(false);
        let config = Config::default()
            .with_compaction(CompactionSettings::default().with_memory_flush(no_flush))
            .with_session(SessionSettings::default().with_dm_scope(DmScope::PerPeer))
            .with_maintenance(MaintenanceSettings::default().with_max_entries(50_000));
        let sessions = Sessions::builder(recording(memory.clone(), calls.clone()))
            .config(config)
            .summarizer(Extractive)
            .clock(ManualClock::new(SystemTime::UNIX_EPOCH));
        let request = Request::new(Model::new(Api::OpenAiChat, "gpt-4o", 1_000_000));
        Self { sessions: sessions.build().unwrap(), request, calls }
    }

    fn after_upkeep(self) -> Self {
        self.turn("someone else", "Hello");
        self
    }

    /// A turn as the gateway makes it, with an id for each message.
    fn turn(&self, user: &str, text: &str) -> Vec<&'static str> {
        self.exchange(user, text, Some(uuid::Uuid::new_v4().to_string()))
    }

    fn plain_turn(&self, user: &str) -> Vec<&'static str> {
        self.exchange(user, "Hello", None)
    }

    fn exchange(&self, user: &str, text: &str, id: Option<String>) -> Vec<&'static str> {
        self.calls.lock().clear();
        block_on(async {
            let mut turn = self.sessions.begin(&Inbound::direct("web", user)).await.unwrap();
            match id {
                Some(id) => assert!(turn.append_once(id, Message::user(text)).await.unwrap()),
                None => drop(turn.append(Message::user(text)).await.unwrap()),
            }
            assert!(matches!(turn.prepare(&self.request).await.unwrap(), Step::Send(_)));
            turn.append(Message::assistant("Noted.")).await.unwrap();
            turn.finish().await.unwrap();
        });
        self.calls.lock().clone()
    }

    /// Adds a mebibyte of history, and compacts it away.
    fn lengthen(&self, user: &str) {
        block_on(async {
            let mut turn = self.sessions.begin(&Inbound::direct("web", user)).await.unwrap();
            let bulky = Message::user("Hello").with_field("attachment", "x".repeat(64 << 10));
            for _ in 0..16 {
                turn.append(bulky.clone()).await.unwrap();
                turn.append(Message::assistant("Noted.")).await.unwrap();
            }
            let summary = Draft::compaction("Greetings were exchanged.", None, 100);
            turn.append_entry(summary).await.unwrap();
            turn.finish().await.unwrap();
        });
    }
}

type Calls = Arc<Mutex<Vec<&'static str>>>;

fn recording(memory: Memory, calls: Calls) -> Intercepted {
    Intercepted::new(memory, move |call| {
        calls.lock().push(match call {
            Call::Lease => "lease",
            Call::Release => "release",
            Call::Leased => "leased",
            Call::ReadRows { key: Some(_) } => "row",
            Call::ReadRows { key: None } => "all rows",
            Call::CountRows => "count",
            Call::SwapRows => "swap",
            Call::Read { .. } => "read",
            Call::Append => "append",
            Call::Sync => "sync",
            Call::Rename => "rename",
            Call::Remove => "remove",
            Call::List => "list",
            Call::Agents => "agents",
            // Postgres answers these without asking the server.
            Call::LockLog | Call::ListFolder | Call::Locate => return Ok(()),
        });
        Ok(())
    })
}

//! An append whose future was dropped, and which lands while the host is repeating it.

use std::sync::Arc;

use futures_lite::future::{pending, poll_once};
use parking_lot::Mutex;
use turnkeep::storage::{
    Append, Backend, Chunk, Lease, LeaseRequest, LogInfo, Pending, Position, ReadLog, ReadRows,
    Remove, Rename, RowVersion, StoredRow, SwapRows,
};
use turnkeep::{AgentId, Inbound, Memory, Message, SessionKey, Sessions};

use crate::harness::block_on;

type Delayed = (Option<Position>, Vec<u8>);

/// Holds back each append that says "slow", and lets it land just before the next one.
#[derive(Debug, Default)]
struct Overtaken {
    memory: Memory,
    delayed: Arc<Mutex<Option<Delayed>>>,
}

macro_rules! forward {
    ($($method:ident($request:ty) -> $output:ty;)*) => {$(
        fn $method<'a>(&'a self, request: $request) -> Pending<'a, $output> {
            self.memory.$method(request)
        }
    )*};
}

impl Backend for Overtaken {
    fn append<'a>(&'a self, request: Append<'a>) -> Pending<'a, Position> {
        if String::from_utf8_lossy(request.bytes()).contains("slow") {
            *self.delayed.lock() = Some((request.expected(), request.bytes().to_vec()));
            return Box::pin(pending());
        }
        if let Some((end, bytes)) = self.delayed.lock().take() {
            let late = Append::new(request.lease(), request.log(), end, &bytes);
            block_on(self.memory.append(late)).unwrap();
        }
        self.memory.append(request)
    }

    fn agents(&self) -> Pending<'_, Vec<AgentId>> {
        self.memory.agents()
    }

    forward! {
        lease(LeaseRequest<'a>) -> Lease;
        leased(&'a AgentId) -> Vec<SessionKey>;
        read_rows(ReadRows<'a>) -> Vec<StoredRow>;
        swap_rows(SwapRows<'a>) -> Vec<Option<RowVersion>>;
        read(ReadLog<'a>) -> Option<Chunk>;
        sync(&'a Lease) -> ();
        rename(Rename<'a>) -> Position;
        remove(Remove<'a>) -> bool;
        list(&'a AgentId) -> Vec<LogInfo>;
    }
}

#[test]
fn the_next_append_is_no_conflict_and_a_repeat_is_stored_once() {
    let sessions = Sessions::builder(Overtaken::default()).build().unwrap();
    block_on(async {
        let mut turn = sessions.begin(&Inbound::direct("web", "ada")).await.unwrap();
        for id in ["the first, which creates the log", "a later one"] {
            assert!(poll_once(turn.append_once(id, Message::user("slow"))).await.is_none());
            assert!(!turn.append_once(id, Message::user("repeat")).await.unwrap());
        }
        assert!(poll_once(turn.append(Message::user("slow"))).await.is_none());
        turn.append_all([Message::user("next")]).await.unwrap();
        let texts = turn.branch().items().iter().map(|item| item.message().text());
        assert_eq!(Vec::from_iter(texts), ["slow", "slow", "slow", "next"]);
    });
}

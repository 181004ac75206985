//! Replicas that maintain one store at the same time, interleaved at every call on the backend.
//!
//! Each history runs on a copy of one overfull store, and is held against what one pass leaves of it.

use std::collections::BTreeSet;
use std::task::{Context, Waker};
use std::time::{Duration, UNIX_EPOCH};

use futures_lite::future::block_on;
use turnkeep::session_store::{MaintenanceMode, MaintenanceSettings, Pass};
use turnkeep::storage::Backend;
use turnkeep::{AgentId, Config, Inbound, ManualClock, Message, SessionKey, Sessions, Turn};

use crate::automation::FLOOD;
use crate::backend::Unreliable;
use crate::contents::Contents;
use crate::hazards::Hazards;
use crate::words::Marker;
use crate::world::Task;

const PEOPLE: usize = 12;
/// Far more than a turn and its own pass take. One that needs more is waiting for something.
const MAX_POLLS: usize = 20_000;

#[test]
fn passes_that_overlap_under_the_default_settings_remove_what_one_would() {
    Store::new(Config::default(), FLOOD).race_passes(4);
}

#[test]
fn passes_that_overlap_under_a_cap_remove_what_one_would() {
    Store::capped().race_passes(40);
}

#[test]
fn passes_that_overlap_under_a_disk_budget_remove_what_one_would() {
    Store::on_a_budget().race_passes(40);
}

#[test]
fn a_turn_ends_wherever_a_pass_under_a_cap_has_stalled_and_removes_nothing_more() {
    Store::capped().stall_a_pass_at_each_call();
}

#[test]
fn a_turn_ends_wherever_a_pass_under_a_disk_budget_has_stalled_and_removes_nothing_more() {
    Store::on_a_budget().stall_a_pass_at_each_call();
}

struct Store {
    config: Config,
    clock: ManualClock,
    backend: Unreliable,
}

/// The keys that have rows, and the messages that are in some transcript or archive.
type Survivors = BTreeSet<String>;

impl Store {
    fn capped() -> Self {
        let limits = MaintenanceSettings::default().with_max_entries(10);
        Self::new(Config::default().with_maintenance(limits), 4)
    }

    fn on_a_budget() -> Self {
        let limits = MaintenanceSettings::default().with_max_disk_bytes(40_000);
        Self::new(Config::default().with_maintenance(limits), 4)
    }

    /// People and then hooks, each newer than the last, written by a host that removes nothing.
    fn new(config: Config, hooks: usize) -> Self {
        let clock = ManualClock::new(UNIX_EPOCH + Duration::from_secs(1_790_000_000));
        let backend = Unreliable::new(Hazards::default(), clock.clone());
        let idle = MaintenanceSettings::default().with_mode(MaintenanceMode::Warn);
        let writer = Self { config: Config::default().with_maintenance(idle), clock, backend };
        let sessions = writer.replica();
        for number in 0..PEOPLE + hooks {
            writer.clock.advance(Duration::from_millis(100));
            let hook = SessionKey::for_agent(&AgentId::default(), &format!("hook:{number}"));
            let (turn, padding) = match number < PEOPLE {
                true => (block_on(sessions.begin(&person(number))), 3000),
                false => (block_on(sessions.begin_key(&hook)), 0),
            };
            block_on(say(turn.unwrap(), format!("{} {}", Marker(number), "x".repeat(padding))));
        }
        Self { config, ..writer }
    }

    fn race_passes(&self, seeds: u64) {
        let alone = self.after(|copy| block_on(copy.pass()));
        assert!(alone.len() < self.survivors().len(), "the store is within its limits");
        for seed in 0..seeds {
            let hazards = Hazards::default();
            hazards.reseed(seed);
            let together = self.after(|copy| {
                let mut passes: Vec<_> = (0..2 + seed / 2 % 2).map(|_| copy.pass()).collect();
                // The stage at which a pass holds its rows is short, so half the seeds begin there.
                while seed % 2 == 0 && copy.lease_count() < 3 {
                    assert!(!advance(&mut passes[0], 1), "the pass leased no rows");
                }
                // In some, the second pass then goes as far as it can before the first moves again.
                let mut turn =
                    if seed % 4 == 0 { (1, MAX_POLLS) } else { (0, hazards.within(0..30)) };
                while !passes.is_empty() {
                    if advance(&mut passes[turn.0], turn.1) {
                        drop(passes.remove(turn.0));
                    }
                    turn = (hazards.within(0..passes.len().max(1)), hazards.pick(&[1, 2, 30, 300]));
                }
            });
            let lost: Vec<_> = alone.difference(&together).collect();
            assert!(
                lost.is_empty(),
                "seed {seed}: passes together removed more than one: {lost:?}"
            );
            assert!(together == alone, "seed {seed}: passes together removed less than one");
        }
    }

    fn stall_a_pass_at_each_call(&self) {
        let in_order = |tasks: [Task<'_>; 2]| tasks.into_iter().for_each(block_on);
        let turn_first = self.after(|copy| in_order([copy.turn(), copy.pass()]));
        let pass_first = self.after(|copy| in_order([copy.pass(), copy.turn()]));
        let owed = &turn_first & &pass_first;
        assert!(!self.survivors().is_subset(&owed), "the store is within its limits");
        for polls in 0.. {
            let copy = self.copy();
            let mut pass = copy.pass();
            if advance(&mut pass, polls) {
                return;
            }
            let has_ended = advance(&mut copy.turn(), MAX_POLLS);
            assert!(has_ended, "a turn waits for a pass that has stalled after {polls} polls");
            block_on(pass);
            let lost = &owed - &copy.survivors();
            assert!(lost.is_empty(), "a turn beside a pass at poll {polls} removed more: {lost:?}");
        }
    }

    /// An operator's cleanup, on a replica of its own.
    fn pass(&self) -> Task<'_> {
        Box::pin(async {
            self.replica().clean_up(&AgentId::default(), &Pass::cleanup()).await.unwrap();
        })
    }

    /// A turn of the newest person, whom no pass removes. As its replica's first, it has a pass due.
    fn turn(&self) -> Task<'_> {
        Box::pin(async {
            say(self.replica().begin(&person(PEOPLE - 1)).await.unwrap(), "Hello".into()).await;
        })
    }

    fn lease_count(&self) -> usize {
        block_on(self.backend.memory.leased(&AgentId::default())).unwrap().len()
    }

    fn replica(&self) -> Sessions {
        let builder = Sessions::builder(self.backend.clone()).config(self.config.clone());
        builder.clock(self.clock.clone()).build().unwrap()
    }

    fn copy(&self) -> Self {
        let backend = self.backend.duplicate();
        Self { config: self.config.clone(), clock: self.clock.clone(), backend }
    }

    fn after(&self, history: impl FnOnce(&Self)) -> Survivors {
        let copy = self.copy();
        history(&copy);
        copy.survivors()
    }

    fn survivors(&self) -> Survivors {
        let contents = Contents::of(&self.backend.memory);
        let messages = contents.markers().into_iter().map(|marker| format!("{marker:?}"));
        messages.chain(contents.rows.into_keys()).collect()
    }
}

fn person(number: usize) -> Inbound {
    Inbound::direct("irc", format!("user{number}"))
}

async fn say(mut turn: Turn, text: String) {
    turn.append(Message::user(text)).await.unwrap();
    turn.finish().await.unwrap();
}

/// Polls a task up to `polls` times, and returns whether it has ended.
fn advance(task: &mut Task<'_>, polls: usize) -> bool {
    let mut context = Context::from_waker(Waker::noop());
    (0..polls).any(|_| task.as_mut().poll(&mut context).is_ready())
}

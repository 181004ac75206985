//! An erase after a pass that was cut short, which random histories seldom bring about.

use std::task::{Context, Waker};
use std::time::{Duration, UNIX_EPOCH};

use futures_lite::future::block_on;
use turnkeep::session_store::{MaintenanceSettings, Pass};
use turnkeep::{AgentId, Config, Inbound, ManualClock, Message, Sessions, Subagent};

use crate::backend::Unreliable;
use crate::contents::Contents;
use crate::hazards::Hazards;
use crate::words::Marker;
use crate::world::Task;

#[test]
fn an_erase_finds_a_subagent_wherever_the_pass_that_was_deleting_it_stopped() {
    let clock = ManualClock::new(UNIX_EPOCH + Duration::from_secs(1_790_000_000));
    let open = |backend: &Unreliable, config| {
        Sessions::builder(backend.clone()).config(config).clock(clock.clone()).build().unwrap()
    };
    let original = Unreliable::new(Hazards::default(), clock.clone());
    let key = block_on(async {
        let sessions = open(&original, Config::default());
        let mut turn = sessions.begin(&Inbound::direct("irc", "bob")).await?;
        let mut subagent = turn.spawn(Subagent::isolated()).await?;
        subagent.append(Message::user(Marker(1).to_string())).await?;
        subagent.finish().await?;
        let key = turn.key().clone();
        turn.finish().await.map(|_| key)
    })
    .unwrap();

    let no_room = MaintenanceSettings::default().with_max_disk_bytes(1);
    for polls in 0.. {
        let backend = original.duplicate();
        let sessions = open(&backend, Config::default().with_maintenance(no_room.clone()));
        let mut pass: Task<'_> = Box::pin(async {
            sessions.clean_up(&AgentId::default(), &Pass::cleanup()).await.unwrap();
        });
        let mut context = Context::from_waker(Waker::noop());
        if (0..polls).any(|_| pass.as_mut().poll(&mut context).is_ready()) {
            let left = Contents::of(&backend.memory).markers();
            return assert!(left.is_empty(), "the pass does not delete the subagent");
        }
        drop(pass);
        block_on(sessions.erase(&key)).unwrap();
        let left = Contents::of(&backend.memory).markers();
        assert!(left.is_empty(), "an erase missed what a pass left after {polls} polls");
    }
}

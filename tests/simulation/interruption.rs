//! Erases after work that was cut short or overtaken, which random histories seldom bring about.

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

fn open_empty() -> (ManualClock, Unreliable, Sessions) {
    let clock = ManualClock::new(UNIX_EPOCH + Duration::from_secs(1_790_000_000));
    let backend = Unreliable::new(Hazards::default(), clock.clone());
    let sessions = Sessions::builder(backend.clone()).clock(clock.clone()).build().unwrap();
    (clock, backend, sessions)
}

/// Polls a task this many times, and returns whether it has ended.
fn advance(task: &mut Task<'_>, polls: usize) -> bool {
    (0..polls).any(|_| task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready())
}

#[test]
fn a_repeated_erase_finds_a_grandchild_s_record_wherever_the_first_one_stopped() {
    let (clock, original, sessions) = open_empty();
    let key = block_on(async {
        let mut chat = sessions.begin(&Inbound::direct("irc", "bob")).await?;
        let mut child = chat.spawn(Subagent::isolated()).await?;
        let mut grandchild = child.spawn(Subagent::isolated()).await?;
        grandchild.append(Message::user(Marker(1).to_string())).await?;
        let (key, child_key) = (chat.key().clone(), child.key().clone());
        for turn in [grandchild, child, chat] {
            turn.finish().await?;
        }
        // The child stays in use, while the grandchild expires into an archive and a record.
        for _ in 0..7 {
            clock.advance(Duration::from_hours(5 * 24));
            sessions.begin_key(&child_key).await?.finish().await?;
        }
        turnkeep::Result::<_>::Ok(key)
    })
    .unwrap();
    let is_record = |name: &str| name.starts_with("lineage/") && !name.contains("in-use");
    assert_eq!(Contents::of_logs(&original.memory, is_record).logs.len(), 1);

    for polls in 0.. {
        let backend = original.duplicate();
        let sessions = Sessions::builder(backend.clone()).clock(clock.clone()).build().unwrap();
        let mut erase: Task<'_> = Box::pin(async { drop(sessions.erase(&key).await.unwrap()) });
        let has_ended = advance(&mut erase, polls);
        drop(erase);
        block_on(sessions.erase(&key)).unwrap();
        let left = Contents::of_logs(&backend.memory, is_record).logs;
        assert!(left.is_empty(), "{left:?} is left by an erase that stopped after {polls} polls");
        if has_ended {
            return;
        }
    }
}

#[test]
fn a_thread_stays_its_sender_s_when_a_namesake_opens_the_chat_s_key_at_the_same_moment() {
    let (namesake, thread) =
        (Inbound::direct("irc", "Bob"), Inbound::direct("irc", "BOB").with_thread("1"));
    for polls in 0.. {
        let (_, _, sessions) = open_empty();
        let begin = |inbound: &Inbound| -> Task<'static> {
            let (sessions, inbound) = (sessions.clone(), inbound.clone());
            Box::pin(async move { drop(sessions.begin(&inbound).await.unwrap()) })
        };
        let mut first = begin(&namesake);
        if advance(&mut first, polls) {
            return;
        }
        let mut second = begin(&thread);
        // The thread goes as far as it can while the namesake stands still.
        let has_ended = advance(&mut second, 100);
        block_on(first);
        if !has_ended {
            block_on(second);
        }
        block_on(async {
            sessions.erase(&sessions.route(&namesake).await.unwrap()).await.unwrap();
            assert!(sessions.find(&thread).await.unwrap().is_some(), "after {polls} polls");
        });
    }
}

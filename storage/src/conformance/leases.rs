//! Conformance checks for leases.

use std::pin::pin;
use std::time::Duration;

use futures_lite::future::{poll_once, zip};
use parking_lot::Mutex;
use turnkeep_session_store::LockSettings;

use super::scene::{Outcome, Scene, checks, expect_eq, expect_match, key, row};
use crate::{Error, Hold, Lease, LeaseRequest, ReadLog, Remove, Rename, RowChange, SwapRows};

const LOG: &str = "a.jsonl";

checks![
    a_key_has_one_holder,
    a_wait_ends_at_its_timeout,
    dropping_a_lease_lets_a_waiter_in,
    waiters_are_served_in_order,
    a_dropped_wait_gives_up_its_place,
    a_lease_that_was_not_granted_cannot_write,
    a_log_in_use_is_safe_from_cleanup,
    a_dropped_append_never_lands_under_the_next_holder,
    turns_from_two_processes_do_not_mix,
];

async fn a_key_has_one_holder(scene: &Scene<'_>) -> Outcome {
    let other = scene.other_process();
    let lease = scene.lease("a").await?;
    expect_eq!((lease.agent(), lease.key()), (&scene.agent, &key("a")));
    expect_match!(scene.try_lease("a").await, Err(Error::Busy { .. }));
    expect_match!(other.try_lease("a").await, Err(Error::Busy { .. }));
    expect_eq!(scene.second.leased(&scene.agent).await?, [key("a")]);
    other.first.release(other.try_lease("b").await?).await?;

    scene.first.release(lease).await?;
    expect_eq!(scene.second.leased(&scene.agent).await?, []);
    scene.first.release(scene.try_lease("a").await?).await?;
    other.try_lease("a").await?;
    Ok(())
}

async fn a_wait_ends_at_its_timeout(scene: &Scene<'_>) -> Outcome {
    let lease = scene.lease("a").await?;
    let settings = LockSettings::default().with_acquire_timeout(Some(Duration::from_millis(30)));
    let request = LeaseRequest::new(&scene.agent, lease.key(), settings);
    expect_match!(scene.first.lease(request).await, Err(Error::Busy { .. }));
    expect_match!(scene.second.lease(request).await, Err(Error::Busy { .. }));
    Ok(())
}

async fn dropping_a_lease_lets_a_waiter_in(scene: &Scene<'_>) -> Outcome {
    let other = scene.other_process();
    let lease = scene.lease("a").await?;
    let mut waiter = pin!(other.lease("a"));
    expect_match!(poll_once(&mut waiter).await, None);
    drop(lease);
    waiter.await?;
    Ok(())
}

async fn waiters_are_served_in_order(scene: &Scene<'_>) -> Outcome {
    let served = &Mutex::new(Vec::new());
    let wait = |number: u32| {
        Box::pin(async move { scene.lease("a").await.map(|_lease| served.lock().push(number)) })
    };
    let lease = scene.lease("a").await?;
    let mut waiters = [1, 2, 3].map(wait);
    for waiter in &mut waiters {
        expect_match!(poll_once(waiter).await, None);
    }
    drop(lease);
    // Polled last first, and behind one that has only just asked.
    let [one, two, three] = waiters;
    let (four, (three, (two, one))) = zip(wait(4), zip(three, zip(two, one))).await;
    one.and(two).and(three).and(four)?;
    expect_eq!(served.lock().clone(), [1, 2, 3, 4]);
    Ok(())
}

async fn a_dropped_wait_gives_up_its_place(scene: &Scene<'_>) -> Outcome {
    let other = scene.other_process();
    let lease = scene.lease("a").await?;
    expect_match!(poll_once(scene.lease("a")).await, None);
    expect_match!(poll_once(other.lease("a")).await, None);
    drop(lease);
    drop(scene.lease("a").await?);
    // Dropped on its way to a key that is free.
    drop(poll_once(scene.lease("b")).await);
    other.lease("b").await?;
    Ok(())
}

async fn a_lease_that_was_not_granted_cannot_write(scene: &Scene<'_>) -> Outcome {
    #[derive(Debug)]
    struct Foreign;
    impl Hold for Foreign {}

    let end = scene.create(LOG, b"one\n").await?;
    let lease = Lease::new(scene.agent.clone(), key("a"), Foreign);
    let changes = [RowChange::put(key("a"), None, row("one"))];
    let swap = SwapRows::new(&scene.agent, &changes).with_lease(&lease);
    let rename = Rename::new(&scene.agent, LOG, "b.jsonl").with_lease(&lease);
    let remove = Remove::new(&scene.agent, LOG).with_lease(&lease);
    expect_match!(
        scene.append(&lease, LOG, Some(end), b"two\n").await,
        Err(Error::LeaseLost { .. })
    );
    expect_match!(scene.first.swap_rows(swap).await, Err(Error::LeaseLost { .. }));
    expect_match!(scene.first.rename(rename).await, Err(Error::LeaseLost { .. }));
    expect_match!(scene.first.remove(remove).await, Err(Error::LeaseLost { .. }));
    expect_eq!(scene.text(LOG).await?.as_deref(), Some("one\n"));
    expect_eq!(scene.rows().await?, []);
    Ok(())
}

async fn a_log_in_use_is_safe_from_cleanup(scene: &Scene<'_>) -> Outcome {
    let (rename, remove) =
        (Rename::new(&scene.agent, LOG, "b.jsonl"), Remove::new(&scene.agent, LOG));
    let lease = scene.lease("a").await?;
    scene.append(&lease, LOG, None, b"one\n").await?;
    for backend in [scene.first, scene.second] {
        expect_eq!(
            Vec::from_iter(backend.list(&scene.agent).await?.iter().map(|log| log.is_locked())),
            [true]
        );
        expect_match!(backend.rename(rename).await, Err(Error::Busy { .. }));
        expect_match!(backend.remove(remove).await, Err(Error::Busy { .. }));
    }
    scene.first.release(lease).await?;
    expect_eq!(scene.second.remove(remove).await?, true);
    Ok(())
}

async fn a_dropped_append_never_lands_under_the_next_holder(scene: &Scene<'_>) -> Outcome {
    let other = scene.other_process();
    let mut end = scene.create(LOG, b"").await?;
    for _ in 0..3 {
        let lease = scene.lease("a").await?;
        drop(poll_once(scene.append(&lease, LOG, Some(end), b"maybe\n")).await);
        drop(lease);

        let lease = other.lease("a").await?;
        let added = other.read(ReadLog::range(&scene.agent, LOG, end.len()..u64::MAX)).await?;
        expect_match!(added.bytes(), b"" | b"maybe\n");
        end = other.append(&lease, LOG, Some(added.end()), b"surely\n").await?;
        other.first.release(lease).await?;
    }
    expect_eq!(scene.read(ReadLog::last(&scene.agent, LOG, 0)).await?.end(), end);
    Ok(())
}

async fn turns_from_two_processes_do_not_mix(scene: &Scene<'_>) -> Outcome {
    const TURNS: usize = 5;

    async fn take_turns(scene: &Scene<'_>) -> Outcome {
        for _ in 0..TURNS {
            let lease = scene.lease("a").await?;
            let end = scene
                .first
                .read(ReadLog::last(&scene.agent, LOG, 0))
                .await?
                .map(|chunk| chunk.end());
            let end = scene.append(&lease, LOG, end, b"question\n").await?;
            futures_lite::future::yield_now().await;
            scene.append(&lease, LOG, Some(end), b"answer\n").await?;
            scene.first.sync(&lease).await?;
        }
        Ok(())
    }

    let (here, there) = zip(take_turns(scene), take_turns(&scene.other_process())).await;
    here.and(there)?;
    expect_eq!(scene.text(LOG).await?, Some("question\nanswer\n".repeat(2 * TURNS)));
    Ok(())
}

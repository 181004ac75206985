//! Runs the whole library through random histories, under faults, against a plain model.
//!
//! A seed chooses the settings, the people and every step. After each step the promises in
//! [`promises`] are checked. Nothing depends on session ids or on real time, so a seed replays.
//! Every third seed runs on `Config::default()`, for months. [`overlap`] has histories of its own.
//! With the feature `sqlite`, every fourth runs on SQLite.
//!
//! ```text
//! TURNKEEP_SEEDS=10000 cargo test --release --test simulation
//! TURNKEEP_SEED=17 cargo test --test simulation
//! ```
#![cfg(feature = "wire")]

mod attempt;
mod audit;
mod automation;
mod backend;
mod contents;
mod engine;
mod erasure;
mod event;
mod exchange;
mod hazards;
mod inspection;
mod interlude;
mod interruption;
mod model;
mod overlap;
mod people;
mod promises;
mod provider;
mod revision;
mod setup;
mod steps;
mod store;
mod summarizer;
mod words;
mod world;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{env, thread};

use event::Tally;
use world::World;

/// A run goes on past its last seed, as far as this one, until every kind of event has happened.
const PATIENCE: u64 = 100;
const DEFAULT_SEEDS: u64 = 10;
const MAX_LISTED_FAILURES: usize = 40;

#[test]
fn the_promises_hold_through_random_histories() {
    let mut tally = Tally::default();
    if let Some(seed) = number_in("TURNKEEP_SEED") {
        return run_all(seed..seed + 1, &mut tally);
    }
    let mut count = number_in("TURNKEEP_SEEDS").unwrap_or(DEFAULT_SEEDS);
    run_all(0..count, &mut tally);
    while !tally.missing().is_empty() && count < PATIENCE {
        run_all(count..count + 2, &mut tally);
        count += 2;
    }
    println!("{tally}{count:>9} seeds");
    assert_eq!(tally.missing(), [], "these never happened");
}

#[test]
fn a_seed_takes_the_same_steps_every_time() {
    for seed in number_in("TURNKEEP_SEED").map_or(1..3, |seed| seed..seed + 1) {
        let (first, second) = (Run::of(seed).steps, Run::of(seed).steps);
        let difference = first.iter().zip(&second).find(|(first, second)| first != second);
        assert_eq!((difference, first.len()), (None, second.len()), "seed {seed}");
    }
}

struct Run {
    seed: u64,
    steps: Vec<String>,
    tally: Tally,
    failure: Option<String>,
}

impl Run {
    fn of(seed: u64) -> Self {
        let world = World::new(seed);
        let failure = catch_unwind(AssertUnwindSafe(|| world.run())).err();
        let failure = failure.map(|panic| match panic.downcast::<String>() {
            Ok(message) => *message,
            Err(panic) => panic.downcast_ref::<&str>().unwrap_or(&"a panic").to_string(),
        });
        Self { seed, steps: world.trace.take(), tally: world.hazards.tally(), failure }
    }
}

/// Shares the seeds out among the cores, and panics if any of them failed.
fn run_all(seeds: Range<u64>, tally: &mut Tally) {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let (sender, runs) = std::sync::mpsc::channel();
    let mut failures = Vec::new();
    thread::scope(|scope| {
        for core in 0..cores {
            let (mut share, sender) = (seeds.clone().skip(core).step_by(cores), sender.clone());
            scope.spawn(move || share.try_for_each(|seed| sender.send(Run::of(seed)).ok()));
        }
        drop(sender);
        for run in runs {
            tally.merge(&run.tally);
            failures.extend(run.failure.is_some().then_some(run));
        }
    });
    failures.sort_by_key(|run| (run.steps.len(), run.seed));
    assert!(failures.is_empty(), "{}", describe(&failures));
}

/// The steps of the shortest failure, and a line for each of the others.
fn describe(failures: &[Run]) -> String {
    let mut lines = failures[0].steps.clone();
    lines.push(format!("\nFailed seeds: {}. The steps above are the first one's.", failures.len()));
    for Run { seed, failure, .. } in failures.iter().take(MAX_LISTED_FAILURES) {
        let headline = failure.iter().flat_map(|text| text.lines()).next().unwrap_or_default();
        lines.push(format!("TURNKEEP_SEED={seed}  {headline}"));
    }
    lines.join("\n")
}

fn number_in(variable: &str) -> Option<u64> {
    let text = env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} must be a whole number, not {text:?}")))
}

//! What a recorded session would be billed under each way of pruning and of summarising. It is replayed through
//! `Sessions` on its own clock, against a simulated prefix cache.
//!
//! `TURNKEEP_CORPUS=path/to/corpus cargo bench --bench money -- [pruning | summaries]`

mod cache;
mod replay;

use std::path::Path;
use std::{env, fs, iter};

use turnkeep::Config;
use turnkeep::context::EngineSettings;
use turnkeep::pruning::{PruningMode, PruningSettings};
use turnkeep::transcript::{Entry, walk};

use crate::replay::{Outcome, replay};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    // `cargo test --all-targets` starts this program too, without the flag.
    if !env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let corpus = env::var_os("TURNKEEP_CORPUS")
        .ok_or("set TURNKEEP_CORPUS to the folder that holds before-compaction.jsonl")?;
    let log = fs::read(Path::new(&corpus).join("before-compaction.jsonl"))?;
    let mut entries = Vec::new();
    walk().run_with(&log, |batch| entries.extend(batch))?;

    let is_named = |part| env::args().any(|argument| argument == part);
    if !is_named("summaries") {
        compare_pruning(&entries)?;
    }
    if !is_named("pruning") {
        compare_summaries(&entries)?;
    }
    Ok(())
}

fn compare_pruning(entries: &[Entry]) -> Result<()> {
    let mode = |mode| PruningSettings::default().with_mode(mode);
    let policies = [
        ("off", mode(PruningMode::Off)),
        ("cache-ttl", mode(PruningMode::AllModels)),
        ("masking at every request", mode(PruningMode::Cost).with_cache_price_ratio(0.0)),
        ("cost", mode(PruningMode::Cost)),
    ];
    println!(
        "| Window | Pruning | Billed | Against off | Worst prefix | For summaries | Compactions | Prefix changes |"
    );
    for window in [200_000, 64_000] {
        let mut unpruned = None;
        for (name, settings) in policies.clone() {
            // Every policy is given the recall tools, so that all pay the same for their definitions.
            let config =
                Config::default().with_engines(EngineSettings::default().with_recall_tools());
            let outcome = replay(entries, window, config.with_pruning(settings), false)?;
            let Outcome { running_bill, compactions, prefix_changes, .. } = &outcome;
            let unpruned = unpruned.get_or_insert_with(|| running_bill.clone());
            let changes = iter::zip(running_bill, &*unpruned).map(|(a, b)| (a / b - 1.0) * 100.0);
            let (last, worst) =
                changes.fold((0.0, f64::MIN), |(_, worst), next| (next, worst.max(next)));
            let billed = running_bill.last().ok_or("the recording has no requests")?;
            let summaries = outcome.summary_input + outcome.summary_output;
            println!(
                "| {window} | {name} | {billed:.0} | {last:+.1}% | {worst:+.1}% | {summaries:.0} | {compactions} | {prefix_changes} |"
            );
        }
    }
    Ok(())
}

fn compare_summaries(entries: &[Entry]) -> Result<()> {
    println!(
        "| Window | Summaries | Requests | Waited | Turns held after the reply | Compactions | Calls | Billed input |"
    );
    for window in [64_000, 200_000] {
        for (name, is_ahead) in [("in the turn, quoted", false), ("ahead, from the cache", true)] {
            let outcome = replay(entries, window, Config::default(), is_ahead)?;
            let Outcome { waited, held, compactions, summary_calls, summary_input, .. } = outcome;
            let requests = outcome.running_bill.len();
            println!(
                "| {window} | {name} | {requests} | {waited} | {held} | {compactions} | {summary_calls} | {summary_input:.0} |"
            );
        }
    }
    Ok(())
}

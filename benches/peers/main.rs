//! The same work on turnkeep, on OpenClaw and on a bare floor, in one run.
//!
//! `TURNKEEP_PEER=path/to/peer cargo bench --bench peers -- [CASE...] [--json]`

mod host;
mod openclaw;
mod prompts;
mod reading;
mod report;
mod timing;
mod writing;

use std::env;
use std::process::ExitCode;

use serde_json::{Map, Value};

use crate::openclaw::OpenClaw;
use crate::report::Comparison;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A case that OpenClaw runs too: its name, the ratio that we aim at, and the work.
type Race = (&'static str, f64, fn(&OpenClaw) -> Result<Comparison>);

/// A case that holds turnkeep against itself or the machine, and describes the outcome.
type Limit = (&'static str, fn(&OpenClaw) -> Result<String>);

const RACES: [Race; 11] = [
    ("resume-2", 15.0, |peer| reading::resume(peer, 2)),
    ("resume-20", 100.0, |peer| reading::resume(peer, 20)),
    ("resume-200", 1000.0, |peer| reading::resume(peer, 200)),
    ("parse", 3.0, reading::parse),
    ("tail", 40.0, reading::tail),
    ("append", 3.0, writing::append),
    ("append-locked", 15.0, writing::append_locked),
    ("store-500", 10.0, |peer| writing::store(peer, 500, turnkeep::Durability::Process)),
    ("store-5000", 10.0, |peer| writing::store(peer, 5000, turnkeep::Durability::Process)),
    ("store-500-synced", 5.0, |peer| writing::store(peer, 500, turnkeep::Durability::Power)),
    ("prune", 5.0, prompts::prune),
];

const LIMITS: [Limit; 3] =
    [("scaling", reading::scaling), ("index", reading::index), ("prepare", prompts::prepare)];

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let outcome = match arguments.as_slice() {
        [flag, file] if flag == reading::MEMORY_FLAG => reading::print_memory(file),
        // `cargo test --all-targets` starts this program too, without the flag.
        _ if !arguments.iter().any(|argument| argument == "--bench") => Ok(()),
        _ => run(&arguments),
    };
    outcome
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| 0.into())
}

fn run(arguments: &[String]) -> Result<()> {
    let chosen = choose(arguments)?;
    let peer = OpenClaw::find()?;
    let mut ratios = Map::new();
    println!("{}", report::HEADING);
    for (name, aim, race) in RACES.into_iter().filter(|(name, ..)| chosen.contains(name)) {
        let comparison = race(&peer).map_err(|error| format!("{name}: {error}"))?;
        comparison.print(name, aim);
        ratios.insert(name.to_owned(), ((comparison.ratio() * 100.0).round() / 100.0).into());
    }
    for (name, limit) in LIMITS.into_iter().filter(|(name, _)| chosen.contains(name)) {
        println!("{name}: {}", limit(&peer).map_err(|error| format!("{name}: {error}"))?);
    }
    if arguments.iter().any(|argument| argument == "--json") {
        println!("{}", Value::Object(ratios));
    }
    Ok(())
}

/// A filter is a case's whole name, or else the start of several.
fn choose(arguments: &[String]) -> Result<Vec<&'static str>> {
    let all: Vec<_> = RACES.iter().map(|race| race.0).chain(LIMITS.map(|limit| limit.0)).collect();
    let mut chosen = Vec::new();
    for filter in arguments.iter().filter(|argument| !argument.starts_with("--")) {
        let is_whole = all.contains(&filter.as_str());
        let fits = |name: &str| if is_whole { name == filter } else { name.starts_with(filter) };
        if !all.iter().any(|name| fits(name)) {
            return Err(format!("no case is named {filter}; choose from {}", all.join(", ")).into());
        }
        chosen.extend(all.iter().filter(|name| fits(name)));
    }
    Ok(if chosen.is_empty() { all } else { chosen })
}

//! How much of the evidence for a natural question a search finds.
//!
//! `TURNKEEP_CORPUS=path/to/corpus cargo bench --bench recall`

#[path = "../tests/end_to_end/questions.rs"]
mod questions;

use std::env;
use std::path::Path;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // `cargo test --all-targets` starts this program too, without the flag.
    if !env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let corpus = env::var_os("TURNKEEP_CORPUS")
        .ok_or("set TURNKEEP_CORPUS to the folder that holds recall.jsonl")?;
    let conversations = questions::ask_all(Path::new(&corpus))?;

    println!("| Conversation | Questions | Evidence recall at 5 | At 10 |");
    let all = ("All".to_owned(), conversations.concat());
    for (name, answers) in (1..).map(|number| format!("{number}")).zip(conversations).chain([all]) {
        let [at_5, at_10] = [5, 10].map(|hits| questions::recall(&answers, hits) * 100.0);
        println!("| {name} | {} | {at_5:.1}% | {at_10:.1}% |", answers.len());
    }
    Ok(())
}

//! What the two Rust programs share: the texts, the clock and the line that they print.

use std::fs;
use std::time::Instant;

pub(crate) type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub(crate) const QUESTION: &str = "Which train gets me to Bergen before noon?";
/// How many exchanges each seeded session has.
pub(crate) const EXCHANGES: usize = 10;
/// How many turns are under way at a time in the `crowd` case.
pub(crate) const CROWD: usize = 100;

pub(crate) fn answer() -> String {
    "Take the early one from platform four, and change at Voss. ".repeat(4)
}

/// Spreads successive turns over all the stored sessions.
pub(crate) fn user_of(turn: usize, stored: usize) -> usize {
    turn * 7919 % stored
}

/// Runs `work` once to warm up, then `count` times, and prints its median time. It returns the
/// number of messages that it saw, and stands for `turns` turns.
pub(crate) fn measure(
    count: usize,
    turns: usize,
    mut work: impl FnMut(usize) -> Result<usize>,
) -> Result<()> {
    let (mut messages, mut times) = (work(0)?, Vec::new());
    let before = counter("/proc/self/io", "wchar:");
    for number in 1..=count {
        let started = Instant::now();
        messages = work(number)?;
        times.push(started.elapsed());
    }
    times.sort_unstable();
    let ms = times[count / 2].as_secs_f64() * 1e3 / turns as f64;
    let written = (counter("/proc/self/io", "wchar:") - before) / (count * turns) as f64;
    let peak = counter("/proc/self/status", "VmHWM:") * 1024.0;
    println!(r#"{{"ms": {ms}, "written": {written}, "peak": {peak}, "messages": {messages}}}"#);
    Ok(())
}

fn counter(file: &str, label: &str) -> f64 {
    let text = fs::read_to_string(file).unwrap_or_default();
    let value = text.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
    value.and_then(|value| value.parse().ok()).unwrap_or_default()
}

//! What a recorded session would be billed under each way of pruning and of summarising. It is replayed through
//! `Sessions` on its own clock, against a simulated prefix cache.
//!
//! `TURNKEEP_CORPUS=path/to/corpus cargo bench --bench money -- [pruning | summaries]`

mod cache;
mod summaries;

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{env, fs};

use futures_lite::future::block_on;
use turnkeep::compaction::CompactionSettings;
use turnkeep::pruning::{Pass, PruningMode, PruningSettings};
use turnkeep::transcript::{Entry, EntryKind, walk};
use turnkeep::{
    Api, Clock, Config, Draft, Extractive, ManualClock, Memory, Message, Model, Request, Role,
    SessionKey, Sessions, Step, Turn,
};

use crate::cache::PrefixCache;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const WINDOW: u64 = 200_000;

enum Policy {
    Turnkeep(PruningSettings),
    /// Prunes the request that finds the cache expired, and sends the next one whole.
    OpenClaw,
}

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
        summaries::compare(&entries)?;
    }
    Ok(())
}

fn compare_pruning(entries: &[Entry]) -> Result<()> {
    println!(
        "| Pruning | Billed tokens | Against none | Sent tokens | Requests | Cold | Overflows |"
    );
    let mut unpruned = None;
    for (name, policy) in policies() {
        let (cache, overflows) = block_on(replay(entries, policy))?;
        let PrefixCache { billed, sent, requests, cold_requests: cold, .. } = cache;
        let change = (billed / *unpruned.get_or_insert(billed) - 1.0) * 100.0;
        println!(
            "| {name} | {billed:.0} | {change:+.1}% | {sent} | {requests} | {cold} | {overflows} |"
        );
    }
    Ok(())
}

fn policies() -> Vec<(String, Policy)> {
    let mut policies = vec![
        ("none".to_owned(), Policy::Turnkeep(PruningSettings::default())),
        ("OpenClaw's rule".to_owned(), Policy::OpenClaw),
    ];
    let mut add = |name: String, settings| policies.push((name, Policy::Turnkeep(settings)));
    add("default".to_owned(), pruning());
    add("ttl 1h".to_owned(), pruning().with_ttl(Duration::from_secs(3600)));
    add("holdImagesUntilCold".to_owned(), pruning().with_images_held_until_cold(true));
    add("dropThinking".to_owned(), pruning().with_drop_thinking(true));
    for (soft, hard) in [(0.3, 0.5), (0.2, 0.3), (0.1, 0.2), (0.0, 0.0)] {
        let ratios = pruning().with_soft_trim_ratio(soft).with_hard_clear_ratio(hard);
        add(format!("soft {soft}, hard {hard}"), ratios.clone());
        for pressure in [0.5, 0.4, 0.3, 0.2] {
            let name = format!("soft {soft}, hard {hard}, pressure {pressure}");
            add(name, ratios.clone().with_pressure_ratio(pressure));
        }
    }
    policies
}

fn pruning() -> PruningSettings {
    PruningSettings::default().with_mode(PruningMode::AllModels)
}

/// Every policy meets the compactions that were recorded. Also counts those that an overflow adds.
async fn replay(entries: &[Entry], policy: Policy) -> Result<(PrefixCache, usize)> {
    let (settings, mut rule) = match policy {
        Policy::Turnkeep(settings) => (settings, None),
        Policy::OpenClaw => (PruningSettings::default(), Some(OneRequestRule::default())),
    };
    let (clock, key) = (ManualClock::new(UNIX_EPOCH), SessionKey::new("agent:main:main"));
    let compaction = CompactionSettings::default().with_enabled(false).with_reserve_tokens_floor(0);
    let config = Config::default().with_pruning(settings).with_compaction(compaction);
    let builder = Sessions::builder(Memory::new()).config(config).summarizer(Extractive);
    let sessions = builder.clock(clock.clone()).build()?;
    let move_to = |time: SystemTime| clock.set(time.max(clock.now()));

    let (mut cache, mut overflows) = (PrefixCache::default(), 0);
    for exchange in
        entries.chunk_by(|_, next| next.message().map(Message::role) != Some(Role::User))
    {
        move_to(exchange[0].timestamp());
        let (mut turn, requests_before) = (sessions.begin_key(&key).await?, cache.requests);
        for entry in exchange {
            // A reply carries the time of its request, and its entry the time at which it ended.
            if let Some(reply) = entry.message().filter(|reply| reply.role() == Role::Assistant) {
                move_to(reply.timestamp().unwrap_or(UNIX_EPOCH));
                let mut prompt = next_prompt(&mut turn).await?;
                rule.iter_mut().for_each(|rule| rule.prune(&mut prompt, clock.now()));
                cache.bill(&prompt, clock.now());
            }
            move_to(entry.timestamp());
            if let Some(draft) = draft_of(entry) {
                turn.append_entry(draft.with_id(entry.id().clone())).await?;
            }
        }
        overflows += turn.finish().await?.compactions().len();
        if let Some(rule) = rule.as_mut().filter(|_| cache.requests > requests_before) {
            rule.refreshed_at = Some(clock.now());
        }
    }
    Ok((cache, overflows))
}

/// The recorded usage is left out, since it counted a prompt that nobody had pruned.
fn draft_of(entry: &Entry) -> Option<Draft> {
    match entry.kind() {
        EntryKind::Compaction => {
            Some(Draft::compaction(entry.summary()?, entry.first_kept_entry_id(), 0))
        }
        _ => Some(Draft::message(entry.message()?.without_field("usage"))),
    }
}

async fn next_prompt(turn: &mut Turn) -> Result<Vec<Message>> {
    let model = Model::new(Api::AnthropicMessages, "claude-opus-4-5", WINDOW).with_reasoning(true);
    let request = Request::new(model);
    loop {
        if let Step::Send(prompt) = turn.prepare(&request).await? {
            return Ok(prompt.messages().cloned().collect());
        }
    }
}

#[derive(Default)]
struct OneRequestRule {
    refreshed_at: Option<SystemTime>,
}

impl OneRequestRule {
    fn prune(&mut self, prompt: &mut [Message], now: SystemTime) {
        for change in Pass::new(&pruning(), WINDOW).with_clock(self.refreshed_at, now).plan(prompt)
        {
            prompt[change.index()] = change.edit().apply(&prompt[change.index()]);
            self.refreshed_at = Some(now);
        }
    }
}

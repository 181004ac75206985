//! Cases that work on a context of 150,000 tokens.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_lite::future::block_on;
use turnkeep::pruning::{Estimator, Pass, PruningMode, PruningSettings};
use turnkeep::transcript::{MessageView, Part};
use turnkeep::{
    Api, Config, ManualClock, Message, Model, Prompt, Reader, Request, Role, Sessions, Step, Turn,
};

use crate::Result;
use crate::host::{Host, messages_of};
use crate::openclaw::OpenClaw;
use crate::report::{Comparison, agree, verdict};
use crate::timing::{batched, median, median_of, sample, time};

const WINDOW: u64 = 200_000;
const TOKENS: u64 = 150_000;
const HOUR: Duration = Duration::from_secs(3600);

/// Both sides go over the same messages again and again, as a host does before each request. Ours
/// remember their sizes, so the first pass over them is timed too.
pub(crate) fn prune(peer: &OpenClaw) -> Result<Comparison> {
    let run = peer.bench("prune", &peer.uncompacted(2)?)?;
    let load = || -> Result<Vec<_>> { Ok(history(peer)?.into_iter().take(run.messages).collect()) };
    let (messages, settings) = (load()?, pruning());
    let prune_and_estimate = |messages: &[Message]| {
        let pruned = pruned(messages, &settings);
        Ok((Estimator::default().messages(&pruned), pruned))
    };
    let (_, after) = prune_and_estimate(&messages)?;
    agree("the size before pruning", tokens_to_openclaw(&messages), run.tokens)?;
    agree("the size after pruning", tokens_to_openclaw(&after), run.tokens_after)?;

    let unmeasured = median_of(|| {
        let messages = load()?;
        time(|| prune_and_estimate(&messages))
    })?;
    Ok(Comparison {
        openclaw: run.median(),
        turnkeep: batched(20, 200, |_| prune_and_estimate(&messages))?,
        floor: None,
        through: "Pass and Estimator",
        beside: vec![
            ("the first time, when no message has been measured", unmeasured),
            ("Turn::prepare, which also stores the cuts and repairs", prepare_cold(&messages)?),
        ],
    })
}

pub(crate) fn prepare(peer: &OpenClaw) -> Result<String> {
    let host = Host::empty()?;
    let mut turn = block_on(host.builder()?.build()?.begin_key(&host.key))?;
    // A large window, so that nothing is compacted as the samples add to the session.
    let request = request(5 * WINDOW);
    for message in history(peer)? {
        let ends_turn = message.role() == Role::Assistant && message.tool_calls().count() == 0;
        block_on(turn.append(message.without_field("usage")))?;
        if ends_turn && next_prompt(&mut turn, &request)?.report().size().message_tokens() >= TOKENS
        {
            break;
        }
    }
    block_on(turn.append(Message::user("Go on.")))?;
    let prompt = next_prompt(&mut turn, &request)?;
    let serialising = median(|| Ok(serde_json::to_vec(&prompt.body())?))?;
    // Few samples, since each leaves the session longer than the one that was serialised.
    let preparing = sample(21, || {
        block_on(turn.append(Message::assistant("Done.")))?;
        time(|| {
            block_on(turn.append(Message::user("And the next one?")))?;
            next_prompt(&mut turn, &request)
        })
    })?;
    Ok(format!(
        "on {} tokens, append and prepare take {preparing:.2?}, and serialising the body \
         {serialising:.2?} (less: {})",
        prompt.report().size().message_tokens(),
        verdict(preparing < serialising),
    ))
}

/// The request that finds the provider's cache expired, and so prunes.
fn prepare_cold(messages: &[Message]) -> Result<Duration> {
    let request = request(WINDOW);
    median_of(|| {
        let (host, clock) = (Host::empty()?, ManualClock::new(SystemTime::now()));
        let config = Config::parse("{agents: {defaults: {compaction: {reserveTokensFloor: 0}}}}")?;
        let config = config.with_pruning(pruning());
        let sessions: Sessions = host.builder()?.config(config).clock(clock.clone()).build()?;
        let mut turn = block_on(sessions.begin_key(&host.key))?;
        for message in messages {
            block_on(turn.append(message.without_field("usage")))?;
        }
        next_prompt(&mut turn, &request)?;
        block_on(turn.finish())?;

        clock.advance(HOUR);
        let mut turn = block_on(sessions.begin_key(&host.key))?;
        let taken = time(|| next_prompt(&mut turn, &request))?;
        block_on(turn.finish())?;
        Ok(taken)
    })
}

fn history(peer: &OpenClaw) -> Result<Vec<Message>> {
    let branch = block_on(block_on(Reader::open(peer.uncompacted(2)?))?.context())?;
    Ok(messages_of(branch.items()).cloned().collect())
}

fn pruning() -> PruningSettings {
    PruningSettings::default().with_mode(PruningMode::AllModels)
}

fn pruned(messages: &[Message], settings: &PruningSettings) -> Vec<Message> {
    let pass = Pass::new(settings, WINDOW).with_clock(Some(UNIX_EPOCH), UNIX_EPOCH + HOUR);
    let mut pruned = messages.to_vec();
    for change in pass.plan(messages) {
        pruned[change.index()] = change.edit().apply(&messages[change.index()]);
    }
    pruned
}

fn request(window: u64) -> Request {
    Request::new(Model::new(Api::AnthropicMessages, "claude-opus-4-5", window).with_reasoning(true))
}

fn next_prompt(turn: &mut Turn, request: &Request) -> Result<Prompt> {
    loop {
        if let Step::Send(prompt) = block_on(turn.prepare(request))? {
            return Ok(prompt);
        }
    }
}

/// OpenClaw reports its result only as a size, at four UTF-16 units a token.
fn tokens_to_openclaw(messages: &[Message]) -> usize {
    let length = |text: &str| text.encode_utf16().count();
    let units = |part: Part<'_>| match part {
        Part::Text(text) | Part::Thinking { text, .. } => length(text),
        Part::ToolCall { name, arguments, .. } => length(name) + length(arguments),
        _ => 0,
    };
    let tokens = |message: &Message| match message.str_field("summary") {
        Some(summary) => length(summary).div_ceil(4),
        None => message.parts().map(units).sum::<usize>().div_ceil(4),
    };
    messages.iter().map(tokens).sum()
}

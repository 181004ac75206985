//! How a model call ended: its usage, its stop reason or its failure.

use rig_core::error::{ErrorKind, ErrorReport};
use rig_core::{completion, message as rig};
use serde_json::{Value, json};
use turnkeep::{Failure, Message, StopReason, Usage};

const USAGE: &str = "rigUsage";

/// Returns `reply` with its usage and cost. rig's input includes the cache, and turnkeep's does not.
pub fn with_usage(reply: &Message, usage: completion::Usage) -> Message {
    let [prompt, output, read, written, fetched] = [
        usage.input_tokens,
        usage.output_tokens,
        usage.cached_input_tokens,
        usage.cache_creation_input_tokens,
        usage.tool_use_prompt_tokens,
    ]
    .map(Option::unwrap_or_default);
    let counts = Usage::new(prompt.saturating_sub(read).saturating_sub(written), output)
        .with_cache_read(read)
        .with_cache_write(written)
        .with_reasoning(usage.reasoning_tokens.unwrap_or_default())
        // What the provider's own tools fetched is billed, but does not stay in the context.
        .with_total(prompt.saturating_sub(fetched).saturating_add(output));
    let mut stored: Value = reply.with_usage(counts).field("usage").unwrap_or_default();
    if let Some(cost) = usage.cost {
        let [input, output, read, written] =
            [cost.input, cost.output, cost.cache_read, cost.cache_write]
                .map(Option::unwrap_or_default);
        stored["cost"] = json!({
            "input": input, "output": output, "cacheRead": read, "cacheWrite": written,
            "total": cost.total,
        });
    }
    reply.with_field("usage", stored).with_field(USAGE, json!(usage))
}

/// Returns the usage of a reply, as rig counts it.
pub fn usage(reply: &Message) -> Option<completion::Usage> {
    reply.field(USAGE).or_else(|| {
        let counts = reply.usage()?;
        let usage = completion::Usage::new()
            .input_tokens(counts.prompt())
            .output_tokens(counts.output())
            .total_tokens(counts.prompt().saturating_add(counts.output()))
            .cached_input_tokens(counts.cache_read())
            .cache_creation_input_tokens(counts.cache_write());
        Some(usage)
    })
}

/// Returns `reply` with the reason that it ended.
pub fn with_stop(reply: &Message, stop: &rig::StopReason) -> Message {
    let failed = |reason, why: &str| reply.with_stop_reason(reason).with_field("errorMessage", why);
    match stop {
        rig::StopReason::Stop => reply.with_stop_reason(StopReason::Stop),
        rig::StopReason::Length => reply.with_stop_reason(StopReason::Length),
        rig::StopReason::ToolUse => reply.with_stop_reason(StopReason::ToolUse),
        rig::StopReason::Error(why) => failed(StopReason::Error, why),
        rig::StopReason::Aborted(why) => failed(StopReason::Aborted, why),
        _ => reply.with_stop_reason(StopReason::Other),
    }
}

pub fn stop(reply: &Message) -> Option<rig::StopReason> {
    let why = || reply.error_message().unwrap_or_default().to_owned();
    Some(match reply.stop_reason()? {
        StopReason::Stop => rig::StopReason::Stop,
        StopReason::Length => rig::StopReason::Length,
        StopReason::ToolUse => rig::StopReason::ToolUse,
        StopReason::Error => rig::StopReason::Error(why()),
        StopReason::Aborted => rig::StopReason::Aborted(why()),
        _ => return None,
    })
}

/// Returns the provider's own words, status and headers, from which turnkeep tells what would cure them.
pub fn failure(report: &ErrorReport) -> Failure {
    let mut failure = match report.kind {
        ErrorKind::Timeout => Failure::timeout(),
        ErrorKind::Http if report.retryable => Failure::transport(report),
        _ => Failure::new(report.provider_response_body().unwrap_or(&report.message)),
    };
    if let Some(status) = report.http_status {
        failure = failure.with_status(status);
    }
    for (name, value) in report.provider_response_headers().into_iter().flatten() {
        failure = failure.with_header(name.as_str(), value.to_str().unwrap_or_default());
    }
    failure
}

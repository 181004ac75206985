//! The `tracing` spans of a turn's steps.
//!
//! Fields take their names from OpenTelemetry's [conventions for generative AI] where it has one. A
//! session is known by its id alone: a key holds a peer's id, and an error's message may hold a key.
//!
//! [conventions for generative AI]: https://opentelemetry.io/docs/specs/semconv/gen-ai/

use std::time::Duration;

use tracing::field::{Empty, debug, display};
use tracing::{Instrument, Span, info_span};
use turnkeep_compaction::{CompactionReason, CompactionReport};
use turnkeep_context::{Prompt, Request};
use turnkeep_session_store::{AgentId, SessionId};
use turnkeep_storage::MaintenanceReport;
use turnkeep_transcript::Usage;

use crate::{Error, Turn, TurnReport};

/// Runs a step in its span, and records the kind of its error or, with `describe`, its outcome.
pub(crate) fn traced<T>(
    span: Span,
    step: impl Future<Output = Result<T, Error>>,
    describe: impl FnOnce(&Span, &T),
) -> impl Future<Output = Result<T, Error>> {
    // A step's state is large, and the host's future would otherwise hold it.
    let step = Box::pin(step.instrument(span.clone()));
    async move {
        let outcome = step.await;
        match &outcome {
            Ok(value) if !span.is_disabled() => describe(&span, value),
            Ok(_) => {}
            Err(error) => _ = span.record("error.type", error.kind()),
        }
        outcome
    }
}

pub(crate) fn begin(agent: &AgentId) -> Span {
    info_span!(
        "turnkeep.begin",
        gen_ai.agent.id = agent.as_str(),
        gen_ai.conversation.id = Empty,
        turnkeep.lease.wait_ms = Empty,
        turnkeep.start = Empty,
        turnkeep.messages = Empty,
        turnkeep.transcript.bytes = Empty,
        error.type = Empty,
    )
}

pub(crate) fn lease_wait(span: &Span, waited: Duration) {
    span.record("turnkeep.lease.wait_ms", waited.as_secs_f64() * 1000.0);
}

pub(crate) fn begun(span: &Span, turn: &Turn) {
    span.record("gen_ai.conversation.id", turn.session_id().as_str());
    span.record("turnkeep.start", debug(turn.started()));
    span.record("turnkeep.messages", turn.branch().items().len());
    span.record("turnkeep.transcript.bytes", turn.branch().log_len());
}

pub(crate) fn prepare(session: &SessionId, request: &Request) -> Span {
    info_span!(
        "turnkeep.prepare",
        gen_ai.conversation.id = session.as_str(),
        gen_ai.provider.name = request.model().provider(),
        gen_ai.request.model = request.model().id(),
        gen_ai.request.max_tokens = request.max_output_tokens(),
        turnkeep.window = request.model().window(),
        turnkeep.prompt.tokens = Empty,
        turnkeep.prompt.bytes = Empty,
        turnkeep.prompt.messages = Empty,
        turnkeep.prompt.cuts = Empty,
        turnkeep.prefix_change = Empty,
        error.type = Empty,
    )
}

pub(crate) fn prepared(span: &Span, prompt: &Prompt) {
    let report = prompt.report();
    span.record("turnkeep.prompt.tokens", report.size().context().total());
    span.record("turnkeep.prompt.bytes", report.size().bytes());
    span.record("turnkeep.prompt.messages", prompt.messages().len());
    span.record("turnkeep.prompt.cuts", report.cuts().len());
    span.record("turnkeep.prefix_change", report.prefix_change().map(display));
}

pub(crate) fn compact(session: &SessionId, reason: CompactionReason) -> Span {
    info_span!(
        "turnkeep.compact",
        gen_ai.conversation.id = session.as_str(),
        turnkeep.reason = display(reason),
        turnkeep.tokens_before = Empty,
        turnkeep.tokens_after = Empty,
        error.type = Empty,
    )
}

pub(crate) fn compacted(span: &Span, report: &CompactionReport) {
    span.record("turnkeep.tokens_before", report.tokens_before());
    span.record("turnkeep.tokens_after", report.tokens_after());
}

/// The span of writing one summary, inside a compaction or ahead of it.
pub(crate) fn summarize(session: &SessionId) -> Span {
    info_span!(
        "turnkeep.summarize",
        gen_ai.conversation.id = session.as_str(),
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_creation.input_tokens = Empty,
    )
}

pub(crate) fn finish(session: &SessionId) -> Span {
    info_span!(
        "turnkeep.finish",
        gen_ai.conversation.id = session.as_str(),
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_creation.input_tokens = Empty,
        turnkeep.context.tokens = Empty,
        turnkeep.compactions = Empty,
        turnkeep.setbacks = Empty,
        error.type = Empty,
    )
}

/// Records usage. In the conventions, input tokens include the cached ones.
pub(crate) fn usage(span: &Span, usage: Usage) {
    span.record("gen_ai.usage.input_tokens", usage.prompt());
    span.record("gen_ai.usage.output_tokens", usage.output());
    span.record("gen_ai.usage.cache_read.input_tokens", usage.cache_read());
    span.record("gen_ai.usage.cache_creation.input_tokens", usage.cache_write());
}

pub(crate) fn finished(span: &Span, report: &TurnReport) {
    span.record("turnkeep.context.tokens", report.context_tokens());
    span.record("turnkeep.compactions", report.compactions().len());
    span.record("turnkeep.setbacks", report.setbacks().len());
}

pub(crate) fn maintenance(agent: &AgentId) -> Span {
    info_span!(
        "turnkeep.maintenance",
        gen_ai.agent.id = agent.as_str(),
        turnkeep.rows_removed = Empty,
        turnkeep.files_removed = Empty,
        error.type = Empty,
    )
}

pub(crate) fn maintained(span: &Span, report: &MaintenanceReport) {
    let count = |planned: usize| if report.is_applied() { planned } else { 0 };
    span.record("turnkeep.rows_removed", count(report.plan().rows().len()));
    span.record("turnkeep.files_removed", count(report.plan().files().len()));
}

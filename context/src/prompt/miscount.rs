//! Judges whether a provider's token count can be the size of the prompt that it was sent.

use std::fmt;

use turnkeep_providers::Api;
use turnkeep_pruning::Estimator;
use turnkeep_transcript::{Item, Message, MessageView, Part, Usage};

use super::request::Request;

/// A provider adds tokens that no request shows, such as a chat template's own system prompt.
const HIDDEN_TOKENS: u64 = 4096;
/// Below this, a prompt is too small for any server to cut.
const LEAST_CUT_TOKENS: u64 = 1024;
/// A server's window is taken to be a multiple of this.
const WINDOW_STEP: u64 = 1024;
const PLAIN_TEXT_KEY: u64 = u64::from_be_bytes(*b"ctxplain");

/// A provider's token count for a prompt that was too far from our own estimate to be believed.
///
/// A count far above the estimate is a sum over the several calls that a server tool took. One far
/// below it means that the server [cut the prompt](Self::is_cut) without saying so.
///
/// A count is too high if it is over twice the estimate, or over 1.25 times after server tools,
/// with 4,096 tokens to spare. It is too low under two thirds of the prompt's plain text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(alias = "truncation", alias = "usage")]
pub struct Miscount {
    reported: u64,
    estimated: u64,
    /// The window to which the server cuts prompts, once its counts have shown it.
    pub(crate) server_window: Option<u64>,
}

impl Miscount {
    /// Returns the provider's count for the prompt.
    pub fn reported(self) -> u64 {
        self.reported
    }

    /// Returns our estimate of the same prompt.
    pub fn estimated(self) -> u64 {
        self.estimated
    }

    /// Returns whether the server cut the prompt, as Ollama does with one over its `num_ctx`. The
    /// model's window is then smaller than its `Model` says: correct one or the other. On the Chat API,
    /// the session adopts the server's window once three counts in a row have stopped at it.
    pub fn is_cut(self) -> bool {
        self.reported < self.estimated
    }
}

impl fmt::Display for Miscount {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { reported, estimated, .. } = self;
        write!(
            formatter,
            "the provider counted {reported} tokens in a prompt of about {estimated}"
        )?;
        match self.is_cut() {
            true => formatter.write_str(", so it has cut the prompt: check the model's window"),
            false => formatter.write_str(", which is not taken for the size of the context"),
        }
    }
}

/// A reply's usage, beside the prompt that it answered.
pub(super) struct Count<'a> {
    pub(super) usage: Usage,
    pub(super) reply: &'a Message,
    /// The messages before the reply, as they were shown.
    pub(super) history: &'a [Item],
    pub(super) history_tokens: u64,
    /// The same, as they were sent. It is empty if the reply has no place of its own there.
    pub(super) sent: &'a [Item],
    /// The tokens of that prompt that were not history.
    pub(super) overhead: u64,
}

impl Count<'_> {
    /// Returns whether the provider ran tools for the reply, and stated no size for its last call.
    pub(super) fn may_be_a_sum(&self) -> bool {
        let is_plain_total =
            self.usage.total() == self.usage.prompt().saturating_add(self.usage.output());
        is_plain_total && self.reply.parts().any(|part| matches!(part, Part::Provider { .. }))
    }

    pub(super) fn judge(&self, request: &Request, estimator: &Estimator) -> Option<Miscount> {
        let reported = prompt_count(self.usage);
        let estimated = self.overhead.saturating_add(self.history_tokens);
        if self.usage.output() > request.model().window() {
            return Some(Miscount { reported: self.usage.total(), estimated, server_window: None });
        }
        // A server tool's results are in the reply, and were in the prompt of the model's last call.
        let most = estimated.saturating_add(estimator.message(self.reply));
        let is_too_high = if self.may_be_a_sum() {
            reported > most.saturating_add(most / 4).saturating_add(HIDDEN_TOKENS)
        } else {
            reported > most.saturating_mul(2).saturating_add(HIDDEN_TOKENS)
                && !self.has_unseen_parts(request)
        };
        // The second estimate takes a pass over all of the text, which the first test spares.
        let is_far_below = |tokens: u64| tokens >= LEAST_CUT_TOKENS && reported < tokens / 3 * 2;
        let is_too_low = is_far_below(estimated) && is_far_below(self.least_tokens());
        let server_window = is_too_low.then(|| self.server_window(request, estimator)).flatten();
        (is_too_high || is_too_low).then_some(Miscount { reported, estimated, server_window })
    }

    /// Returns the size at which the server's counts have stopped, although the history has grown. An
    /// honest count rises with every message, however frugal its tokenizer.
    ///
    /// Only Chat's servers cut unasked. On other APIs the host may have asked the provider to edit the context.
    fn server_window(&self, request: &Request, estimator: &Estimator) -> Option<u64> {
        let mut counted = self.history.iter().enumerate().rev().filter_map(|(index, item)| {
            let is_same_model = || item.message().model_name() == self.reply.model_name();
            Some((index, prompt_count(item.message().usage().filter(|_| is_same_model())?)))
        });
        let ((previous, last), (earlier, before)) = (counted.next()?, counted.next()?);
        let (reported, highest) = (prompt_count(self.usage), last.max(before));
        let is_flat = reported <= highest && reported.min(last).min(before) >= highest / 3 * 2;
        // A server that leaves cached tokens out of its count reports about what is new. A cut shows in a
        // count that is well above that, or that stays the very same while the new part does not.
        let new = estimator.messages(&self.history[previous..]);
        let was_new = estimator.messages(&self.history[earlier..previous]);
        let is_constant = [last, before] == [reported; 2] && new.abs_diff(was_new) > new / 10;
        let uncached = if is_constant { self.overhead } else { self.overhead.saturating_add(new) };
        let holds_history = reported / 4 * 3 > uncached && reported >= LEAST_CUT_TOKENS;
        (request.model().api() == Api::OpenAiChat && is_flat && holds_history)
            .then(|| highest.next_multiple_of(WINDOW_STEP))
    }

    /// Returns whether the prompt had parts whose size we can only guess.
    fn has_unseen_parts(&self, request: &Request) -> bool {
        let mut parts = self.history.iter().flat_map(|message| message.parts());
        parts.any(|part| matches!(part, Part::Media { .. }))
            || request.tools.sent().iter().any(|tool| tool.provider_api().is_some())
    }

    /// Estimates only what every server keeps and counts, with the most frugal of the tokenizers. Media,
    /// reasoning and deferred tools may cost next to nothing.
    fn least_tokens(&self) -> u64 {
        let frugal = Estimator::o200k();
        let tokens = self.sent.iter().map(|message| {
            let plain = message
                .parts()
                .filter(|part| matches!(part, Part::Text(_) | Part::ToolCall { .. }));
            message.measured(PLAIN_TEXT_KEY, || plain.map(|part| frugal.part(part)).sum())
        });
        tokens.sum()
    }
}

fn prompt_count(usage: Usage) -> u64 {
    usage.total().saturating_sub(usage.output())
}

//! The trait through which the host calls a summarising model.

use std::pin::Pin;

use crate::{SummaryError, SummaryReply, SummaryRequest};

/// The future that [`Summarizer::summarize`] returns.
pub type SummaryFuture<'a> =
    Pin<Box<dyn Future<Output = Result<SummaryReply, SummaryError>> + Send + 'a>>;

/// The host's client for the model that writes summaries. A closure from a request to a future
/// implements it.
///
/// Pass the reply's stop reason on, since that is how a cut-off answer is known. A panic counts as
/// a failed call.
///
/// | What happens | Result |
/// | --- | --- |
/// | A failed call, or an answer that is blank, cut off, an echo, no summary, or over twice its output limit | Asked again, three times in all |
/// | `SummaryError::Overflow` | Planned again for half the window, up to three times, down to 2,048 |
/// | `SummaryError::Timeout`, `Cancelled`, or the deadline | The compaction ends |
/// | A summary over its cap | Its longest sections are cut, and it says so |
/// | A summary no smaller than what it replaces | Nothing is stored |
///
/// ```
/// use turnkeep::{Summarizer, SummaryReply, SummaryRequest};
///
/// # async fn ask_model(_: &str, _: &str, _: u64) -> String { String::new() }
/// fn summarizer() -> impl Summarizer {
///     |request: SummaryRequest| async move {
///         let text = ask_model(request.system(), request.user(), request.max_output_tokens()).await;
///         Ok(SummaryReply::new(text))
///     }
/// }
/// ```
pub trait Summarizer: Send + Sync {
    /// Sends one request to the model and returns its reply. Several may be under way at once, and
    /// dropping the future cancels one.
    ///
    /// # Errors
    ///
    /// Return [`SummaryError::Failed`] to have the call retried, and [`SummaryError::Overflow`] to
    /// get smaller requests. A timeout or a cancellation is not retried.
    fn summarize<'a>(&'a self, request: &'a SummaryRequest) -> SummaryFuture<'a>;

    /// Returns the summarising model's window, if it is not the chat model's.
    fn window(&self) -> Option<u64> {
        None
    }

    /// Returns the summarising model's output limit, if it is not the chat model's.
    fn max_output_tokens(&self) -> Option<u64> {
        None
    }
}

/// A summariser that needs no model. It picks excerpts, and labels its summaries as such.
///
/// It withdraws no standing rule.
///
/// It finds standing rules by cues in the user's own sentences: words such as "from now on",
/// prohibitions, "when you…", "your replies", and likes, dislikes and needs in the first person. An
/// English order that begins with "always", "never", "from now on" or "ask (me) before" is kept
/// like a rule that a model named. The other matches share 500 tokens, in which the strongest stay,
/// and of equals the newest. Nothing is taken from a tool's result, quotation marks, block quotes,
/// code, log lines, or text that is announced as pasted ("Here is the email:"). Pasted prose with
/// no such mark passes for the user's own.
///
/// The cues are for English. Only the commonest phrases are known in German, Spanish, French,
/// Portuguese, Italian, Dutch, Russian, Chinese, Japanese and Korean, and those are not measured.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extractive;

impl Extractive {
    /// It has no window of its own, and picks best from all the history at once.
    const WINDOW: u64 = 1 << 32;
}

impl Summarizer for Extractive {
    fn summarize<'a>(&'a self, request: &'a SummaryRequest) -> SummaryFuture<'a> {
        Box::pin(async { Ok(request.extract()) })
    }

    fn window(&self) -> Option<u64> {
        Some(Self::WINDOW)
    }

    fn max_output_tokens(&self) -> Option<u64> {
        Some(u64::MAX)
    }
}

impl<Call, Reply> Summarizer for Call
where
    Call: Fn(SummaryRequest) -> Reply + Send + Sync,
    Reply: Future<Output = Result<SummaryReply, SummaryError>> + Send + 'static,
{
    fn summarize<'a>(&'a self, request: &'a SummaryRequest) -> SummaryFuture<'a> {
        Box::pin(self(request.clone()))
    }
}

//! The host's way to a model that writes summaries.

use std::pin::Pin;

use crate::{SummaryError, SummaryReply, SummaryRequest};

/// A summariser's answer, once it has come.
pub type SummaryFuture<'a> =
    Pin<Box<dyn Future<Output = Result<SummaryReply, SummaryError>> + Send + 'a>>;

/// Calls a model for a summary. A closure from a request to a future is one.
///
/// ```
/// use turnkeep_compaction::{SummaryReply, SummaryRequest};
/// use turnkeep_compaction::Summarizer;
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
    /// Makes one call. Several may be under way at once, and dropping the future cancels one.
    fn summarize<'a>(&'a self, request: &'a SummaryRequest) -> SummaryFuture<'a>;

    /// The summarising model's window, if it is not the chat model's.
    fn window(&self) -> Option<u64> {
        None
    }

    /// The most that the summarising model can write, if that is not the chat model's limit.
    fn max_output_tokens(&self) -> Option<u64> {
        None
    }
}

/// A summariser that needs no model. It picks excerpts, and labels its summaries as such.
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

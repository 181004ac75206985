//! The host's summariser, as one session calls it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_lite::FutureExt;
use parking_lot::Mutex;
use turnkeep_compaction::{Summarizer, SummaryError, SummaryFuture, SummaryRequest};
use turnkeep_session_store::Row;
use turnkeep_transcript::Usage;

use crate::Error;
use crate::session::SessionRef;
use crate::store::bill;

/// A wrapper that names the session in each request, and bills it for each reply. A panic is the
/// call's failure, so that it neither ends the turn nor counts against an engine that delegated.
pub(crate) struct SessionSummarizer {
    host: Arc<dyn Summarizer>,
    session: SessionRef,
    usage: Mutex<Vec<Usage>>,
    /// Held during a write of the row, which calls that end together would otherwise race for.
    billing: async_lock::Mutex<()>,
}

impl SessionSummarizer {
    /// Returns the session's summariser, if the host has given one.
    pub(crate) fn of(session: &SessionRef) -> Option<Arc<Self>> {
        let host = session.shared.plugins.summarizer.clone()?;
        Some(Arc::new(Self {
            host,
            session: session.clone(),
            usage: Mutex::default(),
            billing: async_lock::Mutex::default(),
        }))
    }

    pub(super) fn usage(&self) -> Vec<Usage> {
        self.usage.lock().clone()
    }

    /// Adds a call to the session's totals at once, since it is paid for whatever becomes of the summary.
    async fn bill(&self, model: &str, usage: Usage) -> Result<(), Error> {
        self.usage.lock().push(usage);
        let _one_at_a_time = self.billing.lock().await;
        let (mut cell, id) = (self.session.read_row().await?, &self.session.id);
        let update = cell.update(None, |row| {
            let has_had_session = |row: &&Row| row.family().iter().any(|had| had == id.as_str());
            let Some(mut row) = row.filter(has_had_session).cloned() else {
                return Ok(None);
            };
            bill::add_summary(&mut row, id, model, usage).map(|()| Some(row))
        });
        update.await
    }
}

impl Summarizer for SessionSummarizer {
    fn summarize<'a>(&'a self, request: &'a SummaryRequest) -> SummaryFuture<'a> {
        Box::pin(async move {
            let request =
                request.clone().with_session(self.session.key.as_str(), self.session.id.as_str());
            let call = AssertUnwindSafe(async { self.host.summarize(&request).await });
            let reply =
                call.catch_unwind().await.map_err(|_| SummaryError::failed("it panicked"))??;
            if let Some(usage) = reply.usage().filter(|usage| usage.total() > 0)
                && let Err(error) = self.bill(reply.model().unwrap_or("summarizer"), usage).await
            {
                tracing::warn!(error.type = error.kind(), "a summary is missing from the session's totals");
            }
            Ok(reply)
        })
    }

    fn window(&self) -> Option<u64> {
        self.host.window()
    }

    fn max_output_tokens(&self) -> Option<u64> {
        self.host.max_output_tokens()
    }
}

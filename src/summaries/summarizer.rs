//! The host's summariser, as one session calls it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_lite::FutureExt;
use parking_lot::Mutex;
use turnkeep_compaction::{Summarizer, SummaryError, SummaryFuture, SummaryRequest};
use turnkeep_session_store::{SessionId, SessionKey};
use turnkeep_transcript::Usage;

use crate::session::SessionRef;

/// A wrapper that names the session in each request, and keeps the usage of each reply. A panic is the
/// call's failure, so that it neither ends the turn nor counts against an engine that delegated.
pub(crate) struct SessionSummarizer {
    host: Arc<dyn Summarizer>,
    key: SessionKey,
    id: SessionId,
    usage: Mutex<Vec<Usage>>,
}

impl SessionSummarizer {
    /// Returns the session's summariser, if the host has given one.
    pub(crate) fn of(session: &SessionRef) -> Option<Arc<Self>> {
        let host = session.shared.plugins.summarizer.clone()?;
        let (key, id) = (session.key.clone(), session.id.clone());
        Some(Arc::new(Self { host, key, id, usage: Mutex::default() }))
    }

    pub(super) fn usage(&self) -> Vec<Usage> {
        self.usage.lock().clone()
    }
}

impl Summarizer for SessionSummarizer {
    fn summarize<'a>(&'a self, request: &'a SummaryRequest) -> SummaryFuture<'a> {
        Box::pin(async move {
            let request = request.clone().with_session(self.key.as_str(), self.id.as_str());
            let call = AssertUnwindSafe(async { self.host.summarize(&request).await });
            let reply =
                call.catch_unwind().await.map_err(|_| SummaryError::failed("it panicked"))??;
            self.usage.lock().extend(reply.usage());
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

//! Has one of rig's models write the summaries.

use rig_core::DynModel;
use rig_core::completion::CompletionRequest;
use rig_core::operation::Completion;
use turnkeep::{Message, Summarizer, SummaryError, SummaryReply, SummaryRequest};

use crate::convert;

/// Returns a summariser that calls `model` directly, without an agent's tools and hooks.
pub fn summarizer(model: impl Into<DynModel<Completion>>) -> impl Summarizer + 'static {
    let model = model.into();
    move |request: SummaryRequest| {
        let request = CompletionRequest::new(request.user())
            .preamble(request.system())
            .max_tokens(request.max_output_tokens());
        let model = model.clone();
        async move {
            let response =
                model.call(request).await.map_err(|error| convert::failure(&error.report()))?;
            // The stop reason shows a summary that was cut short.
            let reply = convert::with_stop(&Message::assistant(response.text()), &response.stop());
            let reply = convert::with_usage(&reply, response.usage);
            Ok::<_, SummaryError>(SummaryReply::from(&reply))
        }
    }
}

//! `turnkeep context --api`: the prompt that a turn with no summariser would send.

use std::collections::BTreeSet;
use std::time::SystemTime;

use serde_json::json;
use turnkeep::compaction::{Budget, Decision, Governor, Load, SummaryError};
use turnkeep::context::PromptSize;
use turnkeep::pruning::Estimator;
use turnkeep::transcript::{Branch, Item};
use turnkeep::{Api, Config, Message, Model, Prompt, Request, Tool};
use turnkeep_context::{CutLog, PromptBuilder, PromptInput, Reduction};

use crate::failure::Result;
use crate::wording::{bytes, number};

/// Signed thinking is valid only for the model that wrote it, so the transcript's own is preferred.
pub(crate) fn model(branch: &Branch, api: Api, name: Option<&str>, window: u64) -> Model {
    let is_wanted = |reply: &&Message| {
        reply.api() == Some(api.as_str())
            && !reply.is_mirror()
            && name.is_none_or(|name| reply.model() == Some(name))
    };
    let reply = branch.items().iter().map(Item::message).rfind(is_wanted);
    let name = name.or(reply.and_then(Message::model)).unwrap_or("unknown");
    let provider = reply.and_then(Message::provider).unwrap_or(api.default_provider());
    Model::new(api, name, window).with_provider(provider)
}

pub(crate) fn prompt(branch: &Branch, model: Model, config: &Config) -> Result<Prompt> {
    let budget = Budget::new(model.window(), config.compaction())?;
    let estimator = Estimator::for_model(model.id());
    let request = Request::new(model).with_tools(called_tools(branch));
    let (items, now) = (branch.repaired(), SystemTime::now());
    let (mut cut_log, mut builder) = (CutLog::of(branch), PromptBuilder::default());
    let mut governor = Governor::new(config.compaction());
    loop {
        let input = PromptInput::new(&items, &cut_log, &request, config.pruning(), &estimator, now);
        let built = builder.shape(&input);
        let size = built.size();
        let load = Load::new(budget, size.context())
            .with_overhead(size.tool_tokens())
            .with_output_limit(request.max_output_tokens())
            .with_freeable_chars(size.freeable_chars());
        match governor.decide(&load).map_err(|_| too_many_tokens(&request, size))? {
            // Nothing is written here, so only the other remedies are left.
            Decision::Compact(order) => {
                _ = governor.can_go_on_after(order, &SummaryError::failed("there is none").into());
            }
            Decision::Truncate { excess_tokens, .. } => {
                if let Some(record) = builder.reduce(Reduction::Tokens(excess_tokens)) {
                    cut_log.add(&record);
                }
            }
            _ if size.bytes() > request.model().max_request_bytes() => {
                let (size, limit) =
                    (bytes(size.bytes()), bytes(request.model().max_request_bytes()));
                return Err(format!("the request has {size}, and this API takes {limit}").into());
            }
            _ => return Ok(built.into_prompt()),
        }
    }
}

/// Some APIs take calls and results only from a request that declares tools.
fn called_tools(branch: &Branch) -> Vec<Tool> {
    let calls = branch.items().iter().flat_map(|item| item.message().tool_calls());
    let names: BTreeSet<_> = calls.map(|call| call.name()).collect();
    names.into_iter().map(|name| Tool::new(name, "", json!({ "type": "object" }))).collect()
}

fn too_many_tokens(request: &Request, size: &PromptSize) -> String {
    format!(
        "the history has about {} tokens and the reply needs {}, which a window of {} does not \
         hold; this command does not summarise, so give a larger --window",
        number(size.context().total()),
        number(request.max_output_tokens()),
        number(request.model().window()),
    )
}

//! `turnkeep context --api`: the prompt that a turn would send if it could not compact.

use std::collections::BTreeSet;
use std::time::SystemTime;

use serde_json::json;
use turnkeep::compaction::{self, EngineRole, FlushState, Governor};
use turnkeep::context::{Assembly, PromptSize};
use turnkeep::transcript::{Branch, Item};
use turnkeep::{Api, Config, Message, Model, Prompt, Request, Tool};
use turnkeep_context::internal::{
    Action, Facts, ModelCall, PlanError, Planner, PromptCache, StatedLimits,
};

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
    let request = Request::new(model).with_tools(called_tools(branch));
    let facts = Facts {
        branch,
        call: &ModelCall::new(&request, &StatedLimits::default(), config.compaction(), None)?,
        pruning: config.pruning(),
        flush_state: FlushState::default(),
        now: SystemTime::now(),
    };
    let mut cache = PromptCache::default();
    let mut planner = Planner::new(Governor::new(config.compaction()));
    loop {
        let assembly = Assembly::new(branch.repaired().into_owned());
        match planner.next(&mut cache, &facts, assembly, EngineRole::Plain) {
            Ok(Action::Send(built)) => return Ok(built.prompt),
            Ok(Action::Record(record)) => cache.apply_unstored(&record),
            // Nothing is written here, so only the other remedies are left.
            Ok(Action::Compact(_)) => {
                _ = planner.on_compaction(Err(&compaction::Error::NoSummarizer));
            }
            Ok(Action::Flush) => {}
            Err(PlanError::TooManyTokens(_)) => {
                return Err(too_many_tokens(&request, &cache.measure(&facts)).into());
            }
            Err(PlanError::TooManyBytes { bytes: size, limit, .. }) => {
                let (size, limit) = (bytes(size), bytes(limit));
                return Err(format!("the request has {size}, and this API takes {limit}").into());
            }
            Err(error) => return Err(turnkeep::Error::from(error).into()),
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

//! Tracks a branch's current model and thinking level.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::format::{Entry, EntryKind};
use crate::message::Role;

/// The keys under which our compactions note the settings, so that resume need not look past them.
const MODEL: &str = "turnkeepModel";
const THINKING_LEVEL: &str = "turnkeepThinkingLevel";

/// A model's provider and id, as a transcript records them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelRef {
    provider: String,
    model_id: String,
}

impl ModelRef {
    /// Returns the provider, such as `anthropic`.
    pub fn provider(&self) -> &str {
        &self.provider
    }

    /// Returns the provider's id for the model.
    pub fn model_id(&self) -> &str {
        &self.model_id
    }
}

/// A branch's model and thinking level, each `None` until an entry sets it.
#[derive(Clone, Debug, Default)]
pub(super) struct Settings {
    pub(super) model: Option<ModelRef>,
    pub(super) thinking_level: Option<String>,
}

impl Settings {
    /// Returns the settings at the root of a branch.
    pub(super) fn initial() -> Self {
        Self { model: None, thinking_level: Some("off".into()) }
    }

    pub(super) fn apply(&mut self, entry: &Entry) {
        match (entry.kind(), entry.message()) {
            (EntryKind::ModelChange, _) => {
                self.set_model(entry.str_field("provider"), entry.str_field("modelId"));
            }
            (EntryKind::ThinkingLevelChange, _) => {
                self.set_thinking_level(entry.str_field("thinkingLevel"));
            }
            (EntryKind::Compaction, _) => {
                let details: Value = entry.details().unwrap_or_default();
                let model = &details[MODEL];
                self.set_model(model["provider"].as_str(), model["modelId"].as_str());
                self.set_thinking_level(details[THINKING_LEVEL].as_str());
            }
            (_, Some(reply)) if reply.role() == Role::Assistant => {
                self.set_model(reply.provider(), reply.model());
            }
            _ => {}
        }
    }

    /// Fills what is unset from what held earlier.
    pub(super) fn inherit(&mut self, earlier: Self) {
        self.model = self.model.take().or(earlier.model);
        self.thinking_level = self.thinking_level.take().or(earlier.thinking_level);
    }

    /// Adds the settings to a compaction's details, unless those are not an object.
    pub(super) fn noted_in(&self, details: Option<Value>) -> Value {
        let mut details = match details {
            None | Some(Value::Null) => Map::new(),
            Some(Value::Object(details)) => details,
            Some(other) => return other,
        };
        // Details that were carried over from an earlier compaction may hold its settings.
        details.retain(|key, _| key != MODEL && key != THINKING_LEVEL);
        details.extend(self.model.iter().map(|model| (MODEL.into(), json!(model))));
        details
            .extend(self.thinking_level.iter().map(|level| (THINKING_LEVEL.into(), json!(level))));
        details.into()
    }

    fn set_model(&mut self, provider: Option<&str>, model_id: Option<&str>) {
        let is_current = |model: &ModelRef| {
            (Some(model.provider()), Some(model.model_id())) == (provider, model_id)
        };
        if let (Some(provider), Some(model_id)) = (provider, model_id)
            && !self.model.as_ref().is_some_and(is_current)
        {
            self.model = Some(ModelRef { provider: provider.into(), model_id: model_id.into() });
        }
    }

    fn set_thinking_level(&mut self, level: Option<&str>) {
        if let Some(level) = level {
            self.thinking_level = Some(level.into());
        }
    }
}

//! Read-only facts about a run, which a host passes to engines.

use serde::{Serialize, Serializer};
use serde_json::json;

use crate::prompt::Request;

/// Read-only facts about a run, for engines. `None` is unknown.
///
/// Later releases may add facts; an engine that does not ask for them is unaffected. It serialises
/// as version 1 of the `runtimeSettings` object, for engines that live in another process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RuntimeSettings {
    host: Option<String>,
    selected_engine: Option<String>,
    resolved_model: Option<String>,
    provider: Option<String>,
    harness_id: Option<String>,
    runtime_id: Option<String>,
    execution_host_id: Option<String>,
    execution_host_label: Option<String>,
    requested_model: Option<String>,
    model_family: Option<String>,
    selection_source: SelectionSource,
    pub(super) prompt_token_budget: Option<u64>,
    max_output_tokens: Option<u64>,
    fallback_reason: Option<RuntimeReason>,
    degraded_reason: Option<RuntimeReason>,
}

impl RuntimeSettings {
    /// Sets the harness that runs the agent loop.
    #[must_use]
    pub fn with_harness_id(self, harness_id: impl Into<String>) -> Self {
        Self { harness_id: Some(harness_id.into()), ..self }
    }

    /// Sets the runtime within the harness.
    #[must_use]
    pub fn with_runtime_id(self, runtime_id: impl Into<String>) -> Self {
        Self { runtime_id: Some(runtime_id.into()), ..self }
    }

    /// Sets the id of the execution host, the place where the run executes.
    #[must_use]
    pub fn with_execution_host_id(self, execution_host_id: impl Into<String>) -> Self {
        Self { execution_host_id: Some(execution_host_id.into()), ..self }
    }

    /// Sets the display name of the execution host.
    #[must_use]
    pub fn with_execution_host_label(self, execution_host_label: impl Into<String>) -> Self {
        Self { execution_host_label: Some(execution_host_label.into()), ..self }
    }

    /// Sets the model that was asked for.
    #[must_use]
    pub fn with_requested_model(self, requested_model: impl Into<String>) -> Self {
        Self { requested_model: Some(requested_model.into()), ..self }
    }

    /// Sets the model's family.
    #[must_use]
    pub fn with_model_family(self, model_family: impl Into<String>) -> Self {
        Self { model_family: Some(model_family.into()), ..self }
    }

    /// Sets why the run fell back to another model or runtime.
    #[must_use]
    pub fn with_fallback_reason(self, reason: RuntimeReason) -> Self {
        Self { fallback_reason: Some(reason), ..self }
    }

    /// Sets why the run is degraded.
    #[must_use]
    pub fn with_degraded_reason(self, reason: RuntimeReason) -> Self {
        Self { degraded_reason: Some(reason), ..self }
    }

    /// Returns whether the run is normal, a fallback or degraded.
    pub fn mode(&self) -> RuntimeMode {
        let models = self.requested_model().zip(self.resolved_model());
        if self.degraded_reason.is_some() {
            RuntimeMode::Degraded
        } else if self.fallback_reason.is_some() || models.is_some_and(|(asked, got)| asked != got)
        {
            RuntimeMode::Fallback
        } else {
            RuntimeMode::Normal
        }
    }

    /// Returns the host's own name.
    pub fn host(&self) -> Option<&str> {
        self.host.as_deref()
    }

    /// Returns the id of the selected engine.
    pub fn selected_engine(&self) -> Option<&str> {
        self.selected_engine.as_deref()
    }

    /// Returns the model that is being called.
    pub fn resolved_model(&self) -> Option<&str> {
        self.resolved_model.as_deref()
    }

    /// Returns the provider of the model that is being called.
    pub fn provider(&self) -> Option<&str> {
        self.provider.as_deref()
    }

    /// Returns the harness that runs the agent loop.
    pub fn harness_id(&self) -> Option<&str> {
        self.harness_id.as_deref()
    }

    /// Returns the runtime within the harness.
    pub fn runtime_id(&self) -> Option<&str> {
        self.runtime_id.as_deref()
    }

    /// Returns the id of the execution host, the place where the run executes.
    pub fn execution_host_id(&self) -> Option<&str> {
        self.execution_host_id.as_deref()
    }

    /// Returns the display name of the execution host.
    pub fn execution_host_label(&self) -> Option<&str> {
        self.execution_host_label.as_deref()
    }

    /// Returns the model that was asked for.
    pub fn requested_model(&self) -> Option<&str> {
        self.requested_model.as_deref()
    }

    /// Returns the model's family.
    pub fn model_family(&self) -> Option<&str> {
        self.model_family.as_deref()
    }

    /// Returns whether the engine was configured or is the default.
    pub fn selection_source(&self) -> SelectionSource {
        self.selection_source
    }

    /// Returns the prompt's token budget.
    pub fn prompt_token_budget(&self) -> Option<u64> {
        self.prompt_token_budget
    }

    /// Returns the reply's token limit.
    pub fn max_output_tokens(&self) -> Option<u64> {
        self.max_output_tokens
    }

    /// Returns why the run fell back to another model or runtime.
    pub fn fallback_reason(&self) -> Option<RuntimeReason> {
        self.fallback_reason
    }

    /// Returns why the run is degraded.
    pub fn degraded_reason(&self) -> Option<RuntimeReason> {
        self.degraded_reason
    }

    pub(super) fn note_selection(
        &mut self,
        host: Option<&str>,
        engine: &str,
        source: SelectionSource,
    ) {
        self.host = host.map(str::to_owned);
        self.selected_engine = Some(engine.to_owned());
        self.selection_source = source;
    }

    pub(super) fn note_request(&mut self, request: &Request) {
        self.resolved_model = Some(request.model().id().to_owned());
        self.provider = Some(request.model().provider().to_owned());
        self.max_output_tokens = Some(request.max_output_tokens());
    }
}

impl Serialize for RuntimeSettings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let object = json!({
            "schemaVersion": 1,
            "runtime": {
                "host": self.host,
                "mode": self.mode(),
                "harnessId": self.harness_id,
                "runtimeId": self.runtime_id,
            },
            "contextEngineSelection": {
                "selectedId": self.selected_engine,
                "source": self.selection_source,
            },
            "executionHost": { "id": self.execution_host_id, "label": self.execution_host_label },
            "model": {
                "requested": self.requested_model,
                "resolved": self.resolved_model,
                "provider": self.provider,
                "family": self.model_family,
            },
            "limits": {
                "promptTokenBudget": self.prompt_token_budget,
                "maxOutputTokens": self.max_output_tokens,
            },
            "diagnostics": {
                "fallbackReason": self.fallback_reason,
                "degradedReason": self.degraded_reason,
            },
        });
        object.serialize(serializer)
    }
}

/// The mode of a run: normal, fallback or degraded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RuntimeMode {
    /// The run uses the requested model and runtime.
    Normal,
    /// The run uses a fallback model or runtime.
    Fallback,
    /// The run is degraded, for the reason in [`RuntimeSettings::degraded_reason`].
    Degraded,
}

/// The source of the engine selection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SelectionSource {
    /// The engine slot setting names the engine.
    Configured,
    /// The engine slot setting is blank, so the default engine is selected.
    Default,
    /// The source is unknown, because the session has not been through [`Engines`](crate::Engines).
    #[default]
    Unknown,
}

/// The reason for which a run fell back or is degraded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RuntimeReason {
    /// The provider did not answer in time.
    ProviderTimeout,
    /// The provider is down.
    ProviderUnavailable,
    /// The provider limited the rate.
    RateLimited,
    /// The prompt did not fit.
    ContextOverflow,
    /// The runtime is down.
    RuntimeUnavailable,
    /// The reason is unknown, or none of the others.
    Unknown,
}

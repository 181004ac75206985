//! Runs a rig agent in a turn, with a hook that stores each message and prepares each model call.

use std::sync::Arc;

use rig_agent::Agent;
use rig_agent::agent::{
    AgentHook, CompletionCallAction, CompletionCallEvent, DispatchAction, DispatchEvent,
    HookContext, OutcomeAction, OutcomeEvent, PromptResponse, hook::RunSettled,
};
use rig_agent::completion::PromptError;
use rig_core::completion::{CompletionRequest, CompletionResponse};
use rig_core::effect::EffectKind;
use rig_core::message as rig;
use tokio::sync::Mutex;
use turnkeep::{Error, Model, Request, Role, Step, Tool, Turn, TurnReport};

use crate::{BoxError, Result, convert};

/// A turn that a rig agent runs in.
pub struct Keeper(Arc<Mutex<State>>);

impl Keeper {
    /// Takes over `turn`, for an agent whose model `model` describes.
    pub fn new(turn: Turn, model: Model) -> Self {
        Self(Arc::new(Mutex::new(State { turn, model, run: Run::default() })))
    }

    /// Stores `message`, and runs the agent until it answers.
    ///
    /// After a failure that turnkeep can cure, a new run goes on from the stored history, so no tool
    /// runs twice. The runs share the agent's limit on model calls.
    ///
    /// # Errors
    ///
    /// A [`turnkeep::Error`] if storage or the provider fails or the prompt cannot fit, and otherwise
    /// rig's own error. What was stored stays, and the turn is still to be finished.
    pub async fn run(&mut self, agent: &Agent, message: rig::Message) -> Result<PromptResponse> {
        let mut calls_left = agent.run_spec().effective_max_turns();
        self.0.lock().await.run = Run::default();
        loop {
            // An explicit history turns rig's own memory off.
            let runner = agent.prompt(message.clone()).history(Vec::<rig::Message>::new());
            let result = runner.max_turns(calls_left).add_hook(Hook(self.0.clone())).await;

            let mut state = self.0.lock().await;
            // The next run opens with `message` too, which is stored by now.
            let run = std::mem::replace(&mut state.run, Run { stored: 1, ..Run::default() });
            let report = match (run.error, result) {
                (Some(error), _) => return Err(error),
                (None, Err(PromptError::Report(report))) => report,
                (None, result) => return Ok(result?),
            };
            match state.turn.recover(convert::failure(&report)).await {
                // It was not a model call that failed.
                Err(Error::NothingSent) => return Err(PromptError::Report(report).into()),
                recovery => recovery?,
            };
            tokio::time::sleep(state.turn.retry_delay()).await;
            calls_left = calls_left.saturating_sub(run.calls.saturating_sub(1));
        }
    }

    /// Ends the turn.
    ///
    /// # Errors
    ///
    /// As for [`Turn::finish`].
    pub async fn finish(self) -> Result<TurnReport> {
        let state = Arc::into_inner(self.0).ok_or("a run still holds the turn")?;
        Ok(state.into_inner().turn.finish().await?)
    }
}

struct State {
    turn: Turn,
    model: Model,
    run: Run,
}

/// What the hook has seen of one run.
#[derive(Default)]
struct Run {
    /// How many of the run's messages are stored. rig's list of them only grows.
    stored: usize,
    calls: usize,
    /// The model's last answer, until it is stored.
    response: Option<CompletionResponse>,
    /// Why the hook stopped the run, of which rig passes on only the text.
    error: Option<BoxError>,
}

impl State {
    /// Stores those of the run's messages that are new.
    async fn catch_up(&mut self, messages: impl Iterator<Item = &rig::Message>) -> Result<()> {
        for message in messages.skip(self.run.stored) {
            self.store(message).await?;
        }
        Ok(())
    }

    async fn store(&mut self, message: &rig::Message) -> Result<()> {
        let mut pieces = convert::from_rig(message, &self.model)?;
        if let [reply] = pieces.as_mut_slice()
            && let Some(response) = self.run.response.take_if(|_| reply.role() == Role::Assistant)
        {
            *reply = convert::with_usage(reply, response.usage);
        }
        self.turn.append_all(pieces).await?;
        self.run.stored += 1;
        Ok(())
    }

    /// Returns rig's request with the history that turnkeep prepares for its system prompt and tools.
    async fn prepare(&mut self, call: &CompletionRequest) -> Result<CompletionRequest> {
        let tools = (call.tools.iter())
            .map(|tool| Tool::new(tool.name.as_str(), &tool.description, tool.parameters.clone()));
        let mut request = Request::new(self.model.clone())
            .with_system(call.system_instructions().unwrap_or_default())
            .with_tools(tools);
        if let Some(limit) = call.max_tokens {
            request = request.with_max_output_tokens(limit);
        }
        let prompt = loop {
            if let Step::Send(prompt) = self.turn.prepare(&request).await? {
                break prompt;
            }
        };
        let mut call = call.clone().max_tokens(prompt.max_output_tokens());
        call.chat_history = convert::to_rig(prompt.messages())?;
        Ok(if prompt.system().is_empty() { call } else { call.preamble(prompt.system()) })
    }

    async fn dispatch(&mut self, effect: &EffectKind) -> Result<DispatchAction> {
        match effect {
            EffectKind::Completion { request, stream } => {
                self.run.response = None;
                self.run.calls += 1;
                let request = self.prepare(request).await?;
                return Ok(DispatchAction::patch(EffectKind::Completion {
                    request,
                    stream: *stream,
                }));
            }
            // A call is on record before its tool runs, in case the process ends there.
            EffectKind::ToolCall { .. } => {
                if let Some(reply) = self.run.response.as_ref().and_then(|it| it.message()) {
                    self.store(&reply).await?;
                }
            }
            _ => {}
        }
        Ok(DispatchAction::proceed())
    }

    /// Keeps the error for [`Keeper::run`], and returns its text for rig.
    fn stop(&mut self, error: BoxError) -> String {
        self.run.error.get_or_insert(error).to_string()
    }
}

struct Hook(Arc<Mutex<State>>);

impl AgentHook for Hook {
    async fn on_completion_call(
        &self,
        _: &HookContext,
        event: CompletionCallEvent<'_>,
    ) -> CompletionCallAction {
        let mut state = self.0.lock().await;
        match state.catch_up(event.history.iter().chain([event.prompt])).await {
            Ok(()) => CompletionCallAction::continue_run(),
            Err(error) => CompletionCallAction::stop(state.stop(error)),
        }
    }

    // A patch from `on_completion_call` cannot replace the newest message, which is often the tool
    // result that must be cut. Here the whole request can be replaced.
    async fn on_dispatch(&self, _: &HookContext, event: DispatchEvent<'_>) -> DispatchAction {
        let mut state = self.0.lock().await;
        let action = state.dispatch(event.kind).await;
        action.unwrap_or_else(|error| DispatchAction::stop(state.stop(error)))
    }

    async fn on_outcome(&self, _: &HookContext, event: OutcomeEvent<'_>) -> OutcomeAction {
        if let Some(response) = event.completion() {
            self.0.lock().await.run.response = Some(response.clone());
        }
        OutcomeAction::proceed()
    }

    async fn on_run_settled(&self, _: &HookContext, event: RunSettled<'_>) {
        let mut state = self.0.lock().await;
        // An append that failed may have been stored all the same, so it is not tried again.
        if state.run.error.is_none() {
            state.run.error = state.catch_up(event.messages.unwrap_or_default().iter()).await.err();
        }
    }
}

//! The registration, selection and quarantine of engines.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;

use super::calls::EraseCall;
use super::contract::ContextEngine;
use super::error::{EngineError, EngineErrorKind, EngineFuture};
use super::health::{EngineHealth, Quarantine};
use super::instance::{Instance, contain, panicked};
use super::legacy::LegacyEngine;
use super::runtime::SelectionSource;
use super::settings::FactoryContext;
use super::supervisor::Engines;

const MAX_REASON_CHARACTERS: usize = 500;

/// A function that creates an engine.
type Factory =
    dyn Fn(&FactoryContext<'_>) -> Result<Box<dyn ContextEngine>, EngineError> + Send + Sync;

/// The registrations, the selection and the quarantines of an [`Engines`].
#[derive(Default)]
pub(super) struct State {
    slot: String,
    registrations: BTreeMap<String, Registration>,
    registration_count: u64,
    /// The selected engine's instance, and replaced ones that await disposal.
    instances: Vec<Arc<Instance>>,
    quarantines: BTreeMap<String, Quarantine>,
}

/// An engine's factory, with its owner and a number that is unique to this registration.
#[derive(Clone)]
struct Registration {
    owner: String,
    number: u64,
    factory: Arc<Factory>,
}

impl State {
    pub(super) fn selecting(id: &str) -> Self {
        Self { slot: id.trim().to_owned(), ..Self::default() }
    }

    fn selected(&self) -> &str {
        if self.slot.is_empty() { LegacyEngine::ID } else { &self.slot }
    }

    fn registration_number(&self, id: &str) -> Option<u64> {
        self.registrations.get(id).map(|registration| registration.number)
    }

    fn is_selected(&self, instance: &Instance) -> bool {
        self.registration_number(&self.slot) == Some(instance.registration)
    }
}

impl Engines {
    /// Registers an engine's factory, which runs when the engine is first needed.
    ///
    /// The same owner may register an id again, which reloads the engine and lifts its quarantine.
    ///
    /// # Errors
    ///
    /// [`IdRefused`](EngineErrorKind::IdRefused) if the id is blank, `legacy` or another owner's.
    pub fn register<Factory>(
        &self,
        id: &str,
        owner: &str,
        factory: Factory,
    ) -> Result<(), EngineError>
    where
        Factory: Fn(&FactoryContext<'_>) -> Result<Box<dyn ContextEngine>, EngineError>,
        Factory: Send + Sync + 'static,
    {
        let (id, factory) = (id.trim(), Arc::new(factory));
        let mut state = self.state.lock();
        let refusal = match state.registrations.get(id) {
            _ if id.is_empty() => Some("is blank".to_owned()),
            _ if id == LegacyEngine::ID => Some("is reserved".to_owned()),
            Some(held) if held.owner != owner => Some(format!("belongs to `{}`", held.owner)),
            _ => None,
        };
        if let Some(refusal) = refusal {
            let message = format!("the context engine id `{id}` {refusal}; choose another");
            return Err(EngineError::of_kind(EngineErrorKind::IdRefused, message));
        }
        state.registration_count += 1;
        let number = state.registration_count;
        let registration = Registration { owner: owner.to_owned(), number, factory };
        state.registrations.insert(id.to_owned(), registration);
        state.quarantines.remove(id);
        Ok(())
    }

    /// Removes an engine, and returns whether `owner` had registered it. If it was selected, the
    /// selection returns to `legacy`.
    pub fn uninstall(&self, id: &str, owner: &str) -> bool {
        let (id, mut state) = (id.trim(), self.state.lock());
        let is_theirs = state.registrations.get(id).is_some_and(|held| held.owner == owner);
        if is_theirs {
            state.registrations.remove(id);
            state.quarantines.remove(id);
            if state.slot == id {
                state.slot.clear();
            }
        }
        is_theirs
    }

    /// Selects the engine of later turns. Sessions keep their history.
    pub fn select(&self, id: &str) {
        id.trim().clone_into(&mut self.state.lock().slot);
    }

    pub(super) fn selection(&self) -> (String, SelectionSource) {
        let state = self.state.lock();
        let source = if state.slot.is_empty() {
            SelectionSource::Default
        } else {
            SelectionSource::Configured
        };
        (state.selected().to_owned(), source)
    }

    /// Returns the selected engine, created on first use, or `legacy` as its fallback.
    pub(super) fn active(&self) -> Arc<Instance> {
        self.ready().unwrap_or_else(|| {
            let _building = self.building.lock();
            self.ready().or_else(|| self.build()).unwrap_or_else(|| Arc::clone(&self.legacy))
        })
    }

    fn ready(&self) -> Option<Arc<Instance>> {
        let state = self.state.lock();
        if state.selected() == LegacyEngine::ID || state.quarantines.contains_key(&state.slot) {
            return Some(Arc::clone(&self.legacy));
        }
        state.instances.iter().find(|instance| state.is_selected(instance)).cloned()
    }

    fn build(&self) -> Option<Arc<Instance>> {
        let (id, registration) = {
            let state = self.state.lock();
            (state.selected().to_owned(), state.registrations.get(&state.slot).cloned())
        };
        match self.instantiate(&id, registration.as_ref()) {
            Ok(instance) => {
                self.state.lock().instances.push(Arc::clone(&instance));
                Some(instance)
            }
            Err((operation, error)) => {
                self.quarantine(&id, registration.map(|held| held.number), operation, &error);
                None
            }
        }
    }

    fn instantiate(
        &self,
        id: &str,
        registration: Option<&Registration>,
    ) -> Result<Arc<Instance>, (&'static str, EngineError)> {
        let registration =
            registration.filter(|_| self.settings.is_enabled(id)).ok_or_else(|| {
                ("resolve", EngineError::new("no enabled engine is registered under this id"))
            })?;
        let context = self.settings.factory_context(id);
        let engine =
            contain(|| (registration.factory)(&context)).map_err(|error| ("factory", error))?;
        let info = contain(|| Ok(engine.info())).map_err(|error| ("info", error))?;
        let info = info.validated().map_err(|error| ("contract-validation", error))?;
        Ok(Instance::new(id, registration.number, engine, info))
    }

    /// Quarantines an engine, keeping its first failure. A failure of a replaced registration says
    /// nothing about the new one, and is ignored.
    fn quarantine(
        &self,
        id: &str,
        registration: Option<u64>,
        operation: &'static str,
        error: &EngineError,
    ) {
        let reason: String = error.to_string().chars().take(MAX_REASON_CHARACTERS).collect();
        let time = (self.clock)();
        let mut state = self.state.lock();
        let is_current = id != LegacyEngine::ID && state.registration_number(id) == registration;
        if is_current && !state.quarantines.contains_key(id) {
            // The reason may quote the conversation, so it is not logged.
            tracing::warn!(engine = id, operation, "context engine quarantined");
            let quarantine = Quarantine { engine: id.to_owned(), operation, reason, time };
            state.quarantines.insert(id.to_owned(), quarantine);
        }
    }

    /// Calls a member, and returns `None` if it is absent. The engine's own error or panic, whether
    /// in the call or in its future, quarantines it.
    pub(super) async fn call<'a, T>(
        &self,
        instance: &'a Instance,
        operation: &'static str,
        member: impl FnOnce(&'a dyn ContextEngine) -> Option<EngineFuture<'a, T>>,
    ) -> Result<Option<T>, EngineError> {
        let result = call_member(instance, member).await;
        if let Err(error) = &result
            && instance.id != LegacyEngine::ID
            && error.kind() == EngineErrorKind::Engine
        {
            self.quarantine(&instance.id, Some(instance.registration), operation, error);
            instance.stop();
            self.state.lock().instances.retain(|kept| !std::ptr::eq(&**kept, instance));
        }
        result
    }

    /// Asks every registered engine to erase its copy, and returns those that failed. None is
    /// quarantined for that, since an erase that is repeated must reach it again.
    #[doc(hidden)]
    pub async fn erase(&self, call: EraseCall<'_>) -> Vec<(String, EngineError)> {
        // The selected engine's own instance may hold a copy in memory.
        let _active = self.active();
        let registrations = self.state.lock().registrations.clone();
        let mut failures = Vec::new();
        for (id, registration) in
            registrations.iter().filter(|(id, _)| self.settings.is_enabled(id))
        {
            let mut running = self.state.lock().instances.clone();
            running.retain(|instance| instance.id == *id);
            let outcome = async {
                for instance in &running {
                    instance.unbootstrap(call.session_ids());
                    call_member(instance, |engine| engine.erase(call)).await?;
                }
                if !running.is_empty() {
                    return Ok(());
                }
                let borrowed =
                    self.instantiate(id, Some(registration)).map_err(|(_, error)| error)?;
                let erased = call_member(&borrowed, |engine| engine.erase(call)).await;
                erased.and(call_member(&borrowed, ContextEngine::dispose).await).map(drop)
            };
            failures.extend(outcome.await.err().map(|error| (id.clone(), error)));
        }
        failures
    }

    /// Takes, for disposal, the replaced instances that no turn uses any more.
    pub(super) fn take_replaced(&self) -> Vec<Arc<Instance>> {
        let mut state = self.state.lock();
        let (kept, replaced) = std::mem::take(&mut state.instances)
            .into_iter()
            .partition(|instance| state.is_selected(instance) || Arc::strong_count(instance) > 1);
        state.instances = kept;
        replaced
    }

    pub(super) fn take_all(&self) -> Vec<Arc<Instance>> {
        std::mem::take(&mut self.state.lock().instances)
    }

    pub(super) fn quarantine_of(&self, id: &str) -> Option<Quarantine> {
        self.state.lock().quarantines.get(id).cloned()
    }

    /// Returns which engine is selected, which is active, and which are quarantined.
    pub fn health(&self) -> EngineHealth {
        let active = self.active();
        let state = self.state.lock();
        EngineHealth {
            selected: state.selected().to_owned(),
            active: active.id.clone(),
            version: active.info.version().map(str::to_owned),
            quarantines: state.quarantines.values().cloned().collect(),
        }
    }
}

/// Calls a member, and returns `None` if it is absent. A panic becomes an error, except in
/// `legacy`.
async fn call_member<'a, T>(
    instance: &'a Instance,
    member: impl FnOnce(&'a dyn ContextEngine) -> Option<EngineFuture<'a, T>>,
) -> Result<Option<T>, EngineError> {
    let work = async {
        let Some(future) = member(&*instance.engine) else { return Ok(None) };
        future.await.map(Some)
    };
    if instance.id == LegacyEngine::ID {
        return work.await;
    }
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| Err(panicked(&*panic)))
}

/// Turns the engine's own failure into `None`, since the quarantine has dealt with it.
pub(super) fn ignore_quarantined<T>(
    result: Result<Option<T>, EngineError>,
) -> Result<Option<T>, EngineError> {
    match result {
        Err(error) if error.kind() == EngineErrorKind::Engine => Ok(None),
        other => other,
    }
}

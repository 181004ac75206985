//! The builder of [`Sessions`].

use std::fmt;
use std::sync::Arc;

use turnkeep_compaction::{CompactionHook, CompactionProvider, Notice, Summarizer};
use turnkeep_context::{Engines, RecallEngine};
use turnkeep_providers::{Classifier, ImageResizer};
use turnkeep_pruning::{Estimator, PruningMode};
use turnkeep_session_store::{SessionKey, Zone};
use turnkeep_storage::{Backend, Durability};

use crate::cache::Cache;
use crate::clock::{Clock, DatabaseZone, SystemClock};
use crate::sessions::shared::{Plugins, Shared};
use crate::store::Storage;
use crate::{Config, Error, Sessions};

const DEFAULT_CACHE_BYTES: u64 = 256 << 20;

/// A builder for [`Sessions`]. Everything but the backend has a default.
#[must_use]
pub struct SessionsBuilder {
    backend: Box<dyn Backend>,
    config: Config,
    plugins: Plugins,
    clock: Arc<dyn Clock>,
    zone: Option<Box<dyn Zone + Send + Sync>>,
    durability: Durability,
    cache_bytes: u64,
    workspace: String,
}

impl Sessions {
    /// Creates a builder for sessions that are stored in `backend`.
    ///
    /// # Examples
    ///
    /// ```
    /// use turnkeep::{Extractive, Memory, Sessions};
    ///
    /// let sessions = Sessions::builder(Memory::new()).summarizer(Extractive).build()?;
    /// assert_eq!(sessions.config().default_agent().as_str(), "main");
    /// # Ok::<(), turnkeep::Error>(())
    /// ```
    pub fn builder(backend: impl Backend) -> SessionsBuilder {
        SessionsBuilder::from(Box::new(backend) as Box<dyn Backend>)
    }
}

/// Starts a builder on a backend that was chosen at run time.
impl From<Box<dyn Backend>> for SessionsBuilder {
    fn from(backend: Box<dyn Backend>) -> Self {
        Self {
            backend,
            config: Config::default(),
            plugins: Plugins::default(),
            clock: Arc::new(SystemClock),
            zone: None,
            durability: Durability::Power,
            cache_bytes: DEFAULT_CACHE_BYTES,
            workspace: ".".to_owned(),
        }
    }
}

impl SessionsBuilder {
    /// Sets the configuration: routing, resets, maintenance, pruning, compaction and the engine.
    pub fn config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    /// Sets the summariser. Without one, [`Extractive`](crate::Extractive) picks excerpts.
    pub fn summarizer(mut self, summarizer: impl Summarizer + 'static) -> Self {
        self.plugins.summarizer = Some(Arc::new(summarizer));
        self
    }

    /// Registers a compaction provider, which the setting `compaction.provider` can select.
    pub fn compaction_provider(
        mut self,
        id: impl Into<String>,
        provider: impl CompactionProvider + 'static,
    ) -> Self {
        self.plugins.compaction_providers.push((id.into(), Arc::new(provider)));
        self
    }

    /// Sets a hook that may veto any built-in compaction, or supply its result.
    pub fn before_compact(mut self, hook: impl CompactionHook + 'static) -> Self {
        self.plugins.compaction_hook = Some(Arc::new(hook));
        self
    }

    /// Sets the callback for notices of automatic compactions. It must not block. It is called
    /// while they run, where `notifyUser` or a session's verbose level asks for that.
    pub fn on_notice(
        mut self,
        listener: impl Fn(&SessionKey, Notice) + Send + Sync + 'static,
    ) -> Self {
        self.plugins.notice_listener = Some(Box::new(listener));
        self
    }

    /// Sets the token estimator for every model. By default it is chosen by the model's name.
    pub fn estimator(mut self, estimator: Estimator) -> Self {
        self.plugins.estimator = Some(estimator);
        self
    }

    /// Sets the classifier of provider errors, so that a host can add rules of its own.
    pub fn classifier(mut self, classifier: Classifier) -> Self {
        self.plugins.classifier = classifier;
        self
    }

    /// Sets the resizer for images over a provider's limit. Without one, they become notes.
    pub fn image_resizer(mut self, resizer: impl ImageResizer + 'static) -> Self {
        self.plugins.image_resizer = Some(Arc::new(resizer));
        self
    }

    /// Sets the clock. The default is the system's.
    pub fn clock(self, clock: impl Clock) -> Self {
        Self { clock: Arc::new(clock), ..self }
    }

    /// Sets the time zone of daily resets. The default is the configured one, or else the system's.
    pub fn zone(self, zone: impl Zone + Send + Sync + 'static) -> Self {
        Self { zone: Some(Box::new(zone)), ..self }
    }

    /// Sets which failures a finished turn survives. The default is [`Durability::Power`].
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// Sets the size of the cache of idle sessions and offset indexes. The default is 256 MiB.
    pub fn cache_bytes(self, cache_bytes: u64) -> Self {
        Self { cache_bytes, ..self }
    }

    /// Sets the working directory that new transcripts name in their header.
    pub fn workspace(self, path: impl Into<String>) -> Self {
        Self { workspace: path.into(), ..self }
    }

    /// Creates the [`Sessions`].
    ///
    /// # Errors
    ///
    /// [`Error::UnknownTimeZone`] if the system does not know the configured time zone. Correct the
    /// name, or set a [`zone`](Self::zone).
    pub fn build(self) -> Result<Sessions, Error> {
        let Self { backend, config, plugins, clock, zone, durability, cache_bytes, workspace } =
            self;
        let zone = match zone {
            Some(zone) => zone,
            None => Box::new(DatabaseZone::find(config.time_zone())?),
        };
        let engine_clock = Arc::clone(&clock);
        let engine_settings = match config.pruning().mode() {
            PruningMode::Cost => config.engines().clone().with_recall_tools(),
            _ => config.engines().clone(),
        };
        let engines = Engines::new(engine_settings, move || engine_clock.now());
        engines.register(RecallEngine::ID, "turnkeep", RecallEngine::factory)?;

        let index_bytes = cache_bytes / 4;
        let default_agent = config.default_agent().clone();
        let shared = Shared {
            storage: Arc::new(Storage::new(backend, durability, index_bytes)),
            sessions: Cache::new(cache_bytes - index_bytes),
            config,
            plugins,
            engines,
            clock,
            zone,
            workspace,
            summaries_ahead: Default::default(),
            background_habit: Default::default(),
            process: super::shared::new_uuid(),
            schedules: Default::default(),
            spared_keys: Default::default(),
        };
        Ok(Sessions { shared: Arc::new(shared), default_agent })
    }
}

impl fmt::Debug for SessionsBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("SessionsBuilder")
            .field("backend", &self.backend)
            .finish_non_exhaustive()
    }
}

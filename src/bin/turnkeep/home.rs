//! Locates the config file and the stores from the flags and the environment.

use std::collections::HashSet;
use std::env;
use std::path::{Path, PathBuf};

use turnkeep::storage::{Backend, Locate};
use turnkeep::{AgentId, Config, Files, Reader, Row, SessionKey, Sessions, SessionsBuilder};

use crate::failure::{Result, warn};
use crate::place::Place;

const STORE_NAME: &str = "sessions.json";
const CONFIG_NAME: &str = "openclaw.json";

/// The folders and config paths that the flags and the environment name.
pub(crate) struct Home {
    user_folder: Option<PathBuf>,
    /// The argument of `--state`.
    named_place: Option<PathBuf>,
    /// `None` if `--state` names a database.
    state_folder: Option<PathBuf>,
    /// The path from `--config`, which applies to any store.
    named_config: Option<PathBuf>,
    /// The path from `OPENCLAW_CONFIG_PATH`, which applies to the state folder.
    state_config: Option<PathBuf>,
}

/// The flags that select the stores that a command works on.
#[derive(Default, clap::Args)]
pub(crate) struct Scope {
    /// Use this agent's store
    #[arg(long, global = true, value_name = "ID")]
    agent: Option<String>,
    /// Use every agent's store
    #[arg(long, global = true)]
    pub(crate) all_agents: bool,
    /// Use this sessions.json, wherever it is
    #[arg(long, global = true, value_name = "PATH")]
    pub(crate) store: Option<PathBuf>,
}

/// One agent's store.
pub(crate) struct Store {
    pub(crate) agent: AgentId,
    /// The path of its `sessions.json`, which need not exist, or else the name of its database.
    pub(crate) path: PathBuf,
    /// `None` in a database.
    pub(crate) files: Option<Files>,
    pub(crate) sessions: Sessions,
}

impl Home {
    pub(crate) fn from_env(
        named_place: Option<PathBuf>,
        named_config: Option<PathBuf>,
    ) -> Result<Self> {
        let user_folder = env::home_dir();
        let variable = |name| {
            let path = PathBuf::from(env::var_os(name).filter(|value| !value.is_empty())?);
            let in_home = path.strip_prefix("~").ok().zip(user_folder.as_ref());
            Some(in_home.map_or_else(|| path.clone(), |(rest, home)| home.join(rest)))
        };
        let usual_folder = user_folder.as_ref().map(|home| home.join(".openclaw"));
        // The environment describes the usual state folder, and says nothing about another place.
        let place =
            named_place.as_deref().map(|given| Place::parse(given, "--state")).transpose()?;
        let (state_folder, state_config) = match place {
            None => {
                (variable("OPENCLAW_STATE_DIR").or(usual_folder), variable("OPENCLAW_CONFIG_PATH"))
            }
            Some(Place::Folder(folder)) => (Some(folder.to_owned()), None),
            Some(_) => (None, None),
        };
        Ok(Self { user_folder, named_place, state_folder, named_config, state_config })
    }

    /// Returns the path of the config file, if one is named or the state folder has one.
    ///
    /// A config that was named must exist: a cleanup by the defaults might remove far more.
    pub(crate) fn config_path(&self) -> Option<PathBuf> {
        let named = self.named_config.clone().or_else(|| self.state_config.clone());
        named.or_else(|| config_in(self.state_folder.as_ref()?))
    }

    pub(crate) fn config(&self) -> Result<Config> {
        load(self.config_path().as_deref())
    }

    /// Returns the path of the config for the stores in `scope`.
    ///
    /// A store in another state folder has that folder's, or none.
    pub(crate) fn config_path_for(&self, scope: &Scope) -> Result<Option<PathBuf>> {
        let Some(store) = scope.store.as_deref().filter(|_| self.named_config.is_none()) else {
            return Ok(self.config_path());
        };
        let store = if store.is_dir() { store.join(STORE_NAME) } else { store.to_owned() };
        let store = store.canonicalize().or_else(|_| std::path::absolute(&store))?;
        let state_folder = agent_of(&store).and(store.ancestors().nth(4));
        let own = state_folder.or(store.parent()).and_then(config_in);
        let home = self.state_folder.as_ref().and_then(|home| home.canonicalize().ok());
        let is_this_homes = home.is_some_and(|home| Some(&*home) == state_folder);
        if own.is_some() && !is_this_homes {
            return Ok(own);
        }
        // This home's config may put its stores anywhere.
        let config = self.config()?;
        let agents = config.agents().iter().chain([config.default_agent()]);
        let files = self.files(&config).ok();
        let mut paths =
            agents.filter_map(|agent| files.as_ref()?.store_path(agent).canonicalize().ok());
        Ok(self.config_path().filter(|_| is_this_homes || paths.any(|path| path == store)))
    }

    /// Opens the stores in `scope`, of which there is at least one.
    pub(crate) async fn stores(&self, scope: &Scope, config: Config) -> Result<Vec<Store>> {
        if let Some(given) = &self.named_place {
            if scope.store.is_some() {
                return Err("give only one of --state and --store".into());
            }
            let place = Place::parse(given, "--state")?;
            let backend = place.open_existing().await?;
            if !matches!(place, Place::Folder(_)) {
                return database_stores(backend, place, scope, config).await;
            }
        }
        let default_agent = config.default_agent().clone();
        let (files, agents) = match (&scope.agent, scope.all_agents, &scope.store) {
            (None, false, None) => (self.files(&config)?, vec![default_agent]),
            (None, false, Some(path)) => {
                let path = store_file(path)?;
                (Files::at_store(&path)?, vec![agent_of(&path).unwrap_or(default_agent)])
            }
            (None, true, None) => {
                let files = self.files(&config)?;
                let (mut agents, mut seen) = (known_agents(&files, &config).await?, HashSet::new());
                agents.retain(|agent| seen.insert(files.store_path(agent)));
                (files, agents)
            }
            (Some(name), false, None) => {
                let files = self.files(&config)?;
                let agent = find_agent(name, &files, &config).await?;
                (files, vec![agent])
            }
            _ => return Err("give only one of --agent, --all-agents and --store".into()),
        };
        let sessions = Sessions::builder(files.clone()).config(config).build()?;
        let store = |agent: AgentId| Store {
            path: files.store_path(&agent),
            sessions: sessions.with_default_agent(agent.clone()),
            files: Some(files.clone()),
            agent,
        };
        Ok(agents.into_iter().map(store).collect())
    }

    /// Returns the state folder if the stores in `scope` would be in it, and it does not exist.
    pub(crate) fn missing_folder(&self, scope: &Scope, stores: &[Store]) -> Option<&Path> {
        let is_empty = scope.store.is_none() && stores.iter().all(|store| !store.path.exists());
        self.state_folder.as_deref().filter(|folder| is_empty && !folder.exists())
    }

    /// Opens the stores in `scope` for a command that would find a missing folder empty.
    pub(crate) async fn stores_or_warn(&self, scope: &Scope) -> Result<Vec<Store>> {
        let stores = self.stores(scope, self.config()?).await?;
        if let Some(folder) = self.missing_folder(scope, &stores) {
            warn(format_args!(
                "{} does not exist; say where sessions are with --state",
                folder.display()
            ));
        }
        Ok(stores)
    }

    /// Opens the default agent's store, whose `sessions` reach every agent's by key.
    pub(crate) async fn store(&self) -> Result<Store> {
        Ok(self.stores(&Scope::default(), self.config()?).await?.swap_remove(0))
    }

    fn files(&self, config: &Config) -> Result<Files> {
        let no_home = "there is no home folder; give --state or --store";
        let files = Files::open(self.state_folder.as_ref().ok_or(no_home)?)?;
        let template = config.store_template().unwrap_or_default();
        Ok(files.with_store_template(template, self.user_folder.as_deref())?)
    }
}

impl Scope {
    /// Widens the scope to all agents, unless it names an agent or a store.
    pub(crate) fn or_all_agents(self) -> Self {
        let names_none = self.agent.is_none() && self.store.is_none();
        Self { all_agents: self.all_agents || names_none, ..self }
    }
}

impl Store {
    pub(crate) async fn rows(&self) -> Result<Vec<(SessionKey, Row)>> {
        Ok(self.sessions.rows(&self.agent).await?)
    }

    /// Returns a reader of the row's transcript, unless that is a file and does not exist.
    pub(crate) async fn transcript(&self, key: &SessionKey, row: &Row) -> Result<Option<Reader>> {
        let Some(files) = &self.files else { return Ok(self.sessions.reader(key).await?) };
        let name = files.locate(Locate::new(&self.agent, key, row)).await?;
        match name.map(|name| self.path.with_file_name("").join(name)).filter(|path| path.exists())
        {
            Some(path) => Ok(Some(Reader::open(path).await?)),
            None => Ok(None),
        }
    }
}

async fn database_stores(
    backend: Box<dyn Backend>,
    place: Place<'_>,
    scope: &Scope,
    config: Config,
) -> Result<Vec<Store>> {
    let known = known_agents(&*backend, &config).await?;
    let agents = match (&scope.agent, scope.all_agents) {
        (None, false) => vec![config.default_agent().clone()],
        (None, true) => known,
        (Some(name), false) => vec![choose_agent(name, &known)?],
        (Some(_), true) => return Err("give only one of --agent and --all-agents".into()),
    };
    let sessions = SessionsBuilder::from(backend).config(config).build()?;
    // A URL may hold a password.
    let path = place.path().unwrap_or(Path::new("Postgres"));
    let store = |agent: AgentId| Store {
        path: path.to_owned(),
        sessions: sessions.with_default_agent(agent.clone()),
        files: None,
        agent,
    };
    Ok(agents.into_iter().map(store).collect())
}

/// Reads a config file, or returns the defaults if there is none.
pub(crate) fn load(path: Option<&Path>) -> Result<Config> {
    Ok(path.map(Config::load).transpose()?.unwrap_or_default().with_env())
}

fn config_in(folder: &Path) -> Option<PathBuf> {
    Some(folder.join(CONFIG_NAME)).filter(|path| path.symlink_metadata().is_ok())
}

/// Returns the absolute path of the store that `--store` names.
///
/// A store that was never written is empty, but a missing folder is a mistake.
fn store_file(given: &Path) -> Result<PathBuf> {
    let path = if given.is_dir() { given.join(STORE_NAME) } else { given.to_owned() };
    if path.extension().is_some_and(|extension| extension == "jsonl") {
        return Err(
            format!("{} is a transcript; give --store a {STORE_NAME}", path.display()).into()
        );
    }
    let absolute = std::path::absolute(&path)?;
    if !absolute.parent().is_some_and(Path::is_dir) {
        return Err(format!("{}: no such store, nor a folder for one", given.display()).into());
    }
    if !absolute.exists() {
        warn(format_args!("{} does not exist, so it has no sessions", path.display()));
    }
    Ok(absolute)
}

/// Returns the `<id>` of a store in `agents/<id>/sessions`.
fn agent_of(store: &Path) -> Option<AgentId> {
    let folders: Vec<_> = store.iter().rev().skip(1).take(3).map(|name| name.to_str()).collect();
    match folders[..] {
        [Some("sessions"), Some(id), Some("agents")] => Some(AgentId::new(id)),
        _ => None,
    }
}

/// Returns the default agent, and then those that are configured or have anything stored.
async fn known_agents(backend: &dyn Backend, config: &Config) -> Result<Vec<AgentId>> {
    let (stored, mut seen) = (backend.agents().await?, HashSet::new());
    let agents = [config.default_agent()].into_iter().chain(config.agents()).chain(&stored);
    Ok(agents.filter(|agent| seen.insert(*agent)).cloned().collect())
}

async fn find_agent(name: &str, files: &Files, config: &Config) -> Result<AgentId> {
    let mut known = known_agents(files, config).await?;
    known.extend(
        Some(AgentId::new(name))
            .filter(|agent| files.store_path(agent).exists() && !known.contains(agent)),
    );
    choose_agent(name, &known)
}

/// Returns the agent of this name, or an error that lists the known ones.
///
/// A blank name would mean `main`, which is not what was asked for.
pub(crate) fn choose_agent(name: &str, known: &[AgentId]) -> Result<AgentId> {
    let agent = AgentId::new(name);
    if !name.trim().is_empty() && known.contains(&agent) {
        return Ok(agent);
    }
    let known: Vec<_> = known.iter().map(AgentId::as_str).collect();
    Err(format!("there is no agent {name:?}; choose from {}", known.join(", ")).into())
}

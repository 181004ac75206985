//! Locates the config file and the stores from the flags and the environment.

use std::collections::HashSet;
use std::env;
use std::path::{Path, PathBuf};

use turnkeep::storage::{Backend, Locate};
use turnkeep::{AgentId, Config, Files, Row, SessionKey, Sessions};

use crate::failure::{Result, warn};

const STORE_NAME: &str = "sessions.json";
const CONFIG_NAME: &str = "openclaw.json";

/// The folders and config paths that the flags and the environment name.
pub(crate) struct Home {
    user_folder: Option<PathBuf>,
    state_folder: Option<PathBuf>,
    /// The path from `--config`, which applies to any store.
    named_config: Option<PathBuf>,
    /// The path from `OPENCLAW_CONFIG_PATH`, which applies to the state folder.
    state_config: Option<PathBuf>,
}

/// The flags that select the stores that a command works on.
#[derive(clap::Args)]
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
    /// The path of its `sessions.json`, which need not exist.
    pub(crate) path: PathBuf,
    pub(crate) files: Files,
    pub(crate) sessions: Sessions,
}

impl Home {
    pub(crate) fn from_env(named_config: Option<PathBuf>) -> Self {
        let user_folder = env::home_dir();
        let variable = |name| {
            let path = PathBuf::from(env::var_os(name).filter(|value| !value.is_empty())?);
            let in_home = path.strip_prefix("~").ok().zip(user_folder.as_ref());
            Some(in_home.map_or_else(|| path.clone(), |(rest, home)| home.join(rest)))
        };
        let usual_folder = user_folder.as_ref().map(|home| home.join(".openclaw"));
        Self {
            state_folder: variable("OPENCLAW_STATE_DIR").or(usual_folder),
            named_config,
            state_config: variable("OPENCLAW_CONFIG_PATH"),
            user_folder,
        }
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
            files: files.clone(),
            agent,
        };
        Ok(agents.into_iter().map(store).collect())
    }

    fn files(&self, config: &Config) -> Result<Files> {
        let no_home = "there is no home folder; set OPENCLAW_STATE_DIR, or give --store";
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

    /// Returns the path of the row's transcript, if the file exists.
    pub(crate) async fn transcript(&self, key: &SessionKey, row: &Row) -> Result<Option<PathBuf>> {
        let name = self.files.locate(Locate::new(&self.agent, key, row)).await?;
        let folder = self.path.with_file_name("");
        Ok(name.map(|name| folder.join(name)).filter(|path| path.exists()))
    }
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
async fn known_agents(files: &Files, config: &Config) -> Result<Vec<AgentId>> {
    let (stored, mut seen) = (files.agents().await?, HashSet::new());
    let agents = [config.default_agent()].into_iter().chain(config.agents()).chain(&stored);
    Ok(agents.filter(|agent| seen.insert(*agent)).cloned().collect())
}

/// Returns the agent that `--agent` names, or an error that lists the known ones.
///
/// A blank name would mean `main`, which is not what was asked for.
async fn find_agent(name: &str, files: &Files, config: &Config) -> Result<AgentId> {
    let (agent, known) = (AgentId::new(name), known_agents(files, config).await?);
    if !name.trim().is_empty() && (known.contains(&agent) || files.store_path(&agent).exists()) {
        return Ok(agent);
    }
    let known: Vec<_> = known.iter().map(AgentId::as_str).collect();
    Err(format!("there is no agent {name:?}; choose from {}", known.join(", ")).into())
}

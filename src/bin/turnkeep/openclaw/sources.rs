//! Finds each agent's database: in its usual place, or where `openclaw.json` has moved it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use serde::Deserialize;
use turnkeep::{AgentId, Files, SessionKey};

use super::database::{Database, is_database};
use crate::failure::{Result, warn};

const DATABASE: &str = "openclaw-agent.sqlite";
const STORE: &str = "sessions.json";
const PLACEHOLDER: &str = "{agentId}";

/// Where one agent's sessions are.
pub(super) struct Source {
    pub(super) database: PathBuf,
    /// The folder of sessions, which still holds archives and skills prompts.
    pub(super) folder: PathBuf,
    pub(super) files: Files,
    /// If several agents share the database, the one that owns the keys which name none.
    pub(super) shared_with: Option<AgentId>,
}

#[derive(Default)]
pub(super) struct Found {
    pub(super) sources: BTreeMap<AgentId, Source>,
    pub(super) left_out: Vec<String>,
}

/// The settings that move a database. The rest of the file, which may hold keys, is not kept.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    session: Session,
    agents: Agents,
}

#[derive(Default, Deserialize)]
struct Session {
    store: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Agents {
    entries: BTreeMap<String, Entry>,
    list: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    id: Option<String>,
    agent_dir: Option<String>,
}

pub(super) fn find(path: &Path) -> Result<Found> {
    let mut found = Found::default();
    if is_database(path) {
        let path = path.canonicalize()?;
        let beside = path.with_file_name("");
        let folder =
            if beside.ends_with("agent") { beside.with_file_name("sessions") } else { beside };
        found.add(None, &path, &folder)?;
    } else if path.is_dir() {
        found.add_state_folder(&std::path::absolute(path)?)?;
    }
    Ok(found)
}

impl Found {
    /// Takes the usual places first. In a copy of a state folder, the config still leads to the
    /// original.
    fn add_state_folder(&mut self, root: &Path) -> Result {
        let sessions = |agent: &str| root.join("agents").join(agent).join("sessions");
        let mut names = folders_in(&root.join("agents"))?;
        for name in &names {
            let database = sessions(name).with_file_name("agent").join(DATABASE);
            self.add(Some(name), &database, &sessions(name))?;
        }
        let Config { session, agents } = self.read_config(&root.join("openclaw.json"));
        let listed = agents.list.into_iter().filter_map(|entry| Some((entry.id.clone()?, entry)));
        for (name, entry) in agents.entries.into_iter().chain(listed) {
            let name = AgentId::new(&name).to_string();
            if let Some(folder) = entry.agent_dir {
                self.add(Some(&name), &resolve(root, &folder).join(DATABASE), &sessions(&name))?;
            }
            names.insert(name);
        }
        let Some(template) = session.store.filter(|it| !it.trim().is_empty()) else {
            return Ok(());
        };
        names.insert(AgentId::default().to_string());
        for name in &names {
            let store = resolve(root, &template.replace(PLACEHOLDER, name));
            let owner = template.contains(PLACEHOLDER).then_some(name.as_str());
            self.add(owner, &database_of(&store), &store.with_file_name(""))?;
        }
        Ok(())
    }

    /// Adds a database if it has sessions. With no `owner`, each goes to the agent that its key names.
    fn add(&mut self, owner: Option<&str>, path: &Path, folder: &Path) -> Result {
        // A link that leads nowhere, or a folder that may not be read, is an error below.
        let absent = [io::ErrorKind::NotFound, io::ErrorKind::NotADirectory];
        if path.symlink_metadata().is_err_and(|error| absent.contains(&error.kind())) {
            return Ok(());
        }
        let database = Database::open(path)?;
        let is_known = self.sources.values().any(|source| source.database == database.path);
        if is_known || !database.has_sessions()? {
            return Ok(());
        }
        let (agents, shared_with) = match owner {
            Some(owner) => (BTreeSet::from([AgentId::new(owner)]), None),
            None => {
                let own = AgentId::new(&database.about("agent_id")?.unwrap_or_default());
                let keys = database.rows("SELECT session_key FROM session_nodes", [], |row| {
                    Ok(agent_of(&SessionKey::new(row.get_ref(0)?.as_str()?), &own))
                })?;
                (keys.into_iter().collect(), Some(own))
            }
        };
        for agent in agents {
            if self.sources.contains_key(&agent) {
                self.left_out.push(format!(
                    "{}: it is a second database of agent {agent}; give it as FROM by itself",
                    path.display()
                ));
                continue;
            }
            let store = folder.join(STORE);
            if store.exists() {
                warn(format_args!("{} is passed over for {}", store.display(), path.display()));
            }
            let (files, shared_with) = (Files::at_store(store)?, shared_with.clone());
            let (database, folder) = (database.path.clone(), folder.to_owned());
            self.sources.insert(agent, Source { database, folder, files, shared_with });
        }
        Ok(())
    }

    fn read_config(&self, path: &Path) -> Config {
        let config = match fs::read_to_string(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Some(Config::default()),
            // The parser's message could quote a key.
            text => text.ok().and_then(|text| json5::from_str(&text).ok()),
        };
        if config.is_none() && !self.sources.is_empty() {
            warn(format_args!("{} cannot be read, so no database is sought by it", path.display()));
        }
        config.unwrap_or_default()
    }
}

/// Returns the agent that a key names, or else `owner`.
pub(super) fn agent_of(key: &SessionKey, owner: &AgentId) -> AgentId {
    let named = key.as_str().strip_prefix("agent:").and_then(|rest| rest.split_once(':'));
    named.map_or_else(|| owner.clone(), |(name, _)| AgentId::new(name))
}

/// Returns the database that stands for a `session.store`.
fn database_of(store: &Path) -> PathBuf {
    let folder = store.with_file_name("");
    match store.ends_with(STORE) {
        true if folder.ends_with("sessions") => folder.with_file_name("agent").join(DATABASE),
        true => folder.join(DATABASE),
        false => store.with_extension("sqlite"),
    }
}

fn resolve(root: &Path, path: &str) -> PathBuf {
    let path = Path::new(path.trim());
    match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => root.join(path),
    }
}

fn folders_in(folder: &Path) -> Result<BTreeSet<String>> {
    let name =
        |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
    match fs::read_dir(folder).and_then(|entries| entries.map(name).collect()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(BTreeSet::new()),
        names => Ok(names.map_err(|error| format!("{}: {error}", folder.display()))?),
    }
}
